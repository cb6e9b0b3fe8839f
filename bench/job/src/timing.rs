//! How work is timed. Each function prints seconds.

#![expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]

use std::time::{Duration, Instant};

use crate::{Job, Outcome, Tally};

fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.select_nth_unstable(times.len() * percent / 100).1.as_secs_f64()
}

/// Prints the median of some runs of a whole test.
pub async fn median_of(runs: usize, test: impl AsyncFn() -> Outcome) -> Outcome {
    let mut times = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        test().await?;
        times.push(started.elapsed());
    }
    println!("{:.6}", percentile(&mut times, 50));
    Ok(())
}

/// Gives what prints the wall time and the process's CPU time from now.
fn stopwatch() -> impl FnOnce(()) {
    let (wall, cpu) = (Instant::now(), cpu_time::ProcessTime::now());
    move |()| println!("{:.6} {:.6}", wall.elapsed().as_secs_f64(), cpu.elapsed().as_secs_f64())
}

/// Prints the wall time and the process's CPU time that `work` takes.
pub async fn timed(work: impl Future<Output = Outcome>) -> Outcome {
    let print = stopwatch();
    work.await.map(print)
}

pub fn timed_without_async(work: impl FnOnce() -> Outcome) -> Outcome {
    let print = stopwatch();
    work().map(print)
}

/// Prints p50 and p99 from a send to its acknowledgement, and then to its receipt. The first half warms up.
///
/// `receive` adds what one poll gives to the tally.
pub async fn round_trips(
    job: &Job,
    send: impl AsyncFn(&'static [u8], &'static [u8]) -> Outcome,
    mut receive: impl AsyncFnMut(&mut Tally) -> Outcome,
) -> Outcome {
    let (mut acknowledged, mut received) = (Vec::new(), Vec::new());
    for (key, value) in job.input() {
        let (mut tally, started) = (Tally::expecting([(key, value)].into_iter()), Instant::now());
        let sending = async { send(key, value).await.map(|()| acknowledged.push(started.elapsed())) };
        let receiving = async {
            while tally.wants_more() {
                receive(&mut tally).await?;
            }
            received.push(started.elapsed());
            Ok(())
        };
        tokio::try_join!(biased; sending, receiving)?;
        tally.check()?;
    }
    for times in [acknowledged, received] {
        let mut warm = times[times.len() / 2..].to_vec();
        println!("{:.6} {:.6}", percentile(&mut warm, 50), percentile(&mut warm, 99));
    }
    Ok(())
}
