//! The request that a step describes.
#![allow(clippy::needless_update)]

use bytes::Bytes;
use ottla_protocol::group::Subscription;
use ottla_protocol::{AnyRequest, ApiKey, Float, Secret, Uuid, messages::*};

use super::script::{Step, split};
use super::{batch, memory::Memory};

macro_rules! new {
    ($type:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => { $type { $($field $(: $value)?,)* ..Default::default() } };
}

const TIMEOUT_MS: i32 = 10_000;

pub fn request(step: &Step, memory: &Memory) -> AnyRequest {
    let it = Writer { step, memory };
    let request = it.records().or_else(|| it.groups()).or_else(|| it.transactions()).or_else(|| it.topics());
    request.or_else(|| it.cluster()).or_else(|| it.security()).expect("every API has a request")
}

struct Writer<'a> {
    step: &'a Step,
    memory: &'a Memory,
}

impl Writer<'_> {
    /// The argument's key is also its default.
    fn names(&self, key: &str) -> Vec<String> {
        self.step.list::<String>(key, key).iter().map(|name| self.memory.name(name)).collect()
    }

    fn name(&self, key: &str) -> String {
        self.names(key).remove(0)
    }

    fn unless_null<T>(&self, key: &str, value: T) -> Option<T> {
        self.step.nullable(key, "").map(|_| value)
    }

    fn each_topic<T>(&self, make: impl Fn(String, Uuid) -> T) -> Vec<T> {
        self.names("t").into_iter().map(|name| make(name.clone(), self.memory.topic_id(&name))).collect()
    }

    fn each_partition<T>(&self, make: impl Fn(i32) -> T) -> Vec<T> {
        self.step.list("p", "0").into_iter().map(make).collect()
    }

    fn partitions(&self) -> Vec<i32> {
        self.step.list("p", "0")
    }

    fn picked(&self) -> Option<Vec<PartitionsOfTopic>> {
        self.unless_null("t", self.each_topic(|name, _| PartitionsOfTopic { name, partitions: self.partitions() }))
    }

    /// `on=1,2/2,1` is the replicas of two partitions.
    fn replicas(&self) -> Vec<Vec<i32>> {
        split::<String>(self.step.text("on", ""), '/').iter().map(|list| split(list, ',')).collect()
    }

    fn records(&self) -> Option<AnyRequest> {
        let Self { step, memory } = self;
        let (isolation_level, current_leader_epoch) = (step.has("committed").into(), step.number("leader", -1));
        Some(match step.api {
            ApiKey::Produce => {
                let partition_data =
                    self.each_partition(|index| PartitionProduceData { index, records: batch::records(step, memory) });
                let topic_data = self.each_topic(|name, topic_id| TopicProduceData {
                    name,
                    topic_id,
                    partition_data: partition_data.clone(),
                });
                let transactional_id = self.unless_null("x", ()).filter(|()| step.has("x")).map(|()| self.name("x"));
                ProduceRequest { transactional_id, acks: step.number("acks", -1), timeout_ms: TIMEOUT_MS, topic_data }
                    .into()
            }
            ApiKey::Fetch => {
                let wanted = |partition| {
                    new!(FetchPartition {
                        partition,
                        current_leader_epoch,
                        fetch_offset: step.number("from", 0),
                        last_fetched_epoch: step.number("last", -1),
                        partition_max_bytes: step.number("limit", 1 << 20)
                    })
                };
                let forgotten = self.each_topic(|topic, topic_id| ForgottenTopic {
                    topic,
                    topic_id,
                    partitions: step.list("forget", ""),
                });
                let session_epoch = step.number("turn", -1);
                new!(FetchRequest {
                    max_wait_ms: step.number("wait", 0),
                    min_bytes: step.number("min", 1),
                    max_bytes: step.number("total", 1 << 24),
                    isolation_level,
                    session_id: step.number("session", if session_epoch > 0 { memory.session } else { 0 }),
                    session_epoch,
                    topics: self.each_topic(|topic, topic_id| FetchTopic {
                        topic,
                        topic_id,
                        partitions: self.each_partition(wanted)
                    }),
                    forgotten_topics_data: if step.has("forget") { forgotten } else { Vec::new() },
                })
                .into()
            }
            ApiKey::ListOffsets => {
                let at = step.number("at", -1);
                let timestamp = if at < 0 { at } else { memory.epoch + at };
                let wanted =
                    |partition_index| ListOffsetsPartition { partition_index, current_leader_epoch, timestamp };
                let topics =
                    self.each_topic(|name, _| ListOffsetsTopic { name, partitions: self.each_partition(wanted) });
                ListOffsetsRequest { replica_id: -1, isolation_level, topics, timeout_ms: TIMEOUT_MS }.into()
            }
            ApiKey::OffsetForLeaderEpoch => {
                let wanted = |partition| OffsetForLeaderPartition {
                    partition,
                    current_leader_epoch,
                    leader_epoch: step.number("of", 0),
                };
                let topics =
                    self.each_topic(|topic, _| OffsetForLeaderTopic { topic, partitions: self.each_partition(wanted) });
                OffsetForLeaderEpochRequest { replica_id: -1, topics }.into()
            }
            ApiKey::DeleteRecords => {
                let wanted =
                    |partition_index| DeleteRecordsPartition { partition_index, offset: step.number("to", -1) };
                let topics =
                    self.each_topic(|name, _| DeleteRecordsTopic { name, partitions: self.each_partition(wanted) });
                DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }.into()
            }
            _ => return None,
        })
    }

    fn groups(&self) -> Option<AnyRequest> {
        let Self { step, memory } = self;
        let (group_id, (member_id, generation_id)) = (self.names("g").pop().unwrap_or_default(), memory.member(step));
        let (group_instance_id, include_authorized_operations) =
            (step.nullable("instance", "null"), step.has("operations"));
        Some(match step.api {
            ApiKey::FindCoordinator => FindCoordinatorRequest {
                key: group_id,
                key_type: step.number("type", 0),
                coordinator_keys: self.names("g"),
            }
            .into(),
            ApiKey::JoinGroup => {
                let metadata = match step.nullable("data", "null") {
                    Some(data) => data.into(),
                    None => new!(Subscription { topics: self.names("t") }).to_bytes().expect("a subscription"),
                };
                let protocols = step
                    .list("protocols", "range")
                    .into_iter()
                    .map(|name| JoinGroupRequestProtocol { name, metadata: metadata.clone() });
                new!(JoinGroupRequest {
                    group_id,
                    member_id,
                    group_instance_id,
                    session_timeout_ms: step.number("session", 60_000),
                    rebalance_timeout_ms: step.number("rebalance", 60_000),
                    protocol_type: step.text("type", "consumer").to_owned(),
                    protocols: protocols.collect(),
                })
                .into()
            }
            ApiKey::SyncGroup => {
                let own = SyncGroupRequestAssignment {
                    member_id: member_id.clone(),
                    assignment: step.text("share", "mine").to_owned().into(),
                };
                let (protocol_type, protocol_name) =
                    (step.nullable("type", "consumer"), step.nullable("protocol", "range"));
                let assignments = Vec::from_iter(self.unless_null("share", own));
                SyncGroupRequest {
                    group_id,
                    generation_id,
                    member_id,
                    group_instance_id,
                    protocol_type,
                    protocol_name,
                    assignments,
                }
                .into()
            }
            ApiKey::Heartbeat => HeartbeatRequest { group_id, generation_id, member_id, group_instance_id }.into(),
            ApiKey::LeaveGroup => {
                let members =
                    vec![new!(MemberIdentity { member_id: member_id.clone(), group_instance_id }); step.number("n", 1)];
                LeaveGroupRequest { group_id, member_id, members }.into()
            }
            ApiKey::DescribeGroups => {
                DescribeGroupsRequest { groups: self.names("g"), include_authorized_operations }.into()
            }
            ApiKey::ConsumerGroupDescribe => {
                ConsumerGroupDescribeRequest { group_ids: self.names("g"), include_authorized_operations }.into()
            }
            ApiKey::ListGroups => {
                ListGroupsRequest { states_filter: step.list("states", ""), types_filter: step.list("types", "") }
                    .into()
            }
            ApiKey::DeleteGroups => DeleteGroupsRequest { groups_names: self.names("g") }.into(),
            ApiKey::OffsetCommit => {
                let offset = |partition_index| OffsetCommitRequestPartition {
                    partition_index,
                    committed_offset: step.number("to", 1),
                    committed_leader_epoch: step.number("leader", -1),
                    committed_metadata: step.nullable("note", ""),
                };
                let topics = self.each_topic(|name, topic_id| OffsetCommitRequestTopic {
                    name,
                    topic_id,
                    partitions: self.each_partition(offset),
                });
                new!(OffsetCommitRequest {
                    group_id,
                    generation_id_or_member_epoch: generation_id,
                    member_id,
                    group_instance_id,
                    topics
                })
                .into()
            }
            ApiKey::OffsetFetch => {
                let topics = self.unless_null(
                    "t",
                    self.each_topic(|name, topic_id| OffsetFetchRequestTopic {
                        name,
                        topic_id,
                        partition_indexes: self.partitions(),
                    }),
                );
                let (member_id, member_epoch) =
                    if step.has("m") { (Some(member_id), generation_id) } else { (None, -1) };
                let group = |group_id| OffsetFetchRequestGroup {
                    group_id,
                    member_id: member_id.clone(),
                    member_epoch,
                    topics: topics.clone(),
                };
                let groups = self.names("g").into_iter().map(group).collect();
                OffsetFetchRequest { group_id, topics, groups, require_stable: step.has("stable") }.into()
            }
            ApiKey::OffsetDelete => {
                let partitions =
                    || self.each_partition(|partition_index| OffsetDeleteRequestPartition { partition_index });
                OffsetDeleteRequest {
                    group_id,
                    topics: self.each_topic(|name, _| OffsetDeleteRequestTopic { name, partitions: partitions() }),
                }
                .into()
            }
            ApiKey::ConsumerGroupHeartbeat => {
                let joins = step.has("join");
                let owned =
                    self.each_topic(|_, topic_id| TopicIdPartitions { topic_id, partitions: step.list("owns", "") });
                let owned = owned.into_iter().filter(|topic| !topic.partitions.is_empty()).collect();
                ConsumerGroupHeartbeatRequest {
                    group_id,
                    member_id: step.text("id", step.text("m", "a")).to_owned(),
                    member_epoch: if joins { 0 } else { generation_id },
                    instance_id: group_instance_id,
                    rack_id: step.nullable("rack", "null"),
                    rebalance_timeout_ms: step.number("rebalance", if joins { 60_000 } else { -1 }),
                    subscribed_topic_names: self.unless_null("t", self.names("t")).filter(|_| joins || step.has("t")),
                    subscribed_topic_regex: step.nullable("regex", "null"),
                    server_assignor: step.nullable("assignor", "null"),
                    topic_partitions: (joins || step.has("owns")).then_some(owned),
                }
                .into()
            }
            _ => return None,
        })
    }

    fn transactions(&self) -> Option<AnyRequest> {
        let Self { step, memory } = self;
        let (transactional_id, (producer_id, producer_epoch)) = (self.name("x"), memory.producer(step));
        let topics = self.each_topic(|name, _| TransactionTopic { name, partitions: self.partitions() });
        Some(match step.api {
            ApiKey::InitProducerId => {
                let (producer_id, producer_epoch) =
                    if step.has("again") { (producer_id, producer_epoch) } else { (-1, -1) };
                let transactional_id = self.unless_null("x", transactional_id);
                InitProducerIdRequest {
                    transactional_id,
                    transaction_timeout_ms: step.number("timeout", 600_000),
                    producer_id,
                    producer_epoch,
                }
                .into()
            }
            ApiKey::AddPartitionsToTxn => {
                new!(AddPartitionsToTxnRequest { transactional_id, producer_id, producer_epoch, topics }).into()
            }
            ApiKey::AddOffsetsToTxn => {
                AddOffsetsToTxnRequest { transactional_id, producer_id, producer_epoch, group_id: self.name("g") }
                    .into()
            }
            ApiKey::EndTxn => {
                EndTxnRequest { transactional_id, producer_id, producer_epoch, committed: !step.has("abort") }.into()
            }
            ApiKey::TxnOffsetCommit => {
                let offset = |partition_index| {
                    new!(TxnOffsetCommitRequestPartition {
                        partition_index,
                        committed_offset: step.number("to", 1),
                        committed_metadata: step.nullable("note", "")
                    })
                };
                let topics = self.each_topic(|name, topic_id| TxnOffsetCommitRequestTopic {
                    name,
                    topic_id,
                    partitions: self.each_partition(offset),
                });
                let ((member_id, generation_id_or_member_epoch), group_instance_id) =
                    (memory.member(step), step.nullable("instance", "null"));
                TxnOffsetCommitRequest {
                    transactional_id,
                    group_id: self.name("g"),
                    producer_id,
                    producer_epoch,
                    generation_id_or_member_epoch,
                    member_id,
                    group_instance_id,
                    topics,
                }
                .into()
            }
            ApiKey::DescribeProducers => DescribeProducersRequest { topics }.into(),
            ApiKey::DescribeTransactions => DescribeTransactionsRequest { transactional_ids: self.names("x") }.into(),
            ApiKey::ListTransactions => ListTransactionsRequest {
                state_filters: step.list("states", ""),
                producer_id_filters: Vec::from_iter(step.has("by").then_some(producer_id)),
                duration_filter: step.number("older", -1),
                transactional_id_pattern: step.nullable("regex", "null"),
            }
            .into(),
            _ => return None,
        })
    }

    fn topics(&self) -> Option<AnyRequest> {
        let (step, timeout_ms, validate_only) = (self.step, TIMEOUT_MS, self.step.has("validate"));
        let (resource_type, by_id) = (step.number("type", DescribeConfigsResource::TOPIC), step.has("by_id"));
        let named =
            |name, id| (Some(name).filter(|_| !by_id || step.has("by_name")), if by_id { id } else { Uuid::NONE });
        Some(match step.api {
            ApiKey::Metadata => {
                let topics =
                    self.each_topic(named).into_iter().map(|(name, topic_id)| MetadataRequestTopic { name, topic_id });
                MetadataRequest {
                    topics: self.unless_null("t", topics.collect()),
                    allow_auto_topic_creation: step.has("create"),
                    include_cluster_authorized_operations: step.has("operations"),
                    include_topic_authorized_operations: step.has("operations"),
                }
                .into()
            }
            ApiKey::DescribeTopicPartitions => DescribeTopicPartitionsRequest {
                topics: self.each_topic(|name, _| TopicName { name }),
                response_partition_limit: step.number("limit", 2000),
                cursor: step
                    .has("from")
                    .then(|| PartitionCursor { topic_name: self.name("from"), partition_index: step.number("at", 0) }),
            }
            .into(),
            ApiKey::CreateTopics => {
                let assignments = (step.number("first", 0)..)
                    .zip(self.replicas())
                    .map(|(partition_index, broker_ids)| CreatableReplicaAssignment { partition_index, broker_ids });
                let topic = new!(CreatableTopic {
                    num_partitions: step.number("n", -1),
                    replication_factor: step.number("copies", -1),
                    assignments: assignments.collect(),
                    configs: step.settings().map(|(name, value)| CreatableTopicConfig { name, value }).collect(),
                });
                CreateTopicsRequest {
                    topics: self.each_topic(|name, _| CreatableTopic { name, ..topic.clone() }),
                    timeout_ms,
                    validate_only,
                }
                .into()
            }
            ApiKey::DeleteTopics => {
                let topics =
                    self.each_topic(named).into_iter().map(|(name, topic_id)| DeleteTopicState { name, topic_id });
                DeleteTopicsRequest { topics: topics.collect(), topic_names: self.names("t"), timeout_ms }.into()
            }
            ApiKey::CreatePartitions => {
                let assignments = || {
                    self.replicas().into_iter().map(|broker_ids| CreatePartitionsAssignment { broker_ids }).collect()
                };
                let topics = self.each_topic(|name, _| CreatePartitionsTopic {
                    name,
                    count: step.number("n", 3),
                    assignments: step.has("on").then(assignments),
                });
                CreatePartitionsRequest { topics, timeout_ms, validate_only }.into()
            }
            ApiKey::DescribeConfigs => {
                let keys = || step.has("keys").then(|| step.list("keys", ""));
                let resources = self.each_topic(|resource_name, _| DescribeConfigsResource {
                    resource_type,
                    resource_name,
                    configuration_keys: keys(),
                });
                new!(DescribeConfigsRequest { resources, include_synonyms: step.has("synonyms") }).into()
            }
            ApiKey::AlterConfigs => {
                let configs = || step.settings().map(|(name, value)| AlterableConfig { name, value }).collect();
                let resources = self.each_topic(|resource_name, _| AlterConfigsResource {
                    resource_type,
                    resource_name,
                    configs: configs(),
                });
                AlterConfigsRequest { resources, validate_only }.into()
            }
            ApiKey::IncrementalAlterConfigs => {
                let configs = || {
                    step.settings()
                        .map(|(name, value)| ConfigChange { name, config_operation: step.number("op", 0), value })
                        .collect()
                };
                let resources = self.each_topic(|resource_name, _| IncrementalAlterConfigsResource {
                    resource_type,
                    resource_name,
                    configs: configs(),
                });
                IncrementalAlterConfigsRequest { resources, validate_only }.into()
            }
            _ => return None,
        })
    }

    fn cluster(&self) -> Option<AnyRequest> {
        let (step, timeout_ms) = (self.step, TIMEOUT_MS);
        Some(match step.api {
            ApiKey::ApiVersions => ApiVersionsRequest {
                client_software_name: step.text("name", "ottla").to_owned(),
                client_software_version: step.text("release", "1.0").to_owned(),
                cluster_id: step.nullable("cluster", "null"),
                node_id: step.number("node", -1),
            }
            .into(),
            ApiKey::DescribeCluster => DescribeClusterRequest {
                include_cluster_authorized_operations: step.has("operations"),
                endpoint_type: step.number("type", 1),
                include_fenced_brokers: step.has("fenced"),
            }
            .into(),
            ApiKey::DescribeLogDirs => DescribeLogDirsRequest { topics: self.picked() }.into(),
            ApiKey::ElectLeaders => ElectLeadersRequest {
                election_type: step.number("type", 0),
                topic_partitions: self.picked(),
                timeout_ms,
            }
            .into(),
            ApiKey::ListPartitionReassignments => {
                ListPartitionReassignmentsRequest { timeout_ms, topics: self.picked() }.into()
            }
            ApiKey::AlterPartitionReassignments => {
                let wanted = |partition_index| ReassignablePartition {
                    partition_index,
                    replicas: step.has("on").then(|| step.list("on", "")),
                };
                let topics =
                    self.each_topic(|name, _| ReassignableTopic { name, partitions: self.each_partition(wanted) });
                new!(AlterPartitionReassignmentsRequest { timeout_ms, topics }).into()
            }
            _ => return None,
        })
    }

    fn security(&self) -> Option<AnyRequest> {
        let step = self.step;
        let acl = AclCreation {
            resource_type: step.number("type", 2),
            resource_name: self.name("t"),
            resource_pattern_type: step.number("pattern", 3),
            principal: step.text("who", "User:ANONYMOUS").to_owned(),
            host: "*".to_owned(),
            operation: step.number("op", 2),
            permission_type: step.number("permission", 2),
        };
        let (resource_type_filter, pattern_type_filter, resource_name_filter) =
            (acl.resource_type, acl.resource_pattern_type, Some(self.name("t")));
        let AclCreation { operation, permission_type, .. } = acl;
        let (kinds, mechanism) = (step.list::<String>("entity", "user").into_iter(), step.number("mechanism", 1));
        Some(match step.api {
            ApiKey::SaslHandshake => SaslHandshakeRequest { mechanism: "PLAIN".to_owned() }.into(),
            ApiKey::SaslAuthenticate => SaslAuthenticateRequest::default().into(),
            ApiKey::CreateAcls => CreateAclsRequest { creations: vec![acl] }.into(),
            ApiKey::DescribeAcls => new!(DescribeAclsRequest {
                resource_type_filter,
                resource_name_filter,
                pattern_type_filter,
                operation,
                permission_type
            })
            .into(),
            ApiKey::DeleteAcls => {
                let filter = new!(DeleteAclsFilter {
                    resource_type_filter,
                    resource_name_filter,
                    pattern_type_filter,
                    operation,
                    permission_type
                });
                DeleteAclsRequest { filters: vec![filter] }.into()
            }
            ApiKey::AlterClientQuotas => {
                let entity = kinds
                    .map(|entity_type| QuotaEntityPart { entity_type, entity_name: Some(self.name("u")) })
                    .collect();
                let change =
                    |key| QuotaChange { key, value: Float(step.number("to", 1e9)), remove: step.has("remove") };
                let ops = step.list("key", "producer_byte_rate").into_iter().map(change).collect();
                AlterClientQuotasRequest {
                    entries: vec![QuotaAlteration { entity, ops }],
                    validate_only: step.has("validate"),
                }
                .into()
            }
            ApiKey::DescribeClientQuotas => {
                let part = |entity_type| QuotaFilterPart {
                    entity_type,
                    match_type: step.number("match", 0),
                    name: self.unless_null("u", self.name("u")),
                };
                DescribeClientQuotasRequest { components: kinds.map(part).collect(), strict: step.has("strict") }.into()
            }
            ApiKey::AlterUserScramCredentials => {
                let (salt, users) = (Bytes::from("salt"), self.names("u").into_iter());
                let set = |name| ScramCredentialUpsertion {
                    name,
                    mechanism,
                    iterations: step.number("rounds", 4096),
                    salt: salt.clone(),
                    salted_password: Secret(vec![7; 32].into()),
                };
                match step.has("remove") {
                    true => new!(AlterUserScramCredentialsRequest {
                        deletions: users.map(|name| ScramCredentialDeletion { name, mechanism }).collect()
                    }),
                    false => new!(AlterUserScramCredentialsRequest { upsertions: users.map(set).collect() }),
                }
                .into()
            }
            ApiKey::DescribeUserScramCredentials => DescribeUserScramCredentialsRequest {
                users: self.unless_null("u", self.names("u").into_iter().map(|name| UserName { name }).collect()),
            }
            .into(),
            _ => return None,
        })
    }
}
