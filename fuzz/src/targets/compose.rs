//! The input is a Compose file and, after a zero byte, its `.env`. The doctor examines it on a simulated network.

use std::{fs, sync::LazyLock};

use ottla_mock_broker::compose::Compose;

use super::Target;
use crate::{lab::shown, mutation::changed_lines};

pub const TARGET: Target = Target {
    name: "compose",
    check,
    seeds: || seeds().map(|seed| seed.replace("# .env\n", "\0").into()).collect(),
    mutate: Some(|input, noise| changed_lines(input, &LINES, ':', noise)),
};

static LINES: LazyLock<Vec<&str>> = LazyLock::new(|| seeds().flat_map(str::lines).collect());

fn seeds() -> impl Iterator<Item = &'static str> {
    include_str!("../../samples/projects.yml").split("---\n").chain([
        include_str!("../../../tests/compose/1-broken.yml"),
        include_str!("../../../tests/compose/1-fixed.yml"),
        include_str!("../../../tests/compose/2.yml"),
        include_str!("../../../tests/compose/3.yml"),
    ])
}

/// Whether it has a key whose value is a path, or an escape or a tag that could spell one. Variables cannot.
fn may_name_a_file(yaml: &str) -> bool {
    let yaml = ["profiles", "!reset ", "!override "].iter().fold(yaml.to_owned(), |yaml, word| yaml.replace(word, "-"));
    ["include", "file", "volumes", "configs", "\\", "!"].iter().any(|word| yaml.contains(word))
}

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (yaml, dotenv) = text.split_once('\0').unwrap_or((text, ""));
    if may_name_a_file(yaml) {
        return;
    }
    let compose = if dotenv.is_empty() {
        Compose::parse(yaml)
    } else {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("compose.yaml"), yaml).unwrap();
        fs::write(folder.path().join(".env"), dotenv).unwrap();
        Compose::read(folder.path())
    };
    if let Some(compose) = shown(compose) {
        let report = compose.check().unwrap();
        assert_eq!(report.passed(), report.failures().next().is_none());
        assert!(!report.to_string().is_empty());
    }
}
