//! Drops and renames the fields of documents, in whole ones and in the description of an update.

use std::sync::Arc;

use logwake_core::document::{Bson, Document, Field, MAX_DEPTH, TOO_DEEP};
use logwake_core::{
    BadValue, DocumentKind, Error, Patterns, Result, Table, TableName, Type, Value, ValueReader,
};

const TAKEN: BadValue =
    BadValue("a field that already has the name which a rename step gives to another; choose another name");

type Outcome<T = ()> = Result<T, BadValue>;

/// The paths that `entry`, which is `DATABASE.COLLECTION.PATH`, names in this collection. There may be
/// several, since a collection's name may have dots too.
pub(super) fn paths_in(entry: &str, collection: &TableName) -> Result<Vec<Vec<String>>> {
    let refusal = || {
        Error::stop(format!("{entry} does not name a field of documents"))
            .with_remedy("write DATABASE.COLLECTION.PATH, with * only in the first two")
    };
    if entry.starts_with('/') || entry.matches('.').count() < 2 {
        return Err(refusal());
    }
    let mut paths = Vec::new();
    for (end, _) in entry.match_indices('.').skip(1) {
        if Patterns::new([&entry[..end]])?.matches(&collection.to_string())? {
            let path: Vec<String> = entry[end + 1..].split('.').map(str::to_owned).collect();
            if path.iter().any(|part| part.is_empty() || part.contains('*')) {
                return Err(refusal());
            }
            paths.push(path);
        }
    }
    Ok(paths)
}

/// Gives the field that `entry` names a new name, or drops it. The key stays as it is.
pub(super) fn edit(table: &mut Table, entry: &str, new_name: Option<&str>) -> Result<()> {
    for path in paths_in(entry, &table.name)? {
        for column in &mut table.columns {
            if let Type::Document(kind @ (DocumentKind::Whole | DocumentKind::Update)) = column.ty {
                let (inner, path) = (column.reader.clone(), path.clone());
                column.reader = Arc::new(Edit { inner, kind, path, new_name: new_name.map(str::to_owned) });
            }
        }
    }
    Ok(())
}

struct Edit {
    inner: Arc<dyn ValueReader>,
    kind: DocumentKind,
    path: Vec<String>,
    new_name: Option<String>,
}

/// What an edit means for a dotted path of an update.
enum Relation {
    Apart,
    /// The edited field is within its value, after this many parts of the edit's path.
    Above(usize),
    /// It is the edited field, or within that. A rename gives it this path.
    Edited(Option<Vec<u8>>),
}

impl ValueReader for Edit {
    fn read<'a>(&self, wire: &'a [u8]) -> Outcome<Value<'a>> {
        let value = self.inner.read(wire)?;
        let Value::Document(bytes) = &value else { return Ok(value) };
        let (document, mut out) = (Document::new(bytes)?, Vec::with_capacity(bytes.len() + 32));
        match self.kind {
            DocumentKind::Update => Document::write(&mut out, |out| self.update(document, out))?,
            _ => self.document(document, (0, 1), &mut out)?,
        }
        Ok(Value::Document(out.into()))
    }
}

impl Edit {
    /// A renamed field moves to the end, as in Debezium.
    fn document(&self, document: Document<'_>, (part, depth): (usize, usize), out: &mut Vec<u8>) -> Outcome {
        Document::write(out, |out| {
            let mut moved = Vec::new();
            for field in document.fields() {
                match field? {
                    field if field.name != self.path[part].as_bytes() => field.write(out),
                    field if part + 1 < self.path.len() => self.within(field, (part + 1, depth), out)?,
                    field => {
                        moved.extend(self.new_name.as_ref().map(|name| (name.as_bytes().to_vec(), field)))
                    }
                }
            }
            append(moved, document, out)
        })
    }

