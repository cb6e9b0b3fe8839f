//! Starting, stopping and adding brokers.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc};

use ottla::net::Address;
use ottla_protocol::ErrorCode;

use super::Cluster;
use crate::config::{Listener, NodePlan};
use crate::machine::Broker;
use crate::security::Guard;
use crate::shell::{DeadPort, Door, OpenListener, Site};
use crate::{BrokerConfig, Error, Result, lock};

/// One listener of one node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListenerInfo {
    /// The node's id.
    pub node: i32,
    /// The listener's name, in capitals.
    pub name: String,
    /// Its security protocol, such as `SASL_SSL`.
    pub protocol: &'static str,
    /// What it is bound to.
    pub bound: SocketAddr,
    /// An address that leads to it: from this machine, or on a simulated network from the containers beside it.
    pub address: Address,
    /// What it tells clients to dial, if anything.
    pub advertised: Option<Address>,
    /// Whether it is a controller listener, which does not serve clients.
    pub is_controller: bool,
}

impl ListenerInfo {
    fn new(node: i32, planned: &Listener, bound: SocketAddr, site: &Site) -> Self {
        let advertised = planned.advertised.as_ref().map(|advertised| {
            let host = if advertised.host().is_empty() { site.hostname() } else { advertised.host().to_owned() };
            Address::new(&host, if advertised.port() == 0 { bound.port() } else { advertised.port() })
        });
        let address = match site {
            _ if !bound.ip().is_unspecified() => bound.into(),
            Site::Real => Address::new("127.0.0.1", bound.port()),
            Site::Simulated(host) => Address::new(&host.name(), bound.port()),
        };
        let (name, protocol, is_controller) = (planned.name.clone(), planned.protocol, planned.is_controller);
        Self { node, name, protocol, bound, address, advertised, is_controller }
    }

    /// The hosts by which a client may know it.
    fn hosts(&self) -> Vec<&str> {
        let own = self.advertised.iter().chain([&self.address]).map(Address::host);
        BTreeSet::from_iter(own.chain(["localhost", "127.0.0.1", "::1"])).into_iter().collect()
    }
}

pub(super) struct Node {
    pub plan: NodePlan,
    pub listeners: Vec<ListenerInfo>,
    pub open: Vec<OpenListener>,
    /// While it is stopped, its ports are kept from being given to anything else.
    reserved: Vec<DeadPort>,
}

impl Node {
    /// What the machine knows of it. DescribeConfigs gives the listeners as they came out, with no placeholder left.
    pub fn as_broker(&self, is_live: bool, incarnation: u64) -> Broker {
        let list = |entry: fn(&Listener, &ListenerInfo) -> Option<String>| {
            self.plan
                .listeners
                .iter()
                .zip(&self.listeners)
                .filter_map(|(planned, real)| entry(planned, real))
                .collect::<Vec<_>>()
                .join(",")
        };
        let mut settings = self.plan.settings.clone();
        settings.set(
            "listeners",
            list(|planned, real| {
                Some(format!("{}://{}", real.name, Address::new(planned.bind.host(), real.bound.port())))
            }),
        );
        settings.set(
            "advertised.listeners",
            list(|_, real| Some(format!("{}://{}", real.name, real.advertised.as_ref()?))),
        );
        settings.set(
            "listener.security.protocol.map",
            list(|planned, _| Some(format!("{}:{}", planned.name, planned.protocol))),
        );
        let for_clients = self.listeners.iter().filter(|listener| !listener.is_controller);
        Broker {
            advertised: for_clients
                .filter_map(|listener| Some((listener.name.clone(), listener.advertised.clone()?)))
                .collect(),
            settings,
            is_live,
            incarnation,
        }
    }
}

fn no_such_broker(id: i32) -> Error {
    Error::Refused { code: ErrorCode::BROKER_ID_NOT_REGISTERED, message: format!("there is no broker {id}") }
}

impl Cluster {
    pub(super) fn add_node(&self, plan: NodePlan) -> Result<()> {
        let mut node = Node { plan, listeners: Vec::new(), open: Vec::new(), reserved: Vec::new() };
        self.open(&mut node)?;
        lock(&self.0.nodes).push(node);
        Ok(())
    }

