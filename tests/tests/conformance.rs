//! Our broker against the answers that Kafka gave. `tests/interop/run conformance` asks Kafka again.

use ottla_tests::conformance::{Answers, SCRIPTS, not_covered, script};

#[tokio::test]
async fn our_broker_answers_as_kafka_did() {
    let mut situations = Vec::new();
    let mut recorded = Answers::default();
    for name in SCRIPTS {
        situations.extend(script(name));
        recorded.extend(Answers::recorded(name));
    }
    Answers::of_our_broker(&situations).await.assert_like(&recorded, &situations);
}

#[test]
fn every_api_is_sent_at_every_version() {
    assert_eq!(not_covered(&SCRIPTS.map(script).concat()), []);
}
