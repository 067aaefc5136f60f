use logwake_core::Interval;

use super::*;

fn array_of(item: Reader) -> Reader {
    Reader::Array { item: Box::new(item), delimiter: b',' }
}

fn samples() -> Vec<(Reader, &'static str, Value<'static>)> {
    let list = Value::Array;
    vec![
        (Reader::Integer, "-9223372036854775808", Value::Int(i64::MIN)),
        (Reader::Decimal, "-0.50", Value::Decimal("-0.50".into())),
        (Reader::Money { scale: 2 }, "-$1,234.05", Value::Decimal("-1234.05".into())),
        (Reader::Money { scale: 0 }, "$12.34", Value::Decimal("1234".into())),
        (Reader::Bytes, "\\x00ff", Value::Bytes(vec![0, 255].into())),
        (Reader::Date, "0001-12-31 BC", Value::Date(-719_163)),
        (Reader::Time, "24:00:00", Value::Time(86_400_000_000)),
        (
            Reader::ZonedTime,
            "00:00:01.5-05:30:15",
            Value::ZonedTime { micros: 1_500_000, offset_seconds: -19_815 },
        ),
        (Reader::Timestamp, "1970-01-01 00:30:00+01", Value::Timestamp { days: -1, micros: 84_600_000_000 }),
        (Reader::Timestamp, "-infinity", Value::Infinity { negative: true }),
        (
            Reader::Interval,
            "P-1Y-2M3DT-0.5S",
            Value::Interval(Interval { months: -14, days: 3, micros: -500_000 }),
        ),
        (
            Reader::Hstore,
            r#""a\""=>NULL, ""=>"b""#,
            Value::Map(vec![("a\"".into(), None), ("".into(), Some("b".into()))]),
        ),
        (Reader::Point, "(1.5,-2)", Value::Point { x: 1.5, y: -2.0, srid: None }),
        (
            Reader::Geometry,
            "0107000020E6100000",
            Value::Geometry { wkb: vec![1, 7, 0, 0, 32, 230, 16, 0, 0], srid: Some(4326) },
        ),
        (Reader::SparseVector, "{4:2}/5", Value::SparseVector { dimensions: 5, entries: vec![(4, 2.0)] }),
        (
            array_of(Reader::Text),
            r#"{"NULL",NULL,"\\}"}"#,
            list(vec![Value::text("NULL"), Value::Null, Value::text("\\}")]),
        ),
        (array_of(Reader::Integer), "[0:0][1:1]={{7}}", list(vec![list(vec![Value::Int(7)])])),
    ]
}

#[test]
fn awkward_values_read_exactly() {
    for (reader, wire, value) in samples() {
        assert_eq!(reader.read(wire.as_bytes()), Ok(value), "{wire}");
    }
}

#[test]
fn spoilt_text_is_read_or_refused_but_never_panics() {
    let mut random = fastrand::Rng::with_seed(5);
    let (samples, mut refused) = (samples(), 0);
    for _ in 0..50_000 {
        let (reader, wire, _) = &samples[random.usize(..samples.len())];
        let mut wire = wire.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=wire.len());
            match random.u8(..3) {
                0 => wire.truncate(at),
                1 => wire.insert(at, random.u8(..)),
                _ => drop(wire.splice(at..at, vec![b"9{\"\\-"[random.usize(..5)]; random.usize(1..30)])),
            }
        }
        refused += usize::from(reader.read(&wire).is_err());
    }
    assert!(refused > 25_000, "only {refused} were refused");
}
