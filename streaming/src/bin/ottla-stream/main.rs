//! The `ottla-stream` command. It holds arguments and printing only: the work is the library's.

mod maintain;
mod report;
mod run;
mod sql;
mod tables;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use ottla_streaming::ErrorKind;

/// Arrow's buffers are large and short-lived, and the system's allocator hands each back to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "Examples:
  ottla-stream run --subscribe events --option startingOffsets=earliest
  ottla-stream run --subscribe events --output-mode update \\
      --sql \"SELECT window.start, count(*) AS n FROM kafka GROUP BY window(timestamp, '1 minute')\"
  ottla-stream run --subscribe metrics --trigger 1s --checkpoint checkpoint \\
      --sink iceberg:streaming.data_points --warehouse warehouse \\
      --sql \"SELECT line.* FROM (SELECT from_csv(value, 'id INT, name STRING, value INT') AS line FROM kafka)\"
  ottla-stream sql --warehouse warehouse 'SELECT count(*) FROM streaming.data_points'
  ottla-stream maintain --warehouse warehouse streaming.data_points --dry-run

Exit status: 0 done, 1 failed, 2 bad usage.";

/// Structured streaming from Kafka, with no JVM
#[derive(Parser)]
#[command(name = "ottla-stream", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Log connections, requests and retries to stderr
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Sql(sql::Sql),
    Maintain(maintain::Maintain),
    /// Deal the offsets of a stopped job's checkpoints out to another number of shards
    Reshard {
        /// Every shard's checkpoint, or the one of a job that is not split
        #[arg(long, value_name = "DIR", num_args = 1.., required = true)]
        from: Vec<PathBuf>,
        /// A new folder for each new shard, from shard 0 on
        #[arg(long, value_name = "DIR", num_args = 1.., required = true)]
        to: Vec<PathBuf>,
    },
}

/// Why a command failed.
enum Failure {
    Usage(String),
    Failed(String),
}

impl<E: Into<ottla_streaming::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        if error.kind() == ErrorKind::Usage { Self::Usage(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

fn main() -> ExitCode {
    let Arguments { command, verbose } = Arguments::parse();
    let stderr = report::Stderr::new(verbose);
    let outcome =
        tokio::runtime::Runtime::new().map_err(|cause| Failure::Failed(cause.to_string())).and_then(|runtime| {
            let outcome = match command {
                Command::Run(run) => runtime.block_on(run.run(&stderr)),
                Command::Sql(sql) => runtime.block_on(sql.run()),
                Command::Maintain(maintain) => runtime.block_on(maintain.run(&stderr)),
                Command::Reshard { from, to } => {
                    runtime.block_on(ottla_streaming::reshard(&from, &to)).map_err(Failure::from)
                }
            };
            runtime.shutdown_background();
            outcome
        });
    stderr.end_live_line();
    let (status, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Failed(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    stderr.say(&format!("error: {message}"));
    ExitCode::from(status)
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}
