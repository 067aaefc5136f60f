//! One sync of a file confirms all the writes before it.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How long a write waits for others to share its sync. Readers of the file do not wait for it.
const GATHER: Duration = Duration::from_millis(100);

pub(crate) struct SyncedFile {
    pub file: File,
    writes: AtomicU64,
    synced_writes: AtomicU64,
}

impl SyncedFile {
    pub fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file, writes: 0.into(), synced_writes: 0.into() })
    }

    /// Resolves once everything written so far is on the disk.
    pub fn sync_later(self: Arc<Self>) -> impl Future<Output = io::Result<()>> {
        let write = self.writes.fetch_add(1, SeqCst) + 1;
        async move {
            if self.synced_writes.load(SeqCst) >= write {
                return Ok(());
            }
            tokio::time::sleep(GATHER).await;
            let sync = move || {
                let writes = self.writes.load(SeqCst);
                self.file.sync_data().map(|()| self.synced_writes.store(writes, SeqCst))
            };
            tokio::task::spawn_blocking(sync).await?
        }
    }
}
