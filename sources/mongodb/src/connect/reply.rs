//! A cursor's reply, read in place.

use logwake_core::BadValue;
use logwake_core::document::{Bson, Document, MALFORMED};
use mongodb::raw_batch_cursor::RawBatch;

use crate::position::{Time, Token, time_of};

pub(crate) struct Reply<'a> {
    whole: Document<'a>,
    cursor: Document<'a>,
}

impl<'a> Reply<'a> {
    pub fn new(batch: &'a RawBatch) -> Result<Self, BadValue> {
        let whole = Document::new(batch.as_raw_document().as_bytes())?;
        Ok(Self { whole, cursor: document(whole.get("cursor")?)? })
    }

    pub fn documents(
        &self,
    ) -> Result<impl Iterator<Item = Result<Document<'a>, BadValue>> + use<'a>, BadValue> {
        let Some(Bson::Array(items)) = self.cursor.get("nextBatch")?.or(self.cursor.get("firstBatch")?)
        else {
            return Err(MALFORMED);
        };
        Ok(items.fields().map(|item| document(Some(item?.value()?))))
    }

    /// No event up to this is still to come.
    pub fn token(&self) -> Result<Token, BadValue> {
        Token::new(document(self.cursor.get("postBatchResumeToken")?)?)
    }

    /// A server that has just started has no key to sign it with, and so does not say.
    pub fn cluster_time(&self) -> Option<Time> {
        match document(self.whole.get("$clusterTime").ok()?).ok()?.get("clusterTime") {
            Ok(Some(Bson::Timestamp { seconds, increment })) => Some(time_of(seconds, increment)),
            _ => None,
        }
    }

    pub fn is_last(&self) -> bool {
        self.cursor.get("id") == Ok(Some(Bson::Int64(0)))
    }
}

fn document(value: Option<Bson<'_>>) -> Result<Document<'_>, BadValue> {
    if let Some(Bson::Document(document)) = value { Ok(document) } else { Err(MALFORMED) }
}
