//! An application that keeps writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Database, Edit};

pub struct Writer {
    is_stopped: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Writer {
    /// Inserts, updates, deletes and moves rows of `table (id, note)` with ids up to `rows`.
    pub fn churn<D: Database>(db: &D, table: &'static str, rows: u32) -> Self {
        let script = D::script as fn(&str, &[Edit<'_>]) -> String;
        Self::start(db, move |random| {
            let (id, other, note) = (random.u32(1..=rows), random.u32(1..=rows), random.u32(..).to_string());
            let edits = match random.u8(..4) {
                0 => vec![Edit::Delete(vec![id]), Edit::Insert(id, &note)],
                1 => vec![Edit::Update(id..=id, &note)],
                2 => vec![Edit::Delete(vec![id])],
                _ => vec![Edit::Delete(vec![other]), Edit::Move(id, other)],
            };
            script(table, &edits)
        })
    }

    pub fn start(
        db: &impl Database,
        mut next: impl FnMut(&mut fastrand::Rng) -> String + Send + 'static,
    ) -> Self {
        let (mut client, is_stopped) = (db.client(), Arc::new(AtomicBool::new(false)));
        let should_stop = is_stopped.clone();
        let thread = std::thread::spawn(move || {
            let mut random = fastrand::Rng::with_seed(1);
            while !should_stop.load(SeqCst) {
                client(&next(&mut random));
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Self { is_stopped, thread }
    }

    pub fn stop(self) {
        self.is_stopped.store(true, SeqCst);
        self.thread.join().unwrap();
    }
}
