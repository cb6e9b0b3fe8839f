//! TLS, SASL and ACLs: our client against real Kafka, and Java and librdkafka against our broker, from the same files.

use std::path::{Path, PathBuf};
use std::process::Command;

use ottla::security::{Pem, Tls};
use ottla::{Client, Diagnosis, properties};
use ottla_interop::kafka::{CURRENT, Kafka};
use ottla_interop::peer::{java, python};
use ottla_interop::{block_on, limited, output};
use ottla_mock_broker::{ApiKey, Cluster, security::TestCa};
use ottla_tests::secured::{self, CA, PASSWORD};
use ottla_tests::suite::{self, Target, security::use_kafka};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Java,
    Librdkafka,
}

/// A settings file, and what must come of it: `ok`, or words of the refusal for Java, for librdkafka and for us.
struct Case {
    file: PathBuf,
    outcomes: [&'static str; 3],
}

const WORKS: [&str; 3] = ["ok"; 3];

/// Writes a file for each way in, and for each way to be refused.
fn write_cases(style: Style, target: &Target, folder: &Path) -> Vec<Case> {
    let write = |name: &str, text: &str| {
        std::fs::write(folder.join(name), text).unwrap();
        folder.join(name).display().to_string()
    };
    let trust = |name, ca: &TestCa| match style {
        Style::Java => format!("ssl.truststore.type=PEM\nssl.truststore.location={}\n", write(name, &ca.pem())),
        Style::Librdkafka => format!("ssl.ca.location={}\n", write(name, &ca.pem())),
    };
    let (trusting, misled) = (trust("ca.pem", &CA), trust("stranger.pem", &TestCa::new().unwrap()));
    let identity = CA.issue("alice", &[]).unwrap();
    let path = write("alice.pem", &(identity.key + &identity.certificate));
    let certified = match style {
        Style::Java => format!("ssl.keystore.type=PEM\nssl.keystore.location={path}\n"),
        Style::Librdkafka => format!("ssl.certificate.location={path}\nssl.key.location={path}\n"),
    };
    let login = |mechanism: &str, user: &str, password: &str| {
        let module = if mechanism == "PLAIN" { "plain.Plain" } else { "scram.Scram" };
        let jaas = "sasl.jaas.config=org.apache.kafka.common.security";
        format!("sasl.mechanism={mechanism}\n")
            + &match (style, mechanism) {
                (Style::Java, "OAUTHBEARER") => {
                    format!(
                        "{jaas}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"{user}\";\n"
                    )
                }
                (_, "OAUTHBEARER") => {
                    format!("enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal={user}\n")
                }
                (Style::Java, _) => {
                    let password = secured::for_java(password);
                    format!("{jaas}.{module}LoginModule required username=\"{user}\" password=\"{password}\";\n")
                }
                (Style::Librdkafka, _) => format!("sasl.username={user}\nsasl.password={password}\n"),
            }
    };
    let mut cases = Vec::new();
    let mut add = |name: &str, listener: &str, protocol: &str, rest: String, outcomes| {
        let mut address = block_on(target.listener(listener));
        if name == "wrong-name" {
            address = address.replace("127.0.0.1", "localhost")
                + if style == Style::Java { "" } else { "\nbroker.address.family=v4" };
        }
        let file = write(name, &format!("bootstrap.servers={address}\nsecurity.protocol={protocol}\n{rest}")).into();
        cases.push(Case { file, outcomes });
    };
    add("tls", "TLS", "SSL", trusting.clone(), WORKS);
    add("mutual", "MUTUAL", "SSL", trusting.clone() + &certified, WORKS);
    add(
        "unknown-ca",
        "TLS",
        "SSL",
        misled,
        ["SslAuthenticationException", "certificate verify failed", "not from an authority"],
    );
    add(
        "wrong-name",
        "TLS",
        "SSL",
        trusting.clone(),
        ["SslAuthenticationException", "certificate verify failed", "not for `localhost`"],
    );
    add(
        "no-certificate",
        "MUTUAL",
        "SSL",
        trusting.clone(),
        ["SslAuthenticationException", "certificate required", "wants a client certificate"],
    );
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] {
        add(mechanism, "LOGIN", "SASL_PLAINTEXT", login(mechanism, "alice", PASSWORD), WORKS);
        add(
            &format!("{mechanism}-tls"),
            "BOTH",
            "SASL_SSL",
            trusting.clone() + &login(mechanism, "alice", PASSWORD),
            WORKS,
        );
    }
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        add(
            &format!("{mechanism}-wrong"),
            "LOGIN",
            "SASL_PLAINTEXT",
            login(mechanism, "alice", "wrong"),
            ["Authentication failed"; 3],
        );
    }
    let refused = ["TopicAuthorizationException", "TOPIC_AUTHORIZATION_FAILED", "TOPIC_AUTHORIZATION_FAILED"];
    add("no-acl", "LOGIN", "SASL_PLAINTEXT", login("PLAIN", "dave", PASSWORD) + "enable.idempotence=false\n", refused);
    add("brief", "BRIEF", "SASL_SSL", trusting + &login("SCRAM-SHA-256", "alice", PASSWORD), WORKS);
    cases
}

