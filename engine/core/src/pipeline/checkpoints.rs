//! Stores what the sinks have confirmed, and only then lets the source know (invariant 1).

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use crate::{Result, State, StateChanges, StateStore, Status};

/// Confirmations that arrive within this time share one sync of the store.
const SYNC_GAP: Duration = Duration::from_millis(50);

pub(super) struct Checkpoints {
    ledger: Mutex<Ledger>,
    confirmed: Notify,
    state: watch::Sender<State>,
    /// The number of the last batch whose checkpoint is stored.
    stored: watch::Sender<u64>,
}

impl Checkpoints {
    pub fn new(state: State, sinks: usize) -> Arc<Self> {
        Arc::new(Self {
            ledger: Mutex::new(Ledger::new(sinks)),
            confirmed: Notify::new(),
            state: watch::Sender::new(state),
            stored: watch::Sender::new(0),
        })
    }

    pub fn push(&self, checkpoint: StateChanges) {
        self.ledger.lock().push(checkpoint);
    }

    pub fn confirm_next(&self, sink: usize) {
        self.ledger.lock().confirm_next(sink);
        self.confirmed.notify_one();
    }

    pub fn state(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Waits until the checkpoint of every batch sent so far is stored.
    pub async fn settle(&self) {
        let sent = self.ledger.lock().sent();
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.stored.subscribe().wait_for(|stored| *stored >= sent).await;
    }

    /// Stores checkpoints as they are confirmed, and a last time after `end`.
    pub async fn store_until(
        &self,
        end: &CancellationToken,
        store: &dyn StateStore,
        status: &Status,
    ) -> Result<()> {
        let syncs = status.counter("logwake_checkpoints_total");
        loop {
            let is_last = end.run_until_cancelled(self.confirmed.notified()).await.is_none();
            let released = self.ledger.lock().release();
            if let Some((batch, changes)) = released {
                if !changes.is_empty() {
                    store.write(status.pipeline(), &changes).await?;
                    syncs.increment(1);
                    self.state.send_modify(|state| state.apply(&changes));
                }
                self.stored.send_replace(batch);
            }
            if is_last {
                return Ok(());
            }
            end.run_until_cancelled(tokio::time::sleep(SYNC_GAP)).await;
        }
    }
}
