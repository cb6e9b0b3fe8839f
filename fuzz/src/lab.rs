//! A cluster on a simulated network and a paused clock. Nothing here can reach a real socket.

use std::{fmt::Display, net::SocketAddr};

use ottla::security::{Sasl, Token};
use ottla::{Client, ClientBuilder, Message};
use ottla_mock_broker::{Cluster, KafkaVersion, SimHost, SimNetwork, sim::SimStream};

pub const FIRST_PORT: u16 = 9092;

/// The runtime has no I/O driver, and whatever still runs on it is dropped at the end.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// The value, or `None` once the error has been put into words.
pub fn shown<T>(outcome: Result<T, impl Display>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.to_string().is_empty())).ok()
}

/// The kind of cluster, as bits.
#[derive(Debug, Clone, Copy)]
pub struct Setup(pub u8);

impl Setup {
    pub const TWO_BROKERS: u8 = 1;
    pub const AUTHORIZER: u8 = 2;
    pub const OLD_RELEASE: u8 = 4;
    pub const LOGIN: u8 = 8;
    pub const BY_TOKEN: u8 = 16;
    pub const FULL: Self = Self(Self::AUTHORIZER);

    fn has(self, bit: u8) -> bool {
        self.0 & bit != 0
    }

    pub fn has_every_feature(self) -> bool {
        self.has(Self::AUTHORIZER) && !self.has(Self::OLD_RELEASE)
    }
}

/// The topic `a` has two partitions with records, and `b` is compacted and empty.
pub struct Lab {
    pub cluster: Cluster,
    pub app: SimHost,
    setup: Setup,
}

impl Lab {
    pub fn start(setup: Setup) -> Self {
        let network = SimNetwork::seeded(0);
        let mut builder = Cluster::builder()
            .on(network.container("kafka").hostname("kafka"))
            .brokers(1 + usize::from(setup.has(Setup::TWO_BROKERS)))
            .memory_limit(16 << 20)
            .topic("a", 2)
            .topic_with("b", 1, &[("cleanup.policy", "compact")]);
        if setup.has(Setup::AUTHORIZER) {
            builder = builder.enforce_acls([]).set("allow.everyone.if.no.acl.found", true);
        }
        if setup.has(Setup::OLD_RELEASE) {
            builder = builder.pose_as(KafkaVersion::V2_8);
        }
        if setup.has(Setup::LOGIN) {
            // `user` would hash a password for SCRAM thousands of times for each input.
            builder = builder
                .listeners(&format!("SASL_PLAINTEXT://:{FIRST_PORT}"))
                .set("listener.name.sasl_plaintext.plain.sasl.jaas.config", "Plain required user_a=secret;")
                .set("connections.max.reauth.ms", 5000);
        }
        let cluster = builder.start().unwrap();
        for partition in [0, 1, 0] {
            cluster.seed("a", [Message::new("key", "value").partition(partition); 2]).unwrap();
        }
        Self { cluster, app: network.container("app"), setup }
    }

    /// Settings that fit the cluster, for a client on the host `app`.
    pub fn client(&self) -> ClientBuilder {
        let client = Client::builder(format!("kafka:{FIRST_PORT}")).network(self.app.clone());
        match (self.setup.has(Setup::LOGIN), self.setup.has(Setup::BY_TOKEN)) {
            (false, _) => client,
            (true, false) => client.sasl(Sasl::plain("a", "secret")),
            (true, true) => {
                let lifetime = std::time::Duration::from_secs(3600);
                let token = Token::new(self.cluster.token("a", lifetime), lifetime);
                client.sasl(Sasl::oauth(move || std::future::ready(Ok::<_, String>(token.clone()))))
            }
        }
    }

    pub async fn dial(&self, broker: u8) -> SimStream {
        let port = FIRST_PORT + u16::from(broker & self.setup.0 & Setup::TWO_BROKERS);
        self.app.dial(SocketAddr::new(self.app.lookup("kafka").unwrap()[0], port)).await.unwrap()
    }
}
