//! What one run of a source passes to the next outside the checkpoint.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio_util::sync::CancellationToken;

use crate::{Capture, Error, ErrorKind, Result, SnapshotMode};

pub struct Runs {
    is_watched: bool,
    copies_at_each_start: bool,
    has_connected: AtomicBool,
    has_started: AtomicBool,
}

impl Runs {
    pub fn new(capture: &Capture) -> Self {
        Self {
            is_watched: capture.is_temporary,
            copies_at_each_start: capture.snapshot.mode == SnapshotMode::Always,
            has_connected: false.into(),
            has_started: false.into(),
        }
    }

    /// Makes a run's first connection.
    pub async fn connect<T>(
        &self,
        stop: &CancellationToken,
        connecting: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // Someone who is watching a terminal wants to hear of a wrong address at once.
        let is_impatient = self.is_watched && !self.has_connected();
        let harden = |error: Error| if is_impatient { error.with_kind(ErrorKind::Stop) } else { error };
        let connected = unless_stopped(stop, async { connecting.await.map_err(harden) }).await?;
        self.has_connected.store(true, Relaxed);
        Ok(connected)
    }

    /// The settings have worked, so a refused login may be a secret that is being rotated.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Relaxed)
    }

    /// Whether an earlier run has got as far as storing its start.
    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    pub fn mark_started(&self) {
        self.has_started.store(true, Relaxed);
    }

    /// The mode `always` copies once for each start of the pipeline, not for each reconnection.
    pub fn owes_copy(&self) -> bool {
        self.copies_at_each_start && !self.has_started()
    }
}

/// Does `work`, unless a stop comes first. The pipeline takes the error of that for a clean stop.
pub async fn unless_stopped<T, E: From<Error>>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::retry("stopped").into()))
}
