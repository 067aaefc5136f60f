//! An owned value in the form that a message gives it. Only steps that compute with values need one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use logwake_core::document::Bson;
use logwake_core::{BadValue, Value};
use num_bigint::BigInt;

use crate::json::{Extended, JsonWriter};
use crate::out::Out;
use crate::schema::{self, Schema};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Datum {
    #[default]
    Null,
    /// The log does not hold it, and the message leaves its field out.
    Absent,
    Bool(bool),
    Int(i64),
    Float32(f32),
    Float64(f64),
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// A document, or other JSON that is to stay as it is.
    Json(Vec<u8>),
    List(Vec<Datum>),
    /// A struct, or a map with keys of text.
    Struct(Vec<(String, Datum)>),
}

#[derive(Default)]
pub(crate) struct Builder {
    /// The lists and structs that are open, and the last whole value.
    open: Vec<Datum>,
    whole: Datum,
}

impl Datum {
    #[inline]
    pub fn build<E>(write: impl FnOnce(&mut Builder) -> Result<(), E>) -> Result<Self, E> {
        let mut builder = Builder::default();
        write(&mut builder).map(|()| builder.whole)
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Null | Self::Absent)
    }

    pub fn write(&self, out: &mut impl Out) {
        match self {
            Self::Null | Self::Absent => out.null(),
            Self::Bool(flag) => out.boolean(*flag),
            Self::Int(number) => out.integer(*number),
            Self::Float32(number) => out.float32(*number),
            Self::Float64(number) => out.float64(*number),
            Self::Number(digits) => out.number(digits),
            Self::Text(text) => out.text(text),
            Self::Bytes(bytes) => out.bytes(bytes),
            Self::Json(json) => out.json(json),
            Self::List(items) => {
                let mut list = out.list();
                items.iter().for_each(|item| item.write(list.item()));
            }
            Self::Struct(fields) => {
                let mut object = out.object();
                fields
                    .iter()
                    .filter(|(_, field)| *field != Self::Absent)
                    .for_each(|(name, field)| field.write(object.field(name)));
            }
        }
    }

    /// Text as it is, bytes in base64, and the rest as JSON.
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Bytes(bytes) => STANDARD.encode(bytes),
            Self::Json(json) => serde_json::from_slice::<String>(&json)
                .unwrap_or_else(|_| String::from_utf8_lossy(&json).into_owned()),
            other => {
                let mut json = Vec::new();
                other.write(&mut JsonWriter::plain(&mut json));
                String::from_utf8_lossy(&json).trim_matches('"').to_owned()
            }
        }
    }

    /// Like `into_text`, with Kafka Connect's logical types as its `Values` class prints them.
    pub fn into_text_of(self, schema: &Schema) -> String {
        const DAY: i64 = 86_400_000;
        let printed = |millis: i64| {
            let pattern = match millis {
                0..DAY => "%H:%M:%S%.3fZ",
                _ if millis % DAY == 0 => "%Y-%m-%d",
                _ => "%Y-%m-%dT%H:%M:%S%.3fZ",
            };
            chrono::DateTime::from_timestamp_millis(millis)
                .map_or_else(|| millis.to_string(), |time| time.naive_utc().format(pattern).to_string())
        };
        match self {
            Self::Int(days) if schema.is_named(schema::DATE) => printed(days.saturating_mul(DAY)),
            Self::Int(millis) if schema.is_named(schema::TIME) || schema.is_named(schema::TIMESTAMP) => {
                printed(millis)
            }
            other => other.digits(schema).unwrap_or_else(|| other.into_text()),
        }
    }

    /// Those of a Kafka Connect decimal.
    pub fn digits(&self, schema: &Schema) -> Option<String> {
        let (Self::Bytes(bytes), Some(scale)) = (self, schema.scale()) else { return None };
        let unscaled = BigInt::from_signed_bytes_be(bytes).to_string();
        let (sign, digits) = unscaled.split_at(unscaled.starts_with('-').into());
        let Ok(scale @ 1..) = usize::try_from(scale) else {
            return Some(format!("{unscaled}{}", "0".repeat(scale.unsigned_abs() as usize)));
        };
        let digits = format!("{digits:0>width$}", width = scale + 1);
        Some(format!("{sign}{}.{}", &digits[..digits.len() - scale], &digits[digits.len() - scale..]))
    }

    /// For the default of a schema, which is never more than a scalar.
    pub fn into_value(self) -> Option<Value<'static>> {
        Some(match self {
            Self::Bool(flag) => Value::Bool(flag),
            Self::Int(number) => Value::Int(number),
            Self::Float32(number) => Value::Float32(number),
            Self::Float64(number) => Value::Float64(number),
            Self::Text(text) => Value::text(text),
            _ => return None,
        })
    }
}

impl Builder {
    #[inline]
    pub fn put(&mut self, datum: Datum) {
        match self.open.last_mut() {
            Some(Datum::List(items)) => items.push(datum),
            Some(Datum::Struct(fields)) => {
                if let Some((_, field)) = fields.last_mut() {
                    *field = datum;
                }
            }
            _ => self.whole = datum,
        }
    }
}

impl Out for Builder {
    fn null(&mut self) {
        self.put(Datum::Null);
    }

    fn boolean(&mut self, flag: bool) {
        self.put(Datum::Bool(flag));
    }

    fn integer(&mut self, number: i64) {
        self.put(Datum::Int(number));
    }

    fn float32(&mut self, number: f32) {
        self.put(Datum::Float32(number));
    }

    fn float64(&mut self, number: f64) {
        self.put(Datum::Float64(number));
    }

    fn number(&mut self, digits: &str) {
        self.put(digits.parse().map_or_else(|_| Datum::Number(digits.to_owned()), Datum::Int));
    }

    fn text(&mut self, text: &str) {
        self.put(Datum::Text(text.to_owned()));
    }

    fn unescaped_text(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut text = Vec::with_capacity(32);
        write(&mut text);
        self.put(Datum::Text(String::from_utf8(text).unwrap_or_default()));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.put(Datum::Bytes(bytes.to_vec()));
    }

    fn json(&mut self, json: &[u8]) {
        self.put(Datum::Json(json.to_vec()));
    }

    fn bson(&mut self, value: Bson<'_>, style: Extended, as_text: bool) -> Result<(), BadValue> {
        let json = style.text(value)?;
        self.put(if as_text { Datum::Text(json) } else { Datum::Json(json.into_bytes()) });
        Ok(())
    }

    fn decimals_as_numbers(&self) -> bool {
        false
    }

    fn open(&mut self, is_list: bool) {
        self.open.push(if is_list { Datum::List(Vec::new()) } else { Datum::Struct(Vec::new()) });
    }

    fn next(&mut self, name: Option<&str>, _: bool) {
        if let (Some(name), Some(Datum::Struct(fields))) = (name, self.open.last_mut()) {
            fields.push((name.to_owned(), Datum::Null));
        }
    }

    fn close(&mut self, _: bool) {
        let container = self.open.pop().unwrap_or_default();
        self.put(container);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_of_json_is_its_text_without_the_escapes() {
        let text = |json: &str| Datum::Json(json.as_bytes().to_vec()).into_text();
        assert_eq!(text(r#""a\\b \"c\"""#), r#"a\b "c""#);
        assert_eq!(text(r#"{"$oid":"1"}"#), r#"{"$oid":"1"}"#);
    }
}
