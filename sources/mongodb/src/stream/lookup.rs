//! Reads a document again where a change of its shard key may have hidden it.
//!
//! A new shard key that moves a document is a transaction: a delete on one shard and an insert on another,
//! which come in either order and at different times. Messages are keyed by `_id` alone, so a delete that
//! comes second would remove a live document. And the server looks an updated document up by its old shard
//! key, and so may not find it. Either event is therefore followed by the document, if there is one now.

use std::sync::Arc;

use bson::{RawDocumentBuf, doc};
use logwake_core::document::{Document, Field, MALFORMED};
use logwake_core::{Operation, Result, Table};

use super::decoder::{Origin, garbled};
use crate::position::timestamp;
use crate::run::Run;

pub(super) struct Lookup {
    pub table: Arc<Table>,
    /// What the document is sent as.
    pub operation: Operation,
    pub origin: Origin,
    key: Vec<u8>,
}

impl Lookup {
    pub fn new(table: Arc<Table>, id: Field<'_>, operation: Operation, origin: Origin) -> Self {
        let mut key = Vec::new();
        Document::write(&mut key, |out| id.named(b"$eq").write(out));
        Self { table, operation, origin, key }
    }

    pub async fn run(&self, run: &Run<'_>) -> Result<Option<RawDocumentBuf>> {
        let (name, id) =
            (&self.table.name, bson::Document::from_reader(&self.key[..]).map_err(|_| garbled(MALFORMED))?);
        let read_concern = doc! { "level": "majority", "afterClusterTime": timestamp(self.origin.time) };
        let command =
            doc! { "find": &name.name, "filter": { "_id": id }, "limit": 1, "readConcern": read_concern };
        let found = run.client.documents(&name.namespace, command).await;
        Ok(found
            .map_err(|failure| failure.or_denied(&format!("cannot read {name}"), run.config.scope.grant()))?
            .pop())
    }
}
