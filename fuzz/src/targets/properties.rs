//! The input is a properties file. It is tried as a broker's, with its listeners, and as a client's.

use std::{sync::LazyLock, time::Duration};

use ottla::{Client, net::Address, properties};
use ottla_mock_broker::{BrokerConfig, Cluster, SimNetwork};
use tokio::time::timeout;

use super::Target;
use crate::{lab, mutation::changed_lines};

pub const TARGET: Target = Target {
    name: "properties",
    check,
    seeds: || seeds().map(Vec::from).collect(),
    mutate: Some(|input, noise| changed_lines(input, &LINES, '=', noise)),
};

static LINES: LazyLock<Vec<&str>> = LazyLock::new(|| seeds().flat_map(str::lines).collect());

fn seeds() -> impl Iterator<Item = &'static str> {
    include_str!("../../samples/settings.properties").split("\n\n")
}

fn check(input: &[u8]) {
    let Ok(mut pairs) = properties::parse(input) else { return };
    let escaped = |text: &str| -> String {
        text.chars().map(|c| if c.is_ascii() { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
    };
    let lines = pairs.iter().map(|(key, value)| format!("\n{}={}", escaped(key), escaped(value)));
    assert_eq!(properties::parse(String::from_iter(lines).as_bytes()).unwrap(), pairs);
    for address in pairs.iter().flat_map(|(_, value)| Address::parse_list(value)).flatten() {
        assert_eq!(address.to_string().parse(), Ok(address));
    }

    // These name files to read.
    pairs.retain(|(key, _)| !key.contains("location") && !key.contains("url"));
    lab::run(async {
        let network = SimNetwork::seeded(0);
        let kafkas_rules = Cluster::builder().broker(BrokerConfig::from_properties(pairs.clone()));
        let our_rules = pairs.iter().fold(Cluster::builder(), |builder, (key, value)| builder.set(key, value));
        for (builder, host) in [(kafkas_rules, "kafka"), (our_rules, "ours"), (Cluster::builder(), "plain")] {
            let Some(cluster) = lab::shown(builder.on(network.container(host)).topic("a", 1).start()) else { continue };
            let client = Client::builder(cluster.bootstrap_servers()).bootstrap_wait(Duration::ZERO);
            let client = if host == "plain" { client.set_all(pairs.clone()) } else { client };
            let _ = timeout(Duration::from_millis(300), write_and_read(client.network(network.container("app")))).await;
        }
    });
}

async fn write_and_read(client: ottla::ClientBuilder) -> Option<()> {
    let client = lab::shown(client.connect().await)?;
    let producer = client.producer();
    lab::shown(producer.send("a", "key", "value").await)?;
    lab::shown(producer.close().await)?;
    let mut consumer = client.consumer().group("a").subscribe(["a"]);
    lab::shown(consumer.next_batch().await)?;
    lab::shown(consumer.close().await)
}
