//! TLS and SASL over time and under faults. The portable cases cover what real Kafka can show.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use ottla::admin::Scram;
use ottla::doctor::Doctor;
use ottla::security::{Pem, Sasl, Tls, Token, crypto_provider, rustls};
use ottla::{Client, ClientBuilder, Diagnosis, ErrorKind};
use ottla_mock_broker::security::TestCa;
use ottla_mock_broker::{AnyResponse, ApiKey, BrokerConfig, Cluster, ClusterBuilder, SimNetwork};
use ottla_tests::suite::security::use_kafka;
use ottla_tests::*;
use tokio::time::{Instant, sleep};

const MINUTE: Duration = Duration::from_secs(60);

/// A broker in the container `kafka`.
fn kafka(docker: &SimNetwork, protocol: &str) -> ClusterBuilder {
    Cluster::builder()
        .on(docker.container("kafka"))
        .listeners(&format!("{protocol}://:9092"))
        .advertised_listeners(&format!("{protocol}://kafka:9092"))
        .user("alice", "right")
        .topic("t", 1)
}

fn app(docker: &SimNetwork) -> ClientBuilder {
    Client::builder("kafka:9092").network(docker.container("app"))
}

/// A token service that takes a second, and can be made to fail.
#[derive(Default)]
struct Service {
    calls: AtomicUsize,
    is_down: AtomicBool,
}

impl Service {
    fn login(self: &Arc<Self>, cluster: &Cluster) -> Sasl {
        let (service, cluster) = (self.clone(), cluster.clone());
        Sasl::oauth(move || {
            let (token, is_down) = (Token::new(cluster.token("alice", MINUTE), MINUTE), service.is_down.load(SeqCst));
            service.calls.fetch_add(1, SeqCst);
            async move {
                sleep(Duration::from_secs(1)).await;
                if is_down { Err("503 from the token service") } else { Ok(token) }
            }
        })
    }
}

/// Sends a record every 100 ms while a group reads, and checks that each arrives once.
async fn stay_busy(client: &Client, time: Duration, mut meanwhile: impl FnMut(Duration)) -> Outcome {
    let (producer, mut consumer) = (client.producer(), client.consumer().group("g").subscribe(["t"]));
    let (values, started) = (numbers(0..time.as_secs() as usize * 10), Instant::now());
    let write = async {
        for value in &values {
            producer.send("t", "key", value).await?;
            sleep(Duration::from_millis(100)).await;
            meanwhile(started.elapsed());
        }
        producer.flush().await
    };
    assert!(tokio::try_join!(write, read_text(&mut consumer, values.len()))?.1 == values);
    Ok(consumer.close().await?)
}

