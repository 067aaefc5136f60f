//! The Kafka sink, on librdkafka.

mod check;
mod client;
mod config;
mod debezium;
mod delivery;
mod java;
mod sink;
mod topics;

pub use debezium::DEBEZIUM_SETTINGS;
pub use sink::KafkaSink;
