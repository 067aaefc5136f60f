//! From changes to messages.
//!
//! [`steps`] edit a table's columns. `envelope` lays a table out as a tree of named fields, and
//! `json` compiles that tree into a flat program. All of this happens once for each table version
//! and kind of message; `encoder` only runs the programs.

mod compiled;
mod debezium;
mod encoder;
mod envelope;
mod json;
mod layout;
mod naming;
mod representation;
mod schema;
mod settings;
pub mod steps;
mod unwrap;

pub use debezium::{DEBEZIUM_SETTINGS, TRANSFORMS};
pub use encoder::MessagePlan;
pub use settings::Format;
