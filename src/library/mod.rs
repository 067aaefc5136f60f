//! The public API. Everything here is covered by the promise that later releases keep it working.

mod change;
mod pipeline;
mod subscription;

use std::fmt;

pub use change::{Change, Field, Row};
pub use pipeline::Pipeline;
pub use subscription::{Batch, Subscription};

/// A failure for good, with its cause and remedy as text. Outages are waited for, and are no error.
#[derive(Clone, Debug)]
pub struct Error(logwake_core::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
