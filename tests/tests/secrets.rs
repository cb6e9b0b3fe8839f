//! No secret reaches a log, an error or `Debug`. This has a process to itself, so that it hears every log.

use std::fmt::Write as _;
use std::time::Duration;

use ottla::Client;
use ottla::admin::{Change, Scram};
use ottla::doctor::Doctor;
use ottla::security::{Sasl, Token};
use ottla_mock_broker::security::TestCa;
use ottla_mock_broker::{Cluster, SimNetwork};
use ottla_tests::suite::security::use_kafka;
use ottla_tests::{Outcome, log::Log, secured::on_one_line};
use tracing_subscriber::fmt::format::FmtSpan;

/// Every password here, right or wrong, starts with this.
const SECRET: &str = "hunter2";

#[tokio::test(start_paused = true)]
async fn no_secret_is_ever_written() -> Outcome {
    let (log, mut said) = (Log::default(), String::new());
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_span_events(FmtSpan::FULL);
    tracing::subscriber::set_global_default(subscriber.with_writer(move || writer.clone()).finish())?;

    let (docker, ca) = (SimNetwork::new(), TestCa::new()?);
    let (server, identity) = (ca.issue("kafka", &["kafka"])?, ca.issue("alice", &[])?);
    let builder = Cluster::builder()
        .on(docker.container("kafka"))
        .listeners("SASL_SSL://:9092")
        .advertised_listeners("SASL_SSL://kafka:9092")
        .set("connections.max.reauth.ms", 2000)
        .set("listener.name.sasl_ssl.plain.sasl.jaas.config", format!("M required user_bob=\"{SECRET}\";"))
        .ca(&ca)
        .certificate(&server)
        .user("alice", SECRET);
    write!(said, "{builder:?} {ca:?} {identity:?}")?;
    let cluster = builder.start()?;
    let (token, wrong) = (cluster.token("alice", Duration::from_secs(3600)), format!("{SECRET}-wrong"));
    let app = || Client::builder("kafka:9092").network(docker.container("app"));

    let bearer = |text: &str| {
        let token = Token::new(text, Duration::from_secs(60)).extension("key", SECRET);
        assert!(!format!("{token:?}").contains(text));
        Sasl::oauth(move || std::future::ready(Ok::<_, String>(token.clone())))
    };
    let with_passwords = [Sasl::plain, Sasl::scram_sha_256, Sasl::scram_sha_512]
        .map(|login| [SECRET, &wrong].map(|it| login("alice", it)));
    let logins = with_passwords.into_iter().flatten().chain([&*token, &wrong, "hunter2 with spaces"].map(bearer));
    let mut builders = Vec::from_iter(
        logins.map(|login| app().tls(identity.add_to(ca.client_tls()).key_password(SECRET)).sasl(login)),
    );

    let start = format!("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nssl.ca.pem={}\n", on_one_line(&ca.pem()));
    let login = format!("sasl.username=alice\nsasl.password={SECRET}\n");
    for rest in [
        format!("{login}ssl.keystore.password={SECRET}\nbasic.auth.user.info=me:{SECRET}"),
        format!("sasl.jaas.config=M required username='bob' password='{SECRET}';"),
        format!("sasl.jaas.config=M required username='bob' password='{SECRET};"),
        format!("sasl.jaas.config=M required\nusername='bob'\npassword='{SECRET}';"),
        format!("sasl.jaas.config={SECRET}"),
        format!("sasl.pasword={SECRET}"),
        format!("sasl.password=\n{SECRET}"),
        format!("sasl.password=\\u{SECRET}"),
        format!("bootstrap.servers=alice:{SECRET}@kafka:9092"),
        format!("{login}ssl.key.pem={}", identity.key),
        format!("{login}ssl.key.pem={}", on_one_line(&identity.key).replacen("MI", "M!", 1)),
        format!("{login}ssl.key.location={}", on_one_line(&identity.key)),
        format!(
            "{login}ssl.key.pem={}\nssl.certificate.pem={}",
            on_one_line(&server.key),
            on_one_line(&identity.certificate)
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://me:{SECRET}@idp\nsasl.oauthbearer.client.secret={SECRET}"
        ),
    ] {
        match ottla::properties::parse((start.clone() + &rest).as_bytes()) {
            Ok(pairs) => builders.push(app().set_all(pairs)),
            Err(error) => write!(said, "{error}")?,
        }
    }

    let mut worked = 0;
    for builder in builders {
        let doctor = Doctor::new(builder.clone());
        write!(said, "{builder:?} {doctor:?} {:?} {:?}", doctor.clone().run().await, use_kafka(builder.clone()).await)?;
        let Ok(client) = builder.connect().await else { continue };
        tokio::time::sleep(Duration::from_secs(3)).await;
        let passwords = client.admin().set_scram_passwords(Scram::Sha256, [("carol", SECRET), ("", SECRET)]).await;
        let (producer, consumer) = (client.producer_builder(), client.consumer());
        write!(
            said,
            "{client:?} {:?} {passwords:?} {producer:?} {consumer:?} {:?}",
            client.admin(),
            client.statistics()
        )?;
        write!(
            said,
            "{:?} {:?} {:?}",
            producer.build(),
            consumer.assign([""; 0]),
            Change::set("ssl.key.password", SECRET)
        )?;
        worked += 1;
    }
    write!(said, "{cluster:?} {:?} {:?} {:?}", cluster.notes(), cluster.requests(), cluster.client_builder())?;

    let logged = log.text();
    let was_heard = [logged.contains("a login failed"), logged.contains("Produce"), said.contains("SaslAuthenticate")];
    assert_eq!((worked, was_heard), (6, [true; 3]));
    let as_numbers = format!("{:?}", SECRET.as_bytes()).replace(['[', ']'], "");
    // This is where the secret number lies in a P-256 key's text. The rest is public.
    let keys = [&server.key, &identity.key].map(|key| key.lines().skip(1).collect::<String>());
    let key_parts = keys.iter().flat_map(|key| [&key[48..64], &key[64..88]]);
    for secret in [SECRET, &as_numbers, token.split('.').nth(1).unwrap()].into_iter().chain(key_parts) {
        for text in [&said, &logged] {
            let around =
                text.find(secret).map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..at + secret.len()]);
            assert_eq!(around, None);
        }
    }
    Ok(())
}
