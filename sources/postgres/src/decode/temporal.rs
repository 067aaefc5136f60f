//! Dates and times in `DateStyle=ISO`, and intervals in `IntervalStyle=iso_8601`.

use logwake_core::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, days_of};
use logwake_core::{Interval, Value};

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let rest = self.0.strip_prefix(&[byte]);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// Up to `most` digits, and how many there were.
    #[inline]
    fn digits(&mut self, most: usize) -> Option<(i64, usize)> {
        let (mut number, mut count) = (0, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(count)
            && count < most
        {
            number = number * 10 + i64::from(digit - b'0');
            count += 1;
        }
        self.0 = &self.0[count..];
        (count > 0).then_some((number, count))
    }

    /// Two digits, after `separator`.
    #[inline]
    fn pair_after(&mut self, separator: u8) -> Option<i64> {
        let ([found, tens @ b'0'..=b'9', ones @ b'0'..=b'9'], rest) = self.0.split_first_chunk()? else {
            return None;
        };
        (*found == separator).then(|| {
            self.0 = rest;
            i64::from((tens - b'0') * 10 + (ones - b'0'))
        })
    }

    /// The microseconds of a fraction of a second, if one follows.
    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        if !self.take(b'.') {
            return Some(0);
        }
        let (fraction, count) = self.digits(6)?;
        Some(fraction * [0, 100_000, 10_000, 1000, 100, 10, 1][count])
    }

    #[inline]
    fn days(&mut self, is_bc: bool) -> Option<i64> {
        let (year, month, day) = (self.digits(7)?.0 as i32, self.pair_after(b'-')?, self.pair_after(b'-')?);
        let is_valid = (1..=12).contains(&month) && (1..=31).contains(&day);
        is_valid.then(|| days_of(if is_bc { 1 - year } else { year }, month as u8, day as u8))
    }

    #[inline]
    fn micros_of_day(&mut self) -> Option<i64> {
        let seconds = self.digits(2)?.0 * 3600 + self.pair_after(b':')? * 60 + self.pair_after(b':')?;
        Some(seconds * MICROS_PER_SECOND + self.fraction()?).filter(|micros| *micros <= MICROS_PER_DAY)
    }

    /// `+05`, `+05:30` or `+05:30:15`, in seconds.
    #[inline]
    fn offset(&mut self) -> Option<i64> {
        let (sign, hours) =
            self.pair_after(b'+').map(|hours| (1, hours)).or_else(|| Some((-1, self.pair_after(b'-')?)))?;
        Some(
            sign * (hours * 3600
                + self.pair_after(b':').unwrap_or(0) * 60
                + self.pair_after(b':').unwrap_or(0)),
        )
    }

    #[inline]
    fn end<T>(&self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

fn infinity(wire: &[u8]) -> Option<Value<'static>> {
    matches!(wire, b"infinity" | b"-infinity").then(|| Value::Infinity { negative: wire[0] == b'-' })
}

#[inline]
fn with_era(wire: &[u8]) -> (Scanner<'_>, bool) {
    wire.strip_suffix(b" BC").map_or((Scanner(wire), false), |wire| (Scanner(wire), true))
}

pub(super) fn date(wire: &[u8]) -> Option<Value<'static>> {
    let (mut text, is_bc) = with_era(wire);
    let Some(days) = text.days(is_bc) else { return infinity(wire) };
    text.end(Value::Date(days.try_into().ok()?))
}

pub(super) fn time(wire: &[u8]) -> Option<Value<'static>> {
    let mut text = Scanner(wire);
    let micros = text.micros_of_day()?;
    text.end(Value::Time(micros))
}

pub(super) fn zoned_time(wire: &[u8]) -> Option<Value<'static>> {
    let mut text = Scanner(wire);
    let value = Value::ZonedTime { micros: text.micros_of_day()?, offset_seconds: text.offset()? as i32 };
    text.end(value)
}

/// With or without a time zone.
pub(super) fn timestamp(wire: &[u8]) -> Option<Value<'static>> {
    let (mut text, is_bc) = with_era(wire);
    let Some(days) = text.days(is_bc) else { return infinity(wire) };
    text.take(b' ');
    let micros = text.micros_of_day()? - text.offset().unwrap_or(0) * MICROS_PER_SECOND;
    let days = (days + micros.div_euclid(MICROS_PER_DAY)).try_into().ok()?;
    text.end(Value::Timestamp { days, micros: micros.rem_euclid(MICROS_PER_DAY) })
}

/// `P1Y2M-3DT4H5M6.789S`, where each part has its own sign.
pub(super) fn interval(wire: &[u8]) -> Option<Value<'static>> {
    let mut text = Scanner(wire);
    if !text.take(b'P') {
        return infinity(wire);
    }
    let (mut months, mut days, mut micros, mut in_time) = (0_i128, 0_i128, 0_i128, false);
    while !text.0.is_empty() {
        in_time |= text.take(b'T');
        let sign = if text.take(b'-') { -1 } else { 1 };
        let (count, fraction) = (sign * i128::from(text.digits(18)?.0), sign * i128::from(text.fraction()?));
        let count_in_micros = count * i128::from(MICROS_PER_SECOND);
        match (text.0.split_off_first()?, in_time) {
            (b'Y', false) => months += count * 12,
            (b'M', false) => months += count,
            (b'D', false) => days += count,
            (b'H', true) => micros += count_in_micros * 3600,
            (b'M', true) => micros += count_in_micros * 60,
            (b'S', true) => micros += count_in_micros + fraction,
            _ => return None,
        }
    }
    let (months, days, micros) = (months.try_into().ok()?, days.try_into().ok()?, micros.try_into().ok()?);
    Some(Value::Interval(Interval { months, days, micros }))
}
