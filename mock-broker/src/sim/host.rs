//! A machine or container, as something to configure, to listen on and to connect from.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::{fmt, future::poll_fn, io};

use ottla::net::{Address, Clock, Network, Pending, Stream};
use tokio::sync::mpsc;

use super::world::{DOCKER_HOST, Host, HostId, Port, World};
use super::{SimStream, route::Ending};
use crate::lock;

/// A listener, by its network stack and its address there.
#[cfg(feature = "compose")]
pub(crate) type Spot = (HostId, SocketAddr);

/// A simulated machine or container. Give it to [`ClusterBuilder::on`](crate::ClusterBuilder::on) to run brokers in
/// it, and to [`ClientBuilder::network`](ottla::ClientBuilder::network) to run a client in it.
///
/// The methods that configure it change the host itself, which every clone shares.
#[derive(Clone)]
pub struct SimHost {
    pub(super) world: Arc<Mutex<World>>,
    pub(super) id: HostId,
}

impl SimHost {
    /// Publishes a container's port on every address of the Docker host, like `-p HOST:CONTAINER`.
    ///
    /// If the host's port is taken, the container fails as it would in Docker: nothing can listen in it.
    pub fn publish(self, host_port: u16, container_port: u16) -> Self {
        self.publish_on(Ipv6Addr::UNSPECIFIED.into(), host_port, container_port)
    }

    /// Publishes a port on one address of the Docker host, like `-p 127.0.0.1:HOST:CONTAINER`.
    pub fn publish_on(self, host_ip: IpAddr, host_port: u16, container_port: u16) -> Self {
        self.open(DOCKER_HOST, SocketAddr::new(host_ip, host_port), Port::Published(self.id, container_port))
    }

    /// Opens a tunnel, like `ssh -L` or `kubectl port-forward`: what reaches this host's loopback `port` is dialled on
    /// to `target` from `far_end`.
    pub fn forward(self, port: u16, far_end: &Self, target: Address) -> Self {
        self.open(self.id, SocketAddr::from((Ipv4Addr::LOCALHOST, port)), Port::Forwarded(far_end.id, target))
    }

    fn open(&self, on: HostId, address: SocketAddr, to: Port) -> Self {
        let mut world = lock(&self.world);
        if let Err(error) = world.bind(on, address, to) {
            world.hosts[self.id].fault.get_or_insert(error.to_string());
        }
        self.clone()
    }

    /// Puts a container on a Docker network. The first that it joins takes the place of `default`.
    pub fn join(self, network: &str) -> Self {
        self.join_as(network, None, &[])
    }

    /// As [`join`](Self::join), perhaps with a fixed address, and with names that it has only on that network.
    pub fn join_as(self, network: &str, address: Option<Ipv4Addr>, aliases: &[&str]) -> Self {
        lock(&self.world).join(self.id, network, address, aliases);
        self
    }

    /// Gives it another name on all its networks.
    pub fn alias(self, name: &str) -> Self {
        self.rename(|host| host.aliases.push(name.to_ascii_lowercase()))
    }

    /// Sets its hostname, which is what a broker advertises by default. A container's is otherwise its id.
    pub fn hostname(self, name: &str) -> Self {
        self.rename(|host| host.hostname = name.to_ascii_lowercase())
    }

    /// Adds a line to its `/etc/hosts`.
    pub fn extra_host(self, name: &str, ip: IpAddr) -> Self {
        self.rename(|host| host.hosts_file.extend([(name.to_ascii_lowercase(), Some(ip))]))
    }

    /// Makes a name lead to the Docker host, like `--add-host NAME:host-gateway`.
    pub fn host_gateway(self, name: &str) -> Self {
        self.rename(|host| host.hosts_file.extend([(name.to_ascii_lowercase(), None)]))
    }

    fn rename(self, change: impl FnOnce(&mut Host)) -> Self {
        lock(&self.world).renaming(self.id, |world| change(&mut world.hosts[self.id]));
        self
    }

    /// Makes a container use another's network stack, loopback included, like `network_mode: host` or `service:NAME`.
    pub fn share_network_of(self, other: &Self) -> Self {
        let mut world = lock(&self.world);
        let stack = world.stack_of(other.id);
        if stack != self.id {
            world.detach(self.id);
            (world.hosts[self.id].stack, world.hosts[self.id].hostname) = (stack, world.hosts[stack].hostname.clone());
        }
        self.clone()
    }

    /// Takes a container off every network, like `network_mode: none`.
    pub fn disconnect(self) -> Self {
        lock(&self.world).detach(self.id);
        self
    }

    /// The name that it was made with.
    pub fn name(&self) -> String {
        lock(&self.world).hosts[self.id].name.clone()
    }

    /// Its address on the first of its networks.
    pub fn ip(&self) -> Option<IpAddr> {
        let world = lock(&self.world);
        world.hosts[world.stack_of(self.id)].addresses.values().next().map(|(ip, _)| (*ip).into())
    }

