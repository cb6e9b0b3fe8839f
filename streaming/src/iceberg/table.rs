//! One version of a table, and reading its manifests.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableIdent;
use iceberg::spec::{
    ManifestEntryRef, ManifestFile, ManifestList, NestedFieldRef, Snapshot, SnapshotRef, SnapshotReference,
    TableMetadata,
};

use super::storage::file_io;
use crate::{Result, files::Files};

/// How many small files are read or deleted at once. On S3 each is mostly waiting.
pub const FILES_AT_ONCE: usize = 16;

pub type References = BTreeMap<String, SnapshotReference>;

#[derive(Clone)]
pub struct Table {
    pub name: TableIdent,
    pub metadata: Arc<TableMetadata>,
    pub metadata_location: String,
    /// Its branches and tags.
    pub refs: References,
    pub files: Files,
    /// A moment at which it was the newest version, in milliseconds since 1970.
    pub loaded_ms: i64,
}

/// A table's branches and tags, from its JSON. The crate does not show them, and in format version 1 drops them.
#[derive(serde::Deserialize)]
pub struct Refs {
    pub refs: Option<References>,
}

impl Table {
    pub fn for_reading(&self) -> Result<iceberg::table::Table> {
        let table = iceberg::table::Table::builder().identifier(self.name.clone()).metadata(self.metadata.clone());
        let table = table.metadata_location(&self.metadata_location).file_io(file_io(&self.files)).readonly(true);
        Ok(table.runtime(iceberg::Runtime::try_current()?).disable_cache().build()?)
    }

    /// The ids of the fields whose types have changed.
    pub fn widened_fields(&self) -> Vec<i32> {
        let current = self.metadata.current_schema();
        #[allow(clippy::disallowed_methods, reason = "the order does not matter")]
        let earlier = self.metadata.schemas_iter().flat_map(|schema| schema.field_id_to_fields().values());
        let has_changed = |old: &&NestedFieldRef| {
            old.field_type.is_primitive()
                && current.field_by_id(old.id).is_some_and(|new| new.field_type != old.field_type)
        };
        earlier.filter(has_changed).map(|old| old.id).collect()
    }

    /// A snapshot and then its parents, as far as they have not expired.
    pub fn ancestry(&self, id: Option<i64>) -> impl Iterator<Item = &SnapshotRef> {
        let find = |id: Option<i64>| self.metadata.snapshot_by_id(id?);
        // Bounded, in case the parents go round in a ring.
        std::iter::successors(find(id), move |child| find(child.parent_snapshot_id()))
            .take(self.metadata.snapshots().len())
    }

    pub fn history(&self) -> impl Iterator<Item = &SnapshotRef> {
        self.ancestry(self.metadata.current_snapshot_id())
    }

    pub async fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let bytes = self.files.read(snapshot.manifest_list()).await?;
        Ok(ManifestList::parse_with_version(&bytes, self.metadata.format_version())?
            .consume_entries()
            .into_iter()
            .collect())
    }

    /// Each manifest's entries, those of deleted files included.
    pub fn entries(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> Result<impl futures::Stream<Item = Result<Vec<ManifestEntryRef>>> + Unpin + use<>> {
        let table = Arc::new(self.for_reading()?);
        let read = move |manifest: ManifestFile| {
            let reader = table.manifest_reader();
            async move { Ok(reader.read(&manifest).await?.into_parts().0) }
        };
        Ok(stream::iter(manifests).map(read).buffered(FILES_AT_ONCE))
    }

    pub async fn live_entries(&self, manifests: Vec<ManifestFile>) -> Result<Vec<ManifestEntryRef>> {
        Ok(self.entries(manifests)?.try_concat().await?.into_iter().filter(|entry| entry.is_alive()).collect())
    }

    pub async fn delete(&self, locations: Vec<String>) -> Result<()> {
        let delete = |location: String| async move { self.files.delete(&location).await };
        stream::iter(locations).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, delete).await
    }
}
