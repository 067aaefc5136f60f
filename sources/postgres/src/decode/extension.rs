//! hstore, points, PostGIS and pgvector.

use std::str::FromStr;

use logwake_core::Value;

use super::{quoted, text};

/// `"a"=>"1", "b"=>NULL`
pub(super) fn hstore(mut rest: &[u8]) -> Option<Value<'static>> {
    let string = |rest: &mut &[u8]| String::from_utf8(quoted(rest)?.into_owned()).ok();
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let key = string(&mut rest)?;
        rest = rest.strip_prefix(b"=>")?;
        let value = match rest.strip_prefix(b"NULL") {
            Some(after) => {
                rest = after;
                None
            }
            None => Some(string(&mut rest)?),
        };
        entries.push((key, value));
        rest = rest.strip_prefix(b", ").unwrap_or(rest);
    }
    Some(Value::Map(entries))
}

/// `(1.5,-2)`
pub(super) fn point(wire: &[u8]) -> Option<Value<'static>> {
    let (x, y) = text(wire)?.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    Some(Value::Point { x: x.parse().ok()?, y: y.parse().ok()?, srid: None })
}

/// Extended well-known binary in hexadecimal: a byte order, a type with flags, and maybe an SRID.
pub(super) fn geometry(wire: &[u8]) -> Option<Value<'static>> {
    const HAS_SRID: u32 = 0x2000_0000;
    let wkb = hex::decode(wire).ok()?;
    let word = |start: usize| {
        let bytes = *wkb.get(start..)?.first_chunk()?;
        Some(if wkb[0] == 0 { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    };
    let srid = if word(1)? & HAS_SRID == 0 { None } else { Some(word(5)?.cast_signed()) };
    Some(Value::Geometry { wkb, srid })
}

/// `[1,0.5]`
pub(super) fn vector<F: FromStr>(wire: &[u8], value: fn(F) -> Value<'static>) -> Option<Value<'static>> {
    let items = text(wire)?.strip_prefix('[')?.strip_suffix(']')?.split_terminator(',');
    items.map(|item| item.parse().ok().map(value)).collect::<Option<_>>().map(Value::Array)
}

/// `{1:0.5,4:2}/5`
pub(super) fn sparse_vector(wire: &[u8]) -> Option<Value<'static>> {
    let (entries, dimensions) = text(wire)?.strip_prefix('{')?.split_once("}/")?;
    let entry = |entry: &str| {
        let (index, number) = entry.split_once(':')?;
        Some((index.parse().ok()?, number.parse().ok()?))
    };
    let entries = entries.split_terminator(',').map(entry).collect::<Option<_>>()?;
    Some(Value::SparseVector { dimensions: dimensions.parse().ok()?, entries })
}
