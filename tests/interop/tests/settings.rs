//! Our client's settings beside those of Java and librdkafka.

use std::collections::BTreeMap;
use std::time::Duration;

use ottla::{Client, ClientBuilder};
use ottla_interop::{HERE, block_on, limited, output, peer::Peer};
use ottla_mock_broker::Cluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

/// Each setting must be accepted by itself, with its default.
fn assert_accepted<'a>(defaults: impl Iterator<Item = (&'a str, &'a str)>, at_least: usize) {
    let (cluster, defaults) = (Cluster::start().unwrap(), Vec::from_iter(defaults));
    let connect = |builder: ClientBuilder| block_on(async { Ok(builder.connect().await.err()) });
    let refusals = defaults.iter().filter_map(|(key, value)| {
        connect(Client::builder("").set(key, value).set("bootstrap.servers", cluster.bootstrap_servers()))
    });
    assert_eq!(Vec::from_iter(refusals.map(|error| error.to_string())), [""; 0]);
    assert!(defaults.len() >= at_least, "only {} were listed", defaults.len());
}

#[test]
fn every_setting_of_java_is_known() {
    let listed = output(Peer::Java.command().arg("defaults"), b"");
    assert_accepted(listed.lines().filter_map(|line| line.split_once('=')), 250);
}

#[test]
fn every_setting_of_librdkafka_is_known() {
    let metadata = output(limited("cargo").current_dir(HERE).args(["metadata", "--locked", "--format-version=1"]), b"");
    let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "rdkafka-sys");
    let manual =
        package.unwrap()["manifest_path"].as_str().unwrap().replace("Cargo.toml", "librdkafka/CONFIGURATION.md");
    let table = std::fs::read_to_string(manual).unwrap();
    let rows = table.lines().filter(|row| row.contains("*Type: ") && !row.contains("*Type: see dedicated API*"));
    let defaults = rows.map(|row| Vec::from_iter(row.split('|').map(str::trim))).map(|cells| (cells[0], cells[3]));
    assert_accepted(defaults, 160);
}

#[test]
fn settings_from_rdkafka_put_each_key_where_rdkafka_does() {
    let keys = Vec::from_iter((0..2000).map(|n| format!("key-{n}-{}", "é".repeat(n % 7))));
    for partitioner in [None, Some("murmur2_random"), Some("fnv1a_random")] {
        let cluster = Cluster::builder().topic("theirs", 15).topic("ours", 15).start().unwrap();
        let mut config = rdkafka::ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        config.extend(partitioner.map(|name| ("partitioner".to_owned(), name.to_owned())));
        let theirs: BaseProducer = config.create().unwrap();
        keys.iter().for_each(|key| theirs.send(BaseRecord::to("theirs").key(key).payload("v")).unwrap());
        theirs.flush(Duration::from_secs(30)).unwrap();
        block_on(async {
            let ours = Client::builder("").set_all_librdkafka(config.config_map()).connect().await?.producer();
            for key in &keys {
                ours.send("ours", key, "v").await?;
            }
            Ok(ours.close().await?)
        });
        let places = |topic| {
            BTreeMap::from_iter(cluster.records(topic).into_iter().map(|record| (record.key, record.partition)))
        };
        assert!(places("ours") == places("theirs") && places("ours").len() == keys.len(), "{partitioner:?}");
    }
}
