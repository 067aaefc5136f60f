//! Moves the position as the log is read, and knows what an earlier run has covered.

use logwake_core::{Error, Result};

use super::{Gtid, Gtids, Mark, Place, Position};
use crate::sql::XaId;

/// A request for the log names an offset in 32 bits.
const MAX_START_OFFSET: u64 = u32::MAX as u64;

pub(crate) struct Tracker {
    /// Its `restart` is left out, and made from the fields below.
    pub position: Position,
    /// Where reading is, while that is before `position.done`.
    behind: Option<Mark>,
    /// The last mark that can be asked for, while the current one cannot.
    last_reachable: Option<Mark>,
    /// The undecided XA transactions, oldest first, each with a mark before its rows.
    prepared: Vec<(XaId, Mark)>,
}

impl Tracker {
    pub fn new(mut position: Position) -> Self {
        Self { behind: position.restart.take(), position, last_reachable: None, prepared: Vec::new() }
    }

    pub fn checkpoint(&self) -> Position {
        Position { restart: self.restart().cloned(), ..self.position.clone() }
    }

    /// Where a new connection would have to start, if that is before the position.
    pub fn restart(&self) -> Option<&Mark> {
        let oldest = self.prepared.first().map(|(_, mark)| mark);
        oldest.or(self.last_reachable.as_ref()).or(self.behind.as_ref())
    }

    fn current(&self) -> &Mark {
        self.behind.as_ref().unwrap_or(&self.position.done)
    }

    /// Whether the transaction that is read next, which ends at `end`, was covered before.
    pub fn has_covered(&self, gtid: Option<&Gtid>, end: &Place) -> Result<bool> {
        let done = &self.position.done;
        Ok(match (&done.gtids, gtid) {
            (Some(Gtids::MySql(set)), Some(Gtid::MySql { source, number })) => set.contains(source, *number),
            // MY7: a domain's order is the log's, so it is behind until its last GTID comes by.
            (Some(Gtids::MariaDb(wanted)), Some(Gtid::MariaDb { domain, sequence, .. })) => {
                let Some(Gtids::MariaDb(read)) = &self.current().gtids else { return Ok(false) };
                let last = wanted.0.get(domain).filter(|last| read.0.get(domain) != Some(last));
                if last.is_some_and(|(_, last)| sequence > last) {
                    return Err(Error::stop(format!("the GTIDs of the domain {domain} are out of order"))
                        .with_remedy("turn gtid_strict_mode on, and take a new snapshot"));
                }
                last.is_some()
            }
            _ => !done.place.is_before(end),
        })
    }

    /// Call it before [`pass`](Self::pass) for the transaction that prepares `id`.
    pub fn hold(&mut self, id: XaId) {
        self.prepared.push((id, self.last_reachable.as_ref().unwrap_or(self.current()).clone()));
    }

    pub fn release(&mut self, id: &XaId) {
        self.prepared.retain(|(held, _)| held != id);
    }

    /// Moves past a transaction that ends at `end`.
    pub fn pass(&mut self, gtid: Option<&Gtid>, end: &Place, was_covered: bool) {
        // One without a GTID leaves only the files to go by.
        let add = |mark: &mut Mark| {
            if !mark.gtids.as_mut().zip(gtid).is_some_and(|(gtids, gtid)| gtids.add(gtid)) {
                mark.gtids = None;
            }
        };
        self.behind.iter_mut().for_each(add);
        if !was_covered {
            add(&mut self.position.done);
            self.position.partial = None;
        }
        self.move_to(end);
    }

    /// Moves to a place between transactions.
    pub fn move_to(&mut self, place: &Place) {
        if place.offset <= MAX_START_OFFSET || self.current().gtids.is_some() {
            self.last_reachable = None;
        } else if self.last_reachable.is_none() {
            self.last_reachable = Some(self.current().clone());
        }
        let position = &mut self.position;
        for mark in self.behind.iter_mut().chain([&mut position.done]) {
            if !place.is_before(&mark.place) {
                if mark.place.file != place.file {
                    mark.place = place.clone();
                }
                mark.place.offset = place.offset;
            }
            if mark.place.file == place.file && place.created != 0 {
                mark.place.created = place.created;
            }
        }
        self.behind.take_if(|behind| match &behind.gtids {
            Some(_) => behind.gtids == position.done.gtids,
            None => behind.covers(&position.done),
        });
        position.xa_settled.take_if(|until| !place.is_before(until));
        position.uneven_until.take_if(|until| !place.is_before(until));
    }
}
