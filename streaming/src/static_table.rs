//! Tables from files.

use std::{path::Path, sync::Arc};

use datafusion::arrow::csv::{ReaderBuilder, reader::Format};
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::prelude::{DataFrame, JsonReadOptions, SessionContext};

use crate::{Error, Result};

pub async fn read(context: &SessionContext, path: &Path) -> Result<DataFrame> {
    let whole = std::fs::canonicalize(path).map_err(Error::usage)?;
    // As a URL, so that a `*` or a `[` in the name is not taken for a pattern.
    let url = if whole.is_dir() { url::Url::from_directory_path(&whole) } else { url::Url::from_file_path(&whole) };
    let url = url.map_err(|()| Error::usage("it has no URL"))?;
    let frame = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        _ if whole.is_dir() => parquet(context, url, ".parquet").await?,
        "parquet" => parquet(context, url, "").await?,
        "csv" | "tsv" => csv_table(context, &tidy_csv(&std::fs::read(&whole).map_err(Error::usage)?)?)?,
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

fn csv_table(context: &SessionContext, tidy: &[u8]) -> Result<DataFrame> {
    let format = Format::default().with_header(true);
    let schema = Arc::new(format.infer_schema(tidy, None)?.0);
    let rows = ReaderBuilder::new(schema.clone()).with_format(format).with_batch_size(8192).build(tidy)?;
    Ok(context.read_table(Arc::new(MemTable::try_new(schema, vec![rows.collect::<Result<_, _>>()?])?))?)
}

/// CSV as people and spreadsheets save it, written again with commas and with nothing that would spoil a join.
fn tidy_csv(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
    let header = lines.find(|line| !line.trim_ascii().is_empty()).ok_or_else(|| Error::usage("it is empty"))?;
    let count = |sign: &u8| header.iter().filter(|byte| *byte == sign).count();
    let separator = b"|\t;,".iter().copied().max_by_key(count).unwrap_or(b',');
    // Spaces are part of a value, unless the header shows that they are layout.
    let trim = if header.windows(2).any(|pair| pair == [separator, b' ']) { csv::Trim::All } else { csv::Trim::None };
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).trim(trim).flexible(true).has_headers(false).from_reader(bytes);

    let (mut tidy, mut width) = (csv::Writer::from_writer(Vec::new()), None);
    for record in reader.into_records() {
        let mut record = record.map_err(Error::usage)?;
        let Some(last_filled) =
            record.iter().enumerate().filter(|(_, field)| !field.trim().is_empty()).map(|(place, _)| place).last()
        else {
            continue;
        };
        let line = record.position().map_or(0, csv::Position::line);
        if width.is_none() {
            record.trim();
        }
        let width = *width.get_or_insert(last_filled + 1);
        if last_filled >= width || record.len() < width {
            return Err(Error::usage(format!(
                "line {line} has {} fields, and the header, which must come first, has {width}",
                record.len()
            )));
        }
        tidy.write_record(record.iter().take(width)).map_err(Error::usage)?;
    }
    tidy.into_inner().map_err(Error::usage)
}
