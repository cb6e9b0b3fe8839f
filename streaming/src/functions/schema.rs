//! Spark's schema strings: `id INT, tags ARRAY<STRING>`, a single type, or the JSON that `schema.json()` prints.

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use serde_json::Value;

use crate::{error::suggestion, types};

const DEEPEST: usize = 64;
const TYPE_NAMES: [&str; 16] = [
    "STRING",
    "INT",
    "BIGINT",
    "DOUBLE",
    "BOOLEAN",
    "TIMESTAMP",
    "DATE",
    "DECIMAL",
    "FLOAT",
    "SMALLINT",
    "TINYINT",
    "BINARY",
    "TIMESTAMP_NTZ",
    "ARRAY",
    "MAP",
    "STRUCT",
];

type Result<T> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<DataType> {
    if text.trim_start().starts_with('{') {
        return from_json(&serde_json::from_str(text).map_err(|error| error.to_string())?);
    }
    let mut words = Words(text);
    let is_type = words.name().is_ok() && words.eat('<');
    let mut words = Words(text);
    let parsed = if is_type { words.data_type(0)? } else { DataType::Struct(words.fields(0)?) };
    if words.0.trim().is_empty() { Ok(parsed) } else { Err(words.expected("a comma")) }
}

fn from_json(value: &Value) -> Result<DataType> {
    match (value.as_str(), value["type"].as_str()) {
        (Some(name), _) => Words(name).data_type(0),
        (_, Some("array")) => Ok(DataType::List(types::element(from_json(&value["elementType"])?))),
        (_, Some("map")) => map(from_json(&value["keyType"])?, from_json(&value["valueType"])?),
        (_, Some("struct")) => {
            let field = |field: &Value| {
                Ok(Field::new(field["name"].as_str().ok_or("a field has no name")?, from_json(&field["type"])?, true))
            };
            let fields = value["fields"].as_array().ok_or("a struct has no fields")?.iter().map(field);
            distinct(fields.collect::<Result<_>>()?).map(DataType::Struct)
        }
        _ => Err(format!("{value} is not a type")),
    }
}

fn map(key: DataType, value: DataType) -> Result<DataType> {
    match key {
        DataType::Utf8 => Ok(DataType::Map(types::map_entries(key, value), false)),
        _ => Err("the keys of a MAP must be STRING".to_owned()),
    }
}

fn distinct(fields: Vec<Field>) -> Result<Fields> {
    let mut seen = std::collections::BTreeSet::new();
    match fields.iter().find(|field| !seen.insert(field.name())) {
        Some(field) => Err(format!("`{}` is there twice", field.name())),
        None if fields.is_empty() => Err("a struct has no fields".to_owned()),
        None => Ok(fields.into()),
    }
}

/// What is left of the text.
struct Words<'a>(&'a str);

impl Words<'_> {
    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before `{}`", rest.chars().take(30).collect::<String>()),
        }
    }

    fn eat(&mut self, sign: char) -> bool {
        self.0.trim_start().strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn need(&mut self, sign: char) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let mut ahead = Words(self.0);
        ahead.name().is_ok_and(|name| name.eq_ignore_ascii_case(word)).then(|| self.0 = ahead.0).is_some()
    }

    /// Up to the closing quote. Two in a row stand for one.
    fn quoted(&mut self, quote: char) -> Result<String> {
        let mut text = String::new();
        loop {
            let (part, rest) = self.0.split_once(quote).ok_or_else(|| format!("a {quote} is not closed"))?;
            text.push_str(part);
            self.0 = rest.strip_prefix(quote).unwrap_or(rest);
            if self.0.len() == rest.len() {
                return Ok(text);
            }
            text.push(quote);
        }
    }

    fn name(&mut self) -> Result<String> {
        if self.eat('`') {
            return self.quoted('`');
        }
        let text = self.0.trim_start();
        match text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())) {
            ("", _) => Err(self.expected("a name")),
            (name, rest) => {
                self.0 = rest;
                Ok(name.to_owned())
            }
        }
    }

    fn number(&mut self) -> Result<u32> {
        self.name()?.parse().map_err(|_| self.expected("a number"))
    }

    fn fields(&mut self, depth: usize) -> Result<Fields> {
        let mut fields = Vec::new();
        loop {
            let name = self.name()?;
            self.eat(':');
            let data_type = self.data_type(depth).map_err(|cause| format!("`{name}`: {cause}"))?;
            // As in Spark, any field can be null, since any record can be malformed.
            if self.eat_word("NOT") && !self.eat_word("NULL") {
                return Err(self.expected("NULL"));
            }
            if self.eat_word("COMMENT") {
                self.need('\'')?;
                self.quoted('\'')?;
            }
            fields.push(Field::new(name, data_type, true));
            if !self.eat(',') {
                return distinct(fields);
            }
        }
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        let name = self.name().map_err(|_| self.expected("a type"))?;
        Ok(match name.to_uppercase().as_str() {
            "STRING" | "VARCHAR" | "CHAR" => {
                if self.eat('(') {
                    self.number()?;
                    self.need(')')?;
                }
                DataType::Utf8
            }
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::Int8,
            "SMALLINT" | "SHORT" => DataType::Int16,
            "INT" | "INTEGER" => DataType::Int32,
            "BIGINT" | "LONG" => DataType::Int64,
            "FLOAT" | "REAL" => DataType::Float32,
            "DOUBLE" => DataType::Float64,
            "BINARY" => DataType::Binary,
            "DATE" => DataType::Date32,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => types::timestamp(),
            "TIMESTAMP_NTZ" => types::timestamp_without_zone(),
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            container @ ("ARRAY" | "MAP" | "STRUCT") => {
                self.need('<')?;
                let inner = match container {
                    "ARRAY" => DataType::List(types::element(self.data_type(depth + 1)?)),
                    "STRUCT" => DataType::Struct(self.fields(depth + 1)?),
                    _ => {
                        let key = self.data_type(depth + 1)?;
                        self.need(',')?;
                        map(key, self.data_type(depth + 1)?)?
                    }
                };
                self.need('>')?;
                inner
            }
            _ => return Err(format!("there is no type `{name}`{}", suggestion(&name, TYPE_NAMES))),
        })
    }

    fn decimal(&mut self) -> Result<DataType> {
        if !self.eat('(') {
            return Ok(DataType::Decimal128(10, 0));
        }
        let (precision, scale) = (self.number()?, if self.eat(',') { self.number()? } else { 0 });
        self.need(')')?;
        match (1..=38).contains(&precision) && scale <= precision {
            true => Ok(DataType::Decimal128(precision as u8, scale as i8)),
            false => Err("a DECIMAL has 1 to 38 digits, and no more than that after the point".to_owned()),
        }
    }
}
