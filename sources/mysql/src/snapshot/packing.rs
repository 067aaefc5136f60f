//! Packs the values of a query's row into the forms that the log has.

use logwake_core::{BadValue, Result};
use mysql_async::Value;

use crate::decode::temporal::{Civil, pack_time};
use crate::decode::{Charset, charset_of, json};
use crate::schema::{DataType, Kind};

const OTHER_TYPE: BadValue = BadValue("a value of another type than the table's, in the snapshot's query");

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Of(Kind),
    /// A label, which a cell has in UTF-8.
    Label(Charset),
    /// The table has no such column.
    Skipped,
}

impl Packing {
    pub fn of(ty: &DataType) -> Result<Self> {
        let is_label = matches!(ty.kind, Kind::Enum | Kind::Set) && !ty.is_binary();
        Ok(if is_label { Self::Label(charset_of(ty)?) } else { Self::Of(ty.kind) })
    }

    #[inline]
    pub fn pack(self, value: &Value, out: &mut Vec<u8>) -> Result<(), BadValue> {
        let kind = match (self, value) {
            (Self::Of(kind), _) => kind,
            (Self::Label(charset), Value::Bytes(label)) => {
                out.extend_from_slice(charset.decode(label)?.as_bytes());
                return Ok(());
            }
            (Self::Label(_), _) => return Err(OTHER_TYPE),
            (Self::Skipped, _) => return Ok(()),
        };
        match (kind, value) {
            (Kind::Json, Value::Bytes(text)) => json::write_compact(text, out),
            (Kind::Decimal, Value::Bytes(digits)) => out.extend_from_slice(without_fill(digits)?),
            (Kind::Float | Kind::Double | Kind::Year, Value::Bytes(_)) => return Err(OTHER_TYPE),
            (Kind::Date | Kind::Time | Kind::DateTime | Kind::Timestamp, Value::Bytes(_)) => {
                return Err(OTHER_TYPE);
            }
            (_, Value::Bytes(bytes)) if !kind.is_integer() => out.extend_from_slice(bytes),
            (_, Value::Int(number)) if kind.is_integer() => out.extend_from_slice(&number.to_le_bytes()),
            (_, Value::UInt(number)) if kind.is_integer() => out.extend_from_slice(&number.to_le_bytes()),
            (Kind::Year, Value::Int(0)) => out.push(0),
            (Kind::Year, Value::Int(year @ 1901..=2155)) => out.push((year - 1900) as u8),
            (Kind::Float, Value::Float(number)) => out.extend_from_slice(&number.to_le_bytes()),
            (Kind::Double, Value::Double(number)) => out.extend_from_slice(&number.to_le_bytes()),
            (Kind::Time, &Value::Time(is_negative, days, hour, minute, second, micros)) => {
                let hours = days.min(100) * 24 + u32::from(hour);
                pack_time(is_negative, (hours, minute, second), micros, out);
            }
            (_, &Value::Date(year, month, day, hour, minute, second, micros)) => {
                let civil = Civil { year, month, day, hour, minute, second, micros };
                match kind {
                    Kind::Date => civil.pack_date(out),
                    Kind::DateTime => civil.pack_date_time(out),
                    Kind::Timestamp => civil.pack_timestamp(out),
                    _ => return Err(OTHER_TYPE),
                }
            }
            _ => return Err(OTHER_TYPE),
        }
        Ok(())
    }
}

/// The digits without the zeros that `ZEROFILL` puts in front.
fn without_fill(mut digits: &[u8]) -> Result<&[u8], BadValue> {
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    if digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) {
        Ok(digits)
    } else {
        Err(OTHER_TYPE)
    }
}
