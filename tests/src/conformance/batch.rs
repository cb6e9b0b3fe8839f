//! The record set that a Produce step describes, sound or damaged.

use ottla_protocol::batch::{BatchBuilder, BatchError, Batches, ProducerStamp};
use ottla_protocol::{Compressor, Records};

use super::{memory::Memory, script::Step};

pub fn records(step: &Step, memory: &Memory) -> Option<Records> {
    let (id, epoch) = memory.producer(step);
    let stamp = match step.has("by") {
        true => ProducerStamp { id, epoch, base_sequence: memory.sequence(step), transactional: step.has("x") },
        false => ProducerStamp::NONE,
    };
    let (mut builder, times) = (BatchBuilder::new(Vec::new()), step.list::<i64>("at", "10,20,30"));
    let (keys, value) = (step.list::<String>("key", "k"), step.nullable("value", "v"));
    for index in 0..step.number("n", 1) {
        let (time, key) = (times[index % times.len()], Some(&keys[index % keys.len()]).filter(|key| *key != "null"));
        let time = if time < 0 { time } else { memory.epoch + time };
        builder.push(time, key.map(String::as_bytes), value.as_deref().map(str::as_bytes), &[]);
    }
    let mut compressor = Compressor::new(step.text("codec", "none").parse().expect("a codec"));
    let mut bytes = builder.finish(&mut compressor, stamp).expect("a small batch").into_inner();
    for poke in step.list::<String>("poke", "") {
        let (position, byte) = poke.split_once(':').expect("a position and a byte");
        bytes[position.parse::<usize>().expect("a position")] = byte.parse().expect("a byte");
    }
    if let Some(Ok(batch)) = Batches::new(&bytes).next()
        && let Err(BatchError::Crc { computed, .. }) = batch.check_crc()
    {
        bytes[17..21].copy_from_slice(&computed.to_be_bytes());
    }
    match step.text("damage", "") {
        "" => {}
        "null" => return None,
        "crc" => bytes[17] ^= 1,
        "twice" => bytes.extend(bytes.clone()),
        "tail" => bytes.extend([0; 5]),
        length => bytes.truncate(length.parse().expect("a length")),
    }
    Some(bytes::Bytes::from(bytes).into())
}
