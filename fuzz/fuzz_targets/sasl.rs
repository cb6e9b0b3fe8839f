//! Any message of a login, and any JAAS entry: reading never panics, and nothing logs in without the password.
#![no_main]

use ottla_protocol::sasl::scram::{Client, Credential, Hash, Server};
use ottla_protocol::sasl::{Jaas, oauth, plain};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = String::from_utf8_lossy(input).parse::<Jaas>();
    let _ = oauth::read(input);
    assert!(plain::verify(input, |_| Some("right")).is_err() || input.ends_with(b"\0right"));

    let (client, credential) =
        (Client::new("user", false, b""), Credential::new(Hash::Sha256, "right", "salt".into(), 1));
    if let Ok(challenge) = client.challenge(input) {
        assert!(client.prove(&challenge, &credential).1.check(input).is_err());
    }
    let (first, last) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    if let Ok((server, _)) = Server::start(first, b"", |_| Some(credential)) {
        assert!(server.finish(last.get(1..).unwrap_or_default()).is_err());
    }
});
