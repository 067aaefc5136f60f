//! Values. A cell holds the log's bytes, or text for the types whose bytes need more than the
//! cell to be read. A snapshot packs its values into the same forms.

mod charset;
pub(crate) mod decimal;
mod defaults;
pub(crate) mod json;
pub(crate) mod json_diff;
mod model;
pub(crate) mod temporal;
#[cfg(test)]
mod tests;

use logwake_core::{BadValue, Value, ValueReader};

pub(crate) use self::charset::Charset;
pub(crate) use self::model::{charset_of, model};

pub(crate) const MALFORMED: BadValue = BadValue("a value that is not in MySQL's format for its type");

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reader {
    /// Integers are little-endian, of up to eight bytes.
    Signed,
    Unsigned,
    Unsigned64,
    Float32,
    /// Debezium gives a `FLOAT(m,d)` as a double.
    WidenedFloat,
    Float64,
    Decimal,
    Bits {
        length: u32,
    },
    Year,
    Date,
    Time,
    DateTime,
    Timestamp,
    Text(Charset),
    Bytes,
    Point,
    Geometry,
    Vector,
}

impl ValueReader for Reader {
    fn read<'a>(&self, wire: &'a [u8]) -> Result<Value<'a>, BadValue> {
        let value = match *self {
            Self::Text(charset) => return charset.decode(wire).map(Value::Text),
            Self::Signed => little_endian(wire).map(|number| {
                let spare_bits = 64 - 8 * wire.len();
                Value::Int((number << spare_bits).cast_signed() >> spare_bits)
            }),
            Self::Unsigned => little_endian(wire).and_then(|number| number.try_into().ok()).map(Value::Int),
            Self::Unsigned64 => little_endian(wire).map(Value::UInt),
            Self::Float32 => float(wire).map(Value::Float32),
            Self::WidenedFloat => float(wire).map(|float| Value::Float64(float.into())),
            Self::Float64 => double(wire).map(Value::Float64),
            Self::Decimal => str::from_utf8(wire).ok().map(|digits| Value::Decimal(digits.into())),
            Self::Bits { length } => big_endian(wire).map(|number| bits(number, length)),
            Self::Year => match *wire {
                [0] => Some(Value::Int(0)),
                [since_1900] => Some(Value::Int(1900 + i64::from(since_1900))),
                _ => None,
            },
            Self::Date => temporal::date(wire),
            Self::Time => temporal::time(wire),
            Self::DateTime => temporal::date_time(wire),
            Self::Timestamp => temporal::timestamp(wire),
            Self::Bytes => Some(Value::Bytes(wire.into())),
            Self::Point | Self::Geometry if wire.is_empty() => Some(Value::Null),
            Self::Point => point(wire),
            Self::Geometry => located(wire).map(|(srid, wkb)| Value::Geometry { wkb: wkb.to_vec(), srid }),
            Self::Vector => wire
                .chunks(4)
                .map(|item| float(item).map(Value::Float32))
                .collect::<Option<_>>()
                .map(Value::Array),
        };
        value.ok_or(MALFORMED)
    }
}

#[inline]
pub(crate) fn little_endian(bytes: &[u8]) -> Option<u64> {
    (1..=8)
        .contains(&bytes.len())
        .then(|| bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
}

#[inline]
pub(crate) fn big_endian(bytes: &[u8]) -> Option<u64> {
    (bytes.len() <= 8).then(|| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn float(wire: &[u8]) -> Option<f32> {
    wire.try_into().ok().map(f32::from_le_bytes)
}

fn double(wire: &[u8]) -> Option<f64> {
    wire.try_into().ok().map(f64::from_le_bytes)
}

fn bits(number: u64, length: u32) -> Value<'static> {
    Value::Bits(format!("{number:0width$b}", width = length as usize).into())
}

/// A geometry is its reference system, then well-known binary.
fn located(wire: &[u8]) -> Option<(Option<i32>, &[u8])> {
    let (srid, wkb) = wire.split_first_chunk()?;
    Some((Some(i32::from_le_bytes(*srid)).filter(|srid| *srid != 0), wkb))
}

fn point(wire: &[u8]) -> Option<Value<'static>> {
    let (srid, wkb) = located(wire)?;
    let (x, y) = wkb.strip_prefix(&[1, 1, 0, 0, 0])?.split_at_checked(8)?;
    Some(Value::Point { x: double(x)?, y: double(y)?, srid })
}
