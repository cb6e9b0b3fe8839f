//! The syntax of `listeners`, `advertised.listeners` and `listener.security.protocol.map`.

use std::collections::BTreeMap;

use ottla::net::Address;

use super::SecurityPlan;
use crate::{Error, Result};

pub const PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

/// A listener as its settings describe it.
#[derive(Debug, Clone)]
pub struct Listener {
    pub name: String,
    /// A blank host is every interface, and port 0 is any free port.
    pub bind: Address,
    /// A blank host is the machine's name, and port 0 is the bound port.
    pub advertised: Option<Address>,
    pub protocol: &'static str,
    pub is_controller: bool,
    pub security: SecurityPlan,
}

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Parses a list of `NAME://host:port`. Names ignore letter case, and may not repeat.
pub fn parse(key: &str, list: &str) -> Result<Vec<(String, Address)>> {
    let mut parsed: Vec<(String, Address)> = Vec::new();
    for entry in entries(list) {
        let (name, address) = parse_entry(entry).ok_or_else(|| {
            let advice = match entry {
                _ if entry.contains(['"', '\'']) => "; remove the quotes, which are taken as part of the value",
                _ if entry.matches("://").count() > 1 => "; put a comma between listeners",
                _ if entry.contains('$') => "; a variable in it was not substituted",
                _ => "",
            };
            Error::setting(key, format_args!("`{entry}` is not NAME://host:port{advice}"))
        })?;
        if parsed.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Error::setting(
                key,
                format_args!("two listeners are named {name}; give each a name of its own"),
            ));
        }
        parsed.push((name, address));
    }
    Ok(parsed)
}

pub fn parse_entry(entry: &str) -> Option<(String, Address)> {
    let (name, address) = entry.split_once("://")?;
    let (host, port) = address.rsplit_once(':')?;
    let address = Address::new(host, port.parse().ok()?);
    let is_host = address.host().chars().all(|c| c.is_ascii_alphanumeric() || "-%._:".contains(c));
    is_host.then(|| (name.to_ascii_uppercase(), address))
}

pub fn parse_protocol(key: &str, protocol: &str) -> Result<&'static str> {
    let known = PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(protocol.trim()));
    known.ok_or_else(|| Error::setting(key, format_args!("`{protocol}` is not one of {}", PROTOCOLS.join(", "))))
}

pub fn parse_protocol_map(key: &str, map: &str) -> Result<BTreeMap<String, &'static str>> {
    let pair = |entry: &str| {
        let (name, protocol) = entry
            .rsplit_once(':')
            .ok_or_else(|| Error::setting(key, format_args!("`{entry}` is not NAME:PROTOCOL")))?;
        Ok((name.trim().to_ascii_uppercase(), parse_protocol(key, protocol)?))
    };
    entries(map).map(pair).collect()
}
