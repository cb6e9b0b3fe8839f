//! Where a cluster runs: on real sockets and a thread of its own, or on a simulated host and the caller's runtime.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::task::{Context, Poll};
use std::{io, thread};

use ottla::net::{Address, Clock, Network, Stream, Tcp};
use socket2::{Domain, Socket, Type};
use tokio::{runtime::Handle, sync::oneshot};

use crate::sim::SimListener;
use crate::{Error, Result, SimHost};

const BACKLOG: i32 = 4096;

#[derive(Debug, Clone)]
pub enum Site {
    Real,
    Simulated(SimHost),
}

/// A connection, and where it comes from.
pub type Accepted = (Box<dyn Stream>, IpAddr);

pub enum Acceptor {
    Real(tokio::net::TcpListener),
    Simulated(SimListener),
}

impl Site {
    pub fn of(host: Option<&SimHost>) -> Self {
        host.cloned().map_or(Self::Real, Self::Simulated)
    }

    pub fn is_shared_with(&self, other: Option<&SimHost>) -> bool {
        match (self, other) {
            (Self::Real, None) => true,
            (Self::Simulated(host), Some(other)) => host.shares_world_with(other),
            _ => false,
        }
    }

    pub fn clock_and_seed(&self) -> (Clock, u64) {
        match self {
            Self::Real => (Tcp.clock(), Tcp.seed()),
            Self::Simulated(host) => (host.clock(), host.seed()),
        }
    }

    /// What a blank advertised host stands for.
    pub fn hostname(&self) -> String {
        match self {
            Self::Real => {
                hostname::get().map_or_else(|_| "localhost".to_owned(), |name| name.to_string_lossy().into_owned())
            }
            Self::Simulated(host) => host.own_hostname(),
        }
    }

    /// Binds as Java does: a name stands for its first IPv4 address, and a wildcard takes both families.
    pub fn listen(&self, address: &Address, runtime: &Handle) -> Result<(Acceptor, SocketAddr)> {
        let bind = || {
            let ips = match (address.ip(), self) {
                _ if address.is_wildcard() => vec![Ipv6Addr::UNSPECIFIED.into()],
                (Some(ip), _) => vec![ip],
                (None, Self::Real) => (address.host(), 0).to_socket_addrs()?.map(|found| found.ip()).collect(),
                (None, Self::Simulated(host)) => host.lookup(address.host())?,
            };
            let ip = ips.into_iter().min_by_key(IpAddr::is_ipv6).ok_or(io::ErrorKind::NotFound)?;
            match self {
                Self::Real => listen_on_socket(SocketAddr::new(ip, address.port()), runtime)
                    .map(|(listener, bound)| (bound, Acceptor::Real(listener))),
                Self::Simulated(host) => host
                    .listen((ip, address.port()))
                    .map(|listener| (listener.local_addr(), Acceptor::Simulated(listener))),
            }
        };
        bind()
            .map(|(bound, acceptor)| (acceptor, bound))
            .map_err(|cause| Error::Bind { address: address.to_string(), cause })
    }
}

fn bound_socket(address: SocketAddr, reuse: bool) -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Windows this would let two servers share a port, and a restart does not need it there.
    socket.set_reuse_address(reuse && cfg!(unix))?;
    socket.bind(&address.into())?;
    let bound = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
    Ok((socket, bound))
}

pub fn listen_on_socket(address: SocketAddr, runtime: &Handle) -> io::Result<(tokio::net::TcpListener, SocketAddr)> {
    let (socket, bound) = match bound_socket(address, true) {
        // The machine has no IPv6.
        Err(error) if address.ip().is_unspecified() && error.kind() != io::ErrorKind::AddrInUse => {
            bound_socket((Ipv4Addr::UNSPECIFIED, address.port()).into(), true)?
        }
        outcome => outcome?,
    };
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    let _entered = runtime.enter();
    Ok((tokio::net::TcpListener::from_std(socket.into())?, bound))
}

impl Acceptor {
    pub fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Accepted>> {
        match self {
            Self::Real(listener) => listener.poll_accept(context).map(|accepted| {
                let (stream, from) = accepted?;
                stream.set_nodelay(true)?;
                Ok((Box::new(stream) as _, from.ip().to_canonical()))
            }),
            Self::Simulated(listener) => listener.poll_accept(context).map(|stream| {
                let from = stream.peer_ip();
                Ok((Box::new(stream) as _, from))
            }),
        }
    }
}

/// A loopback port that refuses connections, and that nothing else can take.
#[derive(Debug)]
pub struct DeadPort {
    port: u16,
    _bound: Option<Socket>,
}

impl DeadPort {
    pub fn hold(site: &Site) -> Result<Self> {
        let Site::Real = site else { return Ok(Self { port: 1, _bound: None }) };
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let (socket, bound) =
            bound_socket(address, false).map_err(|cause| Error::Bind { address: address.to_string(), cause })?;
        Ok(Self { port: bound.port(), _bound: Some(socket) })
    }

    /// Keeps a port that a listener has just given up, as far as the system allows.
    pub fn reserve(address: SocketAddr) -> Option<Self> {
        bound_socket(address, true).ok().map(|(socket, _)| Self { port: address.port(), _bound: Some(socket) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

/// The runtime that a cluster's tasks run on. If it is the cluster's own, dropping this ends them and closes their sockets.
pub struct Runner {
    pub runtime: Handle,
    own_thread: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl Runner {
    pub fn for_site(site: &Site) -> Result<Self> {
        match site {
            Site::Real => Self::on_own_thread(),
            Site::Simulated(_) => {
                let missing =
                    |_| Error::Runtime(io::Error::other("a simulated cluster must be started inside a tokio runtime"));
                Ok(Self { runtime: Handle::try_current().map_err(missing)?, own_thread: None })
            }
        }
    }

    pub fn on_own_thread() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread =
            thread::Builder::new().name("ottla-broker".to_owned()).spawn(move || drop(runtime.block_on(stopped)));
        Ok(Self { runtime: handle, own_thread: Some((stop, thread.map_err(Error::Runtime)?)) })
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.own_thread.take() {
            drop(stop);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
