//! TLS and SASL. These need the broker of [`secured`](crate::secured), with its SCRAM user.

use std::time::Duration;

use ottla::doctor::{Doctor, Layer};
use ottla::security::{Sasl, Token};
use ottla::{Client, ClientBuilder, Diagnosis, Error, ErrorCode, ErrorKind};
use ottla_mock_broker::security::{TestCa, unsecured_token};
use ottla_protocol::messages::*;
use ottla_protocol::sasl::plain;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

use super::{Target, cases, unique};
use crate::secured::{CA, PASSWORD, tokens};
use crate::{Outcome, numbers, raw::Raw, read_text};

const HOUR: Duration = Duration::from_secs(3600);

fn logins() -> [Sasl; 4] {
    let with_password = [Sasl::plain, Sasl::scram_sha_256, Sasl::scram_sha_512].map(|login| login("alice", PASSWORD));
    let [plain, short, long] = with_password;
    [plain, short, long, tokens("alice", HOUR)]
}

/// Makes a topic, writes records that each need several TLS records, and reads them in a group.
pub async fn use_kafka(builder: ClientBuilder) -> ottla::Result<()> {
    let (client, topic) = (builder.connect().await?, unique("topic"));
    client.admin().create_topic(&*topic).await?;
    let (producer, values) = (client.producer(), Vec::from_iter((0..8).map(|n| n.to_string().repeat(100_000))));
    producer.send_all(&topic, values.iter().map(String::as_str)).await?;
    producer.close().await?;
    let mut consumer = client.consumer().group(&topic).subscribe([&topic]);
    assert!(read_text(&mut consumer, values.len()).await? == values);
    consumer.close().await
}

