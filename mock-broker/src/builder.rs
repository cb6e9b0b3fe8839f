//! Describing a cluster, and starting it.

use ottla_protocol::acl::Acl;

use crate::config::NodePlan;
use crate::security::Secrets;
#[cfg(feature = "tls")]
use crate::security::{Identity, TestCa};
use crate::shell::{DeadPort, Site};
use crate::{BrokerConfig, Cluster, Error, KafkaVersion, Result, SimHost};

/// The most brokers in one cluster.
const MOST_BROKERS: usize = 1000;

pub(crate) fn check_broker_count(count: usize) -> Result<()> {
    match count {
        1..=MOST_BROKERS => Ok(()),
        _ => Err(Error::setting("brokers", format_args!("a cluster has 1 to {MOST_BROKERS}"))),
    }
}

/// Describes a cluster, from [`Cluster::builder`]. A bad setting is reported by [`start`](Self::start).
///
/// ```
/// use ottla_mock_broker::Cluster;
///
/// let cluster = Cluster::builder()
///     .brokers(3)
///     .listeners("INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0")
///     .advertised_listeners("INSIDE://localhost:{port},OUTSIDE://127.0.0.1:{port}")
///     .set("auto.create.topics.enable", false)
///     .topic("orders", 6)
///     .start()?;
/// assert_eq!(cluster.bootstrap_servers().split(',').count(), 3);
/// # Ok::<(), ottla_mock_broker::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ClusterBuilder {
    common: BrokerConfig,
    brokers: Vec<BrokerConfig>,
    copies: usize,
    port: Option<u16>,
    pub(crate) topics: Vec<TopicPlan>,
    pub(crate) memory_limit: usize,
    pub(crate) connection_limit: usize,
    pub(crate) version: KafkaVersion,
    pub(crate) secrets: Secrets,
    pub(crate) acls: Vec<Acl>,
}

#[derive(Debug, Clone)]
pub(crate) struct TopicPlan {
    pub name: String,
    pub partitions: i32,
    pub settings: Vec<(String, String)>,
}

impl ClusterBuilder {
    pub(crate) fn new() -> Self {
        Self {
            common: BrokerConfig::new(),
            brokers: Vec::new(),
            copies: 1,
            port: None,
            topics: Vec::new(),
            memory_limit: 4000 << 20,
            connection_limit: 50_000,
            version: KafkaVersion::default(),
            secrets: Secrets::default(),
            acls: Vec::new(),
        }
    }

    /// How many brokers, all alike. Their ids count up from `node.id`, which is 1 unless set, and so do fixed ports.
    pub fn brokers(mut self, count: usize) -> Self {
        self.copies = count;
        self
    }

    /// Adds a broker with settings or a host of its own, in place of those that [`brokers`](Self::brokers) makes.
    /// Settings given to this builder are laid over its own.
    pub fn broker(mut self, broker: BrokerConfig) -> Self {
        self.brokers.push(broker);
        self
    }

    /// Runs on a simulated host, and on the caller's runtime, instead of on real sockets.
    pub fn on(mut self, host: SimHost) -> Self {
        self.common = self.common.on(host);
        self
    }

    /// The port of the default listener. That is a free port on loopback, or 9092 on a simulated host.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Sets `listeners`: what to bind, as a list of `NAME://host:port`. Port 0 is any free port.
    pub fn listeners(self, listeners: &str) -> Self {
        self.set("listeners", listeners)
    }

    /// Sets `advertised.listeners`: what each listener tells clients to dial, right or wrong.
    ///
    /// `{port}` stands for the listener's real port, `{node}` for the broker's id, and `{dead_port}` for a loopback
    /// port that the cluster holds and that refuses connections.
    pub fn advertised_listeners(self, listeners: &str) -> Self {
        self.set("advertised.listeners", listeners)
    }

