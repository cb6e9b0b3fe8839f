//! Tables from files.

use std::io::{BufRead, BufReader, Read};
use std::{fs::File, path::Path, sync::Arc};

use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::prelude::{CsvReadOptions, DataFrame, JsonReadOptions, SessionContext, ident};

use crate::{Error, Result};

pub async fn read(context: &SessionContext, path: &Path) -> Result<DataFrame> {
    let whole = std::fs::canonicalize(path).map_err(Error::usage)?;
    // As a URL, so that a `*` or a `[` in the name is not taken for a pattern.
    let url = if whole.is_dir() { url::Url::from_directory_path(&whole) } else { url::Url::from_file_path(&whole) };
    let url = url.map_err(|()| Error::usage("it has no URL"))?;
    let frame = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        _ if whole.is_dir() => parquet(context, url, ".parquet").await?,
        "parquet" => parquet(context, url, "").await?,
        "csv" | "tsv" => {
            let options =
                CsvReadOptions::new().file_extension("").newlines_in_values(true).schema_infer_max_records(usize::MAX);
            let frame = context.read_csv(url.as_str(), options.delimiter(separator(&whole)?)).await?;
            let trimmed: Vec<_> =
                frame.schema().fields().iter().map(|field| ident(field.name()).alias(field.name().trim())).collect();
            frame.select(trimmed)?
        }
        "json" | "jsonl" | "ndjson" => {
            context
                .read_json(
                    url.as_str(),
                    JsonReadOptions::default().file_extension("").schema_infer_max_records(usize::MAX),
                )
                .await?
        }
        _ => return Err(Error::usage("its name does not end in .csv, .tsv, .json, .jsonl or .parquet")),
    };
    if frame.schema().fields().is_empty() { Err(Error::usage("it is empty")) } else { Ok(frame) }
}

/// Folders named `column=value` give columns.
async fn parquet(context: &SessionContext, url: url::Url, extension: &str) -> Result<DataFrame> {
    let (state, options) =
        (context.state(), ListingOptions::new(Arc::new(ParquetFormat::new().with_force_view_types(false))));
    let config = ListingTableConfig::new(ListingTableUrl::try_new(url, None)?)
        .with_listing_options(options.with_file_extension(extension));
    let config = if extension.is_empty() { config } else { config.infer_partitions_from_path(&state).await? };
    Ok(context.read_table(Arc::new(ListingTable::try_new(config.infer_schema(&state).await?)?))?)
}

/// Whichever the header has most of. Spreadsheets in many countries write semicolons.
fn separator(path: &Path) -> Result<u8> {
    let lines = BufReader::new(File::open(path).map_err(Error::usage)?.take(1 << 20)).split(b'\n');
    let header = lines.map_while(|line| line.ok()).find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    Ok(b"|\t;,".iter().copied().max_by_key(|sign| header.iter().filter(|byte| *byte == sign).count()).unwrap_or(b','))
}
