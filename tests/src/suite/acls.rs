//! What ACLs allow and refuse. These need the broker of [`secured`](crate::secured).

use ottla::admin::Operation::*;
use ottla::admin::ResourceType::{Cluster, Group, Topic, TransactionalId};
use ottla::admin::*;
use ottla::security::Sasl;
use ottla::{Client, ErrorCode as Code, OffsetAt, Start};

use super::{Target, cases, code, codes, eventually, unique};
use crate::secured::{CA, PASSWORD};
use crate::{Outcome, read};

const NO_TOPIC: Code = Code::TOPIC_AUTHORIZATION_FAILED;
const NO_GROUP: Code = Code::GROUP_AUTHORIZATION_FAILED;
const NO_CLUSTER: Code = Code::CLUSTER_AUTHORIZATION_FAILED;

async fn log_in(target: &Target, user: &str) -> Outcome<Client> {
    Ok(target.builder_on("LOGIN").await?.sasl(Sasl::plain(user, PASSWORD)).connect().await?)
}

/// Adds an ACL, and waits until the broker has it.
async fn add(admin: &Admin, acl: Acl) -> Outcome {
    admin.create_acls([acl.clone()]).await.all()?;
    eventually(1, async || Ok(admin.acls(acl.clone().into()).await?.len())).await;
    Ok(())
}

async fn produce(client: &Client, topic: &str) -> Code {
    code(&async { client.producer().send(topic, "key", "value").await?.await }.await)
}

cases! {
    async fn producing_and_consuming_take_their_own_permissions(target) {
        let ((root, topic), bob) = (target.with_topic(1, &[]).await?, log_in(&target, "bob").await?);
        let (admin, group) = (root.admin(), unique("group"));
        let allow = async |operation, resource, name: &str| add(&admin, Acl::allow("User:bob", operation, resource, name)).await;
        let consume = async |group: &str| code(&read(&mut bob.consumer().group(group).subscribe([&topic]), 1).await);
        assert_eq!([produce(&bob, &topic).await, produce(&bob, &unique("new")).await, consume("").await], [NO_TOPIC; 3]);
        assert!(bob.admin().topics().await?.is_empty());

        allow(Describe, Topic, &topic).await?;
        assert_eq!(bob.admin().topics().await?.len(), 1);
        bob.admin().offsets([(&topic, 0)], OffsetAt::Latest).await?;
        // With no topic to write to, there is no producer id either.
        assert_eq!([produce(&bob, &topic).await, consume("").await], [NO_CLUSTER, NO_TOPIC]);

        allow(Write, Topic, &topic).await?;
        assert_eq!([produce(&bob, &topic).await, consume("").await], [Code::NONE, NO_TOPIC]);
        allow(Read, Topic, &topic).await?;
        assert_eq!([consume("").await, consume(&group).await], [Code::NONE, NO_GROUP]);
        allow(Describe, Group, &group).await?;
        assert_eq!([consume(&group).await, code(&bob.admin().reset_group(&group, [(&topic, 0)], Start::Earliest).await)], [NO_GROUP; 2]);
        allow(Read, Group, &group).await?;
        assert_eq!(consume(&group).await, Code::NONE);
        assert_eq!(Vec::from_iter(bob.admin().groups().await?.into_iter().map(|listed| listed.id)), [&*group]);
        assert_eq!(code(&bob.admin().delete_group(&group).await), NO_GROUP);

        let transact = async || {
            let mut producer = bob.producer_builder().transactional(&topic).await?;
            let transaction = producer.begin().await?;
            transaction.send(&topic, "key", "value").await?;
            transaction.commit().await
        };
        assert_eq!(code(&transact().await), Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        allow(Write, TransactionalId, &topic).await?;
        transact().await?;
    }

    async fn a_denial_wins_and_a_certificate_is_a_user(target) {
        let ((root, topic), (_, other)) = (target.with_topic(1, &[]).await?, target.with_topic(1, &[]).await?);
        let tls = CA.issue("erin", &[])?.add_to(CA.client_tls());
        let (admin, erin) = (root.admin(), target.builder_on("MUTUAL").await?.tls(tls).connect().await?);
        let everything = Acl::allow("User:CN=erin", All, Topic, "topic-").prefixed();
        add(&admin, Acl { host: "127.0.0.9".to_owned(), ..everything.clone() }).await?;
        assert_eq!(produce(&erin, &topic).await, NO_TOPIC);
        add(&admin, Acl { host: "127.0.0.1".to_owned(), ..everything }).await?;
        add(&admin, Acl::deny("User:CN=erin", Write, Topic, &other)).await?;
        assert_eq!([produce(&erin, &topic).await, produce(&erin, &other).await], [Code::NONE, NO_TOPIC]);
        erin.admin().topic(&other).await?;
    }

    async fn each_admin_call_takes_its_own_permission(target) {
        let ((root, topic), carol) = (target.with_topic(1, &[]).await?, log_in(&target, "carol").await?.admin());
        let (root, new, resource) = (root.admin(), unique("new"), Resource::topic(&topic));
        let allow = async |operation, resource, name: &str| add(&root, Acl::allow("User:carol", operation, resource, name)).await;
        let acl = Acl::allow("User:dave", Read, Group, &topic);
        macro_rules! takes {
            ($operation:ident on $resource:ident $name:expr, $refusal:expr; $($call:expr),+) => {
                $(assert_eq!($call, $refusal, "{}", stringify!($call));)+
                allow($operation, $resource, $name).await?;
                $(assert_eq!($call, Code::NONE, "{}", stringify!($call));)+
            };
        }
        allow(Describe, Topic, "*").await?;
        takes!(Create on Topic &new, NO_TOPIC; code(&carol.create_topic(&*new).await));
        takes!(Alter on Topic &new, NO_TOPIC; codes(carol.grow_topics([(&new, 2)]).await)[0]);
        takes!(Delete on Topic &new, NO_TOPIC; codes(carol.delete_records([((&new, 0), 0)]).await)[0], code(&carol.delete_topic(&new).await));
        takes!(DescribeConfigs on Topic &topic, NO_TOPIC; code(&carol.topic_settings(&topic).await));
        takes!(AlterConfigs on Topic &topic, NO_TOPIC; codes(carol.alter_settings([(resource.clone(), Change::reset("segment.ms"))]).await)[0]);
        takes!(DescribeConfigs on Cluster Acl::CLUSTER, NO_CLUSTER; code(&carol.broker_settings(1).await), code(&carol.quotas().await));
        takes!(AlterConfigs on Cluster Acl::CLUSTER, NO_CLUSTER;
            codes(carol.alter_settings([(Resource::EveryBroker, Change::reset("log.cleaner.backoff.ms"))]).await)[0],
            codes(carol.alter_quotas([(QuotaEntity::user("dave"), "producer_byte_rate", None)]).await)[0]);
        takes!(Describe on Cluster Acl::CLUSTER, NO_CLUSTER;
            code(&carol.acls(AclFilter::default()).await),
            code(&carol.scram_users().await),
            code(&carol.reassignments().await),
            codes(carol.log_dirs([1]).await)[0]);
        takes!(Alter on Cluster Acl::CLUSTER, NO_CLUSTER;
            codes(carol.create_acls([acl.clone()]).await)[0],
            codes(carol.delete_acls([acl.clone()]).await)[0],
            codes(carol.set_scram_passwords(Scram::Sha256, [("dave", "new")]).await)[0],
            codes(carol.elect_leaders(Election::Preferred, [(&topic, 0)]).await)[0],
            codes(carol.reassign([((&topic, 0), [1])]).await)[0]);
    }
}