fn against_our_broker(style: Style, peer: impl Fn(&str) -> Command) {
    let (cluster, folder) = (secured::our_broker(), tempfile::tempdir().unwrap());
    let target = Target { bootstrap: cluster.bootstrap_servers() };
    block_on(target.add_scram_user());
    let cases = write_cases(style, &target, folder.path());
    let said = output(peer("1").args(cases.iter().map(|case| &case.file)), b"");
    assert_eq!(said.lines().count(), cases.len(), "{said}");
    for (Case { file, outcomes }, said) in cases.iter().zip(said.lines()) {
        let (name, expected) = (file.file_name().unwrap().to_str().unwrap(), outcomes[style as usize]);
        assert!(if expected == "ok" { said == "ok" } else { said.contains(expected) }, "{name}: {said}");
        assert_eq!(cluster.records(name).len(), usize::from(expected == "ok"), "{name}");
    }

    // Sessions on this listener last 1.5 s. A handshake from a user who is already known is a renewal in place.
    assert_eq!(output(peer("40").arg(folder.path().join("brief")), b""), "ok\n");
    let handshakes = cluster.requests_of(ApiKey::SaslHandshake);
    assert!(handshakes.iter().filter(|seen| &*seen.principal == "User:alice").count() >= 2);
    assert_eq!(cluster.records("brief").len(), 41);
}

#[test]
fn java_gets_into_our_broker_or_is_told_why_not() {
    against_our_broker(Style::Java, |count| {
        let mut command = java("Secured");
        command.arg(count);
        command
    });
}

#[test]
fn librdkafka_gets_into_our_broker_or_is_told_why_not() {
    against_our_broker(Style::Librdkafka, |count| python("secured.py", &[count]));
}

/// Debian's kcat has a librdkafka from before 2.6.1, whose SCRAM nonce is not quite the standard's.
#[test]
fn kcat_logs_in_to_our_broker() {
    let (cluster, folder) = (secured::our_broker(), tempfile::tempdir().unwrap());
    let target = Target { bootstrap: cluster.bootstrap_servers() };
    block_on(target.add_scram_user());
    write_cases(Style::Librdkafka, &target, folder.path());
    for name in ["mutual", "PLAIN", "SCRAM-SHA-512-tls"] {
        output(limited("kcat").arg("-F").arg(folder.path().join(name)).args(["-P", "-t", name]), b"hello\n");
        assert_eq!(cluster.records(name).len(), 1);
    }
}

