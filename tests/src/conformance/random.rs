//! Seeded sequences of requests. They are scripts, so one that finds a difference can be kept in `found.txt`.

use fastrand::Rng;
use ottla_protocol::ApiKey;

use super::Situation;

pub const STEPS: usize = 50;

/// Kinds of step. `(a|b)` is one of its choices, and `@?` is any version.
const LOG: &[&str] = &[
    "Produce@? p=(0|0|1|2) n=(1|2|3) at=(10,20,30|50,40,60|5|70,70,15) key=(k|a,b|null) acks=(1|-1) codec=(none|none|gzip|snappy|lz4)",
    "Produce@? p=(0|1) by=(p|q) n=(1|2) dseq=(0|0|0|0|-1|-2|1) depoch=(0|0|0|0|0|1)",
    "Produce@? value=(null||v^300) (||damage=crc|acks=2)",
    "InitProducerId@? x=null by=(p|q)",
    "Fetch@? p=(0|0|1|2) from=(0|0|1|2|3|5|8|40) (|committed) (|||leader=0|leader=1)",
    "ListOffsets@? p=(0|1|0,1|2) at=(-1|-2|-3|-4|0|10|15|45|60|99) (|committed)",
    "DeleteRecords@? p=(0|1) to=(0|1|2|3|5|-1|40)",
    "(OffsetForLeaderEpoch@? of=0|DescribeProducers|Metadata@?)",
];
const TOPICS: &[&str] = &[
    "CreateTopics t=(t|u) n=(1|2|0) (||cleanup.policy=compact|message.timestamp.type=LogAppendTime|compression.type=gzip)",
    "DeleteTopics@? t=(t|u)",
    "CreatePartitions@? t=(t|u) n=(1|2|3|4)",
    "IncrementalAlterConfigs@? t=(t|u) op=(0|0|1|2|3) (cleanup.policy=compact|cleanup.policy=delete|max.message.bytes=200|retention.ms=x)",
    "AlterConfigs@? t=(t|u) (|max.message.bytes=100|compression.type=lz4|compression.type=uncompressed)",
    "DescribeConfigs@? t=(t|u) (|synonyms)",
    "Produce@? t=(t|u) p=(0|1|2) key=(k|null) value=(v|v^300)",
    "Fetch@? t=(t|u) p=(0|1|2)",
    "OffsetCommit@? t=(t|u) p=(0|1|0,3) to=(1|2|3)",
    "OffsetFetch@? t=(t|u|t,u) p=0,1",
];
const OFFSETS: &[&str] = &[
    "OffsetCommit@? m=(a|a|b) p=(0|1|0,1|2) to=(0|1|7) dgen=(0|0|0|1|-1) note=(|n|null)",
    "(OffsetFetch@? p=0,1|OffsetFetch t=null|OffsetFetch m=a)",
    "(OffsetDelete p=0|DeleteGroups@?|ListGroups@?|DescribeGroups@?|ConsumerGroupDescribe@?)",
];
/// The one member is static, so no request waits for another.
const CLASSIC: &[&str] = &[
    "JoinGroup@(5|6|7|8|9) m=(a|a|b) instance=i (||id=) protocols=(range|range|range,sticky|sticky) data=(x|x|y)",
    "SyncGroup@? m=(a|a|b) dgen=(0|0|0|1) (|instance=i) protocol=(range|null) share=(x|y|null)",
    "Heartbeat@? m=(a|a|b) dgen=(0|0|0|-1) (|instance=i)",
    "(LeaveGroup@?|Heartbeat@?) m=(a|b) (|instance=i)",
];
const CONSUMERS: &[&str] = &[
    "ConsumerGroupHeartbeat@? m=(a|b) join assignor=range",
    "ConsumerGroupHeartbeat@? m=(a|b) (|owns=|owns=0|owns=1|owns=0,1)",
    "ConsumerGroupHeartbeat@? m=(a|b) (||dgen=1|gen=-1|t=t|t=none)",
];
const READS: &[&str] = &[
    "Fetch@? p=(0|1) from=(0|0|1|2|4) (committed|committed|)",
    "(ListOffsets@? committed|DescribeTransactions|DescribeProducers|OffsetFetch@? stable|ListTransactions@?)",
];
const OLD_TRANSACTIONS: &[&str] = &[
    "(InitProducerId@?|InitProducerId@? again|AddOffsetsToTxn@?|AddOffsetsToTxn@?) (x=x by=p|x=x by=p|x=x by=r|x=y by=q)",
    "AddPartitionsToTxn@? p=(0|0|1|0,1|0,2) (x=x by=p|x=y by=q) depoch=(0|0|0|0|0|1)",
    "Produce@(3|7|9|11) p=(0|0|1) (x=x by=p|x=y by=q) dseq=(0|0|0|0|1)",
    "TxnOffsetCommit@(0|2|3|4) to=(1|2|3) (x=x by=p|x=y by=q)",
    "EndTxn@(0|1|2|3|4) (|abort) (x=x by=p|x=y by=q)",
];
const NEW_TRANSACTIONS: &[&str] = &[
    "(InitProducerId|InitProducerId again|EndTxn|EndTxn abort) (x=x by=p|x=x by=p|x=x by=r|x=y by=q)",
    "Produce@(12|13) p=(0|0|1) (x=x by=p|x=y by=q) dseq=(0|0|0|0|1) depoch=(0|0|0|0|0|1)",
    "TxnOffsetCommit@(5|6) to=(1|2|3) (x=x by=p|x=y by=q)",
    "EndTxn (|abort) (x=x by=p|x=y by=q) depoch=(0|0|0|0|-1)",
];
const SESSIONS: &[&str] = &[
    "Fetch@(12|12|13|18) turn=(0|0|1|1|2|3|-1) p=(0|1|0,1|) from=(0|0|1|3) (||forget=0|forget=1)",
    "Produce p=(0|1) n=(1|2)",
    "DeleteRecords p=(0|1) to=(1|2|-1)",
];
const INSTANCES: &[&str] = &[
    "ConsumerGroupHeartbeat m=(a|b) instance=i (join assignor=range|join assignor=range|gen=-2|gen=-1|owns=0,1|owns=|)",
];
const PRODUCERS: &str = "InitProducerId; InitProducerId x=y by=q;";
/// How each theme starts, and what it goes on with.
const THEMES: [(&str, &[&[&str]]); 10] = [
    ("InitProducerId x=null; InitProducerId x=null by=q;", &[LOG]),
    ("", &[TOPICS]),
    ("", &[CLASSIC, OFFSETS]),
    ("", &[CONSUMERS, OFFSETS]),
    (PRODUCERS, &[OLD_TRANSACTIONS, READS]),
    (PRODUCERS, &[NEW_TRANSACTIONS, READS]),
    ("", &[SESSIONS]),
    ("", &[INSTANCES, OFFSETS]),
    (PRODUCERS, &[OLD_TRANSACTIONS, NEW_TRANSACTIONS, READS]),
    (PRODUCERS, &[NEW_TRANSACTIONS, READS, CLASSIC, OFFSETS, TOPICS]),
];

