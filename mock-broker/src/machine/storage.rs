//! The memory that a stored batch lives in.

use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};

/// From this size, rounding up to whole pages wastes a sixteenth at most.
const MAP_FROM_BYTES: usize = 64 << 10;

/// A log only grows, so each page of it is new. Taken from the heap one fault at a time, they are half of what a write
/// costs, so a large batch gets all its pages in one call.
pub(crate) enum Storage {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Storage {
    pub fn copy_of(bytes: &[u8]) -> Self {
        let map = || MmapOptions::new().len(bytes.len()).populate().map_anon().ok();
        let Some(mut pages) = (bytes.len() >= MAP_FROM_BYTES).then(map).flatten() else {
            return Self::Heap(bytes.to_vec());
        };
        pages.copy_from_slice(bytes);
        Self::Mapped(pages)
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(pages) => pages,
        }
    }
}

impl AsMut<[u8]> for Storage {
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(pages) => pages,
        }
    }
}

impl From<Storage> for Bytes {
    fn from(storage: Storage) -> Self {
        match storage {
            Storage::Heap(bytes) => bytes.into(),
            Storage::Mapped(pages) => Self::from_owner(pages),
        }
    }
}
