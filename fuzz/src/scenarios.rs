//! What an application does with the client. Each goes on after an error, as an application may.

use std::{cell::RefCell, time::Duration};

use ottla::admin::{Acl, AclFilter, Change, Election, Operation, QuotaEntity, Resource, ResourceType, Scram};
use ottla::consumer::{Assignor, ConsumerBuilder, GroupProtocol};
use ottla::{Client, Compression, Consumer, Message, NewTopic, OffsetAt, Start, doctor::Doctor};
use tokio::time::timeout;

use crate::lab::{Lab, Setup};
use crate::proxy::Proxy;

const COUNT: u8 = 14;
const CALL_LIMIT: Duration = Duration::from_secs(1);
/// Far longer than all the time limits of a scenario together.
const STUCK_AFTER: Duration = Duration::from_secs(900);

/// Each scenario on several kinds of cluster.
pub fn samples() -> impl Iterator<Item = (Setup, u8)> {
    let kinds = [0, Setup::TWO_BROKERS, Setup::OLD_RELEASE].map(|bits| Setup(Setup::FULL.0 | bits));
    let logins = [Setup::LOGIN, Setup::LOGIN | Setup::BY_TOKEN].map(|bits| (Setup(Setup::FULL.0 | bits), 0));
    kinds.into_iter().flat_map(|setup| (0..COUNT).map(move |scenario| (setup, scenario))).chain(logins)
}

/// Gives the errors that the application saw. It panics if a call outlasts its time limit.
pub async fn play(scenario: u8, lab: &Lab, proxy: &Proxy) -> Vec<String> {
    let app = App::default();
    let builder = lab.client().network(proxy.in_front_of(&lab.app));
    let builder = builder.timeout(CALL_LIMIT).request_timeout(CALL_LIMIT).bootstrap_wait(CALL_LIMIT).set_all([
        ("delivery.timeout.ms", "3000"),
        ("max.block.ms", "1000"),
        ("max.poll.interval.ms", "10000"),
        ("session.timeout.ms", "6000"),
        ("heartbeat.interval.ms", "200"),
        ("retry.backoff.ms", "200"),
        ("fetch.max.wait.ms", "300"),
    ]);
    let work = async {
        if scenario % COUNT == COUNT - 1 {
            return app.see(Doctor::new(builder).topic("a").group("a").run().await).map(|it| drop(it.to_string()));
        }
        let client = app.see(builder.connect().await)?;
        app.play(scenario % COUNT, &client).await;
        std::hint::black_box(client.statistics());
        Some(())
    };
    tokio::select! {
        biased;
        outcome = timeout(STUCK_AFTER, work) => drop(outcome.expect("a call never ended")),
        () = proxy.tired() => {}
    }
    app.errors.into_inner()
}

#[derive(Default)]
struct App {
    errors: RefCell<Vec<String>>,
}

