//! OAUTHBEARER (RFC 7628), with Kafka's extensions (KIP-342).
//!
//! A broker that refuses a token first answers with the reason. The error follows the client's [`ACKNOWLEDGEMENT`].

use std::collections::BTreeMap;

use super::{MALFORMED, SaslError, after_gs2_header, text};
use crate::Secret;

/// What a client answers to a refusal.
pub const ACKNOWLEDGEMENT: &[u8] = b"\x01";

/// The client's message.
pub fn message(token: &str, extensions: &BTreeMap<String, String>) -> Result<Secret, SaslError> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(SaslError("the token is empty, or has a space or another character that no token has"));
    }
    let mut message = format!("n,,\x01auth=Bearer {token}\x01");
    for (key, value) in extensions {
        let is_key = !key.is_empty() && key != "auth" && key.bytes().all(|byte| byte.is_ascii_alphabetic());
        if !is_key || value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(SaslError("an extension's name must be letters and not `auth`, and its value printable ASCII"));
        }
        message += &format!("{key}={value}\x01");
    }
    Ok((message + "\x01").into())
}

/// Whom the client would act as, and its token.
pub fn read(message: &[u8]) -> Result<(Option<&str>, &str), SaslError> {
    let (actor, pairs) = after_gs2_header(text(message)?)?;
    let pairs = pairs.strip_prefix('\x01').and_then(|pairs| pairs.strip_suffix("\x01\x01")).ok_or(MALFORMED)?;
    match pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth=")?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok((actor, token.trim_start())),
        _ => Err(MALFORMED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_and_its_extensions_are_framed_and_cannot_break_out() {
        let with = |token, key: &str, value: &str| message(token, &[(key.to_owned(), value.to_owned())].into());
        let sent = with("a.b.c", "logicalCluster", "lkc-1").unwrap().0;
        assert_eq!(sent, b"n,,\x01auth=Bearer a.b.c\x01logicalCluster=lkc-1\x01\x01"[..]);
        assert_eq!(read(&sent), Ok((None, "a.b.c")));
        for bad in [with("a\n", "k", "v"), with("", "k", "v"), with("a", "auth", "v"), with("a", "k", "v\x01")] {
            assert!(bad.is_err());
        }
    }
}
