//! One service: what matters here of all that Compose lets it have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use super::allowance::Allowance;
use super::ports::{self, Published};
use super::yaml::{Node, Value};
use super::{dotenv, load};
use crate::{Result, images::Variables};

/// The keys that a service may have. Any other is nearly always a line that is indented wrongly.
const KEYS: &str = "annotations attach blkio_config build cap_add cap_drop cgroup cgroup_parent command configs container_name \
    cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset credential_spec depends_on \
    deploy develop device_cgroup_rules devices dns dns_opt dns_search dockerfile domainname driver_opts entrypoint env_file \
    environment expose extends external_links extra_hosts gpus group_add healthcheck hostname image init ipc isolation \
    label_file labels links log_driver log_opt logging mac_address mem_limit mem_reservation mem_swappiness memswap_limit \
    models net network_mode networks oom_kill_disable oom_score_adj pid pids_limit platform ports post_start pre_start pre_stop \
    privileged profiles provider pull_policy pull_refresh_after read_only restart runtime scale secrets security_opt shm_size \
    stdin_open stop_grace_period stop_signal storage_opt sysctls tmpfs tty ulimits use_api_socket user userns_mode uts \
    volume_driver volumes volumes_from working_dir";

/// What a published port takes once it is bound on the simulated host.
const PORT_BYTES: usize = 128;

// What something unknown may be about, besides a variable.
pub const WHOLE_SERVICE: &str = "";
pub const COMMAND: &str = "command";
pub const NETWORKS: &str = "networks";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub service: String,
    pub alias: String,
}

