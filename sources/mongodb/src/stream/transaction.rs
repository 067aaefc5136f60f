//! The transaction whose events are being read. The stream has no marks for its start and its end.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use logwake_core::document::{Bson, Document, Field, MALFORMED};
use logwake_core::{BadValue, Operation, Transaction};

use crate::position::Time;

pub(super) struct OpenTransaction {
    identity: (Vec<u8>, i64),
    pub session: String,
    pub time: Time,
    /// That of its latest event.
    pub latest: Option<Arc<Transaction>>,
    /// By collection and `_id`, the shard keys under which it has inserted a document.
    inserted: HashMap<Vec<u8>, Vec<Vec<u8>>>,
}

impl OpenTransaction {
    pub fn new((session, number): (Document<'_>, i64), time: Time) -> Result<Self, BadValue> {
        let identity = (session.bytes().to_vec(), number);
        Ok(Self { identity, session: describe(session)?, time, latest: None, inserted: HashMap::new() })
    }

    pub fn is(&self, (session, number): (Document<'_>, i64)) -> bool {
        self.identity.0 == session.bytes() && self.identity.1 == number
    }

    pub fn number(&self) -> i64 {
        self.identity.1
    }

    /// A new shard key moves a document by a delete on one shard and an insert on another, which come in
    /// either order. Messages are keyed by `_id` alone, so a delete that comes second must not be sent.
    pub fn is_late_delete(
        &mut self,
        operation: Operation,
        namespace: Document<'_>,
        (key, id): (Document<'_>, Field<'_>),
    ) -> bool {
        if key.fields().nth(1).is_none() {
            return false;
        }
        let mut document = namespace.bytes().to_vec();
        id.write(&mut document);
        match operation {
            Operation::Create => self.inserted.entry(document).or_default().push(key.bytes().to_vec()),
            Operation::Delete if let Some(keys) = self.inserted.get_mut(&document) => {
                keys.retain(|inserted| inserted != key.bytes());
                return !keys.is_empty();
            }
            _ => {}
        }
        false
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
