//! The producer's memory: what batches may take, and buffers kept for reuse.

use std::collections::VecDeque;

/// Counts buffers' capacity, spare ones included, so the limit is on real memory.
#[derive(Debug)]
pub struct Memory {
    limit: usize,
    used: usize,
    /// Only buffers of at least a full batch's size are kept. Fresh ones that large cost page faults, and small ones do not.
    full_size: usize,
    /// The last is the most likely to be still in cache.
    spare: VecDeque<Vec<u8>>,
    spare_bytes: usize,
}

impl Memory {
    pub fn new(limit: usize, full_size: usize) -> Self {
        Self { limit, used: 0, full_size, spare: VecDeque::new(), spare_bytes: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Takes `bytes` if they fit, giving up spare buffers to make room.
    pub fn take(&mut self, bytes: usize) -> bool {
        let Some(room) = self.limit.checked_sub(self.used + bytes) else { return false };
        while let Some(dropped) = self.spare.pop_front_if(|_| self.spare_bytes > room) {
            self.spare_bytes -= dropped.capacity();
        }
        self.used += bytes;
        true
    }

    /// A buffer that holds `size` bytes, and what it is charged at, which includes `overhead`.
    pub fn take_buffer(&mut self, size: usize, overhead: usize) -> Option<(Vec<u8>, usize)> {
        // A buffer for one large record is up to a quarter larger, so that it fits others of about that size.
        let rounded = size.next_multiple_of(size.next_power_of_two().div_ceil(8));
        let capacity = if size > self.full_size && rounded + overhead <= self.limit { rounded } else { size };
        let fits = |spare: &Vec<u8>| spare.capacity() == capacity;
        let place = (capacity >= self.full_size).then(|| self.spare.iter().rposition(fits)).flatten();
        let spare = place.and_then(|place| self.spare.remove(place)).inspect(|_| self.spare_bytes -= capacity);
        let charge = capacity + overhead;
        self.take(charge).then(|| (spare.unwrap_or_else(|| Vec::with_capacity(capacity)), charge))
    }

    pub fn give_back(&mut self, bytes: usize, buffer: Option<Vec<u8>>) {
        self.used -= bytes;
        let room = self.limit - self.used - self.spare_bytes;
        if let Some(buffer) = buffer.filter(|buffer| (self.full_size..=room).contains(&buffer.capacity())) {
            self.spare_bytes += buffer.capacity();
            self.spare.push_back(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_buffers_are_reused_and_give_way() {
        let mut memory = Memory::new(250, 100);
        let (first, second) = (memory.take_buffer(100, 5).unwrap().0, memory.take_buffer(100, 5).unwrap().0);
        assert!(memory.take_buffer(100, 5).is_none());
        let address = second.as_ptr();
        memory.give_back(105, Some(first));
        memory.give_back(105, Some(second));
        let (again, _) = memory.take_buffer(100, 5).unwrap();
        assert_eq!(again.as_ptr(), address);
        assert!(memory.take(100) && memory.spare.is_empty() && !memory.take(46));
    }

    #[test]
    fn a_large_records_buffer_serves_another_of_about_its_size() {
        let mut memory = Memory::new(4 << 20, 100);
        let (first, charge) = memory.take_buffer(1_000_000, 5).unwrap();
        assert_eq!(charge, first.capacity() + 5);
        let address = first.as_ptr();
        memory.give_back(charge, Some(first));
        assert_eq!(memory.take_buffer(1_000_300, 5).unwrap().0.as_ptr(), address);
        assert!(Memory::new(1_000_005, 100).take_buffer(1_000_000, 5).is_some(), "rounding refuses nothing");
        for size in [101, 129, 17_000, 262_145] {
            assert!(Memory::new(4 << 20, 1).take_buffer(size, 0).unwrap().1 <= size * 5 / 4, "{size}");
        }
    }
}
