//! A cluster's faults, events and contents as JSON over HTTP, for tests in other languages.
//!
//! `docs/control.md` lists the calls.
//!
//! ```
//! use ottla_mock_broker::{Cluster, control::ControlPort};
//!
//! let cluster = Cluster::start()?;
//! let control = ControlPort::open(&cluster, ([127, 0, 0, 1], 0))?;
//! println!("GET {}/cluster", control.url());
//! # Ok::<(), ottla_mock_broker::Error>(())
//! ```

mod events;
mod faults;
mod guard;
mod input;
mod inspect;
mod records;
mod reply;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::{fmt, future::ready};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Router, middleware};

use crate::shell::{Runner, listen_on_socket};
use crate::{Cluster, Error, Result};
use input::{Body, LARGEST_BODY_BYTES, NoFields};
use reply::{Problem, Reply, done};

/// An open control port. It keeps its cluster alive, and closes when it is dropped.
pub struct ControlPort {
    address: SocketAddr,
    /// A thread of its own, so that a long answer delays no Kafka client.
    _runner: Runner,
}

/// What the calls share.
struct Controls {
    cluster: Cluster,
    rules: Mutex<faults::NumberedRules>,
}

type Shared = State<Arc<Controls>>;

impl ControlPort {
    /// Serves a cluster's controls on a loopback address. Port 0 is any free port.
    pub fn open(cluster: &Cluster, address: impl Into<SocketAddr>) -> Result<Self> {
        let address = address.into();
        if !address.ip().is_loopback() {
            let why = "the port asks for no password, so it is for this machine alone";
            return Err(Error::setting("control", format_args!("{address} is not a loopback address, and {why}")));
        }
        let runner = Runner::on_own_thread()?;
        let (listener, address) = listen_on_socket(address, &runner.runtime)
            .map_err(|cause| Error::Bind { address: address.to_string(), cause })?;
        let controls = Arc::new(Controls { cluster: cluster.clone(), rules: Mutex::default() });
        runner.runtime.spawn(axum::serve(listener, routes().with_state(controls)).into_future());
        Ok(Self { address, _runner: runner })
    }

    /// What it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL, such as `http://127.0.0.1:9644`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl fmt::Debug for ControlPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ControlPort").field(&self.address).finish()
    }
}

fn routes() -> Router<Arc<Controls>> {
    let routes = [
        ("/cluster", get(inspect::cluster)),
        ("/events", post(events::happen)),
        ("/faults", post(faults::add).delete(faults::clear)),
        ("/faults/{id}", get(faults::show).delete(faults::remove)),
        ("/faults/{id}/release", post(faults::release)),
        ("/groups/{group}", get(inspect::group)),
        ("/requests", get(inspect::requests)),
        ("/reset", post(reset)),
        ("/topics/{topic}", get(inspect::topic)),
        ("/topics/{topic}/records", get(records::read).post(records::seed)),
    ];
    let paths = routes.each_ref().map(|(path, _)| *path).join(", ");
    let unknown_path = move |uri: Uri| {
        ready(Problem::new(StatusCode::NOT_FOUND, format_args!("there is no {}; the paths are {paths}", uri.path())))
    };
    let wrong_method = async |method: Method, uri: Uri| {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} does not take {method}", uri.path()))
    };
    (routes.into_iter())
        .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
        .fallback(unknown_path)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(LARGEST_BODY_BYTES))
        .layer(middleware::map_request(guard::admit))
}

async fn reset(State(controls): Shared, _: Body<NoFields>) -> Reply {
    controls.cluster.reset()?;
    crate::lock(&controls.rules).forget_all();
    done()
}
