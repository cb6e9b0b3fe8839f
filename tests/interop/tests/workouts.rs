//! Each client does an application's work on our broker. A workout program takes an action and the bootstrap servers:
//!
//! - `create` makes the topics `work`, with 4 partitions, and `ledger`;
//! - `write` sends each line of its input to `work`, as both key and value;
//! - `member` reads `work` in the group `team`, printing each value and then committing, until it is ended;
//! - `finish` aborts `no` and commits `yes` in `ledger`, and deletes `work`.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ottla_interop::peer::{java, java_of, python};
use ottla_interop::{HERE, attempt, limited, output};
use ottla_mock_broker::{Cluster, KafkaVersion};

const PATIENCE: Duration = Duration::from_secs(90);

struct Member(Child, tempfile::NamedTempFile);

impl Member {
    fn start(mut command: Command) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        Self(command.stdin(Stdio::null()).stdout(file.reopen().unwrap()).spawn().unwrap(), file)
    }

    fn seen(&self) -> Vec<usize> {
        std::fs::read_to_string(self.1.path()).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // `timeout` passes this signal on.
        attempt(Command::new("kill").args(["-ALRM", &self.0.id().to_string()]), b"");
        self.0.wait().unwrap();
    }
}

fn work_out(version: KafkaVersion, program: impl Fn() -> Command) {
    let cluster =
        Cluster::builder().brokers(3).pose_as(version).set("auto.create.topics.enable", false).start().unwrap();
    let action = |name: &str| {
        let mut command = program();
        command.args([name, &cluster.bootstrap_servers()]);
        command
    };
    let write_and_wait = |numbers: std::ops::Range<i64>| {
        output(
            &mut action("write"),
            numbers.clone().map(|number| format!("{number}\n")).collect::<String>().as_bytes(),
        );
        let committed = || {
            (0..4)
                .filter_map(|partition| cluster.committed("team", "work", partition))
                .map(|offset| offset.max(0))
                .sum::<i64>()
        };
        cluster.wait_until(|_| committed() == numbers.end).timeout(PATIENCE).blocking().unwrap();
    };
    output(&mut action("create"), b"");
    assert_eq!(cluster.offsets("work").len(), 4);

    let first = Member::start(action("member"));
    write_and_wait(0..100);
    let second = Member::start(action("member"));
    let is_shared = || {
        cluster.group("team").is_some_and(|group| {
            group.state == "Stable"
                && group.members.len() == 2
                && group.members.iter().all(|it| it.partitions.len() == 2)
        })
    };
    cluster.wait_until(|_| is_shared()).timeout(PATIENCE).blocking().unwrap();
    write_and_wait(100..200);
    let mut seen = [first.seen(), second.seen()].concat();
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..200));
    assert!(!second.seen().is_empty());
    drop((first, second));

    output(&mut action("finish"), b"");
    let ledger = cluster.records("ledger");
    assert_eq!(Vec::from_iter(ledger.iter().map(|it| (it.offset, it.value_str()))), [(2, Some("yes"))]);
    assert!(cluster.offsets("work").is_empty());
}

fn with(mut command: Command, argument: &str) -> Command {
    command.arg(argument);
    command
}

fn go(client: &str) -> Command {
    with(limited(&format!("{HERE}/target/go/workout")), client)
}

macro_rules! workouts {
    ($($name:ident on $version:ident: $program:expr;)*) => {$(
        #[test]
        fn $name() {
            work_out(KafkaVersion::$version, || $program);
        }
    )*};
}

workouts! {
    java_4 on V4_4: with(java("Workout"), "classic");
    java_4_with_kip_848 on V4_4: with(java("Workout"), "consumer");
    java_4_on_2_8 on V2_8: with(java("Workout"), "classic");
    java_3_9 on V4_4: with(java_of("3.9.1", "Workout"), "classic");
    librdkafka on V4_4: python("workout.py", &["confluent-kafka"]);
    librdkafka_on_3_9 on V3_9: python("workout.py", &["confluent-kafka"]);
    kafka_python on V4_4: python("workout.py", &["kafka-python"]);
    aiokafka on V4_4: python("workout.py", &["aiokafka"]);
    franz_go on V4_4: go("franz-go");
    franz_go_on_2_8 on V2_8: go("franz-go");
    sarama on V4_4: go("sarama");
    kafkajs on V4_4: {
        let mut node = with(limited("node"), &format!("{HERE}/peers/workout.js"));
        node.env("NODE_PATH", format!("{HERE}/target/node/node_modules")).env("KAFKAJS_NO_PARTITIONER_WARNING", "1");
        node
    };
}

/// Debian's librdkafka, which has no admin calls here.
#[test]
fn kcat_in_a_group() {
    let cluster = Cluster::builder().topic("work", 4).start().unwrap();
    let kcat = |arguments: &str| {
        let mut command = limited("kcat");
        command.args(["-b", &cluster.bootstrap_servers()]).args(arguments.split(' '));
        command
    };
    let join = || {
        Member::start(kcat(
            "-G team -u -q -X auto.offset.reset=earliest -X auto.commit.interval.ms=100 -X heartbeat.interval.ms=200 work",
        ))
    };
    let first = join();
    cluster.wait_for_members("team", 1).timeout(PATIENCE).blocking().unwrap();
    let second = join();
    cluster.wait_for_members("team", 2).timeout(PATIENCE).blocking().unwrap();
    for partition in 0..4 {
        output(
            &mut kcat(&format!("-P -t work -p {partition} -X transactional.id=x")),
            format!("{partition}\n").as_bytes(),
        );
        cluster.wait_for_commit("team", "work", partition, 1).timeout(PATIENCE).blocking().unwrap();
    }
    assert_eq!((first.seen().len(), second.seen().len()), (2, 2));
}