    /// A path goes through arrays, to each of their items.
    fn within(&self, field: Field<'_>, (part, depth): (usize, usize), out: &mut Vec<u8>) -> Outcome {
        match field.value()? {
            _ if depth >= MAX_DEPTH => return Err(TOO_DEEP),
            Bson::Document(document) => {
                field.write_name(out);
                self.document(document, (part, depth + 1), out)?;
            }
            Bson::Array(items) => {
                field.write_name(out);
                Document::write(out, |out| {
                    items.fields().try_for_each(|item| self.item(item?, (part, depth + 1), out))
                })?;
            }
            _ => field.write(out),
        }
        Ok(())
    }

    /// A number in the path names that item of an array. Dropped, it is null, so that the others keep their places.
    fn item(&self, item: Field<'_>, (part, depth): (usize, usize), out: &mut Vec<u8>) -> Outcome {
        match item.name == self.path[part].as_bytes() {
            false => return self.within(item, (part, depth), out),
            true if part + 1 < self.path.len() => return self.within(item, (part + 1, depth), out),
            true if self.new_name.is_none() => item.emptied().write(out),
            true => item.write(out),
        }
        Ok(())
    }

    fn update(&self, description: Document<'_>, out: &mut Vec<u8>) -> Outcome {
        for field in description.fields() {
            let field = field?;
            match (field.name, field.value()?) {
                (b"updatedFields", Bson::Document(updated)) => {
                    field.write_name(out);
                    Document::write(out, |out| self.updated_fields(updated, out))?;
                }
                (b"removedFields" | b"truncatedArrays", Bson::Array(items)) => {
                    field.write_name(out);
                    Document::write(out, |out| self.paths(items, out))?;
                }
                // The rest would name fields as they were.
                _ => {}
            }
        }
        Ok(())
    }

    fn updated_fields(&self, updated: Document<'_>, out: &mut Vec<u8>) -> Outcome {
        let mut moved = Vec::new();
        for field in updated.fields() {
            let field = field?;
            match self.relation(field.name) {
                Relation::Apart => field.write(out),
                Relation::Above(part) => self.within(field, (part, 1), out)?,
                Relation::Edited(path) => moved.extend(path.map(|path| (path, field))),
            }
        }
        append(moved, updated, out)
    }

    /// Its items are paths, or documents with one as `field`.
    fn paths(&self, items: Document<'_>, out: &mut Vec<u8>) -> Outcome {
        let edited = |path: &[u8]| match self.relation(path) {
            Relation::Edited(path) => path,
            _ => Some(path.to_vec()),
        };
        let mut kept = 0_usize;
        for item in items.fields() {
            let (item, index, start) = (item?, kept.to_string(), out.len());
            match item.value()? {
                Bson::Text(path) => {
                    edited(path).iter().for_each(|path| Field::write_text(index.as_bytes(), path, out))
                }
                Bson::Document(array) => {
                    if let (Some(Bson::Text(path)), Some(size)) =
                        (array.get("field")?, array.field("newSize")?)
                        && let Some(path) = edited(path)
                    {
                        item.named(index.as_bytes()).write_name(out);
                        Document::write(out, |out| {
                            Field::write_text(b"field", &path, out);
                            size.write(out);
                        });
                    }
                }
                _ => {}
            }
            kept += usize::from(out.len() > start);
        }
        Ok(())
    }

    fn relation(&self, dotted: &[u8]) -> Relation {
        let mut parts: Vec<&[u8]> = dotted.split(|byte| *byte == b'.').collect();
        let mut matched = 0;
        for index in 0..parts.len() {
            let is_index = index > 0 && parts[index].iter().all(u8::is_ascii_digit);
            if parts[index] == self.path[matched].as_bytes() {
                matched += 1;
            } else if !is_index {
                return Relation::Apart;
            }
            if matched == self.path.len() {
                return Relation::Edited(self.new_name.as_ref().map(|name| {
                    parts[index] = name.as_bytes();
                    parts.join(&b'.')
                }));
            }
        }
        Relation::Above(matched)
    }
}

fn append(moved: Vec<(Vec<u8>, Field<'_>)>, original: Document<'_>, out: &mut Vec<u8>) -> Outcome {
    for (name, field) in moved {
        if name != field.name && original.fields().flatten().any(|other| other.name == name) {
            return Err(TAKEN);
        }
        field.named(&name).write(out);
    }
    Ok(())
}
