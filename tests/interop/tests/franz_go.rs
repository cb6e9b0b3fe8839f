//! franz-go's own tests of `pkg/kgo`, on real Kafka and on our broker. Some dial fixed ports, so each run has a network
//! namespace to itself.

use std::collections::BTreeMap;
use std::process::Command;

use ottla_interop::{HERE, OTTLA, attempt, output};

const ON_KAFKA: &str = r#"trap '"$HERE/real_kafka.py" stop kafka' EXIT
    KAFKA_BOOTSTRAP_SERVERS=$("$HERE/real_kafka.py" start kafka) sh -c "$SUITE""#;
const ON_OURS: &str = r#""$OTTLA" run -- sh -c "$SUITE""#;
const SUITE: &str = r#"cd "$PACKAGE"; KGO_SEEDS=$KAFKA_BOOTSTRAP_SERVERS KGO_TEST_RF=1 KGO_TEST_RECORDS=5000 KGO_LOG_LEVEL=none \
    "$HERE/target/go/kgo.test" -test.v -test.timeout 10m -test.parallel 16 -test.skip Share"#;

/// `PASS`, `FAIL` or `SKIP`, by test and subtest.
fn verdicts(script: &str) -> BTreeMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let list = ["-C", &format!("{HERE}/peers/go"), "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo"];
    let mut command = Command::new("unshare");
    command.env("PACKAGE", output(Command::new("go").args(list), b"").trim());
    command.args(["--net", "--map-root-user", "sh", "-c", &format!("ip link set lo up; {script}")]);
    let ran = attempt(command.envs([("HERE", HERE), ("OTTLA", OTTLA), ("SUITE", SUITE)]).current_dir(&folder), b"");
    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(said.lines().any(|line| ["PASS", "FAIL"].contains(&line)), "{}", String::from_utf8_lossy(&ran.stderr));
    let verdict = |line: &str| {
        let (verdict, rest) = line.trim().strip_prefix("--- ")?.split_once(": ")?;
        Some((rest.split(' ').next()?.to_owned(), verdict.to_owned()))
    };
    said.lines().filter_map(verdict).collect()
}

#[test]
fn what_passes_on_kafka_passes_on_our_broker() {
    let (theirs, ours) = (verdicts(ON_KAFKA), verdicts(ON_OURS));
    for (broker, verdicts) in [("Kafka", &theirs), ("ours", &ours)] {
        let count = |wanted| verdicts.values().filter(|verdict| *verdict == wanted).count();
        println!("{broker}: {} passed, {} failed, {} skipped", count("PASS"), count("FAIL"), count("SKIP"));
    }
    let passed = Vec::from_iter(theirs.iter().filter(|(_, verdict)| *verdict == "PASS"));
    let missed = Vec::from_iter(passed.iter().filter(|(name, verdict)| ours.get(*name) != Some(verdict)));
    assert!(passed.len() > 100 && missed.is_empty(), "these pass only on Kafka: {missed:?}");
}
