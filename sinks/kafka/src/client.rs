//! A connection to the cluster, and what librdkafka reports on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logwake_core::{Error, Result};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Statistics};

use crate::config::refused_setting;
use crate::delivery::Delivery;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// librdkafka reports an outage at every attempt to reconnect.
const QUIET_AFTER_WARNING: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Context {
    last_error: Mutex<Option<String>>,
    last_warning: Mutex<Option<Instant>>,
    partitions: Mutex<HashMap<String, usize>>,
}

impl Context {
    pub fn create<C: FromClientConfigAndContext<Self>>(config: &ClientConfig) -> Result<C> {
        config.create_with_context(Self::default()).map_err(refused_setting)
    }

    /// Why the brokers did not answer, as far as is known.
    pub fn unreachable(&self, brokers: &str, error: &KafkaError) -> Error {
        let why = self.last_error.lock().clone().unwrap_or_else(|| error.to_string());
        Error::retry(format!("cannot connect to Kafka at {brokers}: {why}")).with_remedy(
            "check that the brokers run at this address, and the producer's security.protocol, ssl.* and sasl.*",
        )
    }
}

impl ClientContext for Context {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // It follows each broker's own error, which says more.
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown) {
            return;
        }
        *self.last_error.lock() = Some(reason.to_owned());
        let mut last_warning = self.last_warning.lock();
        if last_warning.is_none_or(|time| time.elapsed() > QUIET_AFTER_WARNING) {
            *last_warning = Some(Instant::now());
            tracing::warn!("Kafka: {reason}");
        }
    }

    /// SK4.
    fn stats(&self, statistics: Statistics) {
        for (name, topic) in statistics.topics {
            // Partition -1 holds the messages that have none yet.
            let count = topic.partitions.keys().filter(|partition| **partition >= 0).count();
            if count > 0
                && let Some(earlier) = self.partitions.lock().insert(name.clone(), count)
                && earlier != count
            {
                tracing::warn!(
                    "the Kafka topic {name} went from {earlier} to {count} partitions, so keys have moved, \
                     and a consumer may read a key's later change before an earlier one"
                );
            }
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<Delivery>;

    fn delivery(&self, result: &DeliveryResult<'_>, delivery: Arc<Delivery>) {
        delivery.report(result);
    }
}

/// What keeps the first topic of `metadata` from being used, if anything.
pub(crate) fn topic_error(metadata: &Metadata) -> Option<RDKafkaErrorCode> {
    match metadata.topics().first() {
        Some(topic) => topic.error().map(RDKafkaErrorCode::from),
        None => Some(RDKafkaErrorCode::UnknownTopicOrPartition),
    }
}
