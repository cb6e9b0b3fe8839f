//! Writing a large file in pieces.

use bytes::Bytes;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::{Place, blocking, failed, local::Draft};
use crate::{Error, Result};

/// A smaller file is written in one go when it is closed, and so holds no handle while it waits.
const PIECE_BYTES: usize = 4 << 20;

pub struct FileWriter {
    location: String,
    target: Target,
    size: u64,
}

enum Target {
    Local { path: std::path::PathBuf, draft: Option<Draft>, waiting: Vec<Bytes> },
    Object(Box<BufWriter>),
}

impl FileWriter {
    pub(super) fn new(place: Place, location: &str) -> Self {
        let target = match place {
            Place::Local(path) => Target::Local { path, draft: None, waiting: Vec::new() },
            Place::Object(store, key) => Target::Object(Box::new(BufWriter::new(store, key).with_max_concurrency(2))),
        };
        Self { location: location.to_owned(), target, size: 0 }
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let pieces = |size: u64| size / PIECE_BYTES as u64;
        let fills_piece = pieces(self.size + bytes.len() as u64) > pieces(self.size);
        self.size += bytes.len() as u64;
        let outcome = match &mut self.target {
            Target::Object(writer) => writer.put(bytes).await.map_err(Error::storage),
            Target::Local { waiting, .. } => {
                waiting.push(bytes);
                if fills_piece { self.flush_local(false).await } else { Ok(()) }
            }
        };
        outcome.map_err(failed("write", &self.location))
    }

    /// Gives the file's size.
    pub async fn close(&mut self) -> Result<u64> {
        let outcome = match &mut self.target {
            Target::Object(writer) => writer.shutdown().await.map_err(Error::storage),
            Target::Local { .. } => self.flush_local(true).await,
        };
        outcome.map(|()| self.size).map_err(failed("write", &self.location))
    }

    async fn flush_local(&mut self, is_last: bool) -> Result<()> {
        let Target::Local { path, draft, waiting } = &mut self.target else { return Ok(()) };
        let (path, begun, pieces) = (path.clone(), draft.take(), std::mem::take(waiting));
        let write = move || {
            let draft = pieces
                .iter()
                .try_fold(begun.map_or_else(|| Draft::new(&path), Ok)?, |draft, piece| draft.write(piece))?;
            if !is_last {
                return Ok(Some(draft));
            }
            if draft.finish(false)? { Ok(None) } else { Err(std::io::ErrorKind::AlreadyExists.into()) }
        };
        *draft = blocking(write).await?;
        Ok(())
    }
}
