//! Every admin call. These need brokers 1, 2 and 3, with [`SETTINGS`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ottla::admin::*;
use ottla::{ErrorCode as Code, ErrorKind, Message, OffsetAt, Start, TopicPartition};
use ottla_protocol::messages as wire;

use super::{cases, code, codes, eventually, unique};
use crate::{Outcome, read, read_topic};

pub const SETTINGS: [&str; 2] =
    ["authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS"];

/// The value and the source of one setting.
async fn setting(admin: &Admin, of: &Resource, key: &str) -> Outcome<Option<(String, Source)>> {
    let settings = admin.settings([of.clone()]).await.all()?.remove(of).unwrap();
    Ok(settings.get(key).and_then(|setting| Some((setting.value.clone()?, setting.source))))
}

/// The leader and the replicas of a topic's first partition.
pub async fn placement(admin: &Admin, topic: &str) -> Outcome<(i32, Vec<i32>)> {
    let partition = admin.topic(topic).await?.partitions.remove(0);
    Ok((partition.leader?, partition.replicas))
}

cases! {
    async fn topics_are_created_grown_and_deleted_each_by_itself(target) {
        let admin = target.builder().unknown_topic_wait(Duration::from_secs(1)).connect().await?.admin();
        let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(unique);
        let created = admin.create_topics([
            NewTopic::new(&a).partitions(2),
            NewTopic::new(&b).replicas([[3, 1], [2, 3]]),
            NewTopic::new(&c).replication_factor(9),
            NewTopic::new(&d).set("retention.ms", "soon"),
            NewTopic::new(&e).replicas([[7]]),
        ]).await;
        let chosen = created.get(&b).unwrap().clone()?.partitions;
        assert_eq!(Vec::from_iter(chosen.into_iter().map(|partition| partition.replicas)), [[3, 1], [2, 3]]);
        assert_eq!(created.clone().all().unwrap_err().topic(), Some(&*c));
        let refused = [Code::INVALID_REPLICATION_FACTOR, Code::INVALID_CONFIG, Code::INVALID_REPLICA_ASSIGNMENT];
        assert_eq!(codes(created), [&[Code::NONE; 2][..], &refused].concat());
        assert_eq!(codes(admin.create_topics([&*a]).await), [Code::TOPIC_ALREADY_EXISTS]);
        let twice = admin.create_topics([NewTopic::new(&c), NewTopic::new(&c).partitions(2)]).await;
        assert_eq!(twice.all().unwrap_err().kind(), ErrorKind::Usage);

        let grown = admin.grow_topics([(&a, 5), (&b, 2), (&c, 2)]).await;
        assert_eq!(grown.get(&a).unwrap().clone()?.partitions.len(), 5);
        assert_eq!(codes(grown), [Code::NONE, Code::INVALID_PARTITIONS, Code::UNKNOWN_TOPIC_OR_PARTITION]);
        let two_of_three = [Code::NONE, Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION];
        assert_eq!(codes(admin.describe_topics([&a, &b, &c]).await), two_of_three);
        assert_eq!(codes(admin.delete_topics([&a, &b, &c]).await), two_of_three);
        eventually(false, async || Ok(admin.topics().await?.iter().any(|topic| *topic.name == a))).await;
    }

    async fn a_topics_settings_change_and_take_effect(target) {
        let (client, name) = target.with_topic(1, &[("retention.ms", "5000000")]).await?;
        let (admin, topic) = (client.admin(), Resource::topic(&name));
        let alter = async |changes: &[Change]| {
            codes(admin.alter_settings(changes.iter().map(|change| (topic.clone(), change.clone()))).await)[0]
        };
        let changes = [Change::set("max.message.bytes", 200), Change::append("cleanup.policy", "compact")];
        assert_eq!(alter(&changes).await, Code::NONE);
        for (key, value) in [("max.message.bytes", "200"), ("cleanup.policy", "delete,compact"), ("retention.ms", "5000000")] {
            eventually(Some((value.to_owned(), Source::Topic)), async || setting(&admin, &topic, key).await).await;
        }
        let too_large = async || Ok(code(&client.producer().send(&name, "key", "x".repeat(300)).await?.await));
        eventually(Code::MESSAGE_TOO_LARGE, too_large).await;

        assert_eq!(alter(&[Change::subtract("cleanup.policy", "delete"), Change::reset("max.message.bytes")]).await, Code::NONE);
        eventually(Some(("1048588".to_owned(), Source::Default)), async || setting(&admin, &topic, "max.message.bytes").await).await;
        assert_eq!(admin.topic_settings(&name).await?["cleanup.policy"], "compact");

        assert_eq!(alter(&[Change::set("segment.ms", 999_000), Change::set("retention.ms", "soon")]).await, Code::INVALID_CONFIG);
        assert_eq!(alter(&[Change::set("no.such.setting", 1)]).await, Code::INVALID_CONFIG);
        assert_eq!(alter(&[Change::append("retention.ms", "1")]).await, Code::INVALID_CONFIG);
        assert_eq!(alter(&[Change::set("segment.ms", 999_000), Change::reset("segment.ms")]).await, Code::INVALID_REQUEST);
        assert_eq!(setting(&admin, &topic, "segment.ms").await?.unwrap().1, Source::Default);
        let missing = (Resource::topic(unique("missing")), Change::reset("segment.ms"));
        assert_eq!(codes(admin.alter_settings([missing]).await), [Code::UNKNOWN_TOPIC_OR_PARTITION]);
    }

    async fn a_brokers_settings_are_laid_over_the_clusters(target) {
        let (admin, key) = (target.client().await?.admin(), "log.cleaner.backoff.ms");
        let changes = [(Resource::EveryBroker, Change::set(key, 11_000)), (Resource::Broker(2), Change::set(key, 12_000))];
        admin.alter_settings(changes).await.all()?;
        for (resource, value, source) in [
            (Resource::Broker(1), "11000", Source::EveryBroker),
            (Resource::Broker(2), "12000", Source::Broker),
            (Resource::EveryBroker, "11000", Source::EveryBroker),
        ] {
            eventually(Some((value.to_owned(), source)), async || setting(&admin, &resource, key).await).await;
        }
        let own = admin.settings([Resource::Broker(3)]).await.all()?.remove(&Resource::Broker(3)).unwrap();
        assert!(own["broker.id"].is_read_only && own["broker.id"].value.as_deref() == Some("3") && !own[key].is_read_only);
        let changes = [(Resource::Broker(2), Change::reset(key)), (Resource::Broker(3), Change::set("broker.id", 9))];
        assert_eq!(codes(admin.alter_settings(changes).await), [Code::NONE, Code::INVALID_REQUEST]);
        eventually("11000".to_owned(), async || Ok(admin.broker_settings(2).await?[key].clone())).await;
    }

    async fn records_are_found_by_time_and_deleted(target) {
        let (client, topic) = target.with_topic(3, &[("retention.ms", "-1")]).await?;
        let (admin, producer) = (client.admin(), client.producer());
        for (partition, time) in (0..3).flat_map(|partition| (0..5).map(move |n| (partition, 1000 + n * 10))) {
            producer.send_message(&topic, Message::from("v").partition(partition).timestamp(time)).await?;
        }
        producer.flush().await?;
        let places = [((&topic, 0), OffsetAt::Time(1015)), ((&topic, 1), OffsetAt::Time(2000)), ((&topic, 2), OffsetAt::Earliest)];
        assert_eq!(Vec::from_iter(admin.offsets_at(places).await.all()?.into_values()), [2, 5, 0]);

        let deleted = admin.delete_records([((&topic, 0), 3), ((&topic, 1), -1), ((&topic, 2), 6)]).await;
        let starts = deleted.into_iter().map(|(_, start)| start.map_err(|error| (error.partition(), error.code())));
        assert_eq!(Vec::from_iter(starts), [Ok(3), Ok(5), Err((Some(2), Some(Code::OFFSET_OUT_OF_RANGE)))]);
        assert_eq!(read_topic(&client, &topic).await?.len(), 2 + 5);

        let impatient = target.builder().unknown_topic_wait(Duration::from_secs(1)).connect().await?.admin();
        let ends = impatient.offsets_at([((&topic, 0), OffsetAt::Latest), ((&topic, 3), OffsetAt::Latest)]).await;
        assert_eq!(codes(ends), [Code::NONE, Code::UNKNOWN_TOPIC_OR_PARTITION]);
        let (_, compacted) = target.with_topic(1, &[("cleanup.policy", "compact")]).await?;
        assert_eq!(codes(admin.delete_records([((&compacted, 0), 0)]).await), [Code::POLICY_VIOLATION]);
    }

    async fn a_groups_offsets_are_deleted_unless_it_reads_them(target) {
        let ((client, kept), (_, dropped)) = (target.with_topic(1, &[]).await?, target.with_topic(1, &[]).await?);
        let (admin, group, other) = (client.admin(), unique("a"), unique("b"));
        admin.reset_group(&group, [(&kept, 0), (&dropped, 0)], Start::Earliest).await?;
        client.producer().send(&kept, "key", "value").await?.await?;
        let mut member = client.consumer().group(&group).subscribe([&kept]);
        read(&mut member, 1).await?;

        assert_eq!(codes(admin.delete_offsets(&group, [(&kept, 0)]).await), [Code::GROUP_SUBSCRIBED_TO_TOPIC]);
        admin.delete_offsets(&group, [(&dropped, 0)]).await.all()?;
        assert_eq!(Vec::from_iter(admin.committed(&group).await?.into_keys()), [TopicPartition::new(&*kept, 0)]);
        assert_eq!(codes(admin.delete_offsets(&other, [(&kept, 0)]).await), [Code::GROUP_ID_NOT_FOUND]);
        assert_eq!(codes(admin.delete_groups([&group, &other]).await), [Code::NON_EMPTY_GROUP, Code::GROUP_ID_NOT_FOUND]);
        member.close().await?;
        admin.delete_groups([&group]).await.all()?;
    }

    async fn acls_are_created_filtered_and_deleted(target) {
        let (admin, user) = (target.client().await?.admin(), unique("User:u"));
        let exact = Acl::allow(&user, Operation::Read, ResourceType::Topic, "acl.orders");
        let prefix = Acl::deny(&user, Operation::Write, ResourceType::Topic, "acl.").prefixed();
        let group = Acl { host: "10.0.0.1".to_owned(), ..Acl::allow(&user, Operation::All, ResourceType::Group, "*") };
        let all = BTreeSet::from([exact.clone(), prefix.clone(), group.clone()]);
        admin.create_acls(all.clone()).await.all()?;
        for bad in [Acl::allow("nobody", Operation::Read, ResourceType::Topic, "t"), Acl::allow(&user, Operation::Alter, ResourceType::Cluster, "x")] {
            assert_eq!(codes(admin.create_acls([bad]).await), [Code::INVALID_REQUEST]);
        }

        let own = AclFilter { principal: Some(user.clone()), ..AclFilter::default() };
        let named = AclFilter { resource: Some(ResourceType::Topic), name: Some("acl.orders".to_owned()), ..own.clone() };
        for (filter, picked) in [
            (own.clone(), all),
            (named.clone(), [exact.clone()].into()),
            (AclFilter { covering: true, ..named }, [exact.clone(), prefix.clone()].into()),
            (AclFilter { permission: Some(Permission::Deny), ..own.clone() }, [prefix.clone()].into()),
        ] {
            eventually(picked, async || Ok(admin.acls(filter.clone()).await?)).await;
        }
        assert_eq!(Vec::from_iter(admin.delete_acls([exact.clone()]).await.all()?.into_values()), [[exact].into()]);
        assert_eq!(admin.delete_acls([own.clone()]).await.all()?[&own], [prefix, group].into());
        eventually(0, async || Ok(admin.acls(own.clone()).await?.len())).await;
    }

    async fn scram_passwords_are_set_listed_and_deleted(target) {
        let (admin, [a, b]) = (target.client().await?.admin(), ["a", "b"].map(unique));
        let listed = async || {
            let users = admin.scram_users().await?;
            Ok([&a, &b].map(|user| Vec::from_iter(users.get(user).into_iter().flatten().map(|(hash, n)| (*hash, *n)))))
        };
        admin.set_scram_passwords(Scram::Sha256, [(&a, "one"), (&b, "two")]).await.all()?;
        let set = admin.set_scram_passwords(Scram::Sha512, [(&*a, "three"), ("", "four")]).await;
        assert_eq!(codes(set), [Code::UNACCEPTABLE_CREDENTIAL, Code::NONE]);
        let (short, long) = ((Scram::Sha256, 4096), (Scram::Sha512, 4096));
        eventually([vec![short, long], vec![short]], listed).await;
        assert_eq!(codes(admin.delete_scram_passwords(Scram::Sha512, [&a, &b]).await), [Code::NONE, Code::RESOURCE_NOT_FOUND]);
        admin.delete_scram_passwords(Scram::Sha256, [&b]).await.all()?;
        eventually([vec![short], vec![]], listed).await;
    }

    async fn quotas_are_set_listed_and_removed(target) {
        let (admin, name) = (target.client().await?.admin(), unique("user"));
        let (user, ip) = (QuotaEntity::user(&*name), QuotaEntity::ip("127.0.0.9"));
        let pair = user.clone().and_client_id(None);
        let listed = async || {
            let mut quotas = admin.quotas().await?;
            Ok([&user, &pair, &ip].map(|entity| Vec::from_iter(quotas.remove(entity).into_iter().flatten())))
        };
        let changes = [
            (user.clone(), "producer_byte_rate", Some(1e6)),
            (user.clone(), "request_percentage", Some(12.5)),
            (pair.clone(), "consumer_byte_rate", Some(2e6)),
            (ip.clone(), "connection_creation_rate", Some(50.0)),
        ];
        admin.alter_quotas(changes.clone()).await.all()?;
        let [bytes, share, reads, connections] = changes.clone().map(|(_, key, value)| (key.to_owned(), value.unwrap()));
        eventually([vec![bytes, share], vec![reads], vec![connections]], listed).await;
        for (entity, key, value) in
            [(&user, "producer_byte_rate", 1.5), (&user, "producer_byte_rate", -1.0), (&user, "speed", 1.0), (&ip, "producer_byte_rate", 1.0)]
        {
            assert_eq!(codes(admin.alter_quotas([(entity.clone(), key, Some(value))]).await), [Code::INVALID_REQUEST], "{key}");
        }
        admin.alter_quotas(changes.map(|(entity, key, _)| (entity, key, None))).await.all()?;
        eventually([vec![], vec![], vec![]], listed).await;
    }

    async fn the_broker_serves_the_forms_that_only_other_clients_send(target) {
        let (client, topic) = target.with_topic(1, &[("segment.ms", "999000")]).await?;
        let (admin, resource) = (client.admin(), Resource::topic(&topic));
        for (validate_only, count, chosen, expected) in [
            (true, 2, vec![3, 2, 1], Code::NONE),
            (false, 3, vec![3, 2, 1], Code::INVALID_REPLICA_ASSIGNMENT),
            (false, 2, vec![3], Code::INVALID_REPLICA_ASSIGNMENT),
            (false, 2, vec![2, 3, 1], Code::NONE),
        ] {
            let assignments = Some(vec![wire::CreatePartitionsAssignment { broker_ids: chosen }]);
            let topics = vec![wire::CreatePartitionsTopic { name: topic.clone(), count, assignments }];
            let request = wire::CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only };
            assert_eq!(client.request(1, request).await?.results[0].error_code, expected);
        }
        let second = async || Ok(admin.topic(&topic).await?.partitions.get(1).map(|partition| partition.replicas.clone()));
        eventually(Some(vec![2, 3, 1]), second).await;

        // The older call replaces every setting, so the one that it leaves out goes back to its default.
        for (validate_only, name) in [(false, "retention.bytes"), (true, "flush.ms")] {
            let configs = vec![wire::AlterableConfig { name: name.to_owned(), value: Some("777".to_owned()) }];
            let resources = vec![wire::AlterConfigsResource { resource_type: 2, resource_name: topic.clone(), configs }];
            let response = client.request(1, wire::AlterConfigsRequest { resources, validate_only }).await?;
            assert_eq!(response.responses[0].error_code, Code::NONE);
        }
        for (key, source) in [("retention.bytes", Source::Topic), ("segment.ms", Source::Default), ("flush.ms", Source::Default)] {
            eventually(Some(source), async || Ok(setting(&admin, &resource, key).await?.map(|(_, source)| source))).await;
        }

        let user = QuotaEntity::user(&*topic);
        admin.alter_quotas([user.clone(), user.and_client_id("app")].map(|it| (it, "producer_byte_rate", Some(1e6)))).await.all()?;
        for (strict, count) in [(false, 2), (true, 1)] {
            let part = wire::QuotaFilterPart { entity_type: "user".to_owned(), match_type: 0, name: Some(topic.clone()) };
            let request = wire::DescribeClientQuotasRequest { components: vec![part], strict };
            eventually(count, async || Ok(client.request(1, request.clone()).await?.entries.unwrap_or_default().len())).await;
        }
    }

    async fn a_partition_is_moved_and_its_leader_elected(target) {
        let (client, topic) = (target.client().await?, unique("topic"));
        let (admin, at) = (client.admin(), TopicPartition::new(&*topic, 0));
        admin.create_topic(NewTopic::new(&topic).replicas([[1, 2]])).await?;
        client.producer().send(&topic, "key", "x".repeat(1000)).await?.await?;
        let holders = async || {
            let dirs = admin.log_dirs([1, 2, 3]).await.all()?;
            let holds = |dirs: &[LogDir]| dirs[0].replicas.get(&at).is_some_and(|log| (1000..1200).contains(&log.bytes));
            Ok(Vec::from_iter(dirs.into_iter().filter(|(_, dirs)| holds(dirs)).map(|(broker, _)| broker)))
        };
        eventually(vec![1, 2], holders).await;

        admin.reassign([(&at, [3, 1])]).await.all()?;
        eventually((1, vec![3, 1]), async || placement(&admin, &topic).await).await;
        eventually(vec![1, 3], holders).await;
        assert_eq!(admin.reassignments().await?.get(&at), None);
        for (election, was_needed) in [(Election::Preferred, true), (Election::Preferred, false), (Election::Unclean, false)] {
            assert_eq!(admin.elect_leaders(election, [&at]).await.all()?, BTreeMap::from([(at.clone(), was_needed)]));
        }
        eventually((3, vec![3, 1]), async || placement(&admin, &topic).await).await;
        assert_eq!(read_topic(&client, &topic).await?.len(), 1);

        assert_eq!(codes(admin.cancel_reassignments([&at]).await), [Code::NO_REASSIGNMENT_IN_PROGRESS]);
        let moves = admin.reassign([((&topic, 0), [1, 9]), ((&topic, 1), [1, 2])]).await;
        assert_eq!(codes(moves), [Code::INVALID_REPLICA_ASSIGNMENT, Code::UNKNOWN_TOPIC_OR_PARTITION]);
        assert_eq!(codes(admin.elect_leaders(Election::Preferred, [(&topic, 1)]).await), [Code::UNKNOWN_TOPIC_OR_PARTITION]);
    }
}