#[tokio::test(start_paused = true)]
async fn ten_tokens_expire_and_no_connection_breaks() -> Outcome {
    let (docker, service) = (SimNetwork::new(), Arc::<Service>::default());
    let cluster = kafka(&docker, "SASL_SSL").start()?;
    let client = app(&docker).tls(cluster.ca()?.client_tls()).sasl(service.login(&cluster)).connect().await?;
    stay_busy(&client, 10 * MINUTE, |_| {}).await?;
    let statistics = client.statistics();
    assert_eq!((statistics.total(|it| it.disconnections), statistics.batches_retried), (0, 0));
    assert!((11..=13).contains(&service.calls.load(SeqCst)), "the connections share each token: {:?}", service.calls);
    assert_eq!(&*cluster.requests_of(ApiKey::Produce)[0].principal, "User:alice");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_record_is_lost_while_the_token_service_is_down_or_a_renewal_is_cut() -> Outcome {
    let (docker, service) = (SimNetwork::new(), Arc::<Service>::default());
    let cluster = kafka(&docker, "SASL_PLAINTEXT").start()?;
    let client = app(&docker).sasl(service.login(&cluster)).connect().await?;
    cluster.fault(ApiKey::SaslAuthenticate).skip(6).chance(0.2, 1).disconnect();
    stay_busy(&client, 4 * MINUTE, |now| service.is_down.store((40..80).contains(&now.as_secs()), SeqCst)).await?;
    assert!(client.statistics().total(|it| it.disconnections) > 0);

    service.is_down.store(true, SeqCst);
    let error = app(&docker).sasl(service.login(&cluster)).connect().await.unwrap_err();
    assert!(error.diagnosis() == Some(&Diagnosis::TokenUnavailable) && error.to_string().contains("503"), "{error}");
    let hangs = Sasl::oauth(std::future::pending::<Result<Token, String>>);
    assert!(app(&docker).sasl(hangs).connect().await.unwrap_err().to_string().contains("took more than 10s"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_is_not_shown_again() -> Outcome {
    let docker = SimNetwork::new();
    let (cluster, calls) = (kafka(&docker, "SASL_PLAINTEXT").start()?, AtomicUsize::new(0));
    let tokens = ["revoked".to_owned(), cluster.token("alice", MINUTE)];
    let login = Sasl::oauth(move || {
        std::future::ready(Ok::<_, String>(Token::new(&tokens[calls.fetch_add(1, SeqCst)], MINUTE)))
    });
    assert_eq!(app(&docker).sasl(login.clone()).connect().await.unwrap_err().kind(), ErrorKind::Security);
    Ok(use_kafka(app(&docker).sasl(login)).await?)
}

#[tokio::test(start_paused = true)]
async fn a_password_that_has_worked_is_waited_for_and_then_named() -> Outcome {
    let docker = SimNetwork::new();
    let cluster =
        kafka(&docker, "SASL_PLAINTEXT").user("root", "root").set("connections.max.reauth.ms", 5000).start()?;
    let admin = app(&docker).sasl(Sasl::plain("root", "root")).connect().await?.admin();
    let producer = app(&docker).sasl(Sasl::scram_sha_256("alice", "right")).connect().await?.producer();
    producer.send("t", "key", "before").await?.await?;
    for is_restored in [true, false] {
        admin.delete_scram_passwords(Scram::Sha256, ["alice"]).await.all()?;
        sleep(Duration::from_secs(6)).await;
        let receipt = producer.send("t", "key", "after").await?;
        sleep(Duration::from_secs(20)).await;
        if is_restored {
            admin.set_scram_passwords(Scram::Sha256, [("alice", "right")]).await.all()?;
            receipt.await?;
        } else {
            let error = receipt.await.unwrap_err();
            // A deadline that falls during a try leaves the record in doubt, so the log below says that it is not there.
            assert!(matches!(error.diagnosis(), Some(Diagnosis::LoginRefused { .. })), "{error}");
        }
    }
    assert_eq!(cluster.records("t").len(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_does_not_know_the_password_is_refused() -> Outcome {
    let docker = SimNetwork::new();
    let cluster = kafka(&docker, "SASL_PLAINTEXT").start()?;
    cluster.fault(ApiKey::SaslAuthenticate).skip(1).edit_response(|response| {
        if let AnyResponse::SaslAuthenticate(response) = response {
            response.auth_bytes = "v=AAAA".to_owned().into();
        }
    });
    let error = app(&docker).sasl(Sasl::scram_sha_512("alice", "right")).connect().await.unwrap_err();
    assert!(error.to_string().contains("could not prove"), "{error}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_certificate_is_checked_against_the_advertised_name_through_a_tunnel() -> Outcome {
    let (docker, ca) = (SimNetwork::new(), TestCa::new()?);
    let _cluster = kafka(&docker, "SSL").certificate(&ca.issue("kafka", &["kafka"])?).start()?;
    let laptop = docker.machine("laptop").forward(19092, &docker.container("bastion"), "kafka:9092".parse()?);
    let builder = Client::builder("localhost:19092").network(laptop).tls(ca.client_tls());
    assert_eq!(builder.clone().connect().await.unwrap_err().diagnosis().unwrap().name(), "NameNotInCertificate");
    Ok(use_kafka(builder.map_address("kafka:9092", "localhost:19092")).await?)
}

#[tokio::test(start_paused = true)]
async fn one_broker_with_a_wrong_certificate_or_protocol_is_named_at_once() -> Outcome {
    let ca = TestCa::new()?;
    for (map, certified, diagnosis) in [
        ("MAIN:SSL", "kafka-1", "AdvertisedNameNotInCertificate"),
        ("MAIN:PLAINTEXT", "kafka-2", "AdvertisedOtherProtocol"),
        ("MAIN:SASL_SSL", "kafka-2", "AdvertisedOtherProtocol"),
    ] {
        let docker = SimNetwork::new();
        let broker = |id: i32, map: &str, certified| {
            let identity = ca.issue("kafka", &[certified]).unwrap();
            BrokerConfig::new()
                .on(docker.container(&format!("kafka-{id}")))
                .set("listeners", "MAIN://:9092")
                .set("advertised.listeners", format!("MAIN://kafka-{id}:9092"))
                .set("listener.security.protocol.map", map)
                .set("ssl.keystore.certificate.chain", identity.certificate)
                .set("ssl.keystore.key", identity.key)
        };
        let _cluster =
            Cluster::builder().broker(broker(1, "MAIN:SSL", "kafka-1")).broker(broker(2, map, certified)).start()?;
        let client =
            Client::builder("kafka-1:9092").network(docker.container("app")).tls(ca.client_tls()).connect().await?;
        let (started, error) = (Instant::now(), client.admin().broker_settings(2).await.unwrap_err());
        assert_eq!(
            (error.diagnosis().unwrap().name(), started.elapsed()),
            (diagnosis.to_owned(), Duration::ZERO),
            "{error}"
        );
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_the_doctor_gives_to_paste_leads_to_a_login() -> Outcome {
    let docker = SimNetwork::new();
    let cluster = kafka(&docker, "SASL_SSL").start()?;
    let mut builder = app(&docker).set_all([
        ("security.protocol", "PLAINTEXT"),
        ("ssl.ca.pem", &cluster.ca()?.pem()),
        ("sasl.username", "alice"),
        ("sasl.password", "right"),
    ]);
    for pasted in [&["security.protocol=SSL"][..], &["security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512"]] {
        assert_eq!(Doctor::new(builder.clone()).run().await?.failure().unwrap().paste, pasted);
        builder = builder.set_all(pasted.iter().filter_map(|line| line.split_once('=')));
    }
    let report = Doctor::new(builder).run().await?;
    assert!(report.passed() && report.to_string().contains("accepts the SCRAM-SHA-512 login"), "{report}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_renewed_certificate_is_read_from_its_file() -> Outcome {
    let (docker, folder) = (SimNetwork::new(), tempfile::tempdir()?);
    let (cluster, path) =
        (kafka(&docker, "SSL").set("ssl.client.auth", "required").start()?, folder.path().join("client.pem"));
    let write = |text: String, age: u64| {
        std::fs::write(&path, text)?;
        std::fs::File::options()
            .write(true)
            .open(&path)?
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age))
    };
    let both = |name| cluster.ca()?.issue(name, &[]).map(|identity| identity.key + &identity.certificate);
    write(both("old")?, 1)?;
    let client =
        app(&docker).tls(cluster.ca()?.client_tls().identity(Pem::file(&path), Pem::file(&path))).connect().await?;
    for (text, age, principal) in [("-----BEGIN half".to_owned(), 2, "User:CN=old"), (both("new")?, 3, "User:CN=new")] {
        write(text, age)?;
        client.producer().send("t", "key", "value").await?.await?;
        assert_eq!(&*cluster.requests_of(ApiKey::Produce).pop().unwrap().principal, principal);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_rustls_configuration_and_the_clusters_own_client_get_in() -> Outcome {
    let docker = SimNetwork::new();
    let cluster = kafka(&docker, "SSL").set("ssl.client.auth", "requested").start()?;
    let config = rustls::ClientConfig::builder_with_provider(crypto_provider()?)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(Pem::text(cluster.ca()?.pem()).authorities()?)
        .with_no_client_auth();
    use_kafka(app(&docker).tls(Tls::from_rustls(config))).await?;

    let both =
        kafka(&SimNetwork::new(), "SASL_SSL").set("listener.name.sasl_ssl.ssl.client.auth", "required").start()?;
    Ok(use_kafka(both.client_builder()).await?)
}
