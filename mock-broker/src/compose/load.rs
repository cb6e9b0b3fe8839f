//! From files to services: `.env`, substitution, `include`, overrides, `extends` and profiles.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::allowance::Allowance;
use super::service::{self, Service, WHOLE_SERVICE};
use super::yaml::{Node, Value};
use super::{Compose, dotenv, interpolate};
use crate::{Error, Result, images::Variables};

const LARGEST_FILE_BYTES: u64 = 8 << 20;
/// How deep `include` and `extends` may go, and how many files they may read. These also end a cycle.
const DEEPEST: usize = 16;
const MOST_FILES: usize = 1000;
const MOST_SERVICES: usize = 10_000;
const TOP_LEVEL_KEYS: [&str; 9] =
    ["version", "name", "include", "services", "networks", "volumes", "secrets", "configs", "models"];

/// The file itself, or for a folder the files that `docker compose` would take there.
pub fn files_for(path: &Path) -> Vec<PathBuf> {
    let find = |middle: &str| {
        let names = ["compose", "docker-compose"]
            .map(|stem| ["yaml", "yml"].map(|extension| path.join(format!("{stem}{middle}.{extension}"))));
        names.into_iter().flatten().find(|file| file.is_file())
    };
    find("").map_or_else(|| vec![path.to_owned()], |main| std::iter::once(main).chain(find(".override")).collect())
}

