//! Kafka's own tools see what our admin calls do, on real Kafka and on our broker alike.

use ottla::admin::*;
use ottla::{Message, OffsetAt, Start};
use ottla_interop::kafka::{CURRENT, Kafka};
use ottla_interop::{block_on, output, peer::java};
use ottla_tests::suite::admin::{SETTINGS, placement};
use ottla_tests::suite::{Target, eventually};
use ottla_tests::{Outcome, secured};

struct Tools(Target);

impl Tools {
    /// What a tool prints, with single spaces between its words.
    fn run(&self, line: &str) -> String {
        let (tool, arguments) = line.split_once(' ').unwrap();
        let class = match tool {
            "configs" => "ConfigCommand",
            "topics" => "TopicCommand",
            "acls" => "AclCommand",
            "offsets" => "GetOffsetShell",
            "log-dirs" => "LogDirsCommand",
            "groups" => "consumer.group.ConsumerGroupCommand",
            "reassign" => "reassign.ReassignPartitionsCommand",
            "cluster" => "ClusterTool",
            other => panic!("there is no tool {other}"),
        };
        let mut command = java(&format!("org.apache.kafka.tools.{class}"));
        command.args(arguments.split(' ')).args(["--bootstrap-server", &self.0.bootstrap]);
        Vec::from_iter(output(&mut command, b"").split_whitespace()).join(" ")
    }

    #[track_caller]
    fn shows(&self, line: &str, there: &[&str], gone: &[&str]) {
        let said = self.run(line);
        assert!(
            there.iter().all(|words| said.contains(words)) && !gone.iter().any(|words| said.contains(words)),
            "{line}: {said}"
        );
    }
}

