//! The pytest examples of the control port, run as the manual says.

use ottla_interop::{HERE, OTTLA, limited};

#[test]
fn pytest_makes_confluent_kafka_retry_and_resets_the_broker() {
    let mut run = limited(OTTLA);
    run.args(["run", "--control", "0", "--topic", "orders", "--", "target/venv/bin/pytest"]);
    assert!(run.args(["-p", "no:cacheprovider", "control"]).current_dir(HERE).status().unwrap().success());
}

#[test]
fn the_manual_shows_this_very_code() {
    let manual = include_str!("../../../docs/control.md");
    for code in [
        include_str!("../control/conftest.py"),
        include_str!("../control/test_retry.py"),
        include_str!("../control/test_reset.py"),
    ] {
        assert!(manual.contains(&format!("```python\n{code}```")), "{code}");
    }
}