pub fn read_text(path: &Path) -> Result<String> {
    let error = |problem: String| Error::File { path: path.into(), line: None, problem };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| error(cause.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE_BYTES {
        return Err(error(format!("it is larger than {LARGEST_FILE_BYTES} bytes")));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A path that a file gives, relative to that file.
pub fn beside(node: &Node, path: &str) -> PathBuf {
    node.file.parent().unwrap_or(Path::new("")).join(path)
}

pub fn from_text(yaml: &str) -> Result<Compose> {
    let mut loader = Loader::default();
    let root = loader.document(yaml, Path::new("compose.yaml"), DEEPEST)?;
    loader.finish(&root, "compose")
}

pub fn from_files(paths: &[PathBuf], shell: Variables) -> Result<Compose> {
    let (first, overrides) = paths.split_first().ok_or_else(|| Error::setting("compose", "no file was given"))?;
    let dotenv_path = first.with_file_name(".env");
    let mut allowance = Allowance::default();
    let mut variables = if dotenv_path.is_file() {
        dotenv::parse(&read_text(&dotenv_path)?, &dotenv_path, &shell, &mut allowance)?
    } else {
        Variables::new()
    };
    variables.extend(shell);
    let mut loader = Loader { variables, allowance, ..Loader::default() };
    let mut root = loader.file(first, DEEPEST)?;
    for path in overrides {
        root.merge(loader.file(path, DEEPEST)?);
    }
    let folder = std::path::absolute(first)
        .ok()
        .and_then(|path| Some(path.parent()?.file_name()?.to_string_lossy().to_lowercase()));
    loader.finish(&root, &folder.unwrap_or_default())
}

#[derive(Default)]
struct Loader {
    variables: Variables,
    files_read: usize,
    allowance: Allowance,
    notes: Vec<String>,
}

impl Loader {
    fn file(&mut self, path: &Path, depth: usize) -> Result<Node> {
        self.files_read += 1;
        if depth == 0 || self.files_read > MOST_FILES {
            return Err(Error::File {
                path: path.into(),
                line: None,
                problem: "`include` and `extends` go too deep, or round in a circle".to_owned(),
            });
        }
        self.document(&read_text(path)?, path, depth)
    }

    fn document(&mut self, text: &str, path: &Path, depth: usize) -> Result<Node> {
        let mut root = Node::parse(text, path)?;
        self.allowance.spend(root.size()).map_err(|problem| root.error(problem))?;
        root.visit(&mut |node| {
            if let Value::Text(text) = &node.value {
                let expanded = interpolate::expand(text, &self.variables, &mut node.unset);
                let expanded = expanded.map_err(|problem| node.error(problem))?;
                self.allowance.spend(expanded.len().saturating_sub(text.len())).map_err(|it| node.error(it))?;
                node.value = Value::Text(expanded);
            }
            Ok(())
        })?;
        // The first format had its services at the top.
        if root.get("services").is_none()
            && root.get("version").is_none()
            && root.entries().iter().any(|(_, node)| node.get("image").or(node.get("build")).is_some())
        {
            root = root.with_value(Value::Map(vec![("services".to_owned(), root.clone())]));
        }
        if let Some((key, node)) =
            root.entries().iter().find(|(key, _)| !key.starts_with("x-") && !TOP_LEVEL_KEYS.contains(&&**key))
        {
            return Err(node.error(format_args!(
                "`{key}` cannot be at the top of a Compose file; check its spelling and indentation"
            )));
        }
        if let Some(Node { value: Value::Map(services), .. }) = root.get_mut("services") {
            services.retain(|(name, _)| !name.starts_with("x-"));
            services.iter_mut().try_for_each(|(name, service)| service::normalise(name, service))?;
        }
        let included = root.items_of("include").iter().flat_map(|entry| entry.get("path").unwrap_or(entry).items());
        let mut whole = root.with_value(Value::Map(Vec::new()));
        for (entry, name) in included.filter_map(|entry| Some((entry, entry.text()?))) {
            match beside(entry, name) {
                path if path.is_file() => whole.merge(self.file(&path, depth - 1)?),
                _ => self.notes.push(format!("the included file {name} is not here, so its services were not checked")),
            }
        }
        whole.merge(root);
        Ok(whole)
    }

    /// A service laid over the one that it extends. `None` if that is in a file that is not here.
    fn extended(&mut self, root: &Node, service: &Node, depth: usize) -> Result<Option<Node>> {
        self.allowance.spend(service.size()).map_err(|problem| service.error(problem))?;
        let Some(extends) = service.get("extends") else { return Ok(Some(service.clone())) };
        let depth = depth.checked_sub(1).ok_or_else(|| extends.error("`extends` goes round in a circle"))?;
        let other_file = match extends.text_of("file").map(|name| beside(extends, name)) {
            Some(path) if !path.is_file() => return Ok(None),
            path => path.map(|path| self.file(&path, depth)).transpose()?,
        };
        let (root, name) =
            (other_file.as_ref().unwrap_or(root), extends.text().or(extends.text_of("service")).unwrap_or_default());
        let base = root.get("services").and_then(|services| services.get(name));
        let base = self.extended(
            root,
            base.ok_or_else(|| extends.error(format_args!("there is no service `{name}` to extend")))?,
            depth,
        )?;
        Ok(base.map(|mut base| {
            base.merge(service.clone());
            base
        }))
    }

    fn finish(mut self, root: &Node, folder: &str) -> Result<Compose> {
        let listed = root.entries_of("services");
        if listed.is_empty() {
            return Err(root.error("the file has no `services`"));
        }
        if listed.len() > MOST_SERVICES {
            return Err(root.error(format_args!("the file has more than {MOST_SERVICES} services")));
        }
        let mut services = BTreeMap::new();
        for (name, node) in listed {
            let Some(node) = self.extended(root, node, DEEPEST)? else {
                self.notes.push(format!("`{name}` extends a file that is not here, so it was not checked"));
                continue;
            };
            let mut service = Service::read(name, &node, &self.variables, &mut self.allowance)?;
            service.resolve_networks(root.get("networks"));
            services.insert(name.clone(), service);
        }
        let project = self
            .variables
            .get("COMPOSE_PROJECT_NAME")
            .map(String::as_str)
            .or(root.text_of("name"))
            .unwrap_or(folder)
            .to_owned();
        let mut compose = Compose { project, services, notes: self.notes };
        compose.activate_profiles(self.variables.get("COMPOSE_PROFILES").map_or("", String::as_str));
        Ok(compose)
    }
}

impl Compose {
    /// Profiles often hold brokers that are alternatives to each other, so only those of the active ones are kept. If
    /// that leaves none, the first broker's first profile is taken. Clients in other profiles stay, and can only warn.
    fn activate_profiles(&mut self, requested: &str) {
        let mut active: Vec<String> = requested.split(',').map(|profile| profile.trim().to_owned()).collect();
        let is_active = |service: &Service, active: &[String]| {
            service.profiles.is_empty()
                || active.iter().any(|profile| profile == "*" || service.profiles.contains(profile))
        };
        let brokers: Vec<_> = self.services.values().filter(|service| service.broker_image().is_some()).collect();
        if !brokers.iter().any(|broker| is_active(broker, &active)) {
            active.extend(brokers.first().and_then(|broker| broker.profiles.first().cloned()));
        }
        self.services.retain(|name, service| {
            if is_active(service, &active) {
                return service.replicas > 0;
            }
            service.doubt(WHOLE_SERVICE, "it is in a profile that is not active");
            let is_broker = service.broker_image().is_some();
            self.notes.extend(
                is_broker.then(|| format!("`{name}` is in a profile that is not active; COMPOSE_PROFILES selects it")),
            );
            !is_broker
        });
    }
}
