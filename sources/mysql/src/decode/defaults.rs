//! A column's default as a value, for formats that write a schema.

use logwake_core::calendar::MICROS_PER_SECOND;
use logwake_core::{ColumnDefault, Value};

use super::temporal::Civil;
use super::{Reader, big_endian, bits};
use crate::schema::{Column, DataType, Kind, Literal, same_name};

/// As in Debezium, an expression is no default, and the current time or a zero date is the epoch.
pub(super) fn default_of(column: &Column, reader: Reader) -> Option<ColumnDefault> {
    let ty = &column.ty;
    let value = match (column.default.as_ref()?, reader) {
        (Literal::Expression, _) => None,
        (Literal::Now, _) => {
            return (ty.kind != Kind::Timestamp || !column.is_nullable).then_some(ColumnDefault::Computed);
        }
        (Literal::Bytes(bytes), Reader::Bytes) => Some(padded(bytes, ty)),
        (Literal::Bytes(bytes), Reader::Text(_)) => of_text(str::from_utf8(bytes).ok()?, ty, reader),
        (Literal::Bytes(bytes), _) => of_text(&big_endian(bytes)?.to_string(), ty, reader),
        (Literal::Text(text), Reader::Bits { length }) => Some(bits(big_endian(text.as_bytes())?, length)),
        (Literal::Text(text), _) => of_text(text, ty, reader),
        (Literal::Number(text), _) => of_text(&text.replace("true", "1").replace("false", "0"), ty, reader),
    };
    match value? {
        Value::InvalidDate(_) => (!column.is_nullable).then_some(ColumnDefault::Computed),
        value => Some(ColumnDefault::Constant(value)),
    }
}

fn padded(bytes: &[u8], ty: &DataType) -> Value<'static> {
    let length = if ty.kind == Kind::Char { ty.length.unwrap_or(1).min(255) as usize } else { 0 };
    let mut bytes = bytes.to_vec();
    bytes.resize(length.max(bytes.len()), 0);
    Value::Bytes(bytes.into())
}

fn of_text(text: &str, ty: &DataType, reader: Reader) -> Option<Value<'static>> {
    let number = text.trim();
    Some(match reader {
        Reader::Signed | Reader::Unsigned | Reader::Year => Value::Int(rounded(number, 0)?.parse().ok()?),
        Reader::Unsigned64 => Value::UInt(rounded(number, 0)?.parse().ok()?),
        Reader::Float32 => Value::Float32(number.parse().ok()?),
        Reader::WidenedFloat | Reader::Float64 => Value::Float64(number.parse().ok()?),
        Reader::Decimal => Value::Decimal(rounded(number, ty.scale.unwrap_or(0).min(38) as usize)?.into()),
        Reader::Bits { length } => bits(number.parse().ok()?, length),
        Reader::Date => civil(number)?.to_date(),
        Reader::DateTime | Reader::Timestamp => civil(number)?.to_timestamp(),
        Reader::Time => Value::Duration(duration(number)?),
        Reader::Text(_) => {
            Value::text(ty.labels.iter().find(|label| same_name(label, text)).map_or(text, String::as_str))
        }
        Reader::Bytes => padded(text.as_bytes(), ty),
        Reader::Point | Reader::Geometry | Reader::Vector => return None,
    })
}

/// The number with `scale` digits after its point, rounded half away from zero.
fn rounded(number: &str, scale: usize) -> Option<String> {
    let (sign, size) =
        number.strip_prefix('-').map_or(("", number.trim_start_matches('+')), |size| ("-", size));
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let digits = format!("0{whole}{fraction:0<width$.width$}", width = scale + 1);
    let size = digits.parse::<u128>().ok()?.checked_add(5)? / 10;
    let digits = format!("{size:0width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }))
}

/// The whole numbers of a date or a time, and its microseconds.
fn parts(text: &str) -> Option<(Vec<u16>, u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let numbers =
        whole.split(['-', '/', ':', ' ', 'T']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    Some((numbers, format!("{fraction:0<6.6}").parse().ok()?))
}

fn civil(text: &str) -> Option<Civil> {
    let (numbers, micros) = parts(text)?;
    let field = |at: usize| numbers.get(at).map_or(Some(0), |number| u8::try_from(*number).ok());
    let (month, day, hour, minute, second) = (field(1)?, field(2)?, field(3)?, field(4)?, field(5)?);
    Some(Civil { year: *numbers.first()?, month, day, hour, minute, second, micros })
}

fn duration(text: &str) -> Option<i64> {
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    let (numbers, micros) = parts(size).filter(|(numbers, _)| numbers.len() > 1 || numbers == &[0])?;
    let seconds: i64 =
        numbers.iter().zip([3600, 60, 1]).map(|(number, unit)| i64::from(*number) * unit).sum();
    Some(sign * (seconds * MICROS_PER_SECOND + i64::from(micros)))
}
