//! The input is two messages of a login, or a name and a password, split at a line break. It is also a JAAS entry.

use std::collections::BTreeMap;

use ottla_protocol::sasl::scram::{Client, Credential, Hash, Server};
use ottla_protocol::sasl::{Jaas, Mechanism, oauth, plain};

use super::Target;

pub const TARGET: Target = Target { name: "sasl", check, seeds, mutate: None };

const PASSWORD: &str = "right";

/// It claims the least count that a client accepts, and skips the work.
fn credential(hash: Hash, password: &str) -> Credential {
    Credential { iterations: 4096, ..Credential::new(hash, password, "salt".into(), 1) }
}

fn seeds() -> Vec<Vec<u8>> {
    let (client, wrong) = (Client::new("user", false, b"client"), credential(Hash::Sha256, "wrong"));
    let (server, challenge) = Server::start(&client.first().0, b"server", |_| Some(wrong.clone())).unwrap();
    let (proof, _) = client.prove(&client.challenge(&challenge.0).unwrap(), &wrong);
    let (_, answer) = server.finish(&proof.0).unwrap();
    vec![
        [client.first().0, proof.0].join(&b'\n'),
        [challenge.0, answer.0].join(&b'\n'),
        Client::new("a,b=c", true, b"").first().0.into(),
        plain::message("user", PASSWORD).0.into(),
        oauth::message("a.b.c", &[("cluster".to_owned(), "one".to_owned())].into()).unwrap().0.into(),
        br#"Module required /* mine */ username='me' password="a\"b\n"; // done"#.into(),
        b"SCRAM-SHA-512\nsecret".into(),
    ]
}

fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let hash = if first.len() % 2 == 0 { Hash::Sha512 } else { Hash::Sha256 };
    nobody_gets_in(hash, first, last);
    if let (Ok(user), Ok(secret)) = (str::from_utf8(first), str::from_utf8(last)) {
        assert!(Mechanism::from_name(user).is_none_or(|mechanism| mechanism.to_string() == user));
        the_owner_gets_in(hash, user, secret);
    }
    if let Ok(jaas) = String::from_utf8_lossy(input).parse::<Jaas>() {
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let options = jaas.options.iter().map(|(name, value)| format!(" {}={}", quoted(name), quoted(value)));
        assert_eq!(format!("{} required{};", quoted(&jaas.module), String::from_iter(options)).parse(), Ok(jaas));
    }
}

/// Without the password, neither a client nor a server is believed.
fn nobody_gets_in(hash: Hash, first: &[u8], last: &[u8]) {
    if let Ok(user) = plain::verify(first, |_| Some(PASSWORD)) {
        assert!(first.ends_with(&plain::message(user, PASSWORD).0));
    }
    if let Ok((server, _)) = Server::start(first, b"server", |_| Some(credential(hash, PASSWORD))) {
        assert!(server.finish(last).is_err());
    }
    let client = Client::new("user", false, b"client");
    if let Ok(challenge) = client.challenge(first) {
        assert!(client.prove(&challenge, &credential(hash, PASSWORD)).1.check(last).is_err());
    }
    assert!(oauth::read(first).is_err() || first.ends_with(b"\x01\x01"));
}

/// Whatever a name, a password or a token holds, it arrives as it was given or is refused.
fn the_owner_gets_in(hash: Hash, user: &str, secret: &str) {
    let message = plain::message(user, secret);
    let is_expressible = !secret.is_empty() && !user.contains('\0') && !secret.contains('\0');
    assert_eq!(plain::verify(&message.0, |_| Some(secret)).ok(), is_expressible.then_some(user));

    for extensions in [BTreeMap::new(), [(user.to_owned(), secret.to_owned())].into()] {
        if let Ok(message) = oauth::message(secret, &extensions) {
            assert_eq!(oauth::read(&message.0), Ok((None, secret)));
        }
    }

    let (client, credential) = (Client::new(user, false, b"client"), credential(hash, secret));
    let (server, challenge) = Server::start(&client.first().0, b"server", |_| Some(credential.clone())).unwrap();
    let (proof, expected) = client.prove(&client.challenge(&challenge.0).unwrap(), &credential);
    let (name, answer) = server.finish(&proof.0).unwrap();
    assert_eq!((&*name, expected.check(&answer.0)), (user, Ok(())));
}