    /// The addresses of a name, as this host sees it.
    pub fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let ips = lock(&self.world).resolve(self.id, name);
        if ips.is_empty() {
            Err(io::Error::new(io::ErrorKind::NotFound, format!("the name `{name}` does not resolve")))
        } else {
            Ok(ips)
        }
    }

    /// Listens on one of its addresses, for a server of the test's own. `[::]` takes both families, and port 0 a free port.
    pub fn listen(&self, address: impl Into<SocketAddr>) -> io::Result<SimListener> {
        let (mut world, (sender, connections)) = (lock(&self.world), mpsc::unbounded_channel());
        if let Some(fault) = &world.hosts[self.id].fault {
            return Err(io::Error::other(format!("the container cannot start: {fault}")));
        }
        let address = world.bind(self.id, address.into(), Port::Listener(sender))?;
        Ok(SimListener { host: self.clone(), address, connections })
    }

    /// Opens a connection from this host. Where packets are dropped it never finishes, so give it a timeout.
    pub async fn dial(&self, address: SocketAddr) -> io::Result<SimStream> {
        let (here, latency) = poll_fn(|context| {
            let mut world = lock(&self.world);
            let (here, (_, there)) = (world.stack_of(self.id), world.route(self.id, address));
            if world.is_cut(here, there) {
                world.awaiting_heal.push(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready((here, world.latency_between(here, there)))
        })
        .await;
        if !latency.is_zero() {
            tokio::time::sleep(2 * latency).await;
        }
        let (ending, there) = lock(&self.world).route(self.id, address);
        let (near, far) = SimStream::pair(&self.world, here, there);
        match ending {
            Ending::Accepted(listener, _) if listener.send(far).is_ok() => Ok(near),
            Ending::AcceptedAndClosed => Ok(near),
            Ending::Accepted(..) | Ending::Refused => Err(io::ErrorKind::ConnectionRefused.into()),
            Ending::NoRoute => Err(io::ErrorKind::HostUnreachable.into()),
            Ending::Dropped => std::future::pending().await,
        }
    }

    /// The listener of its own that is bound to this address.
    #[cfg(feature = "compose")]
    pub(crate) fn spot(&self, bound: SocketAddr) -> Spot {
        (lock(&self.world).stack_of(self.id), bound)
    }

    /// The listener that a client here gets by dialling `address`, if that is sure whichever IP address it tries first.
    #[cfg(feature = "compose")]
    pub(crate) fn leads_to(&self, address: &Address) -> Option<Spot> {
        let (world, mut found) = (lock(&self.world), None);
        for ip in world.resolve(self.id, address.host()) {
            match world.route(self.id, SocketAddr::new(ip, address.port())) {
                (Ending::Accepted(_, bound), stack) if *found.get_or_insert((stack, bound)) == (stack, bound) => {}
                (Ending::Refused, _) => {}
                _ => return None,
            }
        }
        found
    }

    /// Gives a machine another name, or another IP address.
    #[cfg(feature = "compose")]
    pub(crate) fn also_known_as(self, host: &str) {
        match host.parse::<IpAddr>() {
            Ok(ip) => lock(&self.world).hosts[self.id].other_ips.extend((!ip.is_unspecified()).then_some(ip)),
            Err(_) => drop(self.alias(host)),
        }
    }

    pub(crate) fn own_hostname(&self) -> String {
        lock(&self.world).hosts[self.id].hostname.clone()
    }

    pub(crate) fn shares_world_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.world, &other.world)
    }
}

impl Network for SimHost {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        Box::pin(std::future::ready(self.lookup(name)))
    }

    fn connect(&self, address: SocketAddr) -> Pending<'_, Box<dyn Stream>> {
        Box::pin(async move { Ok(Box::new(self.dial(address).await?) as Box<dyn Stream>) })
    }

    fn clock(&self) -> Clock {
        lock(&self.world).clock
    }

    fn seed(&self) -> u64 {
        lock(&self.world).rng.u64(..)
    }
}

impl fmt::Debug for SimHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimHost").field(&self.name()).finish()
    }
}

/// A bound port of a [`SimHost`]. Dropping it frees the port.
#[derive(Debug)]
pub struct SimListener {
    host: SimHost,
    address: SocketAddr,
    connections: mpsc::UnboundedReceiver<SimStream>,
}

impl SimListener {
    /// What it is bound to.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The next connection.
    pub async fn accept(&mut self) -> SimStream {
        poll_fn(|context| self.poll_accept(context)).await
    }

    pub(crate) fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<SimStream> {
        // The sender lives in the world for as long as this is bound, so the channel never closes.
        std::task::ready!(self.connections.poll_recv(context)).map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        let mut world = lock(&self.host.world);
        let stack = world.stack_of(self.host.id);
        let port = world.hosts[stack].ports.remove(&(self.address.port(), self.address.ip()));
        // Connections that were never accepted go with it, and each takes the lock to close.
        drop(world);
        drop(port);
    }
}
