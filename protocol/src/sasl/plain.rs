//! PLAIN (RFC 4616).

use subtle::ConstantTimeEq;

use super::{IMPERSONATION, MALFORMED, SaslError, text};
use crate::Secret;

/// The client's one message.
pub fn message(user: &str, password: &str) -> Secret {
    format!("\0{user}\0{password}").into()
}

/// The user that a message names, if it has the password that `password_of` gives for them.
pub fn verify<'a, 'b>(
    message: &'a [u8],
    password_of: impl FnOnce(&str) -> Option<&'b str>,
) -> Result<&'a str, SaslError> {
    let [actor, user, password] = text(message)?.split('\0').collect::<Vec<_>>()[..] else { return Err(MALFORMED) };
    if password.is_empty() || !password_of(user).is_some_and(|right| right.as_bytes().ct_eq(password.as_bytes()).into())
    {
        return Err(SaslError("Invalid username or password"));
    }
    if actor.is_empty() || actor == user { Ok(user) } else { Err(IMPERSONATION) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_password_for_the_user_itself_passes() {
        let check = |message: &'static [u8]| verify(message, |user| (user == "tim").then_some("tanstaaf")).ok();
        assert_eq!(message("tim", "tanstaaf").0, b"\0tim\0tanstaaf"[..]);
        assert_eq!([check(b"\0tim\0tanstaaf"), check(b"tim\0tim\0tanstaaf")], [Some("tim"); 2]);
        for wrong in
            [&b"\0tim\0tanstaa"[..], b"root\0tim\0tanstaaf", b"\0tom\0", b"tim\0tanstaaf", b"\0tim\0tanstaaf\0"]
        {
            assert_eq!(check(wrong), None);
        }
    }
}
