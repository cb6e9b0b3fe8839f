//! The cases that the interop tests also run against real Kafka.

use ottla_mock_broker::Cluster;
use ottla_tests::secured;
use ottla_tests::suite::{self, Case, Target};

fn run(brokers: usize, cases: &[Case]) {
    suite::run(cases, &Cluster::builder().brokers(brokers).start().unwrap().bootstrap_servers());
}

#[test]
fn broker() {
    run(1, suite::broker::CASES);
}

#[test]
fn producer() {
    run(3, suite::producer::CASES);
}

#[test]
fn consumer() {
    run(3, suite::consumer::CASES);
}

#[test]
fn groups() {
    run(3, &[suite::groups::CASES, suite::groups::kip_848::CASES].concat());
}

#[test]
fn transactions() {
    run(3, suite::transactions::CASES);
}

#[test]
fn transactions_before_kip_890() {
    let cluster = Cluster::builder().brokers(3).set("transaction.version", 0).start().unwrap();
    suite::run(suite::transactions::CASES, &cluster.bootstrap_servers());
}

#[test]
fn admin() {
    let cluster = secured::cluster_with(&suite::admin::SETTINGS).brokers(3).start().unwrap();
    suite::run(suite::admin::CASES, &cluster.bootstrap_servers());
}

#[tokio::test]
async fn security() {
    let cluster = secured::our_broker();
    Target { bootstrap: cluster.bootstrap_servers() }.add_scram_user().await.unwrap();
    suite::run(&[suite::security::CASES, suite::acls::CASES].concat(), &cluster.bootstrap_servers());
}
