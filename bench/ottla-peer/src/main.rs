//! `ottla-peer ROLE ADDR TOPIC RECORDS VALUES CODEC [CA]` prints the figures of a [`Job`].
//! `ottla-peer check ROLE ADDR ...` fails unless the topic holds just what that job sends.
//! `ottla-peer test|docker-test|start` prints the median seconds of a whole small test, or of starting a cluster.
//! `ottla-peer wide ADDR CASE SCALE` times one of the less usual ways to use the client.

mod contender;
mod small_tests;
mod wide;

use job::{Job, Outcome};

fn main() -> Outcome {
    let arguments = job::arguments();
    if let ["wide", address, case, scale] = arguments[..] {
        return wide::run(address, case, scale.parse()?);
    }
    on_one_thread(async {
        match arguments[..] {
            ["test"] => job::median_of(21, small_tests::send_read_commit).await,
            ["docker-test"] => job::median_of(21, small_tests::localhost_in_docker).await,
            ["start"] => job::median_of(21, small_tests::start_and_stop).await,
            ["check", ref rest @ ..] => contender::check(&Job::parse(rest)?).await,
            ref all => Job::parse(all)?.run::<contender::Ottla>().await,
        }
    })
}

fn on_one_thread(work: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