#[derive(Clone)]
pub struct Mount {
    pub target: String,
    /// `None` unless it is a path on the host.
    pub source: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Attachment {
    /// What the file calls the network, which may not be its real name.
    pub key: String,
    pub aliases: Vec<String>,
    pub address: Option<Ipv4Addr>,
}

#[derive(Clone, Default)]
pub struct Service {
    pub name: String,
    pub image: Option<String>,
    pub container_name: Option<String>,
    pub hostname: Option<String>,
    pub environment: Variables,
    /// The entrypoint and the command, in words.
    pub command: Vec<String>,
    pub has_entrypoint: bool,
    pub ports: Vec<Published>,
    pub networks: BTreeMap<String, Attachment>,
    pub network_mode: Option<String>,
    /// `None` stands for the host gateway.
    pub extra_hosts: Vec<(String, Option<IpAddr>)>,
    pub links: Vec<Link>,
    pub mounts: Vec<Mount>,
    pub profiles: Vec<String>,
    pub replicas: usize,
    /// Why some setting is not known, by the variable or the part of the service that it is about.
    pub unknowns: BTreeMap<String, BTreeSet<String>>,
}

/// Checks a service's shape, and writes its lists of pairs as maps so that files can be merged.
pub fn normalise(name: &str, service: &mut Node) -> Result<()> {
    if !matches!(service.value, Value::Map(_) | Value::Null) {
        return Err(
            service.error(format_args!("`{name}` is under `services` and is not a service; check its indentation"))
        );
    }
    if let Some((key, node)) =
        service.entries().iter().find(|(key, _)| !key.starts_with("x-") && !KEYS.split(' ').any(|known| known == key))
    {
        return Err(node.error(format_args!(
            "`{key}` is not something that the service `{name}` can have; check its spelling and indentation"
        )));
    }
    for (key, separators) in [("environment", &['='][..]), ("extra_hosts", &['=', ':']), ("networks", &[])] {
        let Some(node) = service.get_mut(key) else { continue };
        let pair = |item: &Node| {
            let text = item.text().ok_or_else(|| {
                item.error(format_args!(
                    "a list under `{key}` holds plain text, as in `- NAME=value`; a map has no dashes"
                ))
            })?;
            let (name, value) = text
                .split_once(separators)
                .map_or((text, Value::Null), |(name, value)| (name, Value::Text(value.to_owned())));
            Ok((name.to_owned(), item.with_value(value)))
        };
        node.value = match &node.value {
            // Of two entries with one name, the later wins.
            Value::List(items) => {
                Value::Map(items.iter().map(pair).collect::<Result<BTreeMap<_, _>>>()?.into_iter().collect())
            }
            Value::Text(_) => {
                return Err(node.error(format_args!("`{key}` must be a map or a list; check the lines under it")));
            }
            other => other.clone(),
        };
    }
    let variables = service.entries_of("environment");
    match variables.iter().find(|(_, node)| matches!(node.value, Value::Map(_) | Value::List(_))) {
        Some((key, node)) => {
            Err(node
                .error(format_args!("`{key}` is under `environment` and is not a plain value; check its indentation")))
        }
        None => Ok(()),
    }
}

impl Service {
    pub fn read(name: &str, node: &Node, variables: &Variables, allowance: &mut Allowance) -> Result<Self> {
        if ["image", "build", "provider"].iter().all(|key| node.get(key).is_none()) {
            return Err(
                node.error(format_args!("the service `{name}` has neither `image` nor `build`; check its indentation"))
            );
        }
        let text = |key| node.text_of(key).map(str::trim).filter(|text| !text.is_empty()).map(String::from);
        let texts = |key| node.items_of(key).iter().filter_map(Node::text);
        let replicas = node.text_of("scale").or_else(|| node.get("deploy")?.text_of("replicas"));
        let mut service = Self {
            name: name.to_owned(),
            has_entrypoint: node.get("entrypoint").is_some(),
            image: text("image"),
            container_name: text("container_name"),
            hostname: text("hostname"),
            command: texts("entrypoint").chain(texts("command")).flat_map(words).collect(),
            network_mode: text("network_mode").or_else(|| text("net")),
            links: texts("links")
                .map(|link| link.split_once(':').unwrap_or((link, link)))
                .map(|(service, alias)| Link { service: service.into(), alias: alias.into() })
                .collect(),
            mounts: node.items_of("volumes").iter().chain(node.items_of("configs")).filter_map(mount).collect(),
            profiles: texts("profiles").map(String::from).collect(),
            replicas: replicas.and_then(|count| count.parse().ok()).unwrap_or(1),
            ..Self::default()
        };
        for (keys, setting) in
            [(&["command", "entrypoint"][..], COMMAND), (&["hostname", "ports", "network_mode"], WHOLE_SERVICE)]
        {
            keys.iter().flat_map(|key| node.items_of(key)).for_each(|item| service.note_unset(setting, item));
        }
        for entry in node.items_of("ports") {
            match ports::parse(entry) {
                Ok(ports) => {
                    allowance.spend(ports.len() * PORT_BYTES).map_err(|problem| entry.error(problem))?;
                    service.ports.extend(ports)
                }
                Err(_) if !entry.unset.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        service.read_networks(node);
        service.read_environment(node, variables, allowance)?;
        Ok(service)
    }

    fn read_networks(&mut self, node: &Node) {
        for (key, options) in node.entries_of("networks") {
            let aliases = options.items_of("aliases").iter().filter_map(Node::text).map(String::from).collect();
            let address = options.text_of("ipv4_address").and_then(|ip| ip.parse().ok());
            self.networks.insert(key.clone(), Attachment { key: key.clone(), aliases, address });
        }
        if self.networks.is_empty() && self.network_mode.is_none() {
            self.networks
                .insert("default".to_owned(), Attachment { key: "default".to_owned(), ..Attachment::default() });
        }
        for (host, target) in node.entries_of("extra_hosts") {
            let ip = target.items().first().and_then(Node::text).map(|ip| ip.trim().trim_matches(['[', ']']));
            self.extra_hosts.push((host.trim().to_owned(), ip.and_then(|ip| ip.parse().ok())));
        }
        if node.get("external_links").is_some() {
            self.doubt(NETWORKS, "it has links to containers outside the file");
        }
    }

    /// Goes by the networks' real names, since two keys may be one network. `declared` is the file's `networks`.
    pub fn resolve_networks(&mut self, declared: Option<&Node>) {
        for (key, attachment) in std::mem::take(&mut self.networks) {
            let network = declared.and_then(|networks| networks.get(&key));
            if network.and_then(|network| network.get("external")).is_some_and(|value| value.text() != Some("false")) {
                self.doubt(NETWORKS, format!("the network {key} is external, and may have other containers"));
            }
            let name = network.and_then(|network| network.text_of("name")).map_or(key, String::from);
            self.networks.insert(name, attachment);
        }
    }

    fn read_environment(&mut self, node: &Node, variables: &Variables, allowance: &mut Allowance) -> Result<()> {
        for entry in node.items_of("env_file") {
            let Some(name) = entry.text().or_else(|| entry.text_of("path")) else { continue };
            let path = load::beside(entry, name);
            if path.is_file() {
                self.environment.extend(dotenv::parse(&load::read_text(&path)?, &path, variables, allowance)?);
            } else if entry.text_of("required") != Some("false") {
                self.doubt(WHOLE_SERVICE, format!("its env_file {name} is missing"));
            }
        }
        for (name, value) in node.entries_of("environment") {
            self.note_unset(name, value);
            match value.text().or(variables.get(name).map(String::as_str)) {
                Some(text) => {
                    allowance.spend(text.len()).map_err(|problem| value.error(problem))?;
                    self.environment.insert(name.clone(), text.to_owned());
                }
                None => {
                    self.environment.remove(name);
                    self.doubt(name, format!("${name} is not set"));
                }
            }
        }
        Ok(())
    }

    fn note_unset(&mut self, setting: &str, node: &Node) {
        let nested = node.entries().iter().flat_map(|(_, inner)| &inner.unset);
        for variable in node.unset.iter().chain(nested) {
            self.doubt(setting, format!("${variable} is not set"));
        }
    }

    pub fn doubt(&mut self, setting: &str, why: impl Into<String>) {
        self.unknowns.entry(setting.to_owned()).or_default().insert(why.into());
    }

    pub fn doubts_about(&self, setting: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.unknowns.get(setting).into_iter().flatten()
    }

    pub fn is_on_host(&self) -> bool {
        self.network_mode.as_deref() == Some("host")
    }

    /// The networks that it is on, if it has a network stack of its own.
    pub fn network_names(&self) -> Vec<&str> {
        match self.network_mode.as_deref() {
            Some("bridge" | "default") => vec!["bridge"],
            Some(_) => Vec::new(),
            None => self.networks.keys().map(String::as_str).collect(),
        }
    }
}

/// A command is only searched for flags and addresses, so a script inside it is cut into words too.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| c.is_whitespace() || "\"';\\".contains(c)).filter(|word| !word.is_empty()).map(String::from)
}

fn mount(entry: &Node) -> Option<Mount> {
    let (source, target) = match entry.text() {
        // A Windows source has a colon of its own, but the target always starts with a slash.
        Some(text) => text.rfind(":/").map(|at| (&text[..at], text[at + 1..].split(':').next()))?,
        None => (entry.text_of("source")?, entry.text_of("target")),
    };
    Some(Mount {
        target: target?.trim_end_matches('/').to_owned(),
        source: source.starts_with(['.', '/']).then(|| load::beside(entry, source)),
    })
}