    /// Sets one of Kafka's broker settings on every broker, or `cluster.id`.
    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.common = self.common.set(key, value);
        self
    }

    /// Creates a topic at the start, with as many replicas as there are brokers, up to three. -1 partitions means
    /// `num.partitions`.
    pub fn topic(self, name: &str, partitions: i32) -> Self {
        self.topic_with(name, partitions, &[])
    }

    /// As [`topic`](Self::topic), with topic settings such as `("max.message.bytes", "1000")`.
    pub fn topic_with(mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let settings = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        self.topics.push(TopicPlan { name: name.to_owned(), partitions, settings });
        self
    }

    /// The most bytes of records to hold. Past it, writes are refused and nothing is dropped. The default is 4000 MiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// The most connections that the brokers hold between them. Past it, a new one is closed at once, with a warning.
    /// The default is 50,000.
    pub fn connection_limit(mut self, count: usize) -> Self {
        self.connection_limit = count;
        self
    }

    /// Offers only the request versions and features of an older release, so that clients act as they would with it.
    pub fn pose_as(mut self, version: KafkaVersion) -> Self {
        self.version = version;
        self
    }

    /// Adds a user of the SASL listeners, with one password for `PLAIN` and both kinds of SCRAM.
    pub fn user(mut self, name: &str, password: &str) -> Self {
        self.secrets.users.push((name.to_owned(), password.to_owned()));
        self
    }

    /// The authority that certifies the TLS listeners and that they trust, unless their settings name others. By
    /// default the cluster makes one, which [`Cluster::ca`] gives.
    #[cfg(feature = "tls")]
    pub fn ca(mut self, ca: &TestCa) -> Self {
        self.secrets.ca = ca.clone().into();
        self
    }

    /// The certificate of every TLS listener. By default each gets one for the names that it has at the start.
    #[cfg(feature = "tls")]
    pub fn certificate(self, identity: &Identity) -> Self {
        self.set("ssl.keystore.certificate.chain", &identity.certificate).set("ssl.keystore.key", &identity.key)
    }

    /// Turns Kafka's authorizer on, starting with these ACLs. Whatever they do not allow is refused, unless
    /// `super.users` or `allow.everyone.if.no.acl.found` allows it.
    pub fn enforce_acls(mut self, acls: impl IntoIterator<Item = Acl>) -> Self {
        self.acls.extend(acls);
        self.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
    }

    #[cfg(feature = "compose")]
    pub(crate) fn unsecured(mut self) -> Self {
        self.common.is_unsecured = true;
        self
    }

    /// Starts the cluster, from sync or async code. It is listening when this returns.
    pub fn start(self) -> Result<Cluster> {
        let mut configs = self.configs()?;
        let site = Site::of(configs[0].host.as_ref());
        if configs.iter().any(|config| !site.is_shared_with(config.host.as_ref())) {
            return Err(Error::setting(
                "on",
                "the brokers must all be on one simulated network, or all on real sockets",
            ));
        }
        let mut dead_port = None;
        for advertised in configs.iter_mut().filter_map(|config| config.values.get_mut("advertised.listeners")) {
            if advertised.contains("{dead_port}") {
                let held = dead_port.take().map_or_else(|| DeadPort::hold(&site), Ok)?;
                *advertised = advertised.replace("{dead_port}", &dead_port.insert(held).port().to_string());
            }
        }
        Cluster::launch(&self, self.plans(&configs)?, &configs, dead_port)
    }

    fn configs(&self) -> Result<Vec<BrokerConfig>> {
        check_broker_count(self.copies.max(self.brokers.len()))?;
        let own = if self.brokers.is_empty() { vec![BrokerConfig::new(); self.copies] } else { self.brokers.clone() };
        Ok(own.into_iter().map(|broker| broker.overlaid(&self.common).with_default_listener(self.port)).collect())
    }

    fn plans(&self, configs: &[BrokerConfig]) -> Result<Vec<NodePlan>> {
        let mut plans: Vec<NodePlan> = Vec::new();
        for (config, index) in configs.iter().zip(0..) {
            let mut plan = match plans.first().filter(|_| self.brokers.is_empty()) {
                Some(first) => copy_of(config, first.id.saturating_add(index), index as u16)?,
                None => NodePlan::new(config, if !config.rules.are_kafkas() { 1 } else { 1001 } + index)?,
            };
            if plans.iter().any(|other| other.id == plan.id) {
                return Err(Error::setting("node.id", format_args!("two nodes have the id {}", plan.id)));
            }
            if !plan.rules.are_kafkas() {
                let (replicas, partitions) = (configs.len().min(3), configs.len());
                plan.settings.set_default("offsets.topic.replication.factor", replicas);
                plan.settings.set_default("offsets.topic.num.partitions", partitions);
                plan.settings.set_default("transaction.state.log.replication.factor", replicas);
                plan.settings.set_default("transaction.state.log.num.partitions", partitions);
                plan.settings.set_default("transaction.state.log.min.isr", 1);
                plan.settings.set_default("group.initial.rebalance.delay.ms", 0);
                plan.settings.set_default("group.consumer.heartbeat.interval.ms", 100);
            }
            if self.version < KafkaVersion::V4_4 {
                plan.settings.set("transaction.version", 0);
                plan.settings.set_default("log.message.timestamp.after.max.ms", i64::MAX);
            }
            plans.push(plan);
        }
        if !plans.iter().any(|plan| plan.is_broker) {
            return Err(Error::setting("process.roles", "no node is a broker"));
        }
        Ok(plans)
    }
}

/// The same broker with another id, and with its fixed ports moved up.
pub(crate) fn copy_of(config: &BrokerConfig, id: i32, shift: u16) -> Result<NodePlan> {
    let mut plan = NodePlan::new(&config.clone().set("node.id", id).set("broker.id", id), id)?;
    for listener in plan.listeners.iter_mut().filter(|listener| listener.bind.port() != 0) {
        let port = listener.bind.port();
        let moved =
            port.checked_add(shift).ok_or_else(|| Error::setting("listeners", "the brokers' ports run past 65535"))?;
        for address in
            listener.advertised.iter_mut().chain([&mut listener.bind]).filter(|address| address.port() == port)
        {
            *address = ottla::net::Address::new(address.host(), moved);
        }
    }
    Ok(plan)
}