    /// Binds a node's listeners, on the ports that they had before if it has run, and tells the machine that it is up.
    fn open(&self, node: &mut Node) -> Result<()> {
        let (site, runtime, id) = (Site::of(node.plan.host.as_ref()), &self.0.runner.runtime, node.plan.id);
        node.reserved.clear();
        let mut acceptors = Vec::new();
        for (index, planned) in node.plan.listeners.iter().enumerate() {
            let before = node.listeners.get(index).map(|listener| Address::from(listener.bound));
            let (acceptor, bound) = site.listen(before.as_ref().unwrap_or(&planned.bind), runtime)?;
            node.listeners.extend(before.is_none().then(|| ListenerInfo::new(id, planned, bound, &site)));
            acceptors.push((
                acceptor,
                Arc::new(Guard::new(&planned.security, &node.listeners[index].hosts(), &self.0.secrets)?),
            ));
        }
        let incarnation = self.shell().update(|machine, now| {
            if node.plan.is_broker {
                machine.brokers.entry(id).or_insert_with(|| node.as_broker(false, 0));
                machine.set_live(id, true, now);
            }
            machine.brokers.get(&id).map_or(0, |broker| broker.incarnation)
        });
        let open = acceptors.into_iter().zip(&node.listeners).map(|((acceptor, guard), listener)| {
            let door = Door {
                node: id,
                incarnation,
                listener: listener.name.as_str().into(),
                is_controller: listener.is_controller || !node.plan.is_broker,
            };
            OpenListener::for_kafka(acceptor, runtime, self.shell(), door, guard)
        });
        node.open = open.collect();
        Ok(())
    }

    /// Makes a node run, with the addresses that it first advertised.
    pub(super) fn restore(&self, node: &mut Node) -> Result<()> {
        let site = Site::of(node.plan.host.as_ref());
        for (planned, real) in node.plan.listeners.iter().zip(&mut node.listeners) {
            *real = ListenerInfo::new(node.plan.id, planned, real.bound, &site);
        }
        if node.open.is_empty() { self.open(node) } else { Ok(()) }
    }

    fn with_node<T>(&self, id: i32, change: impl FnOnce(&mut Node) -> Result<T>) -> Result<T> {
        change(lock(&self.0.nodes).iter_mut().find(|node| node.plan.id == id).ok_or_else(|| no_such_broker(id))?)
    }

    /// The ids of the brokers that are running.
    pub fn brokers(&self) -> Vec<i32> {
        self.shell().read(|machine| machine.live_brokers().map(|(id, _)| id).collect())
    }

    /// Stops a broker: its connections close, its ports refuse, and in-sync replicas take over what it led.
    pub fn stop_broker(&self, id: i32) -> Result<()> {
        self.with_node(id, |node| {
            self.shell().update(|machine, now| machine.set_live(id, false, now));
            if !std::mem::take(&mut node.open).is_empty() && node.plan.host.is_none() {
                node.reserved =
                    node.listeners.iter().filter_map(|listener| DeadPort::reserve(listener.bound)).collect();
            }
            Ok(())
        })
    }

    /// Starts a stopped broker again, on the same ports and with its records.
    pub fn start_broker(&self, id: i32) -> Result<()> {
        self.with_node(id, |node| if node.open.is_empty() { self.open(node) } else { Ok(()) })
    }

    /// Adds a broker like the first, and gives its id. It holds no partition until one is created or moved there.
    pub fn add_broker(&self) -> Result<i32> {
        let (first, count) = (self.0.first_config.clone(), lock(&self.0.nodes).len());
        self.add_planned(|id| crate::builder::copy_of(&first, id, count as u16))
    }

    /// Adds a broker with settings or a host of its own, and gives its id.
    pub fn add_broker_with(&self, config: BrokerConfig) -> Result<i32> {
        if !Site::of(self.0.first_config.host.as_ref()).is_shared_with(config.host.as_ref()) {
            return Err(Error::setting("on", "a new broker must be on the same network as the others"));
        }
        self.add_planned(|id| NodePlan::new(&config.with_default_listener(None), id))
    }

    fn add_planned(&self, plan: impl FnOnce(i32) -> Result<NodePlan>) -> Result<i32> {
        let ids: Vec<_> = lock(&self.0.nodes).iter().map(|node| node.plan.id).collect();
        crate::builder::check_broker_count(ids.len() + 1)?;
        let plan = plan(ids.iter().max().map_or(1, |last| last.saturating_add(1)))?;
        let id = plan.id;
        if ids.contains(&id) {
            return Err(Error::setting("node.id", format_args!("two nodes have the id {id}")));
        }
        self.add_node(plan).map(|()| id)
    }

    /// Changes what one of a broker's listeners advertises, to `HOST:PORT`.
    pub fn set_advertised(&self, broker: i32, listener: &str, address: &str) -> Result<()> {
        let address = address.parse().map_err(|error| Error::setting("advertised.listeners", error))?;
        self.with_node(broker, |node| {
            let found = node.listeners.iter_mut().find(|known| known.name.eq_ignore_ascii_case(listener));
            found
                .ok_or_else(|| Error::setting("listeners", format_args!("broker {broker} has no listener {listener}")))?
                .advertised = Some(address);
            let changed = self.shell().update(|machine, _| {
                machine.brokers.get_mut(&broker).map(|known| *known = node.as_broker(known.is_live, known.incarnation))
            });
            changed.ok_or_else(|| no_such_broker(broker))
        })
    }
}