async fn check(target: Target, stop_broker: impl FnOnce(i32)) -> Outcome {
    let (client, tools) = (target.client().await?, Tools(target));
    let admin = client.admin();
    tools.shows("cluster cluster-id", &[&admin.cluster().await?.id.unwrap()], &[]);

    let orders =
        NewTopic::new("orders").replicas([[1, 2], [2, 1]]).set("segment.ms", "999000").set("retention.ms", "-1");
    admin.create_topics([orders, NewTopic::new("grown"), NewTopic::new("doomed")]).await.all()?;
    admin.grow_topics([("grown", 4)]).await.all()?;
    admin.delete_topics(["doomed"]).await.all()?;
    let changes = [Change::set("max.message.bytes", 54_321), Change::reset("segment.ms")]
        .map(|it| (Resource::topic("orders"), it));
    admin
        .alter_settings(
            changes.into_iter().chain([(Resource::Broker(2), Change::set("log.cleaner.backoff.ms", 12_000))]),
        )
        .await
        .all()?;
    let shown = ["PartitionCount: 4", "max.message.bytes=54321", "Partition: 1 Leader: 2 Replicas: 2,1"];
    tools.shows("topics --describe", &shown, &["doomed", "segment.ms"]);
    tools.shows("configs --describe --entity-type brokers --entity-name 2", &["log.cleaner.backoff.ms=12000"], &[]);

    let producer = client.producer();
    for time in 1..=5 {
        producer.send_message("orders", Message::from("v").partition(0).timestamp(time * 1000)).await?.await?;
    }
    admin.delete_records([(("orders", 0), 2)]).await.all()?;
    tools.shows("offsets --topic orders --time earliest", &["orders:0:2"], &[]);
    let by_time = admin.offsets_at([(("orders", 0), OffsetAt::Time(3500))]).await.all()?.into_values().sum::<i64>();
    tools.shows("offsets --topic orders --time 3500", &[&format!("orders:0:{by_time}"), "orders:0:3"], &[]);
    let size = admin.log_dirs([1]).await.all()?[&1][0].replicas[&("orders", 0).into()].bytes;
    tools.shows("log-dirs --describe --broker-list 1", &[&format!("\"partition\":\"orders-0\",\"size\":{size},")], &[]);

    admin.reset_group("billing", [("orders", 0), ("grown", 0)], Start::Earliest).await?;
    admin.reset_group("doomed", [("orders", 0)], Start::Earliest).await?;
    admin.delete_offsets("billing", [("grown", 0)]).await.all()?;
    admin.delete_groups(["doomed"]).await.all()?;
    tools.shows("groups --describe --all-groups", &["billing orders 0 2 5 3"], &["grown", "doomed"]);

    let [kept, dropped] = ["User:kept", "User:doomed"]
        .map(|user| Acl::allow(user, Operation::Read, ResourceType::Topic, "ord").prefixed());
    admin.create_acls([kept, dropped.clone()]).await.all()?;
    admin.delete_acls([dropped]).await.all()?;
    let shown = [
        "resourceType=TOPIC, name=ord, patternType=PREFIXED",
        "principal=User:kept, host=*, operation=READ, permissionType=ALLOW",
    ];
    tools.shows("acls --list", &shown, &["doomed"]);

    admin.set_scram_passwords(Scram::Sha512, [("kept", "one"), ("doomed", "two")]).await.all()?;
    admin.delete_scram_passwords(Scram::Sha512, ["doomed"]).await.all()?;
    admin.alter_quotas([(QuotaEntity::user("kept"), "producer_byte_rate", Some(1024.0))]).await.all()?;
    let shown = ["'kept' are SCRAM-SHA-512=iterations=4096", "'kept' are producer_byte_rate=1024.0"];
    tools.shows("configs --describe --entity-type users", &shown, &["doomed"]);

    admin.reassign([(("orders", 0), [2, 1]), (("orders", 1), [3, 2])]).await.all()?;
    eventually(0, async || Ok(admin.reassignments().await?.len())).await;
    admin.elect_leaders(Election::Preferred, [("orders", 0)]).await.all()?;
    tools.shows("topics --describe --topic orders", &["0 Leader: 2 Replicas: 2,1", "1 Leader: 2 Replicas: 3,2"], &[]);

    // And the other way round.
    tools.run("configs --alter --entity-type topics --entity-name orders --add-config retention.bytes=777");
    eventually("777".to_owned(), async || Ok(admin.topic_settings("orders").await?["retention.bytes"].clone())).await;
    tools.run("acls --add --deny-principal User:eve --operation Write --topic orders");
    let denial = Acl::deny("User:eve", Operation::Write, ResourceType::Topic, "orders");
    eventually(1, async || Ok(admin.acls(denial.clone().into()).await?.len())).await;

    // A move to a broker that is down stays under way. A partition with no live replica cannot be given a leader.
    admin.create_topic(NewTopic::new("stranded").replicas([[3]])).await?;
    stop_broker(3);
    eventually(2, async || Ok(admin.cluster().await?.brokers.len())).await;
    admin.reassign([(("orders", 0), [3, 2])]).await.all()?;
    let moving = admin.reassignments().await?.remove(&("orders", 0).into()).unwrap();
    assert_eq!((moving.replicas, moving.adding, moving.removing), (vec![3, 2, 1], vec![3], vec![1]));
    tools.shows("reassign --list", &["orders-0: replicas: 3,2,1. adding: 3. removing: 1."], &[]);
    admin.cancel_reassignments([("orders", 0)]).await.all()?;
    tools.shows("reassign --list", &["No partition reassignments found"], &[]);
    assert_eq!(placement(&admin, "orders").await?, (2, vec![2, 1]));
    let error = admin.elect_leaders(Election::Unclean, [("stranded", 0)]).await.all().unwrap_err();
    assert_eq!(error.code(), Some(ottla::ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE));
    Ok(())
}

#[test]
fn on_kafka() {
    let kafka = Kafka::start(CURRENT, 3, &SETTINGS);
    block_on(check(kafka.target(), |node| kafka.kill(node)));
}

#[test]
fn on_our_broker() {
    let cluster = secured::cluster_with(&SETTINGS).brokers(3).start().unwrap();
    block_on(check(Target { bootstrap: cluster.bootstrap_servers() }, |node| cluster.stop_broker(node).unwrap()));
}
