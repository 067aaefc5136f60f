//! The log's forms of dates and times. A fraction of a second takes up to three bytes.

use std::fmt;

use logwake_core::Value;
use logwake_core::calendar::{MICROS_PER_SECOND, date_of, days_of};

use super::{big_endian, little_endian};

const SECONDS_PER_DAY: i64 = 86_400;
const DATE_TIME_SIGN: u64 = 1 << 39;

/// A date and a time as written, which need not be in the calendar (MY14).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Civil {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

impl Civil {
    #[inline]
    fn days(self) -> Option<i32> {
        let Self { year, month, day, .. } = self;
        if !(1..=12).contains(&month) || day == 0 {
            return None;
        }
        let days = days_of(year.into(), month, day) as i32;
        (day <= 28 || date_of(days).2 == day).then_some(days)
    }

    fn second_of_day(self) -> i64 {
        i64::from(self.hour) * 3600 + i64::from(self.minute) * 60 + i64::from(self.second)
    }

    pub fn date_text(self) -> String {
        format!("{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }

    pub fn to_date(self) -> Value<'static> {
        self.days().map_or_else(|| Value::InvalidDate(self.date_text()), Value::Date)
    }

    #[inline]
    pub fn to_timestamp(self) -> Value<'static> {
        let Some(days) = self.days() else {
            let text = self.to_string().replace(' ', "T");
            return Value::InvalidDate(text.trim_end_matches('0').trim_end_matches('.').to_owned());
        };
        Value::Timestamp { days, micros: self.second_of_day() * MICROS_PER_SECOND + i64::from(self.micros) }
    }

    /// From the 39 bits that `DATETIME` and binary JSON share.
    #[inline]
    pub fn of_bits(bits: u64, micros: u32) -> Self {
        let (months, field) = (bits >> 22 & 0x1_ffff, |shift: u32, mask: u8| (bits >> shift) as u8 & mask);
        Self {
            year: (months / 13) as u16,
            month: (months % 13) as u8,
            day: field(17, 31),
            hour: field(12, 31),
            minute: field(6, 63),
            second: field(0, 63),
            micros,
        }
    }

    pub fn pack_date(self, out: &mut Vec<u8>) {
        let bits = u32::from(self.year) << 9 | u32::from(self.month) << 5 | u32::from(self.day);
        out.extend_from_slice(&bits.to_le_bytes()[..3]);
    }

    pub fn pack_date_time(self, out: &mut Vec<u8>) {
        let date = (u64::from(self.year) * 13 + u64::from(self.month)) << 5 | u64::from(self.day);
        let bits = DATE_TIME_SIGN | date << 17 | clock_bits(self.hour.into(), self.minute, self.second);
        out.extend_from_slice(&(bits << 24 | u64::from(self.micros)).to_be_bytes());
    }

    /// It is in UTC.
    pub fn pack_timestamp(self, out: &mut Vec<u8>) {
        let seconds = self.days().map_or(0, |days| i64::from(days) * SECONDS_PER_DAY + self.second_of_day());
        out.extend_from_slice(&(seconds << 24 | i64::from(self.micros)).to_be_bytes()[1..]);
    }
}

impl fmt::Display for Civil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:02}:{:02}:{:02}.{:06}",
            self.date_text(),
            self.hour,
            self.minute,
            self.second,
            self.micros
        )
    }
}

fn clock_bits(hours: u32, minute: u8, second: u8) -> u64 {
    u64::from(hours) << 12 | u64::from(minute) << 6 | u64::from(second)
}

pub(crate) fn pack_time(
    is_negative: bool,
    (hours, minute, second): (u32, u8, u8),
    micros: u32,
    out: &mut Vec<u8>,
) {
    let size = (clock_bits(hours, minute, second) << 24 | u64::from(micros)).cast_signed();
    out.extend_from_slice(&((1 << 47) + if is_negative { -size } else { size }).to_be_bytes()[2..]);
}

/// The microseconds of a fraction that is stored in `width` bytes.
#[inline]
fn micros_of(fraction: u64, width: usize) -> Option<u32> {
    let unit = [0, 10_000, 100, 1].get(width)?;
    Some(fraction * unit).filter(|micros| *micros < 1_000_000).map(|micros| micros as u32)
}

#[inline]
fn split(wire: &[u8], whole_bytes: usize) -> Option<(u64, u32)> {
    let (whole, fraction) = wire.split_at_checked(whole_bytes)?;
    Some((big_endian(whole)?, micros_of(big_endian(fraction)?, fraction.len())?))
}

pub(super) fn date(wire: &[u8]) -> Option<Value<'static>> {
    let bits = little_endian(wire).filter(|_| wire.len() == 3)?;
    let (year, month, day) = ((bits >> 9) as u16, (bits >> 5) as u8 & 15, bits as u8 & 31);
    Some(Civil { year, month, day, ..Civil::default() }.to_date())
}

pub(super) fn time(wire: &[u8]) -> Option<Value<'static>> {
    let width = wire.len().checked_sub(3).filter(|width| *width <= 3)?;
    let signed = big_endian(wire)?.cast_signed() - (1 << (8 * wire.len() - 1));
    let (bits, fraction) = (signed.abs() >> (8 * width), signed.unsigned_abs() & ((1 << (8 * width)) - 1));
    let seconds = (bits >> 12) * 3600 + (bits >> 6 & 63) * 60 + (bits & 63);
    Some(Value::Duration(
        signed.signum() * (seconds * MICROS_PER_SECOND + i64::from(micros_of(fraction, width)?)),
    ))
}

#[inline]
pub(super) fn date_time(wire: &[u8]) -> Option<Value<'static>> {
    let (bits, micros) = split(wire, 5).filter(|(bits, _)| bits & DATE_TIME_SIGN != 0)?;
    let civil = Civil::of_bits(bits, micros);
    (civil.hour < 24 && civil.minute < 60 && civil.second < 60).then(|| civil.to_timestamp())
}

#[inline]
pub(super) fn timestamp(wire: &[u8]) -> Option<Value<'static>> {
    Some(match split(wire, 4)? {
        (0, 0) => Civil::default().to_timestamp(),
        (seconds, micros) => Value::Timestamp {
            days: (seconds.cast_signed() / SECONDS_PER_DAY) as i32,
            micros: seconds.cast_signed() % SECONDS_PER_DAY * MICROS_PER_SECOND + i64::from(micros),
        },
    })
}
