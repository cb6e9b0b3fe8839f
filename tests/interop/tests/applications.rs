//! Kafka's tools, Kafka Streams and Spark on our broker. The cases are in `applications/`, since Spark is driven from Python.

use std::process::Command;

use ottla_interop::{HERE, output};

#[test]
fn tools_streams_and_spark() {
    let folders = output(&mut Command::new(format!("{HERE}/streaming/install")), b"");
    let mut pytest = Command::new("pytest");
    pytest.env("PATH", format!("{}:{}", folders.trim(), std::env::var("PATH").unwrap())).env("PYTHONPATH", HERE);
    assert!(pytest.args(["-p", "no:cacheprovider", "applications"]).current_dir(HERE).status().unwrap().success());
}
