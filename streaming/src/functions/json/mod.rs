//! One JSON message into one row of columns, with Spark's results.

mod scanner;

use base64::Engine;

use super::column::{Column, Members, Values};
use super::parse::{Fault, RowParser};
use super::{
    numbers,
    times::{SECONDS, TimeFormats},
    to_json::write_string,
};
use scanner::{Result, Scanner, Token};

pub struct JsonParser {
    pub times: TimeFormats,
}

/// How well a value went into its column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// It is there, with a null for something inside it.
    Partly,
    /// It is null.
    No,
}

impl RowParser for JsonParser {
    fn parse(&self, text: &str, column: &mut Column) -> std::result::Result<(), Fault> {
        let (mut scanner, row) = (Scanner::new(text), column.len());
        if scanner.peek().is_none() {
            column.push_null();
            return Ok(());
        }
        let is_struct = matches!(column.values, Values::Struct(_));
        let outcome = scanner.token().and_then(|token| match (&token, &mut column.values) {
            (Token::Object, Values::List(_, items)) if matches!(items.values, Values::Struct(_)) => {
                let fit = self.value(&mut scanner, token, items);
                column.accept();
                fit
            }
            (Token::Null, _) => Ok(Fit::No),
            _ => self.value(&mut scanner, token, column),
        });
        let fault = match outcome {
            Ok(Fit::Whole) => return Ok(()),
            Ok(Fit::Partly) => return Err("a value does not fit its type"),
            Ok(Fit::No) if is_struct => "it is not a JSON object",
            Ok(Fit::No) => "it does not fit the schema",
            Err(_) => "it is not JSON",
        };
        column.truncate(row);
        if let Values::Struct(members) = &mut column.values {
            members.pad(row + 1);
            column.accept();
        } else {
            column.push_null();
        }
        Err(fault)
    }
}

impl JsonParser {
    /// Adds one row to the column, unless the syntax is wrong.
    #[inline(always)]
    fn value(&self, scanner: &mut Scanner<'_>, token: Token<'_>, column: &mut Column) -> Result<Fit> {
        let row = column.len();
        let fit = match (&mut column.values, &token) {
            (_, Token::Null) => {
                column.push_null();
                return Ok(Fit::Whole);
            }
            (Values::Texts(_, bytes), Token::Text(text)) => {
                bytes.extend_from_slice(text.as_bytes());
                Fit::Whole
            }
            (Values::Texts(_, bytes), _) => write_compactly(scanner, &token, bytes).map(|()| Fit::Whole)?,
            (Values::Struct(members), Token::Object) => self.members(scanner, members, row)?,
            (Values::List(_, items), Token::Array) => self.items(scanner, items)?,
            (Values::Map(_, pair), Token::Object) => self.entries(scanner, pair)?,
            (_, Token::Object | Token::Array) => scanner.skip(&token).map(|()| Fit::No)?,
            (values, _) => self.scalar(&token, values).map_or(Fit::No, |()| Fit::Whole),
        };
        if fit == Fit::No {
            column.push_null()
        } else {
            column.accept()
        }
        Ok(fit)
    }

