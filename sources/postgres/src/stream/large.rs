//! Transactions that the server sends in segments before they commit (PG9).
//!
//! Each waits in a spool of its own, frame for frame, and is decoded at its commit. After a crash
//! the server sends it again from its start, so the spool need not last.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use bytes::{Bytes, BytesMut};
use logwake_core::{Result, Spool, SpoolReader};

use super::protocol::malformed;
use crate::connect::split_frames;

pub(super) struct LargeTransaction {
    pub spool: Spool,
    /// The subtransactions that were rolled back.
    pub aborted: HashSet<u32>,
    pub has_changes: bool,
    has_messages: bool,
}

impl LargeTransaction {
    /// The server labels a logical message with the top transaction's id, so there is no telling
    /// whether a rolled-back savepoint held it.
    pub fn is_ambiguous(&self) -> bool {
        self.has_messages && !self.aborted.is_empty()
    }
}

pub(super) struct LargeTransactions {
    directory: PathBuf,
    waiting: HashMap<u32, LargeTransaction>,
    /// The transaction whose segment is arriving.
    receiving: Option<(u32, LargeTransaction)>,
}

impl LargeTransactions {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, waiting: HashMap::new(), receiving: None }
    }

    #[inline]
    pub fn is_receiving(&self) -> bool {
        self.receiving.is_some()
    }

    pub fn start_segment(&mut self, xid: u32, is_first: bool) -> Result<()> {
        let transaction = match self.waiting.remove(&xid) {
            Some(transaction) if !is_first => transaction,
            None if !is_first => return Err(malformed()),
            _ => LargeTransaction {
                spool: Spool::create(&self.directory)?,
                aborted: HashSet::new(),
                has_changes: false,
                has_messages: false,
            },
        };
        self.receiving = Some((xid, transaction));
        Ok(())
    }

    /// Takes a frame of the segment that is arriving.
    pub fn receive(&mut self, tag: u8, frame: &[u8]) -> Result<()> {
        if tag == b'E' {
            self.waiting.extend(self.receiving.take());
            return Ok(());
        }
        let (_, transaction) = self.receiving.as_mut().ok_or_else(malformed)?;
        transaction.has_messages |= tag == b'M';
        transaction.has_changes |= tag != b'O';
        transaction.spool.append(frame)
    }

    /// An abort of a transaction that was never streamed is no error: version 18 sends those.
    pub fn abort(&mut self, xid: u32, subtransaction: u32) {
        if xid == subtransaction {
            self.waiting.remove(&xid);
        } else if let Some(transaction) = self.waiting.get_mut(&xid) {
            transaction.aborted.insert(subtransaction);
        }
    }

    pub fn commit(&mut self, xid: u32) -> Result<LargeTransaction> {
        self.waiting.remove(&xid).ok_or_else(malformed)
    }
}

/// The next whole frames of a spool.
pub(super) fn next_spooled(spool: &mut SpoolReader, buffer: &mut BytesMut) -> Result<Option<Bytes>> {
    loop {
        let frames = split_frames(buffer)?;
        if !frames.is_empty() {
            return Ok(Some(frames));
        }
        if !spool.read_into(buffer)? {
            return if buffer.is_empty() { Ok(None) } else { Err(malformed()) };
        }
    }
}
