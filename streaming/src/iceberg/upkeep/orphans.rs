//! Finding the files in a table's folders that nothing refers to.

use std::{collections::BTreeSet, time::Duration};

use futures::TryStreamExt;

use crate::{Error, Result, files::name_of, iceberg::table::Table};

/// The names of the files that the table needs. `advance` is told of each snapshot that has been looked through.
async fn needed(table: &Table, advance: &mut (dyn FnMut(usize) + Send)) -> Result<BTreeSet<String>> {
    let metadata = &table.metadata;
    let statistics = metadata
        .statistics_iter()
        .map(|file| &file.statistics_path)
        .chain(metadata.partition_statistics_iter().map(|file| &file.statistics_path));
    let own = metadata
        .metadata_log()
        .iter()
        .map(|entry| &entry.metadata_file)
        .chain([&table.metadata_location])
        .chain(statistics);
    let mut names: BTreeSet<_> =
        own.map(|location| name_of(location).to_owned()).chain(["version-hint.text".to_owned()]).collect();
    for snapshot in metadata.snapshots().cloned().collect::<Vec<_>>() {
        names.insert(name_of(snapshot.manifest_list()).to_owned());
        let mut unseen = table.manifests(&snapshot).await?;
        unseen.retain(|manifest| names.insert(name_of(&manifest.manifest_path).to_owned()));
        let mut entries = table.entries(unseen)?;
        while let Some(entries) = entries.try_next().await? {
            names.extend(
                entries.iter().filter(|entry| entry.is_alive()).map(|entry| name_of(entry.file_path()).to_owned()),
            );
        }
        advance(1);
    }
    Ok(names)
}

/// A folder can come to hold a second table, when one is renamed or is made inside another.
async fn check_owner(table: &Table, metadata_file: &str) -> Result<()> {
    let json = table
        .files
        .read_if_there(metadata_file)
        .await?
        .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
    match json.as_ref().and_then(|json| json["table-uuid"].as_str()) {
        Some(owner) if owner != table.metadata.uuid().to_string() => {
            Err(Error::storage(format!("no unreferenced file is deleted, since another table has {metadata_file}")))
        }
        _ => Ok(()),
    }
}

/// Only the table's own `data` and `metadata` folders are searched. A younger file may belong to a commit in flight.
pub async fn find(
    table: &Table,
    spared: &[String],
    age: Duration,
    advance: &mut (dyn FnMut(usize) + Send),
) -> Result<Vec<String>> {
    let (mut needed, mut orphans) = (needed(table, advance).await?, Vec::new());
    needed.extend(spared.iter().map(|location| name_of(location).to_owned()));
    let made_by = table.loaded_ms - crate::options::micros(age) / 1000;
    for folder in
        ["data", "metadata"].map(|folder| format!("{}/{folder}", table.metadata.location().trim_end_matches('/')))
    {
        for location in table.files.list(&folder).await?.into_iter().map(|path| format!("{folder}/{path}")) {
            let name = name_of(&location);
            // Hadoop's checksums go with their files.
            if needed.contains(name) || name.ends_with(".crc") {
                continue;
            }
            if name.ends_with(".metadata.json") {
                check_owner(table, &location).await?;
            }
            if table.files.about(&location).await?.is_some_and(|about| about.modified_ms < made_by) {
                orphans.push(location);
            }
        }
    }
    orphans.sort();
    Ok(orphans)
}
