//! The transaction whose events are being read. The stream has no marks for its start and its end.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use logwake_core::document::{Bson, Document, MALFORMED};
use logwake_core::{BadValue, Transaction};

use crate::position::Time;

pub(super) struct OpenTransaction {
    identity: (Vec<u8>, i64),
    pub session: String,
    pub time: Time,
    /// That of its latest event.
    pub latest: Option<Arc<Transaction>>,
}

impl OpenTransaction {
    pub fn new((session, number): (Document<'_>, i64), time: Time) -> Result<Self, BadValue> {
        let identity = (session.bytes().to_vec(), number);
        Ok(Self { identity, session: describe(session)?, time, latest: None })
    }

    pub fn is(&self, (session, number): (Document<'_>, i64)) -> bool {
        self.identity.0 == session.bytes() && self.identity.1 == number
    }

    pub fn number(&self) -> i64 {
        self.identity.1
    }
}

/// A session's id as Debezium writes it.
fn describe(session: Document<'_>) -> Result<String, BadValue> {
    let mut parts = Vec::new();
    for field in session.fields() {
        let field = field?;
        let value = match field.value()? {
            Bson::Binary { subtype, bytes } => {
                format!(r#"{{"$binary": "{}","$type": "{subtype:02X}"}}"#, STANDARD.encode(bytes))
            }
            Bson::Int64(number) => format!(r#"{{"$numberLong": "{number}"}}"#),
            _ => return Err(MALFORMED),
        };
        parts.push(format!("{}: {value}", serde_json::Value::from(String::from_utf8_lossy(field.name))));
    }
    Ok(format!("{{{}}}", parts.join(",")))
}
