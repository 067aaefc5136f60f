//! One sync of a file confirms all the writes before it.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How long a write waits for others to share its sync. Readers of the file do not wait for it.
const GATHER: Duration = Duration::from_millis(100);
/// The end of the file stays in memory, for programs that follow it.
const CACHED_BYTES: u64 = 64 << 20;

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
                self.file.sync_data()?;
                self.synced_writes.store(writes, SeqCst);
                self.release_cache()
            };
            tokio::task::spawn_blocking(sync).await?
        }
    }

    /// Lines that are on the disk would only push a database's pages out of the system's cache.
    /// Writing into pages that were just freed is also much cheaper than touching new ones.
    fn release_cache(&self) -> io::Result<()> {
        let old_bytes = NonZeroU64::new(self.file.metadata()?.len().saturating_sub(CACHED_BYTES));
        #[cfg(target_os = "linux")]
        if old_bytes.is_some() {
            // It is only advice, and some file systems take none.
            let _ = rustix::fs::fadvise(&self.file, 0, old_bytes, rustix::fs::Advice::DontNeed);
        }
        Ok(())
    }
}
