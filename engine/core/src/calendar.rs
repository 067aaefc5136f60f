//! Proleptic Gregorian dates. PostgreSQL's years reach into the millions, past any date library's.

use std::time::{SystemTime, UNIX_EPOCH};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

const DAYS_PER_400_YEARS: i64 = 146_097;
/// Counting from 0000-03-01 puts the leap day at the end of each year.
const MARCH_OF_YEAR_0_TO_EPOCH: i64 = 719_468;

/// Days since 1970-01-01. The year before 1 is 0.
#[inline]
pub fn days_of(year: i32, month: u8, day: u8) -> i64 {
    let year = i64::from(year) - i64::from(month <= 2);
    let month_from_march = (i64::from(month) + 9) % 12;
    let day_of_year = (153 * month_from_march + 2) / 5 + i64::from(day) - 1;
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + day_of_year - MARCH_OF_YEAR_0_TO_EPOCH
}

/// The year, month and day of a number of days since 1970-01-01.
#[inline]
pub fn date_of(days: i32) -> (i32, u8, u8) {
    let days = i64::from(days) + MARCH_OF_YEAR_0_TO_EPOCH;
    let quarter_days = 4 * days + 3;
    let century = quarter_days.div_euclid(DAYS_PER_400_YEARS);
    let in_century = quarter_days.rem_euclid(DAYS_PER_400_YEARS) | 3;
    let day_of_year = in_century % 1461 / 4;
    let month_from_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month_from_march + 2) / 5 + 1;
    let month = (month_from_march + 2) % 12 + 1;
    let year = century * 100 + in_century / 1461 + i64::from(month <= 2);
    (year as i32, month as u8, day as u8)
}

/// The wall clock, in nanoseconds since 1970.
pub fn now_nanos() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// The wall clock, in microseconds since 1970.
pub fn now_micros() -> i64 {
    now_nanos() / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_dates_have_their_day_numbers() {
        assert_eq!(days_of(1970, 1, 1), 0);
        assert_eq!(days_of(2024, 2, 29), 19_782);
        assert_eq!(days_of(1, 1, 1), -719_162);
        assert_eq!(days_of(12_345, 6, 7), 3_789_548);
    }

    #[test]
    fn every_day_number_survives_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let days = random.i32(..);
            let (year, month, day) = date_of(days);
            assert!((1..=12).contains(&month) && (1..=31).contains(&day));
            assert_eq!(days_of(year, month, day), i64::from(days));
        }
    }
}