impl App {
    fn see<T>(&self, outcome: ottla::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.errors.borrow_mut().push(error.to_string())).ok()
    }

    async fn play(&self, scenario: u8, client: &Client) -> Option<()> {
        let group = || client.consumer().group("a");
        match scenario {
            0 => self.produce(client).await,
            1 => self.transact(client).await,
            2 => self.seek(client).await,
            3 => self.share([group().assignors([Assignor::Range]), group()]).await,
            4 => self.share([group(), group().instance_id("b")].map(|it| it.assignors([Assignor::Sticky]))).await,
            5 => self.share([group(), group()].map(|it| it.protocol(GroupProtocol::Consumer))).await,
            6 => self.pipeline(client).await,
            7 => self.owned_records(client).await,
            8 => self.manage_topics(client).await,
            9 => self.manage_groups(client).await,
            10 => self.manage_replicas(client).await,
            11 => self.manage_access(client).await,
            _ => self.manage_settings(client).await,
        }
    }

    async fn produce(&self, client: &Client) -> Option<()> {
        let producer = client.producer_builder().compression(Compression::Snappy).batch_size(1).build();
        for topic in ["a", "b", "new"] {
            self.see(producer.send_all(topic, [Message::new("key", "value"); 3]).await);
            if let Some(receipt) = self.see(producer.send(topic, "other", "value").await) {
                self.see(receipt.await);
            }
        }
        self.see(producer.close().await)
    }

    async fn transact(&self, client: &Client) -> Option<()> {
        let mut producer = self.see(client.producer_builder().transactional("a").await)?;
        for commits in [false, true, true] {
            let Some(mut transaction) = self.see(producer.begin().await) else { continue };
            self.see(transaction.send("b", "key", "value").await);
            transaction.add_offsets("a", [(("a", 0), 1)]);
            self.see(client.admin().transaction("a").await);
            self.see(if commits { transaction.commit().await } else { transaction.abort().await });
        }
        self.read(&mut client.consumer().until_end().assign(["b"]), 3).await;
        self.see(client.admin().transactions().await);
        self.see(client.admin().producers(("b", 0)).await).map(drop)
    }

    /// Waiting for records has no time limit of its own.
    async fn read(&self, consumer: &mut Consumer, polls: usize) {
        for _ in 0..polls {
            let Ok(outcome) = timeout(CALL_LIMIT / 2, consumer.next_batch()).await else { continue };
            let Some(batch) = self.see(outcome).flatten() else { continue };
            std::hint::black_box((batch.lag(), batch.map(|record| record.headers().count()).sum::<usize>()));
        }
    }

    async fn seek(&self, client: &Client) -> Option<()> {
        let mut consumer = client.consumer().rack("a").partition_fetch_bytes(1).assign([("a", 0), ("a", 1)]);
        for start in [Start::Time(0), Start::Offset(1), Start::Latest] {
            self.read(&mut consumer, 2).await;
            self.see(consumer.seek(("a", 0), start));
            self.see(consumer.lag().await);
        }
        self.see(consumer.positions().await);
        self.see(consumer.close().await)
    }

    async fn share(&self, members: [ConsumerBuilder; 2]) -> Option<()> {
        let take_part = async |builder: ConsumerBuilder, polls| {
            let mut consumer = builder.subscribe(["a"]);
            self.read(&mut consumer, polls).await;
            self.see(consumer.close().await)
        };
        let [first, second] = members;
        tokio::join!(take_part(first, 4), take_part(second, 2)).0
    }

    async fn pipeline(&self, client: &Client) -> Option<()> {
        let producer = self.see(client.producer_builder().transactional("a").await)?;
        let mut pipeline = self.see(client.consumer().group("a").pipeline(["a"], producer).await)?;
        for _ in 0..3 {
            let Ok(outcome) = timeout(CALL_LIMIT, pipeline.next_batch()).await else { continue };
            let Some((batch, output)) = self.see(outcome).flatten() else { continue };
            for record in batch {
                self.see(output.send("b", "key", record.value()).await);
            }
        }
        self.see(pipeline.close().await)
    }

    async fn owned_records(&self, client: &Client) -> Option<()> {
        let mut consumer = self.see(client.consumer().group("a").subscribe_pattern("a|b"))?;
        for _ in 0..7 {
            let Ok(outcome) = timeout(CALL_LIMIT / 2, consumer.next_record()).await else { continue };
            self.see(outcome).flatten().into_iter().for_each(ottla::OwnedRecord::done);
        }
        self.see(consumer.commit().await);
        self.see(client.admin().group("a").await);
        self.see(consumer.close().await)
    }

    async fn manage_topics(&self, client: &Client) -> Option<()> {
        let admin = client.admin();
        self.see(admin.create_topic(NewTopic::new("new").partitions(2).set("retention.ms", "1000")).await);
        self.see(admin.grow_topics([("new", 3)]).await.all());
        self.see(admin.describe_topics(["a", "new"]).await.all());
        self.see(admin.delete_records([(("a", 0), 1)]).await.all());
        self.see(client.topic_offsets(["a", "b"], OffsetAt::Time(0)).await);
        self.see(admin.delete_topic("new").await);
        self.see(admin.topics().await).map(drop)
    }

    async fn manage_groups(&self, client: &Client) -> Option<()> {
        let admin = client.admin();
        self.see(admin.reset_group("a", [("a", 0), ("a", 1)], Start::Offset(1)).await);
        self.see(admin.groups().await);
        let offsets = self.see(admin.group("a").await).into_iter().flat_map(|group| group.offsets);
        std::hint::black_box(offsets.filter_map(|(_, offset)| offset.lag()).max());
        self.see(admin.committed("a").await);
        self.see(admin.coordinator("a").await);
        self.see(admin.delete_offsets("a", [("a", 0)]).await.all());
        self.see(admin.delete_group("a").await)
    }

    async fn manage_replicas(&self, client: &Client) -> Option<()> {
        let admin = client.admin();
        self.see(admin.cluster().await);
        self.see(admin.reassign([(("a", 1), [1])]).await.all());
        self.see(admin.reassignments().await);
        self.see(admin.elect_leaders(Election::Preferred, [("a", 0), ("a", 1)]).await.all());
        self.see(admin.log_dirs([1]).await.all()).map(drop)
    }

    async fn manage_access(&self, client: &Client) -> Option<()> {
        let (admin, acl) = (client.admin(), Acl::allow("User:*", Operation::Read, ResourceType::Topic, "a").prefixed());
        self.see(
            admin.create_acls([acl.clone(), Acl::deny("User:b", Operation::All, ResourceType::Group, "*")]).await.all(),
        );
        self.see(admin.acls(AclFilter { name: Some("ab".into()), covering: true, ..AclFilter::default() }).await);
        self.see(admin.topics().await);
        self.see(admin.delete_acls([acl]).await.all());
        self.see(admin.scram_users().await);
        // There is no such user, since to make one takes thousands of hashes.
        let _ = admin.delete_scram_passwords(Scram::Sha256, ["b"]).await;
        self.see(admin.alter_quotas([(QuotaEntity::user("a"), "producer_byte_rate", Some(1e6))]).await.all());
        self.see(admin.quotas().await).map(drop)
    }

    async fn manage_settings(&self, client: &Client) -> Option<()> {
        let (admin, topic) = (client.admin(), Resource::topic("a"));
        let changes = [
            (topic.clone(), Change::append("cleanup.policy", "compact")),
            (topic.clone(), Change::set("compression.type", "lz4")),
            (topic.clone(), Change::set("retention.bytes", 100)),
            (Resource::EveryBroker, Change::set("message.max.bytes", 1000)),
        ];
        self.see(admin.alter_settings(changes).await.all());
        self.see(admin.settings([topic, Resource::Broker(1)]).await.all());
        self.see(self.see(client.producer().send("a", "key", "value").await)?.await).map(drop)
    }
}
