//! An application that keeps writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Database;

pub struct Writer {
    is_stopped: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Writer {
    /// Inserts, updates, deletes and moves rows of `table (id, note)` with ids up to `rows`.
    pub fn churn(db: &impl Database, table: &'static str, rows: u32) -> Self {
        Self::start(db, move |random| {
            let (id, other, note) = (random.u32(1..=rows), random.u32(1..=rows), random.u32(..));
            match random.u8(..4) {
                0 => format!(
                    "DELETE FROM {table} WHERE id = {id}; INSERT INTO {table} VALUES ({id}, '{note}')"
                ),
                1 => format!("UPDATE {table} SET note = '{note}' WHERE id = {id}"),
                2 => format!("DELETE FROM {table} WHERE id = {id}"),
                _ => format!(
                    "DELETE FROM {table} WHERE id = {other}; UPDATE {table} SET id = {other} WHERE id = {id}"
                ),
            }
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