    #[inline(always)]
    fn scalar(&self, token: &Token<'_>, values: &mut Values) -> Option<()> {
        match (values, token) {
            (Values::Integers(values, least, greatest), Token::Integer(digits)) => {
                values.push(digits.parse().ok().filter(|value| (*least..=*greatest).contains(value))?);
            }
            (Values::Doubles(values), Token::Integer(digits) | Token::Fraction(digits)) => {
                values.push(digits.parse().ok()?);
            }
            (Values::Floats(values), Token::Integer(digits) | Token::Fraction(digits)) => {
                values.push(digits.parse().ok()?);
            }
            (Values::Doubles(values), _) => values.push(not_finite(token)?),
            (Values::Floats(values), _) => values.push(not_finite(token)? as f32),
            (Values::Booleans(values), Token::Boolean(value)) => values.push(*value),
            (Values::Decimals(values, precision, scale), Token::Integer(digits) | Token::Fraction(digits)) => {
                values.push(numbers::decimal(digits, *precision, *scale)?);
            }
            (Values::Decimals(values, precision, scale), Token::Text(text)) => {
                values.push(numbers::decimal(text, *precision, *scale)?);
            }
            (Values::Dates(values), Token::Text(text)) => values.push(self.times.date(text)?),
            (Values::Timestamps(values, is_zoned), Token::Text(text)) => {
                values.push(self.times.timestamp(text, *is_zoned)?);
            }
            (Values::Timestamps(values, true), Token::Integer(seconds)) => {
                values.push(seconds.parse::<i64>().ok().filter(|seconds| SECONDS.contains(seconds))? * 1_000_000);
            }
            (Values::Binaries(_, bytes), Token::Text(text)) => {
                base64::engine::general_purpose::STANDARD.decode_vec(text.as_bytes(), bytes).ok()?;
            }
            _ => return None,
        }
        Some(())
    }

    fn members(&self, scanner: &mut Scanner<'_>, members: &mut Members, row: usize) -> Result<Fit> {
        let (mut fit, mut is_first, mut expected) = (Fit::Whole, true, 0);
        while scanner.has_item(b'}', &mut is_first)? {
            // Keys usually come in the schema's order, which saves looking for their ends and their places.
            let is_expected =
                members.are_plain && members.names.get(expected).is_some_and(|name| scanner.eat_key(name));
            let place = if is_expected { Some(expected) } else { members.find(&scanner.key()?) };
            let token = scanner.token()?;
            let Some(place) = place else {
                scanner.skip(&token)?;
                continue;
            };
            let column = &mut members.columns[place];
            if column.len() > row {
                column.truncate(row);
            }
            fit = fit.max(self.value(scanner, token, column)?.min(Fit::Partly));
            expected = place + 1;
        }
        members.pad(row + 1);
        Ok(fit)
    }

    fn items(&self, scanner: &mut Scanner<'_>, items: &mut Column) -> Result<Fit> {
        let (mut fit, mut is_first) = (Fit::Whole, true);
        while scanner.has_item(b']', &mut is_first)? {
            let token = scanner.token()?;
            fit = fit.max(self.value(scanner, token, items)?);
        }
        Ok(fit)
    }

    fn entries(&self, scanner: &mut Scanner<'_>, [keys, values]: &mut [Column; 2]) -> Result<Fit> {
        let (mut fit, mut is_first) = (Fit::Whole, true);
        while scanner.has_item(b'}', &mut is_first)? {
            keys.push_text(&scanner.key()?);
            let token = scanner.token()?;
            fit = fit.max(self.value(scanner, token, values)?);
        }
        Ok(fit)
    }
}

fn not_finite(token: &Token<'_>) -> Option<f64> {
    match token {
        Token::NotFinite(value) => Some(*value),
        Token::Text(text) => numbers::not_finite(text),
        _ => None,
    }
}

/// A value that is not a string, for a string column. Numbers keep their digits.
fn write_compactly(scanner: &mut Scanner<'_>, token: &Token<'_>, out: &mut Vec<u8>) -> Result<()> {
    match token {
        Token::Null => out.extend_from_slice(b"null"),
        Token::Boolean(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        Token::Integer(digits) | Token::Fraction(digits) => out.extend_from_slice(digits.as_bytes()),
        Token::NotFinite(value) => numbers::write_float(*value, out),
        Token::Text(text) => write_string(text, out),
        Token::Object | Token::Array => {
            let ([open, close], mut is_first) = (*if matches!(token, Token::Object) { b"{}" } else { b"[]" }, true);
            out.push(open);
            let start = out.len();
            while scanner.has_item(close, &mut is_first)? {
                out.extend((out.len() > start).then_some(b','));
                if open == b'{' {
                    write_string(&scanner.key()?, out);
                    out.push(b':');
                }
                let inner = scanner.token()?;
                write_compactly(scanner, &inner, out)?;
            }
            out.push(close);
        }
    }
    Ok(())
}
