//! One broker with a listener of every kind, set up in the same words on our broker and on real Kafka.

use std::sync::LazyLock;
use std::time::Duration;

use ottla::admin::Scram;
use ottla::net::Clock;
use ottla::security::{Sasl, Token};
use ottla::{Client, ClientBuilder};
use ottla_mock_broker::security::{Identity, TestCa, unsecured_token};
use ottla_mock_broker::{Cluster, ClusterBuilder};

use crate::Outcome;
use crate::suite::{Target, eventually};

pub static CA: LazyLock<TestCa> = LazyLock::new(|| TestCa::new().unwrap());

/// Alice may do everything. The others may do nothing until a test allows it. All have this password.
pub const PASSWORD: &str = "pa55,w=rd é";

/// Each listener's name, protocol and advertised host. The certificate is for 127.0.0.1 alone.
const LISTENERS: [(&str, &str, &str); 8] = [
    ("TLS", "SSL", "127.0.0.1"),
    ("MUTUAL", "SSL", "127.0.0.1"),
    ("MISNAMED", "SSL", "localhost"),
    ("EXPIRED", "SSL", "127.0.0.1"),
    ("LOGIN", "SASL_PLAINTEXT", "127.0.0.1"),
    ("BOTH", "SASL_SSL", "127.0.0.1"),
    ("BRIEF", "SASL_SSL", "127.0.0.1"),
    ("NARROW", "SASL_PLAINTEXT", "127.0.0.1"),
];

/// Kafka and its tools read a properties file as Latin-1, so this spells a password with an escape.
pub fn for_java(password: &str) -> String {
    password.replace('é', "\\u00e9")
}

pub fn on_one_line(pem: &str) -> String {
    pem.replace('\n', " ")
}

/// The broker's settings. `plain` is its first listener, `controller` adds real Kafka's, and `port` gives the rest.
pub fn settings(plain: &str, controller: &str, port: impl Fn(&str) -> String) -> Vec<String> {
    let list = |entry: &dyn Fn(&str, &str, &str) -> String| LISTENERS.map(|(a, b, c)| entry(a, b, c)).join(",");
    let keystore = |prefix: &str, identity: Identity| {
        [
            format!("{prefix}ssl.keystore.certificate.chain={}", on_one_line(&identity.certificate)),
            format!("{prefix}ssl.keystore.key={}", on_one_line(&identity.key)),
        ]
    };
    let mut settings = vec![
        format!("listeners={plain},{}{controller}", list(&|name, _, _| format!("{name}://127.0.0.1:{}", port(name)))),
        format!("advertised.listeners={plain},{}", list(&|name, _, host| format!("{name}://{host}:{}", port(name)))),
        format!(
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,{}",
            list(&|name, protocol, _| format!("{name}:{protocol}"))
        ),
        format!("ssl.truststore.certificates={}", on_one_line(&CA.pem())),
    ];
    settings.extend(keystore("", CA.issue("kafka", &["127.0.0.1"]).unwrap()));
    settings.extend(keystore("listener.name.expired.", CA.issue_expired("kafka", &["127.0.0.1"]).unwrap()));
    settings.extend(
        [
            "ssl.keystore.type=PEM",
            "ssl.truststore.type=PEM",
            "listener.name.mutual.ssl.client.auth=required",
            "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.narrow.sasl.enabled.mechanisms=SCRAM-SHA-512",
            "listener.name.brief.connections.max.reauth.ms=1500",
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:ANONYMOUS;User:alice;User:CN=alice",
        ]
        .map(String::from),
    );
    let password = if controller.is_empty() { PASSWORD.to_owned() } else { for_java(PASSWORD) };
    let users = ["alice", "bob", "carol", "dave"].map(|user| format!("user_{user}=\"{password}\"")).join(" ");
    for (name, ..) in LISTENERS.iter().filter(|(_, protocol, _)| protocol.starts_with("SASL")) {
        let entry = |mechanism, module, options: &str| {
            let name = name.to_lowercase();
            format!(
                "listener.name.{name}.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module} required {options};"
            )
        };
        settings.extend([
            entry("plain", "plain.PlainLoginModule", &users),
            entry("scram-sha-256", "scram.ScramLoginModule", ""),
            entry("scram-sha-512", "scram.ScramLoginModule", ""),
            entry("oauthbearer", "oauthbearer.OAuthBearerLoginModule", "unsecuredLoginStringClaim_sub=\"kafka\""),
        ]);
    }
    settings
}

/// A builder with settings that are each `KEY=VALUE`.
pub fn cluster_with(settings: &[impl AsRef<str>]) -> ClusterBuilder {
    let pairs = settings.iter().map(|setting| setting.as_ref().split_once('=').unwrap());
    pairs.fold(Cluster::builder(), |builder, (key, value)| builder.set(key, value))
}

pub fn our_broker() -> Cluster {
    cluster_with(&settings("PLAINTEXT://127.0.0.1:0", "", |_| "0".to_owned())).start().unwrap()
}

/// A provider of tokens that last for so long.
pub fn tokens(subject: &'static str, life: Duration) -> Sasl {
    Sasl::oauth(move || async move {
        let token = unsecured_token(subject, Clock::SYSTEM.now() + life.as_millis() as i64);
        Ok::<_, String>(Token::new(token, life))
    })
}

impl Target {
    /// Where one of the listeners is bound.
    pub async fn listener(&self, name: &str) -> Outcome<String> {
        let listeners = self.client().await?.admin().broker_settings(1).await?.remove("listeners").unwrap();
        Ok(listeners.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix("://")).unwrap().to_owned())
    }

    pub async fn builder_on(&self, listener: &str) -> Outcome<ClientBuilder> {
        Ok(Client::builder(self.listener(listener).await?))
    }

    /// Gives Alice her SCRAM passwords, which cannot be among a broker's settings.
    pub async fn add_scram_user(&self) -> Outcome {
        let admin = self.client().await?.admin();
        for hash in [Scram::Sha256, Scram::Sha512] {
            admin.set_scram_passwords(hash, [("alice", PASSWORD)]).await.all()?;
        }
        let builder = self.builder_on("LOGIN").await?.sasl(Sasl::scram_sha_512("alice", PASSWORD));
        eventually((), async || Ok(builder.clone().connect().await.map(drop)?)).await;
        Ok(())
    }
}
