//! The source's end of a pipeline.

use std::collections::HashMap;
use std::sync::Arc;

use metrics::{Counter, Gauge};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};

use super::checkpoints::Checkpoints;
use super::{Destination, Pipeline, inspection};
use crate::calendar::now_micros;
use crate::{
    Batch, Error, Event, EventKind, Finding, Result, State, StateChanges, Status, Table, TableName, TableStep,
};

/// Invariant 5: batches that wait for a sink hold at most this much, or one larger batch does.
const QUEUE_BYTES: usize = 8 << 20;

/// A batch on its way to a sink. The room it takes is free once all sinks have written it.
#[derive(Clone)]
pub(super) struct Queued {
    pub batch: Arc<Batch>,
    _room: Arc<OwnedSemaphorePermit>,
}

pub struct Output {
    lanes: Vec<mpsc::UnboundedSender<Queued>>,
    room: Arc<Semaphore>,
    checkpoints: Arc<Checkpoints>,
    steps: Arc<[Box<dyn TableStep>]>,
    destinations: Vec<Destination>,
    /// The latest version of each table, before and after the steps.
    stepped: HashMap<TableName, (Arc<Table>, Arc<Table>)>,
    status: Arc<Status>,
    changes: Counter,
    lag: Gauge,
}

impl Output {
    pub(super) fn new(
        lanes: Vec<mpsc::UnboundedSender<Queued>>,
        checkpoints: Arc<Checkpoints>,
        pipeline: &Pipeline,
    ) -> Self {
        let status = &pipeline.status;
        let lag = status.gauge("logwake_read_lag_seconds");
        // Invariant 9: no lag is known until a change has been read.
        lag.set(f64::NAN);
        Self {
            lanes,
            room: Arc::new(Semaphore::new(QUEUE_BYTES)),
            checkpoints,
            steps: pipeline.steps.clone(),
            destinations: pipeline.destinations.clone(),
            stepped: HashMap::new(),
            status: status.clone(),
            changes: status.counter("logwake_changes_total"),
            lag,
        }
    }

    /// The state that is on disk.
    pub fn state(&self) -> State {
        self.stored().borrow().clone()
    }

    /// The state that is on disk, now and as it advances.
    pub fn stored(&self) -> watch::Receiver<State> {
        self.checkpoints.state()
    }

    /// What the steps and the sinks have against these tables. A source asks before its first start.
    pub async fn findings(&self, tables: &[Arc<Table>]) -> Vec<Finding> {
        inspection::findings(tables, &self.steps, &self.destinations).await
    }

    /// Queues a batch for every sink, waiting for room. If dropped, it has queued nothing.
    pub async fn send(&mut self, mut batch: Batch) -> Result<()> {
        for table in &mut batch.tables {
            *table = self.after_steps(table)?;
        }
        let size = batch.size().min(QUEUE_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(size).await;
        let room = room.map_err(|_| Error::retry("the queue to the sinks is closed"))?;

        self.measure(&batch);
        self.checkpoints.push(std::mem::take(&mut batch.checkpoint));
        let queued = Queued { batch: Arc::new(batch), _room: Arc::new(room) };
        for lane in &self.lanes {
            // A lane that is gone has failed: it confirms nothing more, and the run is ending.
            let _ = lane.send(queued.clone());
        }
        Ok(())
    }

    /// Waits until every sink has confirmed all that was sent, and its checkpoint is stored.
    pub async fn settle(&self) {
        self.checkpoints.settle().await;
    }

    /// Stores `changes` behind all that was sent, and waits for that.
    pub async fn store(&mut self, changes: StateChanges) -> Result<()> {
        self.send(Batch::of_checkpoint(changes)).await?;
        self.settle().await;
        Ok(())
    }

    fn after_steps(&mut self, table: &Arc<Table>) -> Result<Arc<Table>> {
        match self.stepped.get(&table.name) {
            Some((original, stepped)) if Arc::ptr_eq(original, table) => Ok(stepped.clone()),
            _ => {
                let stepped = apply_steps(&self.steps, table)?;
                if let Some((old, old_stepped)) =
                    self.stepped.insert(table.name.clone(), (table.clone(), stepped.clone()))
                {
                    lost_protection((&old, &old_stepped), (table, &stepped))
                        .iter()
                        .for_each(|finding| self.status.report(finding));
                }
                Ok(stepped)
            }
        }
    }

    fn measure(&self, batch: &Batch) {
        let changes = batch
            .events
            .iter()
            .filter(|event| matches!(event.kind, EventKind::Change { .. }) && !event.delivered);
        self.changes.increment(changes.count() as u64);
        let is_commit =
            |event: &&Event| event.kind == EventKind::Commit || batch.transaction(event).is_implicit;
        if let Some(commit) = batch.events.iter().rfind(is_commit) {
            self.lag.set((now_micros() - batch.transaction(commit).time).max(0) as f64 / 1e6);
        }
    }
}

/// Steps know columns by name, so a column that is renamed escapes its mask.
fn lost_protection(
    (old, old_stepped): (&Table, &Table),
    (new, new_stepped): (&Table, &Table),
) -> Option<Finding> {
    let is_plain_in = |table: &Table, name: &str| {
        table.columns.iter().any(|column| column.name == name && column.edit.is_none())
    };
    let has = |table: &Table, name: &str| table.columns.iter().any(|column| column.name == name);
    let added = new_stepped.columns.iter().find(|column| column.edit.is_none() && !has(old, &column.name))?;
    let hidden = old
        .columns
        .iter()
        .find(|column| !is_plain_in(old_stepped, &column.name) && !has(new, &column.name))?;
    Some(Finding::warning(
        format!(
            "table {} has the new column {}, which no transform hides as one did {}",
            old.name, added.name, hidden.name
        ),
        "if that is the same column under a new name, add it to the transform and restart",
    ))
}

pub(super) fn apply_steps(steps: &[Box<dyn TableStep>], table: &Table) -> Result<Arc<Table>> {
    let stepped = steps.iter().try_fold(table.clone(), |table, step| step.apply(table));
    stepped.map(Arc::new).map_err(|error| error.about(format_args!("table {}", table.name)))
}
