use fastrand::Rng;
use logwake_core::calendar::{MICROS_PER_SECOND, days_of};
use logwake_core::{Value, ValueReader};

use super::temporal::{Civil, pack_time};
use super::{Charset, Reader, decimal, json, json_diff};

#[test]
fn packed_times_read_back_the_same() {
    let mut random = Rng::with_seed(14);
    for _ in 0..5000 {
        let (year, month, day) = (random.u16(1971..2038), random.u8(1..=12), random.u8(1..=28));
        let (hour, minute, second, micros) =
            (random.u8(..24), random.u8(..60), random.u8(..60), random.u32(..1_000_000));
        let civil = Civil { year, month, day, hour, minute, second, micros };
        let span = |hours: i64| {
            (hours * 3600 + i64::from(minute) * 60 + i64::from(second)) * MICROS_PER_SECOND
                + i64::from(micros)
        };
        let read = |reader: Reader, pack: &dyn Fn(&mut Vec<u8>)| {
            let mut wire = Vec::new();
            pack(&mut wire);
            reader.read(&wire).unwrap().into_owned()
        };
        let days = days_of(year.into(), month, day) as i32;
        let instant = Value::Timestamp { days, micros: span(hour.into()) };
        assert_eq!(read(Reader::Date, &|out| civil.pack_date(out)), Value::Date(days));
        assert_eq!(read(Reader::DateTime, &|out| civil.pack_date_time(out)), instant);
        assert_eq!(read(Reader::Timestamp, &|out| civil.pack_timestamp(out)), instant);
        let (hours, is_negative) = (random.u32(..839), random.bool());
        let duration =
            read(Reader::Time, &|out| pack_time(is_negative, (hours, minute, second), micros, out));
        assert_eq!(duration, Value::Duration(span(hours.into()) * if is_negative { -1 } else { 1 }));
    }
}

#[test]
fn no_bytes_make_a_reader_panic() {
    use Reader::*;
    let mut readers =
        vec![Signed, Unsigned, Unsigned64, Float32, Float64, Year, Date, Time, DateTime, Timestamp];
    readers.extend([Bits { length: 9 }, Point, Geometry, Vector]);
    readers.extend(
        ["utf32", "ucs2", "sjis", "ujis", "gb18030", "big5", "latin5"]
            .map(|name| Text(Charset::named(name).unwrap())),
    );
    let (mut random, mut documents) = (Rng::with_seed(15), 0);
    for _ in 0..30_000 {
        // Small bytes make counts and offsets that fit.
        let limit = random.choice([4, 16, 255]).unwrap();
        let bytes: Vec<u8> =
            (0..random.usize(..40)).map(|_| random.u8(..=limit) * u8::from(random.bool())).collect();
        readers.iter().for_each(|reader| drop(reader.read(&bytes[..bytes.len().min(random.usize(..30))])));
        decimal::write(&bytes, random.u8(..70), random.u8(..40), &mut Vec::new());
        documents += usize::from(json::write(&bytes, &mut Vec::new()).is_some());
        let path = random.choice(["$", "$[0]", "$[last-1].a", "$.\"\\u0000\"[9]", "$.\"", "$[é"]).unwrap();
        let edit = [&[random.u8(..4), path.len() as u8], path.as_bytes(), &[2, 4, 1]].concat();
        json_diff::write(&bytes, &edit, &mut Vec::new());
    }
    assert!(documents > 100);
}

#[test]
fn a_document_whose_offsets_loop_is_refused() {
    // An array of two arrays, each of which starts where it does.
    assert_eq!(json::write(&[2, 2, 0, 10, 0, 2, 0, 0, 2, 0, 0], &mut Vec::new()), None);
}
