use std::borrow::Cow;

use logwake_core::{BadValue, Value, ValueReader};

use super::{MALFORMED, Reader, quoted};

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

/// Reads `{1,NULL,"a b"}`. Bounds in front, as in `[0:1]={1,2}`, are dropped.
pub(super) fn read<'a>(wire: &'a [u8], item: &Reader, delimiter: u8) -> Result<Value<'a>, BadValue> {
    let start = if wire.starts_with(b"[") { memchr::memchr(b'=', wire).ok_or(MALFORMED)? + 1 } else { 0 };
    let mut rest = &wire[start..];
    let array = items(&mut rest, item, delimiter, 1)?;
    if rest.is_empty() { Ok(array) } else { Err(MALFORMED) }
}

fn items<'a>(rest: &mut &'a [u8], item: &Reader, delimiter: u8, depth: usize) -> Result<Value<'a>, BadValue> {
    *rest = rest.strip_prefix(b"{").filter(|_| depth <= MAX_DIMENSIONS).ok_or(MALFORMED)?;
    let mut values = Vec::new();
    loop {
        if let Some(after) = rest.strip_prefix(b"}") {
            *rest = after;
            return Ok(Value::Array(values));
        }
        if !values.is_empty() {
            *rest = rest.strip_prefix(&[delimiter]).ok_or(MALFORMED)?;
        }
        values.push(match rest.first() {
            Some(b'{') => items(rest, item, delimiter, depth + 1)?,
            Some(b'"') => match quoted(rest).ok_or(MALFORMED)? {
                Cow::Borrowed(wire) => item.read(wire)?,
                Cow::Owned(wire) => item.read(&wire)?.into_owned(),
            },
            _ => {
                let (wire, after) = rest.split_at(memchr::memchr2(delimiter, b'}', rest).ok_or(MALFORMED)?);
                *rest = after;
                if wire == b"NULL" { Value::Null } else { item.read(wire)? }
            }
        });
    }
}
