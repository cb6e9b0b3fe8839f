//! `ottla broker` and `ottla run`.

use std::io::{ErrorKind, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::{any::Any, ffi::OsString, future::pending};

use anyhow::{Context, Result, anyhow};
use ottla::signal::{Signal, Signals};
use ottla_mock_broker::control::ControlPort;
use ottla_mock_broker::{BrokerConfig, Cluster, Error, KafkaVersion, compose::Compose, security::TestCa};
use tokio::process::{Child, Command};

use crate::interrupt::Interrupt;
use crate::{connect::parse_pair, output};

#[derive(clap::Args)]
struct ClusterOptions {
    /// The first broker's port on 127.0.0.1; 0 picks free ones [default: 9092 for `broker`, 0 for `run`]
    #[arg(long, conflicts_with = "source")]
    port: Option<u16>,
    /// How many brokers
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "source")]
    brokers: usize,
    /// A topic to create at the start
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS]", value_parser = parse_topic)]
    topics: Vec<(String, i32)>,
    /// One of Kafka's broker settings, such as advertised.listeners or num.partitions
    #[arg(short = 'X', value_name = "KEY=VALUE", value_parser = parse_pair)]
    settings: Vec<(String, String)>,
    /// A user of the SASL listeners, for PLAIN and SCRAM
    #[arg(long = "user", value_name = "NAME=PASSWORD", value_parser = parse_pair)]
    users: Vec<(String, String)>,
    /// Where to write the test CA of the TLS listeners as ca.pem, and a client's certificate and key as client.pem
    #[arg(long, value_name = "FOLDER")]
    tls_dir: Option<PathBuf>,
    /// Start from a server.properties, with Kafka's own defaults and checks
    #[arg(long, value_name = "FILE", group = "source")]
    config: Option<PathBuf>,
    /// Start from the KAFKA_* variables, as IMAGE would read them [default: the image that they suggest]
    #[arg(long, value_name = "IMAGE", group = "source", require_equals = true)]
    from_env: Option<Option<String>>,
    /// Start a Compose file's brokers, and serve its published ports; a second file overrides the first
    #[arg(long, value_name = "FILE", group = "source")]
    compose: Vec<PathBuf>,
    /// The address on which to serve a Compose file's ports
    #[arg(long, value_name = "IP", requires = "compose", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// Offer only the request versions of this Kafka release: 2.8, 3.9 or 4.4
    #[arg(long, value_name = "RELEASE", default_value_t, conflicts_with = "compose")]
    pose_as: KafkaVersion,
    /// The most records to hold, in MiB; past it, writes are refused
    #[arg(long, value_name = "MIB", default_value_t = 4000)]
    memory_limit: usize,
    /// Serve faults, events, reset and inspection as JSON on this loopback address or port; 0 picks a free port
    #[arg(long, value_name = "ADDR", value_parser = parse_control)]
    control: Option<SocketAddr>,
}

fn parse_control(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map_err(|_| "expected a port, or an address such as 127.0.0.1:9644")
}

fn parse_topic(text: &str) -> Result<(String, i32), &'static str> {
    let Some((name, partitions)) = text.split_once(':') else { return Ok((text.to_owned(), -1)) };
    let partitions = partitions.parse().ok().filter(|count| *count > 0);
    Ok((name.to_owned(), partitions.ok_or("the number of partitions must be 1 or more")?))
}

struct Running {
    bootstrap_servers: String,
    control: Option<ControlPort>,
    _stops_on_drop: Box<dyn Any>,
}

/// Each connection is an open file, and a shell often allows only 256 or 1,024 until a program asks for more.
fn allow_many_connections() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The variables that are text. No other could be a setting.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

fn write_certificates(ca: &TestCa, folder: &Path) -> Result<()> {
    let client = ca.issue("client", &[])?;
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("ca.pem"), ca.pem())?;
    Ok(std::fs::write(folder.join("client.pem"), client.key + &client.certificate)?)
}