/// A sequence of [`STEPS`] random steps for each seed.
pub fn sequences(seeds: std::ops::Range<u64>) -> Vec<Situation> {
    let line = |seed| {
        let ((start, kinds), mut rng) = (THEMES[seed as usize % THEMES.len()], Rng::with_seed(seed));
        let kinds = kinds.concat();
        let steps: Vec<_> = (0..STEPS).map(|_| choose(kinds[rng.usize(..kinds.len())], &mut rng)).collect();
        format!("seed {seed}: CreateTopics n=2; {start} {}\n", steps.join("; "))
    };
    Situation::parse_all(&seeds.map(line).collect::<String>())
}

fn choose(kind: &str, rng: &mut Rng) -> String {
    let mut pick = |(index, part): (usize, &str)| {
        let choices: Vec<_> = part.split('|').collect();
        if index % 2 == 1 { choices[rng.usize(..choices.len())] } else { part }.to_owned()
    };
    let step: String = kind.split(['(', ')']).enumerate().map(&mut pick).collect();
    let step = Vec::from_iter(step.split_whitespace()).join(" ");
    match ApiKey::ALL.iter().find(|api| step.starts_with(&format!("{api}@?"))) {
        Some(api) => step.replace('?', &rng.i16(api.versions()).to_string()),
        None => step,
    }
}
