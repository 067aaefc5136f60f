//! Hands out chunks to readers in order.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Chunk, ChunkReader, Cursor, Job};
use crate::{Batch, Result};

/// Invariant 5: how far one reader may run ahead of the rows being sent.
const READ_AHEAD_BYTES: usize = 12 << 20;

pub(super) enum Piece {
    Rows(Box<Batch>, OwnedSemaphorePermit),
    /// Said aloud, so that a reader that vanishes never looks like one that finished.
    End,
}

pub(super) struct OpenChunk {
    pub job: usize,
    pub chunk: Chunk,
    pub pieces: mpsc::UnboundedReceiver<Piece>,
}

pub(super) struct Schedule<'a> {
    jobs: &'a [Job],
    job: usize,
    /// The end of the last chunk handed out of the current job.
    after: Option<Cursor>,
    chunk_rows: u64,
    opened: mpsc::Sender<OpenChunk>,
}

impl<'a> Schedule<'a> {
    pub fn new(jobs: &'a [Job], chunk_rows: u64, opened: mpsc::Sender<OpenChunk>) -> Self {
        Self { jobs, job: 0, after: None, chunk_rows, opened }
    }

    /// Opens the next chunk on `reader`, and returns where its rows go.
    async fn open_next(
        &mut self,
        reader: &mut dyn ChunkReader,
    ) -> Result<Option<mpsc::UnboundedSender<Piece>>> {
        while let Some(job) = self.jobs.get(self.job) {
            // Wait here and not later, while the reader holds a lock on the table.
            let Ok(place) = self.opened.reserve().await else { break };
            let after = self.after.as_ref().or(job.copy.after.as_ref());
            let chunk = reader.open(self.job, after, self.chunk_rows).await?;
            let (job, has_rows) = (self.job, !matches!(chunk, Chunk::TableChanged));
            if let Chunk::Until(end) = &chunk {
                self.after = Some(end.clone());
            } else {
                self.after = None;
                self.job += 1;
            }
            let (rows, pieces) = mpsc::unbounded_channel();
            place.send(OpenChunk { job, chunk, pieces });
            if has_rows {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}

pub(super) async fn read_chunks(
    mut reader: Box<dyn ChunkReader>,
    schedule: Arc<Mutex<Schedule<'_>>>,
) -> Result<()> {
    let read_ahead = Arc::new(Semaphore::new(READ_AHEAD_BYTES));
    loop {
        let opened = schedule.lock().await.open_next(reader.as_mut()).await?;
        let Some(pieces) = opened else { return Ok(()) };
        // A send fails only when the emitter has failed, which ends the copy.
        while let Some(batch) = reader.next().await? {
            let size = batch.size().min(READ_AHEAD_BYTES) as u32;
            if let Ok(room) = read_ahead.clone().acquire_many_owned(size).await {
                let _ = pieces.send(Piece::Rows(Box::new(batch), room));
            }
        }
        let _ = pieces.send(Piece::End);
    }
}
