//! A document in place of its envelope, as Debezium's `ExtractNewDocumentState` gives it.
//!
//! The shape of such a message depends on its values, so its key and value are laid out for each event.

mod typed;

use logwake_core::config::Section;
use logwake_core::document::{Bson, Document, MALFORMED};
use logwake_core::{BadValue, Cell, Column, Error, Result, Row, Table, Value};

use self::typed::Typing;
use crate::envelope::{Envelope, MessageKind};
use crate::layout::{Content, Layout, Node};
use crate::naming::NameAdjustment;
use crate::schema::Schema;

#[derive(Clone, Debug)]
pub(crate) struct Unwrap {
    deletes: Deletes,
    keeps_id_in_deletes: bool,
    fields: Vec<Reference>,
    headers: Vec<Reference>,
    /// Nested documents are flattened, with this between their names.
    delimiter: Option<String>,
    arrays_as_documents: bool,
    names: NameAdjustment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Deletes {
    Drop,
    Tombstone,
    Rewrite,
    RewriteWithTombstone,
}

/// A field of the envelope, and its name in the message.
#[derive(Clone, Debug)]
struct Reference {
    path: String,
    name: String,
}

/// What is the same for all messages of one collection and kind.
pub(crate) struct Unwrapping {
    settings: Unwrap,
    table: Table,
    is_delete: bool,
    has_value: bool,
    schema_name: String,
    added: Vec<(String, Node)>,
    /// Of keys and of values.
    needs_schemas: (bool, bool),
}

impl Unwrap {
    pub fn read(format: &Section<'_>) -> Option<Self> {
        let unwrap = format.has("unwrap").then(|| format.section("unwrap"))?;
        let deletes = [
            ("drop", Deletes::Drop),
            ("tombstone", Deletes::Tombstone),
            ("delete_to_tombstone", Deletes::Tombstone),
            ("rewrite", Deletes::Rewrite),
            ("rewrite_with_tombstone", Deletes::RewriteWithTombstone),
        ];
        let references = |key, prefix_key| {
            let prefix = unwrap.text(prefix_key).unwrap_or_else(|| "__".to_owned());
            let reference = |entry: &String| {
                let (path, name) = entry
                    .split_once(':')
                    .map_or((&entry[..], entry.replace('.', "_")), |(path, name)| (path, name.to_owned()));
                Reference { path: path.trim().to_owned(), name: format!("{prefix}{}", name.trim()) }
            };
            unwrap.list(key).iter().map(reference).collect()
        };
        let delimiter = unwrap.text("delimiter").unwrap_or_else(|| "_".to_owned());
        Some(Self {
            deletes: unwrap.choice("deletes", &deletes).unwrap_or(Deletes::Tombstone),
            keeps_id_in_deletes: unwrap.flag("id_in_deletes").unwrap_or(false),
            fields: references("add_fields", "field_prefix"),
            headers: references("add_headers", "header_prefix"),
            delimiter: unwrap.flag("flatten").unwrap_or(false).then_some(delimiter),
            arrays_as_documents: unwrap
                .choice("arrays", &[("array", false), ("document", true)])
                .unwrap_or(false),
            names: NameAdjustment::read(&unwrap, "field_names"),
        })
    }

    pub fn drops(&self, kind: MessageKind) -> bool {
        match kind {
            MessageKind::Delete => self.deletes == Deletes::Drop,
            MessageKind::Tombstone => self.deletes != Deletes::RewriteWithTombstone,
            _ => false,
        }
    }

    /// Adds its headers to the `layout` of an envelope, and takes the place of the key and the value.
    pub fn apply(
        &self,
        envelope: &Envelope,
        (table, kind): (&Table, MessageKind),
        layout: &mut Layout,
    ) -> Result<Unwrapping> {
        if table.as_collection().is_none() {
            return Err(Error::stop("it is no collection of documents, so it cannot be unwrapped")
                .with_remedy("remove format.unwrap"));
        }
        let whole = match layout.value.take() {
            None => envelope.of_change(table, MessageKind::Delete, false)?.value,
            value => value,
        };
        let find = |reference: &Reference| Some((reference.name.clone(), reference.find(whole.as_ref()?)?));
        layout.headers.extend(self.headers.iter().filter_map(find));
        let added = self.fields.iter().map(|field| {
            find(field).ok_or_else(|| Error::stop(format!("its envelope has no field {} to add", field.path)))
        });
        let name = whole.as_ref().and_then(|whole| whole.schema.name.as_deref()).unwrap_or_default();
        let parts = name.strip_suffix(".Envelope").unwrap_or(name).split('.');
        let is_delete = kind == MessageKind::Delete;
        Ok(Unwrapping {
            settings: self.clone(),
            table: table.clone(),
            is_delete,
            has_value: kind != MessageKind::Tombstone && (!is_delete || self.rewrites()),
            schema_name: parts.map(|part| self.names.of_field(part)).collect::<Vec<_>>().join("."),
            added: added.collect::<Result<_>>()?,
            needs_schemas: (envelope.format.key.schema, envelope.format.value.schema),
        })
    }

