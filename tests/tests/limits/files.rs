//! Compose files and properties: their size, their nesting, and all the ways in which they repeat something.

use ottla_mock_broker::{Error, compose::Compose};

use super::*;

const SERVICE: &str = "services:\n  a: { image: app }\n";

#[track_caller]
fn read(files: &[(&str, &str)]) -> Result<Compose, Error> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    within(128 * MIB, || Compose::read(folder.path())).0
}

#[track_caller]
fn parse(yaml: &str) -> Result<Compose, Error> {
    read(&[("compose.yaml", yaml)])
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

#[test]
fn a_file_has_8_mib_at_most() {
    let large = "#".repeat(8 * MIB + 1);
    assert_says(parse(&large).unwrap_err(), "larger than 8388608 bytes");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, large).unwrap();
    assert_says(ottla::properties::read(&file).unwrap_err(), "larger than 8388608 bytes");
}

#[test]
fn yaml_nests_20_deep() {
    let nested = |depth: usize| parse(&format!("{SERVICE}x-a: {}{}", "[".repeat(depth - 1), "]".repeat(depth - 1)));
    nested(20).unwrap();
    assert_says(nested(21).unwrap_err(), "nests more than 20 deep");
    assert_says(nested(100_000).unwrap_err(), "recursion limit");
    let through_aliases = lines(100, |n| format!("x-{n}: &a{} [*a{n}]", n + 1));
    assert_says(parse(&format!("{SERVICE}x-a: &a0 []\n{through_aliases}")).unwrap_err(), "nests more than 20 deep");
}

#[test]
fn an_alias_counts_as_what_it_stands_for() {
    let tenfold = lines(15, |n| format!("x-{n}: &a{} [{}]", n + 1, format!("*a{n},").repeat(10)));
    assert_says(parse(&format!("{SERVICE}x-a: &a0 []\n{tenfold}")).unwrap_err(), "more than 250000 values");
    let long = format!("{SERVICE}x-a: &a {}\nx-b: [{}]", "a".repeat(100_000), "*a,".repeat(10_000));
    assert_says(parse(&long).unwrap_err(), "more than 33554432 bytes of text");
}

#[test]
fn one_anchor_may_serve_every_service() {
    let services = |count| format!("x-a: &a {{ image: app }}\nservices:\n{}", lines(count, |n| format!("  s{n}: *a")));
    parse(&services(1000)).unwrap();
    assert_says(parse(&services(10_001)).unwrap_err(), "more than 10000 services");
}

#[test]
fn a_project_expands_to_64_mib_at_most() {
    let long = format!("A={}\n", "a".repeat(1000)) + &"A=$A$A\n".repeat(9);
    let each =
        |service: &str| format!("services:\n{}", lines(1000, |n| format!("  s{n}: {{ image: app, {service} }}")));
    let base = "  base: { image: app, hostname: $A }\n";
    for (yaml, dotenv) in [
        (SERVICE.to_owned(), long.clone() + &lines(1000, |n| format!("B{n}=$A"))),
        (each("hostname: $A"), long.clone()),
        (each("environment: [A]"), long.clone()),
        (each("env_file: .env"), long.clone()),
        (each("extends: base") + base, long.clone()),
        (each("ports: [1-65535]"), String::new()),
    ] {
        assert_says(read(&[("compose.yaml", &yaml), (".env", &dotenv)]).unwrap_err(), "grows past 67108864 bytes");
    }
}