/// The error, having checked that it came at once, is final, and is the one that the doctor finds at this layer.
async fn refusal(builder: ClientBuilder, layer: Layer, diagnosis: &str, words: &[&str]) -> Error {
    let started = Instant::now();
    let error = use_kafka(builder.clone()).await.unwrap_err();
    assert!(started.elapsed() < Duration::from_secs(10), "after {:?}: {error}", started.elapsed());
    assert_eq!(error.diagnosis().map(Diagnosis::name).as_deref(), Some(diagnosis), "{error}");
    assert!(error.kind() == ErrorKind::Security && !error.is_retriable() && !error.is_maybe_written(), "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    let report = Doctor::new(builder).run().await.unwrap();
    let found = report.failure().map(|check| (check.layer, check.diagnosis.as_ref().map(Diagnosis::name)));
    assert_eq!(found, Some((layer, Some(diagnosis.to_owned()))), "{report}");
    error
}

/// Writes and reads without a pause for so long, and checks that each record arrives once, in order, and that the
/// client logged in again on open connections.
async fn stay_busy(target: &Target, builder: ClientBuilder, time: Duration) -> Outcome {
    let ((_, topic), client) = (target.with_topic(1, &[]).await?, builder.connect().await?);
    let (producer, mut consumer) = (client.producer(), client.consumer().group(&topic).subscribe([&topic]));
    let write = async {
        let (end, mut count) = (Instant::now() + time, 0);
        while Instant::now() < end {
            producer.send_all(&topic, numbers(count..count + 100).iter().map(String::as_str)).await?;
            count += 100;
            sleep(Duration::from_millis(5)).await;
        }
        producer.send(&topic, ottla::Null, "end").await?;
        producer.flush().await.map(|()| count)
    };
    let read = async {
        let mut seen = Vec::new();
        while seen.last().is_none_or(|last| last != "end") {
            seen.extend(read_text(&mut consumer, 1).await?);
        }
        Ok(seen)
    };
    let (count, seen) = tokio::try_join!(write, read)?;
    assert!(seen[..seen.len() - 1] == numbers(0..count), "{} of {count}", seen.len() - 1);
    let statistics = client.statistics();
    let (logins, connections) = (statistics.total(|it| it.logins), statistics.total(|it| it.connections));
    println!("{count} records, {logins} logins, {connections} connections");
    assert!(logins >= connections + 6, "{statistics:#?}");
    Ok(consumer.close().await?)
}

cases! {
    async fn a_session_outlives_its_tokens_under_load(target) {
        let builder = target.builder_on("BOTH").await?.tls(CA.client_tls()).sasl(tokens("alice", Duration::from_secs(2)));
        stay_busy(&target, builder, Duration::from_secs(9)).await?;
    }

    async fn a_password_is_shown_again_when_the_broker_limits_sessions(target) {
        let builder = target.builder_on("BRIEF").await?.tls(CA.client_tls()).sasl(Sasl::scram_sha_256("alice", PASSWORD));
        stay_busy(&target, builder, Duration::from_secs(7)).await?;
    }

    async fn tls_and_mutual_tls_work(target) {
        for version in ["TLSv1.2", "TLSv1.3"] {
            let on = async |listener| Outcome::Ok(target.builder_on(listener).await?.set("ssl.enabled.protocols", version));
            use_kafka(on("TLS").await?.tls(CA.client_tls())).await?;
            use_kafka(on("MUTUAL").await?.tls(CA.issue("alice", &[])?.add_to(CA.client_tls()))).await?;
        }
    }

    async fn each_mechanism_works_with_and_without_tls(target) {
        for login in logins() {
            use_kafka(target.builder_on("LOGIN").await?.sasl(login.clone())).await?;
            use_kafka(target.builder_on("BOTH").await?.sasl(login).tls(CA.client_tls())).await?;
        }
    }

    async fn a_wrong_login_is_refused_at_once(target) {
        let token = |text: String| Sasl::oauth(move || std::future::ready(Ok::<_, String>(Token::new(&text, HOUR))));
        for (login, said) in [
            (Sasl::plain("alice", "wrong"), "Invalid username or password"),
            (Sasl::scram_sha_256("alice", "wrong"), "invalid credentials"),
            (Sasl::scram_sha_512("nobody", PASSWORD), "invalid credentials"),
            (token(unsecured_token("alice", 1_000_000)), "invalid_token"),
            (token("not.a.token".to_owned()), "invalid_token"),
        ] {
            let builder = target.builder_on("BOTH").await?.tls(CA.client_tls()).sasl(login);
            refusal(builder, Layer::Login, "LoginRefused", &[said]).await;
        }
    }

    async fn a_wrong_certificate_is_refused_at_once(target) {
        let (stranger, tls) = (TestCa::new()?, target.builder_on("TLS").await?);
        refusal(tls.clone().tls(stranger.client_tls()), Layer::Tls, "UntrustedCertificate", &["ssl.ca.location"]).await;
        let unchecked_name = stranger.client_tls().dangerously_skip_name_check();
        refusal(tls.clone().tls(unchecked_name), Layer::Tls, "UntrustedCertificate", &[]).await;
        use_kafka(tls.tls(stranger.client_tls().dangerously_skip_verification())).await?;
        refusal(target.builder_on("EXPIRED").await?.tls(CA.client_tls()), Layer::Tls, "BadCertificate", &["expired"]).await;

        let by_name = Client::builder(target.listener("TLS").await?.replace("127.0.0.1", "localhost"));
        refusal(by_name.tls(CA.client_tls()), Layer::Tls, "NameNotInCertificate", &["`localhost`", "is for 127.0.0.1"]).await;
        let misnamed = target.builder_on("MISNAMED").await?;
        let words = ["advertises `localhost`", "is for 127.0.0.1", "subjectAltName"];
        refusal(misnamed.clone().tls(CA.client_tls()), Layer::Advertised, "AdvertisedNameNotInCertificate", &words).await;
        use_kafka(misnamed.tls(CA.client_tls().dangerously_skip_name_check())).await?;
    }

    async fn a_missing_or_wrong_client_certificate_is_refused_at_once(target) {
        let wrong = [TestCa::new()?.issue("alice", &[])?, CA.issue_expired("alice", &[])?];
        for tls in wrong.map(|identity| identity.add_to(CA.client_tls())).into_iter().chain([CA.client_tls()]) {
            let builder = target.builder_on("MUTUAL").await?.tls(tls);
            refusal(builder, Layer::Tls, "ClientCertificateRefused", &["ssl.certificate.location"]).await;
        }
    }

    async fn the_wrong_protocol_is_named(target) {
        let (login, tls) = (Sasl::plain("alice", PASSWORD), CA.client_tls());
        refusal(target.builder_on("TLS").await?, Layer::Tls, "TlsPort", &["security.protocol=SSL"]).await;
        refusal(target.builder_on("BOTH").await?.sasl(login.clone()), Layer::Tls, "TlsPort", &[]).await;
        refusal(target.builder().tls(tls.clone()), Layer::Tls, "PlaintextPort", &[]).await;
        refusal(target.builder_on("LOGIN").await?.sasl(login.clone()).tls(tls.clone()), Layer::Tls, "PlaintextPort", &[]).await;
        refusal(target.builder_on("NARROW").await?, Layer::Login, "SaslRequired", &["sasl.mechanism to SCRAM-SHA-512,"]).await;
        refusal(target.builder_on("BOTH").await?.tls(tls.clone()), Layer::Login, "SaslRequired", &["OAUTHBEARER"]).await;
        refusal(target.builder().sasl(login.clone()), Layer::Login, "SaslNotEnabled", &[]).await;
        refusal(target.builder_on("TLS").await?.tls(tls).sasl(login.clone()), Layer::Login, "SaslNotEnabled", &[]).await;
        let narrow = target.builder_on("NARROW").await?.sasl(login);
        refusal(narrow, Layer::Login, "SaslMechanismNotEnabled", &["sasl.mechanism to SCRAM-SHA-512"]).await;
    }

    async fn a_listener_keeps_to_the_order_of_a_login(target) {
        let (address, metadata) = (target.listener("LOGIN").await?, MetadataRequest::default());
        let choose = SaslHandshakeRequest { mechanism: "PLAIN".to_owned() };
        let prove = |password| SaslAuthenticateRequest { auth_bytes: plain::message("alice", password) };
        assert!(Raw::connect(&address).await?.call(9, metadata.clone()).await.is_err());
        for password in [PASSWORD, "wrong"] {
            let mut raw = Raw::connect(&address).await?;
            raw.call(1, choose.clone()).await?;
            let answer = raw.call(2, prove(password)).await?;
            assert_eq!((answer.error_code.is_ok(), answer.session_lifetime_ms), (password == PASSWORD, 0));
            assert_eq!(raw.call(9, metadata.clone()).await.is_ok(), password == PASSWORD);
        }

        // After version 0 of the handshake, the messages have a size and no header.
        let (mut raw, message) = (Raw::connect(&address).await?, plain::message("alice", PASSWORD).0);
        raw.call(0, choose.clone()).await?;
        raw.stream.write_all(&[&(message.len() as u32).to_be_bytes()[..], &message].concat()).await?;
        assert_eq!(raw.stream.read_u32().await?, 0);
        assert_eq!(raw.call(9, metadata).await?.brokers.len(), 1);
        assert_eq!(raw.call(1, choose).await?.error_code, ErrorCode::ILLEGAL_SASL_STATE);
    }

    async fn a_session_that_is_not_renewed_is_ended(target) {
        let mut raw = Raw::connect(&target.listener("LOGIN").await?).await?;
        let token = unsecured_token("alice", ottla::net::Clock::SYSTEM.now() + 3000);
        raw.call(1, SaslHandshakeRequest { mechanism: "OAUTHBEARER".to_owned() }).await?;
        let auth_bytes = ottla_protocol::sasl::oauth::message(&token, &Default::default())?;
        let lifetime = raw.call(2, SaslAuthenticateRequest { auth_bytes }).await?.session_lifetime_ms;
        assert!((1..=3000).contains(&lifetime), "{lifetime}");
        sleep(Duration::from_millis(3200)).await;
        assert!(raw.call(9, MetadataRequest::default()).await.is_err());
    }
}
