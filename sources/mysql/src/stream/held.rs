//! A transaction's events, kept until its end says which of them count (MY8).

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use logwake_core::{Error, Result, Spool, SpoolReader};

use crate::binlog::Cursor;

/// Invariant 5: what a transaction may hold in memory, before the rest goes to disk.
const MEMORY_BYTES: usize = 4 << 20;
/// An event's kind, offset and length.
const HEADER_BYTES: usize = 1 + 8 + 8;

#[derive(Default)]
pub(super) struct Held {
    memory: Vec<u8>,
    spool: Option<Spool>,
    count: u64,
    /// By the events' numbers.
    savepoints: HashMap<String, u64>,
    rolled_back: Vec<Range<u64>>,
}

pub(super) struct Replay {
    memory: Vec<u8>,
    at: usize,
    spool: Option<SpoolReader>,
    remaining: Range<u64>,
    /// The next one last.
    rolled_back: Vec<Range<u64>>,
}

pub(super) struct Record<'a> {
    pub kind: u8,
    pub offset: u64,
    pub body: &'a [u8],
    pub is_rolled_back: bool,
}

impl Held {
    pub fn push(&mut self, kind: u8, offset: u64, body: &[u8], spool_directory: &Path) -> Result<()> {
        let parts = [&[kind], &offset.to_le_bytes()[..], &(body.len() as u64).to_le_bytes(), body];
        self.count += 1;
        let spool = match &mut self.spool {
            Some(spool) => spool,
            None if self.memory.len() + body.len() > MEMORY_BYTES => {
                self.spool.insert(Spool::create(spool_directory)?)
            }
            None => {
                // A full event of rows is rarely the last.
                self.memory.reserve(if body.len() > 4096 { 4 * body.len().min(8192) } else { 512 });
                parts.iter().for_each(|part| self.memory.extend_from_slice(part));
                return Ok(());
            }
        };
        parts.iter().try_for_each(|part| spool.append(part))
    }

    pub fn set_savepoint(&mut self, name: &str) {
        self.savepoints.insert(name.to_lowercase(), self.count);
    }

    /// Without a savepoint, all of it.
    pub fn roll_back(&mut self, savepoint: Option<&str>) -> Result<()> {
        let start = savepoint.map_or(Some(&0), |name| self.savepoints.get(&name.to_lowercase()));
        let start = *start.ok_or_else(|| {
            Error::stop("a transaction rolls back to a savepoint that the log does not have under that name")
                .with_remedy(
                    "spell a savepoint's name the same way each time, and start with a new data directory",
                )
        })?;
        while self.rolled_back.pop_if(|range| range.start >= start).is_some() {}
        self.rolled_back.push(start..self.count);
        Ok(())
    }

    pub fn into_replay(mut self) -> Result<Replay> {
        self.rolled_back.reverse();
        let spool = self.spool.map(Spool::into_reader).transpose()?;
        Ok(Replay {
            memory: self.memory,
            at: 0,
            spool,
            remaining: 0..self.count,
            rolled_back: self.rolled_back,
        })
    }
}

impl Replay {
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        let Some(number) = self.remaining.next() else { return Ok(None) };
        if let Some(spool) = self.spool.as_mut().filter(|_| self.at == self.memory.len()) {
            self.at = 0;
            self.memory.resize(HEADER_BYTES, 0);
            spool.read_exact(&mut self.memory)?;
            let length = Cursor::new(&self.memory[HEADER_BYTES - 8..]).number(8)?;
            self.memory.resize(HEADER_BYTES + length as usize, 0);
            spool.read_exact(&mut self.memory[HEADER_BYTES..])?;
        }
        let mut cursor = Cursor::new(&self.memory[self.at..]);
        let (kind, offset, length) = (cursor.u8()?, cursor.number(8)?, cursor.number(8)? as usize);
        self.at += HEADER_BYTES + length;
        while self.rolled_back.pop_if(|range| range.end <= number).is_some() {}
        let is_rolled_back = self.rolled_back.last().is_some_and(|range| range.contains(&number));
        Ok(Some(Record { kind, offset, body: cursor.take(length)?, is_rolled_back }))
    }
}
