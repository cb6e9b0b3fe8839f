//! What a consumer tells the client's statistics.

use super::Shared;
use crate::statistics::{Lag, Lagging};

impl Lagging for Shared {
    fn lag(&self) -> Vec<Lag> {
        let state = self.state.lock();
        let partitions = state.partitions.iter().filter(|_| state.group.closing_since.is_none());
        let known = partitions.filter_map(|(name, partition)| {
            let (position, end) = (partition.position()?, partition.log_end?);
            let (group, offsets) = (self.config.group.clone(), end.saturating_sub(position).max(0));
            Some(Lag { group, partition: name.clone(), position, offsets })
        });
        known.collect()
    }
}
