//! Our broker and real Kafka, given the same requests. `RECORD=1` keeps Kafka's answers for `cargo test`, and
//! `SEEDS=FIRST..END` picks other random sequences.

use std::collections::BTreeMap;

use ottla_interop::block_on;
use ottla_interop::kafka::{CURRENT, Kafka};
use ottla_mock_broker::{Cluster, KafkaVersion};
use ottla_protocol::{ApiKey, messages::ApiVersionsRequest};
use ottla_tests::conformance::{Answers, KAFKA_SETTINGS, SCRIPTS, SETTINGS, Situation, random, script};
use ottla_tests::raw::Raw;

fn start_kafka() -> Kafka {
    Kafka::start(CURRENT, 1, &[&SETTINGS[..], &KAFKA_SETTINGS].concat())
}

/// Gives Kafka's answers, once ours are found to be like them.
fn compare(kafka: &Kafka, situations: &[Situation], record_as: Option<&str>) -> Answers {
    block_on(async {
        let theirs = Answers::of(&kafka.bootstrap, situations).await;
        record_as.inspect(|name| theirs.record(name));
        Answers::of_our_broker(situations).await.assert_like(&theirs, situations);
        Ok(theirs)
    })
}

#[test]
fn fixed_situations() {
    let (kafka, mut all, mut count) = (start_kafka(), Answers::default(), 0);
    for name in SCRIPTS {
        let situations = script(name);
        let answers = compare(&kafka, &situations, std::env::var_os("RECORD").map(|_| name));
        assert!(answers == Answers::recorded(name), "{name}.answers is not what Kafka says; RECORD=1 renews it");
        all.extend(answers);
        count += situations.len();
    }
    let codes = Vec::from_iter(all.error_codes());
    println!("{count} situations reached {} error codes: {}", codes.len(), codes.join(" "));
}

#[test]
fn random_sequences() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..1400".to_owned());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let sequences = random::sequences(first.parse().unwrap()..end.parse().unwrap());
    let codes = compare(&start_kafka(), &sequences, None).error_codes();
    println!("{} random requests reached {} error codes", sequences.len() * random::STEPS, codes.len());
}

fn newest_versions(address: &str) -> BTreeMap<ApiKey, i16> {
    let response = block_on(async { Raw::connect(address).await?.call(0, ApiVersionsRequest::default()).await });
    let known = response.api_keys.iter().filter_map(|it| Some((ApiKey::from_code(it.api_key)?, it.max_version)));
    // Its later versions pass only between brokers.
    known.map(|(api, newest)| (api, if api == ApiKey::AddPartitionsToTxn { newest.min(3) } else { newest })).collect()
}

#[test]
fn posing_offers_the_versions_of_the_real_release() {
    for (pose, release) in [(KafkaVersion::V2_8, "2.8.2"), (KafkaVersion::V3_9, "3.9.1")] {
        let (ours, kafka) = (Cluster::builder().pose_as(pose).start().unwrap(), Kafka::start(release, 1, &[]));
        assert_eq!(newest_versions(&ours.bootstrap_servers()), newest_versions(&kafka.bootstrap), "{release}");
    }
}