fn log_in_with_a_delegation_token(kafka: &Kafka) {
    let (folder, address) = (tempfile::tempdir().unwrap(), block_on(kafka.target().listener("LOGIN")));
    write_cases(Style::Java, &kafka.target(), folder.path());
    let mut create = java("org.apache.kafka.tools.DelegationTokenCommand");
    create.args(["--create", "--max-life-time-period", "-1", "--bootstrap-server", &address, "--command-config"]);
    let table = output(create.arg(folder.path().join("PLAIN")), b"");
    let row = Vec::from_iter(table.trim().lines().last().unwrap().split_whitespace());
    let jaas = format!(r#"ScramLoginModule required username="{}" password="{}" tokenauth="true";"#, row[0], row[1]);
    let settings =
        [("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "SCRAM-SHA-512"), ("sasl.jaas.config", &jaas)];
    let builder = Client::builder(address).set_all(settings);
    block_on(async {
        // The broker hashes a new token in the background.
        suite::eventually((), async || Ok(builder.clone().connect().await.map(drop)?)).await;
        Ok(use_kafka(builder).await?)
    });
}

#[test]
fn our_client_gets_into_kafka_or_says_why_not() {
    let kafka = Kafka::secured(CURRENT, &["delegation.token.secret.key=test"]);
    log_in_with_a_delegation_token(&kafka);
    for style in [Style::Java, Style::Librdkafka] {
        let folder = tempfile::tempdir().unwrap();
        // We make no unsigned tokens from settings. The portable cases use a provider instead.
        let cases = write_cases(style, &kafka.target(), folder.path());
        for Case { file, outcomes } in cases.iter().filter(|case| !case.file.to_string_lossy().contains("OAUTHBEARER"))
        {
            let outcome = block_on(async { Ok(use_kafka(Client::builder("").set_all(properties::read(file)?)).await) });
            let is_right = outcome.as_ref().map_or_else(
                |error| outcomes != &WORKS && error.to_string().contains(outcomes[2]),
                |()| outcomes == &WORKS,
            );
            assert!(is_right, "{file:?}: {outcome:?}");
        }
    }
    suite::run(&[suite::security::CASES, suite::acls::CASES].concat(), &kafka.bootstrap);
}

/// Certificates and keys as OpenSSL makes them, by the commands that tutorials give.
#[test]
fn openssls_certificates_and_keys_work_or_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |line: &str| output(limited("openssl").current_dir(folder.path()).args(line.split(' ')), b"");
    let (path, file) = (|name: &str| folder.path().join(name), |name: &str| Pem::file(folder.path().join(name)));
    let name = "-addext subjectAltName=IP:127.0.0.1";
    openssl(&format!("req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -subj /CN=own {name}"));
    openssl(&format!("req -x509 -newkey rsa:2048 -nodes -keyout twin.key -out twin.pem -subj /CN=own {name}"));
    std::fs::write(path("plain.ext"), "basicConstraints=CA:FALSE").unwrap();
    for (key, algorithm) in [("rsa", "rsa:2048"), ("ec", "ec -pkeyopt ec_paramgen_curve:P-384"), ("ed", "ed25519")] {
        openssl(&format!(
            "req -newkey {algorithm} -nodes -keyout {key}.key -out {key}.csr -subj /C=US/O=Acme/CN={key}"
        ));
        openssl(&format!("x509 -req -in {key}.csr -CA ca.pem -CAkey ca.key -extfile plain.ext -text -out {key}.pem"));
    }
    openssl("rsa -in rsa.key -traditional -out rsa.pkcs1");
    openssl("rsa -in rsa.key -traditional -aes256 -passout pass:secret -out rsa.legacy");
    openssl("ec -in ec.key -out ec.sec1");
    openssl("pkcs8 -topk8 -in rsa.key -passout pass:secret -out rsa.aes");
    openssl("pkcs8 -topk8 -v2 des3 -in rsa.key -passout pass:secret -out rsa.des3");
    openssl("pkcs8 -topk8 -v1 PBE-SHA1-3DES -in rsa.key -passout pass:secret -out rsa.pbe");
    openssl("pkcs12 -export -in rsa.pem -inkey rsa.key -passout pass:secret -out rsa.store");
    openssl("pkcs12 -in rsa.store -passin pass:secret -nodes -out rsa.converted");

    let serve = |certificate: &str, key: &str| {
        let text = |name| std::fs::read_to_string(path(name)).unwrap();
        let builder = Cluster::builder().listeners("SSL://127.0.0.1:0").set("ssl.client.auth", "requested");
        let builder =
            builder.set("ssl.keystore.certificate.chain", text(certificate)).set("ssl.keystore.key", text(key));
        builder
            .set("ssl.truststore.type", "PEM")
            .set("ssl.truststore.location", path("ca.pem").display())
            .start()
            .unwrap()
    };
    let connect = |cluster: &Cluster, tls| {
        block_on(async { Ok(Client::builder(cluster.bootstrap_servers()).tls(tls).connect().await) })
    };
    let (cluster, trusting) = (serve("ca.pem", "ca.key"), Tls::new().trust(file("ca.pem")));
    for key in ["rsa.key", "rsa.pkcs1", "rsa.aes", "rsa.des3", "rsa.converted", "ec.key", "ec.sec1", "ed.key"] {
        let subject = key.split('.').next().unwrap();
        connect(&cluster, trusting.clone().identity(file(&format!("{subject}.pem")), file(key)).key_password("secret"))
            .unwrap();
        assert_eq!(*cluster.requests().pop().unwrap().principal, format!("User:CN={subject},O=Acme,C=US"));
    }
    for (key, password, said) in [
        ("rsa.aes", "wrong", "does not open"),
        ("rsa.legacy", "secret", "openssl pkcs8"),
        ("rsa.pbe", "secret", "openssl pkcs8"),
        ("rsa.store", "secret", "openssl pkcs12"),
    ] {
        let error = connect(&cluster, trusting.clone().identity(file("rsa.pem"), file(key)).key_password(password))
            .unwrap_err();
        assert!(error.to_string().contains(said), "{key}: {error}");
    }

    // A self-signed certificate is trusted only if it is that very one.
    let error = connect(&serve("twin.pem", "twin.key"), trusting.clone()).unwrap_err();
    assert!(matches!(error.diagnosis(), Some(Diagnosis::UntrustedCertificate { .. })), "{error}");
    let error = connect(&serve("rsa.pem", "rsa.key"), trusting).unwrap_err();
    assert!(error.to_string().contains("no subjectAltName"), "{error}");
}
