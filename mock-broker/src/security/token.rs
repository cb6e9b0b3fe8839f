//! Unsigned JSON web tokens, which are what Kafka accepts over OAUTHBEARER until it is given a validator.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::{Value, json};

/// A token for `User:{subject}` that expires at this many milliseconds since 1970. It has no signature, so it proves
/// nothing. This broker accepts it, as Kafka does with its default settings.
pub fn unsecured_token(subject: &str, expires_at: i64) -> String {
    let parts = [json!({ "alg": "none" }), json!({ "sub": subject, "exp": expires_at as f64 / 1000.0 })];
    parts.map(|part| BASE64.encode(part.to_string()) + ".").concat()
}

/// A token's subject and expiry, if it is such a token and has not expired.
pub fn validate(token: &str, now: i64) -> Option<(String, i64)> {
    let read = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part.trim_end_matches('=')).ok()?).ok();
    let [header, claims, ""] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let (header, claims) = (read(header)?, read(claims)?);
    let (subject, expires_at) = (claims["sub"].as_str()?, (claims["exp"].as_f64()? * 1000.0).round() as i64);
    (header["alg"] == "none" && !subject.is_empty() && now < expires_at).then(|| (subject.to_owned(), expires_at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_nest_127_deep_and_no_deeper() {
        let is_valid = |depth: usize| {
            let claims = format!(r#"{{"sub":"a","exp":1,"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
            validate(&format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims)), 0).is_some()
        };
        assert_eq!([127, 128, 100_000].map(is_valid), [true, false, false]);
    }
}
