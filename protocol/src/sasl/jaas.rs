//! The value of `sasl.jaas.config`: a login module, a flag, and options.

use std::{collections::BTreeMap, fmt, str::FromStr};

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_until};
use nom::character::complete::{anychar, char, multispace1, none_of, not_line_ending};
use nom::combinator::{all_consuming, opt, recognize};
use nom::multi::{many0, many0_count};
use nom::sequence::{delimited, preceded, separated_pair};
use nom::{IResult, Parser};

use super::SaslError;

/// One login module's entry. `Debug` shows no option's value.
///
/// ```
/// use ottla_protocol::sasl::Jaas;
///
/// let jaas: Jaas = r#"PlainLoginModule required username='me' password="a\"b";"#.parse()?;
/// assert_eq!(jaas.options["password"], "a\"b");
/// # Ok::<(), ottla_protocol::sasl::SaslError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Jaas {
    /// The module's class.
    pub module: String,
    /// Its options.
    pub options: BTreeMap<String, String>,
}

impl FromStr for Jaas {
    type Err = SaslError;

    fn from_str(text: &str) -> Result<Self, SaslError> {
        let option = separated_pair(token, (blank, char('=')), token);
        let entry = (token, token, many0(option), blank, opt(char(';')), blank);
        let is_flag =
            |flag: &str| ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_ascii_lowercase());
        match all_consuming(entry).parse(text) {
            Ok((_, (module, flag, options, ..))) if is_flag(&flag) => {
                Ok(Self { module, options: options.into_iter().collect() })
            }
            _ => Err(SaslError(r#"expected one entry, as in MODULE required username="..." password="...";"#)),
        }
    }
}

impl fmt::Debug for Jaas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jaas").field("module", &self.module).field("options", &self.options.keys()).finish()
    }
}

fn blank(input: &str) -> IResult<&str, usize> {
    let comment = alt((recognize((tag("/*"), take_until("*/"), tag("*/"))), recognize((tag("//"), not_line_ending))));
    many0_count(alt((multispace1, comment))).parse(input)
}

/// A word, or text in either kind of quotes. Typographic quotes are no part of a word, so they are refused.
fn token(input: &str) -> IResult<&str, String> {
    let word = is_not(" \t\r\n=;\"'\\“”‘’").map(String::from);
    preceded(blank, alt((quoted('"', "\"\\"), quoted('\'', "'\\"), word))).parse(input)
}

/// Escapes are those of Java's `StreamTokenizer`, less its octal ones.
fn quoted(quote: char, special: &str) -> impl Parser<&str, Output = String, Error = nom::error::Error<&str>> {
    let escape = preceded(char('\\'), anychar).map_opt(|escaped| match "abfnrtv".find(escaped) {
        Some(index) => Some(char::from(b"\x07\x08\x0c\n\r\t\x0b"[index])),
        None => Some(escaped).filter(|escaped| !escaped.is_digit(8)),
    });
    delimited(char(quote), many0(alt((escape, none_of(special)))), char(quote)).map(String::from_iter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_as_people_write_them() {
        for (text, password) in [
            (r#"M required username="u" password="p";"#, "p"),
            ("M Required\n username = 'u' /* mine */ password=p ; // done", "p"),
            (r#"M required username="u"password="p""#, "p"),
            (r#"M required username="u" password="Endpoint=sb://x/;Key=a'b=";"#, "Endpoint=sb://x/;Key=a'b="),
            (r#"M required username="u" password="a\\b\"c\td";"#, "a\\b\"c\td"),
        ] {
            let jaas: Jaas = text.parse().unwrap();
            assert_eq!((&*jaas.module, &*jaas.options["username"], &*jaas.options["password"]), ("M", "u", password));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "M",
            r#"M a="b";"#,
            r#"M required a="b;"#,
            "M required a=“b”;",
            "M required; N required;",
            "M required a;",
        ] {
            assert!(text.parse::<Jaas>().is_err(), "{text}");
        }
    }
}