impl ClusterOptions {
    fn start(&self, default_port: u16) -> Result<Running> {
        let builder = Cluster::builder()
            .port(self.port.unwrap_or(default_port))
            .brokers(self.brokers)
            .pose_as(self.pose_as)
            .memory_limit(self.memory_limit.saturating_mul(1 << 20));
        let builder = self.settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value));
        let mut builder =
            self.topics.iter().fold(builder, |builder, (name, partitions)| builder.topic(name, *partitions));
        builder = self.users.iter().fold(builder, |builder, (name, password)| builder.user(name, password));
        let ca = self.tls_dir.as_ref().map(|folder| TestCa::new().map(|ca| (ca, folder))).transpose()?;
        builder = ca.iter().fold(builder, |builder, (ca, _)| builder.ca(ca));
        if let Some(path) = &self.config {
            builder = builder.broker(BrokerConfig::from_properties(ottla::properties::read(path)?));
        }
        if let Some(image) = &self.from_env {
            // That one is for clients, and is often set in the same shell.
            builder = builder.broker(BrokerConfig::from_env(
                image.as_deref(),
                environment().filter(|(name, _)| name != "KAFKA_BOOTSTRAP_SERVERS"),
            )?);
        }
        let started = if self.compose.is_empty() {
            builder.start().map(|it| (it.bootstrap_servers(), it.notes().to_vec(), it.clone(), Box::new(it) as _))
        } else {
            let served = Compose::read_all(&self.compose, environment())?.serve(self.bind, builder);
            served.map(|it| (it.bootstrap_servers(), it.notes().to_vec(), it.cluster().clone(), Box::new(it) as _))
        };
        let is_ours = self.config.is_none() && self.from_env.is_none() && self.compose.is_empty();
        let (bootstrap_servers, notes, cluster, running) = started.map_err(|error| match &error {
            Error::Bind { cause, .. } if cause.kind() == ErrorKind::AddrInUse && is_ours => {
                anyhow!("{error}\n  hint: stop what has the port, or choose another; --port 0 picks a free one")
            }
            _ => error.into(),
        })?;
        let control = self.control.map(|address| ControlPort::open(&cluster, address)).transpose()?;
        // Only now, so that a broker that fails to start does not replace the files of one that is running.
        if let Some((ca, folder)) = ca {
            write_certificates(&ca, folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        notes.iter().for_each(|note| output::say(format_args!("note: {note}")));
        Ok(Running { bootstrap_servers, control, _stops_on_drop: running })
    }
}

/// Run a Kafka cluster in memory until Ctrl-C
///
/// When it is ready, its first line on stdout is bootstrap.servers=HOST:PORT[,...] and, with --control, its second is
/// control=URL
#[derive(clap::Args)]
pub struct Broker {
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Broker {
    pub async fn run(self, mut interrupt: Interrupt) -> Result<()> {
        allow_many_connections();
        let cluster = self.cluster.start(9092)?;
        let control = cluster.control.as_ref().map(|port| format!("\ncontrol={}", port.url())).unwrap_or_default();
        // In one piece, since a reader may close the pipe after the first line.
        output::print(format!("bootstrap.servers={}{control}", cluster.bootstrap_servers))?;
        interrupt.unless(pending::<()>()).await;
        Ok(())
    }
}

/// Run a command with a cluster of its own, and exit with its status
///
/// The command finds the cluster in KAFKA_BOOTSTRAP_SERVERS and, with --control, the URL of the control port in
/// OTTLA_CONTROL.
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    cluster: ClusterOptions,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub async fn run(self) -> Result<ExitCode> {
        let (cluster, mut signals) = (self.cluster.start(0)?, Signals::listen()?);
        let (program, arguments) = self.command.split_first().context("no command")?;
        let mut command = Command::new(program);
        command.args(arguments).env("KAFKA_BOOTSTRAP_SERVERS", &cluster.bootstrap_servers);
        // One that was inherited would steer another cluster.
        command.env_remove("OTTLA_CONTROL").envs(cluster.control.as_ref().map(|port| ("OTTLA_CONTROL", port.url())));
        let mut child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        // Only now, so that the command has the limit that it would have had.
        allow_many_connections();
        // The cluster outlives the command, which may need it in order to shut down.
        loop {
            tokio::select! {
                biased;
                status = child.wait() => return Ok(exit_code(status?)),
                // A terminal sends Ctrl-C to the command itself, which should not get it twice.
                signal = signals.next() => if signal != Signal::Interrupt || !std::io::stderr().is_terminal() {
                    pass_on(signal, &child);
                },
            }
        }
    }
}

#[cfg(unix)]
fn pass_on(signal: Signal, child: &Child) {
    use nix::sys::signal::{SIGINT, SIGTERM, kill};
    if let Some(id) = child.id() {
        let _ = kill(nix::unistd::Pid::from_raw(id as i32), if signal == Signal::Interrupt { SIGINT } else { SIGTERM });
    }
}

/// The console has already told every process that is attached to it.
#[cfg(not(unix))]
fn pass_on(_: Signal, _: &Child) {}

fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
