//! The parts of a change event, found in one pass.

use logwake_core::document::{Bson, Document, MALFORMED};
use logwake_core::{BadValue, TableName};

use crate::position::Token;

#[derive(Default)]
pub(super) struct ChangeEvent<'a> {
    pub token: Option<Document<'a>>,
    pub operation: &'a [u8],
    pub wall_millis: Option<i64>,
    pub namespace: Option<Document<'a>>,
    /// Where a rename goes.
    pub target: Option<Document<'a>>,
    /// `_id`, and in a sharded collection the shard key.
    pub key: Option<Document<'a>>,
    pub before: Option<Document<'a>>,
    pub after: Option<Document<'a>>,
    pub update: Option<Document<'a>>,
    pub session: Option<Document<'a>>,
    pub transaction_number: Option<i64>,
    /// Which fragment of a large event this is, and of how many.
    pub fragment: Option<(i32, i32)>,
}

impl<'a> ChangeEvent<'a> {
    /// Of two fields with one name, as in fragments that are joined, the later counts.
    pub fn parse(event: Document<'a>) -> Result<Self, BadValue> {
        let mut parts = Self::default();
        for field in event.fields() {
            let field = field?;
            match (field.name, field.value()?) {
                (b"_id", Bson::Document(token)) => parts.token = Some(token),
                (b"operationType", Bson::Text(operation)) => parts.operation = operation,
                (b"wallTime", Bson::Date(millis)) => parts.wall_millis = Some(millis),
                (b"ns", Bson::Document(namespace)) => parts.namespace = Some(namespace),
                (b"to", Bson::Document(target)) => parts.target = Some(target),
                (b"documentKey", Bson::Document(key)) => parts.key = Some(key),
                (b"fullDocumentBeforeChange", Bson::Document(document)) => parts.before = Some(document),
                (b"fullDocument", Bson::Document(document)) => parts.after = Some(document),
                (b"updateDescription", Bson::Document(update)) => parts.update = Some(update),
                (b"lsid", Bson::Document(session)) => parts.session = Some(session),
                (b"txnNumber", Bson::Int64(number)) => parts.transaction_number = Some(number),
                (b"splitEvent", Bson::Document(split)) => match (split.get("fragment")?, split.get("of")?) {
                    (Some(Bson::Int32(number)), Some(Bson::Int32(count))) => {
                        parts.fragment = Some((number, count))
                    }
                    _ => return Err(MALFORMED),
                },
                _ => {}
            }
        }
        Ok(parts)
    }

    /// Invariant 3. The token would do, but it holds the shard key, which a step may be hiding. The
    /// checksum tells apart the events that several shards have at one place.
    pub fn name(&self, token: &Token) -> String {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(self.operation);
        checksum.update(self.namespace.map_or(&[], Document::bytes));
        if let Some(Ok(Some(id))) = self.key.map(|key| key.field("_id")) {
            checksum.update(id.bytes());
        }
        format!("{:016X}{}-{:08X}", token.time(), token.place(), checksum.finalize())
    }
}

/// The name is empty if it is that of a database.
pub(super) fn name_in(namespace: Document<'_>) -> Result<TableName, BadValue> {
    let text = |name| match namespace.get(name)? {
        Some(Bson::Text(text)) => Ok(String::from_utf8_lossy(text)),
        None if name == "coll" => Ok("".into()),
        _ => Err(MALFORMED),
    };
    Ok(TableName::new(text("db")?, text("coll")?))
}

/// MO4: joins the fragments of an event above 16 MB.
#[derive(Default)]
pub(super) struct Fragments {
    fields: Vec<u8>,
    received: i32,
}

impl Fragments {
    /// An event has three large fields at most, and a fragment at least one field.
    const MAX_BYTES: usize = 256 << 20;

    pub fn is_waiting(&self) -> bool {
        self.received > 0
    }

    /// Returns the whole event with its last fragment.
    pub fn add(
        &mut self,
        fragment: Document<'_>,
        (number, count): (i32, i32),
    ) -> Result<Option<Vec<u8>>, BadValue> {
        self.received += 1;
        if number != self.received || number > count || self.fields.len() > Self::MAX_BYTES {
            return Err(MALFORMED);
        }
        fragment.fields().try_for_each(|field| field.map(|field| field.write(&mut self.fields)))?;
        Ok((number == count).then(|| {
            let mut whole = Vec::new();
            Document::write(&mut whole, |out| out.extend(std::mem::take(self).fields));
            whole
        }))
    }
}
