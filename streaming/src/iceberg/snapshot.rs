//! Making a table's next snapshot: its manifests, its manifest list and its summary.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{
    DataFile, FormatVersion, MAIN_BRANCH, ManifestContentType, ManifestFile, ManifestList, ManifestListWriter,
    ManifestWriter, ManifestWriterBuilder, Operation, PartitionSpecRef, Snapshot, SnapshotReference, SnapshotRetention,
    SnapshotSummaryCollector, Summary,
};
use iceberg::{TableRequirement, TableUpdate};
use uuid::Uuid;

use super::{catalog::Table, storage::file_io};
use crate::{Error, Result};

/// Each running total in a summary, with what adds to it and what takes from it.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

/// A child of the table's current snapshot. It starts with the same files.
pub struct NextSnapshot<'a> {
    table: &'a Table,
    pub id: i64,
    manifests: Vec<ManifestFile>,
    changes: SnapshotSummaryCollector,
}

#[derive(serde::Deserialize)]
struct References {
    #[serde(default)]
    refs: BTreeMap<String, SnapshotReference>,
}

impl<'a> NextSnapshot<'a> {
    pub async fn of(table: &'a Table) -> Result<Self> {
        let mut manifests = Vec::new();
        if let Some(parent) = table.metadata.current_snapshot() {
            let list = ManifestList::parse_with_version(
                &table.files.read(parent.manifest_list()).await?,
                table.metadata.format_version(),
            )?;
            manifests.extend(
                list.consume_entries()
                    .into_iter()
                    .filter(|manifest| manifest.has_added_files() || manifest.has_existing_files()),
            );
        }
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Ok(Self { table, id: ((high ^ low) >> 1) as i64, manifests, changes: SnapshotSummaryCollector::default() })
    }

    fn spec(&self, id: i32) -> Result<&'a PartitionSpecRef> {
        self.table
            .metadata
            .partition_spec_by_id(id)
            .ok_or_else(|| Error::storage(format!("the table has no partition spec {id}")))
    }

    fn manifest(&self, spec: &PartitionSpecRef, content: ManifestContentType) -> Result<ManifestWriter> {
        let metadata = &self.table.metadata;
        let output = file_io(&self.table.files).new_output(format!(
            "{}/{}-m0.avro",
            metadata.metadata_location()?,
            Uuid::new_v4()
        ))?;
        let builder =
            ManifestWriterBuilder::new(output, Some(self.id), metadata.current_schema().clone(), (**spec).clone());
        Ok(match (metadata.format_version(), content) {
            (FormatVersion::V1, _) => builder.build_v1(),
            (FormatVersion::V2, ManifestContentType::Data) => builder.build_v2_data(),
            (FormatVersion::V2, ManifestContentType::Deletes) => builder.build_v2_deletes(),
            (FormatVersion::V3, ManifestContentType::Data) => builder.build_v3_data(),
            (FormatVersion::V3, ManifestContentType::Deletes) => builder.build_v3_deletes(),
        })
    }

    pub async fn add(&mut self, files: &[DataFile], spec_id: i32) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let spec = self.spec(spec_id)?;
        let mut manifest = self.manifest(spec, ManifestContentType::Data)?;
        for file in files {
            self.changes.add_file(file, self.table.metadata.current_schema().clone(), spec.clone());
            // With no sequence number of its own, a file takes the snapshot's.
            manifest.add_file(file.clone(), -1)?;
        }
        self.manifests.insert(0, manifest.write_manifest_file().await?);
        Ok(())
    }

    /// Marks every file as deleted.
    pub async fn clear(&mut self) -> Result<()> {
        let reading = self.table.for_reading()?;
        for old in std::mem::take(&mut self.manifests) {
            let spec = self.spec(old.partition_spec_id)?;
            let mut manifest = self.manifest(spec, old.content)?;
            for entry in reading.manifest_reader().read(&old).await?.entries().iter().filter(|entry| entry.is_alive()) {
                self.changes.remove_file(entry.data_file(), self.table.metadata.current_schema().clone(), spec.clone());
                let sequence = entry.sequence_number().unwrap_or(0);
                manifest.add_delete_file(
                    entry.data_file().clone(),
                    sequence,
                    entry.file_sequence_number.or(Some(sequence)),
                )?;
            }
            self.manifests.push(manifest.write_manifest_file().await?);
        }
        Ok(())
    }

    fn summary(&self, operation: Operation, mut properties: HashMap<String, String>) -> Summary {
        properties.extend(self.changes.build());
        let before = self.table.metadata.current_snapshot().map(|parent| &parent.summary().additional_properties);
        for [total, added, removed] in TOTALS {
            let count = |key| properties.get(key).and_then(|count| count.parse::<i64>().ok()).unwrap_or(0);
            // A total that the parent lacks cannot be known.
            let before = before.map_or(Some(0), |before| before.get(total)?.parse::<i64>().ok());
            let after = before.map(|before| before.saturating_add(count(added) - count(removed)));
            properties.extend(after.map(|after| (total.to_owned(), after.to_string())));
        }
        Summary { operation, additional_properties: properties }
    }

    /// Writes the manifest list, and gives what makes this the current snapshot if its parent still is.
    pub async fn finish(
        self,
        operation: Operation,
        properties: HashMap<String, String>,
    ) -> Result<(Vec<TableRequirement>, Vec<TableUpdate>)> {
        let (metadata, id, summary) = (&self.table.metadata, self.id, self.summary(operation, properties));
        let (parent, sequence, first_row) =
            (metadata.current_snapshot_id(), metadata.next_sequence_number(), metadata.next_row_id());
        let location = format!("{}/snap-{id}-1-{}.avro", metadata.metadata_location()?, Uuid::new_v4());
        let file = Box::new(self.table.files.writer(&location)?);
        let mut list = match metadata.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(file, id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(file, id, parent, sequence),
            FormatVersion::V3 => ManifestListWriter::v3(file, id, parent, sequence, Some(first_row)),
        };
        list.add_manifests(self.manifests.into_iter())?;
        let next_row = list.next_row_id();
        list.close().await?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(sequence)
            .with_manifest_list(location)
            .with_summary(summary)
            .with_schema_id(metadata.current_schema_id())
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(metadata.last_updated_ms()));
        let snapshot = match next_row {
            Some(next_row) => snapshot.with_row_range(first_row, next_row - first_row).build(),
            None => snapshot.build(),
        };
        // The crate shows a branch's retention only in its JSON.
        let references = serde_json::to_vec(&**metadata).and_then(|json| serde_json::from_slice::<References>(&json));
        let retention = references.map_err(Error::storage)?.refs.remove(MAIN_BRANCH).map(|main| main.retention);
        let reference = SnapshotReference::new(id, retention.unwrap_or(SnapshotRetention::branch(None, None, None)));
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: metadata.uuid() },
            TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.to_owned(), snapshot_id: parent },
        ];
        Ok((
            requirements,
            vec![
                TableUpdate::AddSnapshot { snapshot },
                TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
            ],
        ))
    }
}
