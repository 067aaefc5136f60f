//! Which checkpoints may be stored.

use std::collections::VecDeque;

use crate::StateChanges;

/// Invariant 2: a checkpoint covers only the unbroken run of batches that every sink confirmed.
/// Batches are numbered from 1, and each sink confirms them in order.
pub(super) struct Ledger {
    /// The checkpoints of the batches after `released`.
    waiting: VecDeque<StateChanges>,
    released: u64,
    confirmed_by_sink: Vec<u64>,
}

impl Ledger {
    pub fn new(sinks: usize) -> Self {
        Self { waiting: VecDeque::new(), released: 0, confirmed_by_sink: vec![0; sinks] }
    }

    /// The number of the last batch sent.
    pub fn sent(&self) -> u64 {
        self.released + self.waiting.len() as u64
    }

    pub fn push(&mut self, checkpoint: StateChanges) {
        self.waiting.push_back(checkpoint);
    }

    /// Records that a sink has confirmed one more batch.
    pub fn confirm_next(&mut self, sink: usize) {
        self.confirmed_by_sink[sink] += 1;
    }

    /// The number of the last batch that all sinks confirmed and the changes up to it, if it is new.
    pub fn release(&mut self) -> Option<(u64, StateChanges)> {
        let confirmed = self.confirmed_by_sink.iter().copied().min()?;
        if confirmed == self.released {
            return None;
        }
        let mut changes = StateChanges::default();
        for checkpoint in self.waiting.drain(..(confirmed - self.released) as usize) {
            changes.merge(checkpoint);
        }
        self.released = confirmed;
        Some((confirmed, changes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::State;

    #[test]
    fn the_checkpoint_is_always_that_of_the_slowest_sink() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut confirmed = vec![0; random.usize(1..4)];
            let mut ledger = Ledger::new(confirmed.len());
            let mut state = State::default();
            for _ in 0..200 {
                let sink = random.usize(..confirmed.len());
                match random.u8(..4) {
                    0 => {
                        let mut checkpoint = StateChanges::default();
                        checkpoint.set("batch", &(ledger.sent() + 1));
                        ledger.push(checkpoint);
                    }
                    1 => {
                        if let Some((_, changes)) = ledger.release() {
                            state.apply(&changes);
                        }
                        let stored = state.get::<u64>("batch").unwrap().unwrap_or(0);
                        assert_eq!(Some(&stored), confirmed.iter().min(), "seed {seed}");
                    }
                    _ if confirmed[sink] < ledger.sent() => {
                        confirmed[sink] += 1;
                        ledger.confirm_next(sink);
                    }
                    _ => {}
                }
            }
        }
    }
}
