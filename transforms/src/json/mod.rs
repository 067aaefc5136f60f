//! JSON as Kafka Connect's `JsonConverter` writes it.

mod program;
mod schema;
mod writer;

pub(crate) use program::{Counts, Input, Program};
pub(crate) use writer::{JsonWriter, Options};
