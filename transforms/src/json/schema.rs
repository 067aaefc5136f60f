//! What is written from a schema alone: the schema itself, and the mark for an unchanged value.

use logwake_core::BadValue;
use md5::{Digest, Md5};

use super::JsonWriter;
use crate::schema::{Kind, Schema};

pub(super) fn write_schema(
    schema: &Schema,
    field: Option<&str>,
    out: &mut JsonWriter<'_>,
) -> Result<(), BadValue> {
    let mut object = out.object();
    object.field("type").text(match schema.kind {
        Kind::Boolean => "boolean",
        Kind::Int16 => "int16",
        Kind::Int32 => "int32",
        Kind::Int64 => "int64",
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        Kind::Text => "string",
        Kind::Bytes => "bytes",
        Kind::Array(_) => "array",
        Kind::Map { .. } => "map",
        Kind::Struct(_) => "struct",
    });
    match &schema.kind {
        Kind::Array(items) => write_schema(items, None, object.field("items"))?,
        Kind::Map { keys, values } => {
            write_schema(keys, None, object.field("keys"))?;
            write_schema(values, None, object.field("values"))?;
        }
        Kind::Struct(fields) => {
            let mut list = object.field("fields").list();
            for (name, schema) in fields {
                write_schema(schema, Some(name), list.item())?;
            }
        }
        _ => {}
    }
    object.field("optional").boolean(schema.optional);
    if let Some(name) = &schema.name {
        object.field("name").text(name);
    }
    if let Some(version) = schema.version {
        object.field("version").integer(version.into());
    }
    if let Some(doc) = schema.doc {
        object.field("doc").text(doc);
    }
    if !schema.parameters.is_empty() {
        let mut parameters = object.field("parameters").object();
        for (name, value) in &schema.parameters {
            parameters.field(name).text(value);
        }
    }
    if let Some((representation, value)) = &schema.default {
        representation.write(value, object.field("default"))?;
    }
    if let Some(field) = field {
        object.field("field").text(field);
    }
    Ok(())
}

/// Writes `mark` so that it fits `schema`, and never as a null that could pass for a real one.
pub(super) fn write_placeholder(schema: &Schema, mark: &[u8], out: &mut JsonWriter<'_>) {
    let text = String::from_utf8_lossy(mark);
    match &schema.kind {
        Kind::Text => out.text(&text),
        Kind::Bytes => out.bytes(mark),
        Kind::Boolean => out.boolean(false),
        Kind::Int16 | Kind::Int32 | Kind::Int64 => out.integer(0),
        Kind::Float32 | Kind::Float64 => out.float(0.0),
        Kind::Array(items) => write_placeholder_items(items, mark, out),
        Kind::Map { keys, .. } if matches!(keys.kind, Kind::Text) => out.object().field(&text).text(&text),
        Kind::Map { values, .. } => {
            let mut pairs = out.list();
            for (index, byte) in (1..).zip(mark) {
                let mut pair = pairs.item().list();
                pair.item().integer(index);
                write_byte(values, *byte, pair.item());
            }
        }
        Kind::Struct(fields) => {
            let mut object = out.object();
            for (name, schema) in fields {
                write_placeholder(schema, mark, object.field(name));
            }
        }
    }
}

fn write_placeholder_items(items: &Schema, mark: &[u8], out: &mut JsonWriter<'_>) {
    let mut list = out.list();
    match items.kind {
        Kind::Text if items.name.as_deref() == Some("io.debezium.data.Uuid") => {
            let uuid = uuid::Builder::from_md5_bytes(Md5::digest(mark).into()).into_uuid();
            list.item().text(&uuid.to_string());
        }
        Kind::Boolean | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float32 | Kind::Float64 => {
            mark.iter().for_each(|byte| write_byte(items, *byte, list.item()));
        }
        _ => write_placeholder(items, mark, list.item()),
    }
}

fn write_byte(schema: &Schema, byte: u8, out: &mut JsonWriter<'_>) {
    let signed = byte.cast_signed();
    match schema.kind {
        Kind::Boolean => out.boolean(byte & 1 == 1),
        Kind::Float32 | Kind::Float64 => out.float(f64::from(signed)),
        _ => out.integer(signed.into()),
    }
}
