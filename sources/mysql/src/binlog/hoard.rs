//! What the library holds on to: each table map by its id, until the log's file ends.
//!
//! A server gives a table a new id whenever it opens it. With more tables than its cache takes, that is at nearly
//! every transaction, and one file of the log would fill a gigabyte.

use std::collections::HashSet;

use super::{TableMap, kinds};

const MOST_BYTES: usize = 16 << 20;
/// What the library takes for a map besides its bytes.
const OVERHEAD_BYTES: usize = 350;

#[derive(Default)]
pub(super) struct Hoard {
    ids: HashSet<u64>,
    bytes: usize,
}

impl Hoard {
    pub fn count(&mut self, kind: u8, body: &[u8]) {
        match kind {
            kinds::ROTATE => *self = Self::default(),
            kinds::TABLE_MAP => {
                if let Ok((id, _)) = TableMap::split(body)
                    && self.ids.insert(id)
                {
                    self.bytes += OVERHEAD_BYTES + body.len();
                }
            }
            _ => {}
        }
    }

    /// True once for each time that it has grown by the limit.
    pub fn take_excess(&mut self) -> bool {
        let is_large = self.bytes >= MOST_BYTES;
        if is_large {
            self.bytes = 0;
        }
        is_large
    }
}
