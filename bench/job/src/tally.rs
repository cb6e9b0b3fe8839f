//! Checking that a consumer saw what was sent, at a cost that does not hide the consumer's own.

use crate::Outcome;

/// What a consumer has yet to see.
pub struct Tally {
    records_left: i64,
    sum_left: u64,
}

impl Tally {
    pub fn expecting<'a>(input: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let mut tally = Self { records_left: 0, sum_left: 0 };
        input.for_each(|(_, value)| tally.add(Some(value)));
        Self { records_left: -tally.records_left, sum_left: tally.sum_left.wrapping_neg() }
    }

    /// Takes in a value's length and its first and last eight bytes. The client's CRC check covers the rest.
    #[inline]
    pub fn add(&mut self, value: Option<&[u8]>) {
        let value = value.unwrap_or_default();
        let word = |bytes: Option<&[u8; 8]>| bytes.copied().map_or(0, u64::from_le_bytes);
        let mark = word(value.first_chunk()).wrapping_add(word(value.last_chunk())).wrapping_add(value.len() as u64);
        (self.records_left, self.sum_left) = (self.records_left - 1, self.sum_left.wrapping_sub(mark));
    }

    #[inline]
    pub fn wants_more(&self) -> bool {
        self.records_left > 0
    }

    pub fn check(self) -> Outcome {
        match (self.records_left, self.sum_left) {
            (0, 0) => Ok(()),
            (0, _) => Err("the values are not those that were sent".into()),
            (records, _) => Err(format!("{records} records are unaccounted for").into()),
        }
    }
}
