//! `peers CLIENT ROLE ADDR TOPIC RECORDS VALUES CODEC [CA]` prints the figures of a [`Job`].
//! `peers rdkafka|krafka test` prints the median seconds of a whole small test on its own test broker.
//! `peers krafka serve TOPIC` runs that broker.
//!
//! Each client has the matched settings and is driven in its cheapest way: static bytes, and no wait for each record.

mod kacrab;
mod krafka;
mod partitionline;
mod rdkafka;
mod test_brokers;

use job::{Job, Outcome};

// One thread is the cheapest runtime for every one of them.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    match job::arguments()[..] {
        ["krafka", "serve", topic] => test_brokers::serve_krafka(topic).await,
        ["krafka", "test"] => job::median_of(21, test_brokers::krafka).await,
        ["rdkafka", "test"] => job::median_of(1, test_brokers::rdkafka).await,
        ["kacrab", ref rest @ ..] => Job::parse(rest)?.run::<kacrab::Kacrab>().await,
        ["krafka", ref rest @ ..] => Job::parse(rest)?.run::<krafka::Krafka>().await,
        ["partitionline", ref rest @ ..] => Job::parse(rest)?.run::<partitionline::Partitionline>().await,
        ["rdkafka", ref rest @ ..] => Job::parse(rest)?.run::<rdkafka::Rdkafka>().await,
        _ => Err("expected a client's name".into()),
    }
}
