//! A real Apache Kafka cluster, for the life of a value.

use std::{path::PathBuf, process::Command};

use ottla_tests::{secured, suite::Target};

use crate::{HERE, attempt, block_on, output};

pub const CURRENT: &str = "4.4.0";

pub struct Kafka {
    pub bootstrap: String,
    folder: PathBuf,
    _parent: tempfile::TempDir,
}

pub fn script(action: &str) -> Command {
    let mut command = Command::new("python3");
    command.args([&format!("{HERE}/real_kafka.py"), action]);
    command
}

impl Kafka {
    pub fn start(version: &str, nodes: usize, settings: &[&str]) -> Self {
        Self::start_with(script("start"), version, nodes, settings)
    }

    /// The broker of [`secured`], with its SCRAM user.
    pub fn secured(version: &str, more: &[&str]) -> Self {
        let controller = ",CONTROLLER://127.0.0.1:{controller_port}";
        let settings = secured::settings("PLAINTEXT://127.0.0.1:{port}", controller, |name| format!("{{port:{name}}}"));
        let kafka =
            Self::start(version, 1, &Vec::from_iter(settings.iter().map(String::as_str).chain(more.iter().copied())));
        block_on(kafka.target().add_scram_user());
        kafka
    }

    /// `start` is `script("start")`, perhaps wrapped to run somewhere else.
    pub fn start_with(mut start: Command, version: &str, nodes: usize, settings: &[&str]) -> Self {
        let parent = tempfile::tempdir().unwrap();
        // It is made before the cluster starts, so that a start that fails halfway is cleaned up.
        let mut kafka = Self { bootstrap: String::new(), folder: parent.path().join("kafka"), _parent: parent };
        start.arg(&kafka.folder).args(["--version", version, "--nodes", &nodes.to_string()]);
        start.args(settings.iter().flat_map(|setting| ["-X", setting]));
        kafka.bootstrap = output(&mut start, b"").trim().to_owned();
        kafka
    }

    pub fn target(&self) -> Target {
        Target { bootstrap: self.bootstrap.clone() }
    }

    pub fn kill(&self, node: i32) {
        output(script("kill").arg(&self.folder).arg(node.to_string()), b"");
    }

    pub fn resume(&self, node: i32) {
        output(script("resume").arg(&self.folder).arg(node.to_string()), b"");
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        attempt(script("stop").arg(&self.folder), b"");
    }
}
