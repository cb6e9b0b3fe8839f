//! Accepting connections.

use std::sync::{Arc, Mutex};
use std::{future::poll_fn, task::Poll, time::Duration};

use tokio::task::{AbortHandle, JoinSet};
use tokio::{runtime::Handle, sync::Notify, time::sleep};

use super::site::{Accepted, Acceptor};
use super::{Shell, connection::Connection};
use crate::{lock, security::Guard};

/// How long to stop accepting when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Which listener of which node a connection came in on.
#[derive(Debug, Clone)]
pub struct Door {
    pub node: i32,
    /// Which run of the node. A connection does not outlive the run that accepted it.
    pub incarnation: u64,
    pub listener: Arc<str>,
    pub is_controller: bool,
}

/// A listener that is accepting. Dropping it frees the port at once, and ends its connections.
pub struct OpenListener {
    acceptor: Arc<Mutex<Option<Acceptor>>>,
    task: AbortHandle,
    hang_up: Arc<Notify>,
}

impl OpenListener {
    /// Runs `serve` on each connection.
    pub fn new<F>(acceptor: Acceptor, runtime: &Handle, serve: impl Fn(Accepted) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (acceptor, hang_up) = (Arc::new(Mutex::new(Some(acceptor))), Arc::<Notify>::default());
        let (shared, must_hang_up) = (acceptor.clone(), hang_up.clone());
        let task = runtime.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let accept = poll_fn(|context| {
                    lock(&shared).as_mut().map_or(Poll::Pending, |acceptor| acceptor.poll_accept(context))
                });
                tokio::select! {
                    biased;
                    () = must_hang_up.notified() => connections.abort_all(),
                    Some(_) = connections.join_next() => {}
                    accepted = accept => match accepted {
                        Ok(accepted) => drop(connections.spawn(serve(accepted))),
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            sleep(ACCEPT_PAUSE).await;
                        }
                    },
                }
            }
        });
        Self { acceptor, task: task.abort_handle(), hang_up }
    }

    /// Ends the connections that it has, and goes on accepting.
    pub fn close_connections(&self) {
        self.hang_up.notify_one();
    }

    pub fn for_kafka(acceptor: Acceptor, runtime: &Handle, shell: &Arc<Shell>, door: Door, guard: Arc<Guard>) -> Self {
        let shell = shell.clone();
        Self::new(acceptor, runtime, move |(stream, client_ip)| {
            let (shell, door, guard) = (shell.clone(), door.clone(), guard.clone());
            async move {
                let Ok(_seat) = shell.seats.try_acquire() else {
                    let limit = shell.connection_limit;
                    return tracing::warn!(broker = door.node, "closing a new connection: the limit is {limit}");
                };
                if let Some((stream, login)) = guard.admit(stream).await {
                    Connection::new(shell.clone(), door, (stream, client_ip), login).serve().await;
                }
            }
        })
    }
}

impl Drop for OpenListener {
    fn drop(&mut self) {
        lock(&self.acceptor).take();
        self.task.abort();
    }
}
