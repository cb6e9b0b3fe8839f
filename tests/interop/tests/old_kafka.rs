//! Our client against older releases of real Kafka, back to the oldest that it supports.

use ottla_interop::kafka::Kafka;
use ottla_tests::suite;

fn run(version: &str) {
    let kafka = Kafka::start(version, 1, &["log.retention.ms=-1"]);
    let mut cases = [suite::producer::CASES, suite::consumer::CASES, suite::groups::CASES].concat();
    // Static membership came with Kafka 2.3.
    cases.retain(|(name, _)| !(version.starts_with("2.1.") && name.ends_with("static")));
    suite::run(&cases, &kafka.bootstrap);
}

#[test]
fn kafka_3_9() {
    run("3.9.1");
}

#[test]
fn kafka_2_8() {
    run("2.8.2");
}

#[test]
fn kafka_2_1() {
    run("2.1.1");
}

#[test]
fn security_on_kafka_3_9() {
    suite::run(&[suite::security::CASES, suite::acls::CASES].concat(), &Kafka::secured("3.9.1", &[]).bootstrap);
}

/// Under ZooKeeper, only the controller takes most changes.
#[test]
fn admin_on_kafka_2_8() {
    let settings = ["authorizer.class.name=kafka.security.authorizer.AclAuthorizer", "super.users=User:ANONYMOUS"];
    let mut cases = suite::admin::CASES.to_vec();
    // These expect KRaft's codes for bad input, or its forwarding.
    let needs_kraft = ["topics_are_created", "a_topics_settings", "acls_are_created", "the_broker_serves"];
    cases.retain(|(name, _)| !needs_kraft.iter().any(|start| name.starts_with(start)));
    suite::run(&cases, &Kafka::start("2.8.2", 3, &settings).bootstrap);
}
