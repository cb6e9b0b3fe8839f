//! One version of a table, and reading its manifests.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableIdent;
use iceberg::spec::{
    ManifestEntryRef, ManifestFile, ManifestList, Snapshot, SnapshotRef, SnapshotReference, TableMetadata,
};

use super::storage::file_io;
use crate::{Error, Result, files::Files};

/// How many small files are read or deleted at once. On S3 each is mostly waiting.
pub const FILES_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Table {
    pub name: TableIdent,
    pub metadata: Arc<TableMetadata>,
    pub metadata_location: String,
    /// Its branches and tags.
    pub refs: BTreeMap<String, SnapshotReference>,
    pub files: Files,
    /// A moment at which it was the newest version, in milliseconds since 1970.
    pub loaded_ms: i64,
}

/// The crate shows a table's branches and tags only in its JSON.
pub fn refs_of(metadata: &TableMetadata) -> Result<BTreeMap<String, SnapshotReference>> {
    #[derive(serde::Deserialize)]
    struct Refs {
        refs: Option<BTreeMap<String, SnapshotReference>>,
    }
    let parsed = serde_json::to_vec(metadata).and_then(|json| serde_json::from_slice::<Refs>(&json));
    Ok(parsed.map_err(Error::storage)?.refs.unwrap_or_default())
}

impl Table {
    pub fn for_reading(&self) -> Result<iceberg::table::Table> {
        let table = iceberg::table::Table::builder().identifier(self.name.clone()).metadata(self.metadata.clone());
        let table = table.metadata_location(&self.metadata_location).file_io(file_io(&self.files)).readonly(true);
        Ok(table.runtime(iceberg::Runtime::try_current()?).disable_cache().build()?)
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