    fn rewrites(&self) -> bool {
        matches!(self.deletes, Deletes::Rewrite | Deletes::RewriteWithTombstone)
    }
}

impl Reference {
    fn find(&self, envelope: &Node) -> Option<Node> {
        let within = |block: &str, name: &str| envelope.field(block)?.field(name);
        let node = match self.path.split_once('.') {
            Some((block, name)) => within(block, name),
            None => envelope
                .field(&self.path)
                .or_else(|| within("source", &self.path))
                .or_else(|| within("transaction", &self.path)),
        }?;
        // Debezium's stream leaves `snapshot` to its default, and this copy of the field has none.
        let is_default = node.schema.default.is_some() && matches!(node.content, Content::Constant(_));
        Some(Node::new(Schema { default: None, ..node.schema }, node.content).optional().only_if(!is_default))
    }
}

impl Unwrapping {
    /// The key and the value for the rows of an event.
    pub fn lay_out(
        &self,
        before: Option<Row<'_>>,
        after: Option<Row<'_>>,
    ) -> Result<(Node, Option<Node>), BadValue> {
        let (collection, row) = self.table.as_collection().zip(after.or(before)).ok_or(MALFORMED)?;
        let key = read(collection.key, row)?.ok_or(MALFORMED)?;
        let id = Document::new(&key)?.get("_id")?.ok_or(MALFORMED)?;
        let Unwrap { arrays_as_documents, names, .. } = self.settings;
        let typing =
            Typing { arrays_as_documents, names, needs_schema: self.needs_schemas.0, narrows_longs: true };
        let key_node = Node::structure([typing.field("null", "id", id)?]);
        if !self.has_value {
            return Ok((key_node, None));
        }
        let typing = Typing { needs_schema: self.needs_schemas.1, ..typing };
        let mut fields = match (read(collection.document, row)?, read(collection.update, row)?) {
            (Some(document), _) => {
                self.fields(Document::new(&document)?, Typing { narrows_longs: false, ..typing }, None)?
            }
            (None, Some(update)) => match Document::new(&update)?.get("updatedFields")? {
                Some(Bson::Document(updated)) => {
                    self.fields(updated, typing, self.settings.delimiter.as_deref())?
                }
                _ => Vec::new(),
            },
            (None, None) => Vec::new(),
        };
        let add_id = |fields: &mut Vec<(String, Node)>| {
            let field = typing.field(&self.schema_name, "_id", id)?;
            fields.extend(fields.iter().all(|(name, _)| *name != field.0).then_some(field));
            Ok(())
        };
        if !self.is_delete && row.cell(collection.document.cell) == Cell::Unknown {
            add_id(&mut fields)?;
        }
        if self.settings.rewrites() {
            fields.push(typing.field("", "__deleted", Bson::Bool(self.is_delete))?);
            if self.settings.keeps_id_in_deletes {
                add_id(&mut fields)?;
            }
        }
        Ok((key_node, Some(self.finish(fields)?)))
    }

    /// The paths of an update take `dot` in place of their dots.
    fn fields(
        &self,
        document: Document<'_>,
        typing: Typing,
        dot: Option<&str>,
    ) -> Result<Vec<(String, Node)>, BadValue> {
        let mut fields = Vec::new();
        for field in document.fields() {
            let field = field?;
            let name = String::from_utf8_lossy(field.name);
            let name = dot.map_or(name.clone(), |dot| name.replace('.', dot).into());
            fields.push(typing.field(&self.schema_name, &name, field.value()?)?);
        }
        Ok(fields)
    }

    fn finish(&self, mut fields: Vec<(String, Node)>) -> Result<Node, BadValue> {
        fields.extend(self.added.iter().cloned());
        if let Some(delimiter) = &self.settings.delimiter {
            for (name, node) in std::mem::take(&mut fields) {
                flatten(name, node, delimiter, &mut fields);
            }
        }
        let mut names: Vec<&str> = fields.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        if names.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(BadValue("two fields that would get the same name"));
        }
        Ok(Node::structure(fields).named(&self.schema_name, None))
    }
}

fn read<'a>(column: &Column, row: Row<'a>) -> Result<Option<std::borrow::Cow<'a, [u8]>>, BadValue> {
    let Cell::Value(wire) = row.cell(column.cell) else { return Ok(None) };
    Ok(if let Value::Document(bytes) = column.read(wire)? { Some(bytes) } else { None })
}

fn flatten(name: String, node: Node, delimiter: &str, fields: &mut Vec<(String, Node)>) {
    match node.content {
        Content::Struct(inner) => {
            inner.into_iter().for_each(|(part, node)| {
                flatten(format!("{name}{delimiter}{part}"), node, delimiter, fields)
            });
        }
        content => fields.push((name, Node::new(node.schema, content))),
    }
}
