//! Values: exact, and alike in snapshot and stream.

use fastrand::Rng;
use serde_json::{Value, json};

use super::started;
use crate::support::*;

on_both!(
    my14_every_type_is_exact_and_alike_in_snapshot_and_stream,
    labels_beyond_the_basic_plane_are_right_or_warned_of
);

/// Each type with a literal, and what a message has for it.
fn samples(db: &MySql) -> Vec<(&'static str, &'static str, Value)> {
    let mut samples = vec![
        ("mediumint unsigned", "16777215", json!(16_777_215)),
        ("mediumint", "-8388608", json!(-8_388_608)),
        ("bigint unsigned", "18446744073709551615", json!(u64::MAX)),
        ("tinyint zerofill", "200", json!(200)),
        ("year", "0", json!(0)),
        ("decimal(65,30)", "-0.000000000000000000000000000001", json!("-0.000000000000000000000000000001")),
        ("decimal(9,2) zerofill", "0.5", json!("0.50")),
        ("decimal(18,0)", "100000000000000000", json!("100000000000000000")),
        ("float", "1.2345678", json!(1.234_567_8)),
        ("double", "-1.7976931348623157e308", json!(f64::MIN)),
        ("bit(10)", "b'1000000001'", json!("1000000001")),
        ("date", "'0000-00-00'", json!("0000-00-00")),
        ("date", "'2024-02-00'", json!("2024-02-00")),
        ("date", "'2023-02-30'", json!("2023-02-30")),
        ("date", "'0001-01-01'", json!("0001-01-01")),
        ("datetime(1)", "'2024-00-10 01:02:03.4'", json!("2024-00-10T01:02:03.4")),
        ("datetime", "'0000-00-00'", json!("0000-00-00T00:00:00")),
        ("datetime(5)", "'9999-12-31 23:59:59.99999'", json!("9999-12-31T23:59:59.99999")),
        ("timestamp(4) NULL", "'2024-03-01 05:30:00.1234'", json!("2024-03-01T00:00:00.1234Z")),
        ("timestamp NULL", "'0000-00-00'", json!("0000-00-00T00:00:00Z")),
        ("time(1)", "'-00:00:00.5'", json!("-00:00:00.5")),
        ("time(4)", "'-838:59:58.0001'", json!("-838:59:58.0001")),
        ("time(6)", "'24:00:00.000001'", json!("24:00:00.000001")),
        ("enum('a', 'é') CHARSET latin1", "'é'", json!("é")),
        ("enum('a')", "'no label'", json!("")),
        ("set('a', 'b', 'ç') CHARSET utf16", "'ç,a'", json!("a,ç")),
        ("char(255)", "'a  '", json!("a")),
        ("char(3) CHARSET utf32", "'🦀 '", json!("🦀")),
        ("binary(3)", "0x0100", json!("AQAA")),
        ("mediumblob", "0xff00", json!("/wA=")),
        (
            "point",
            "POINT(1.5, -2)",
            json!({ "x": 1.5, "y": -2.0, "srid": null, "wkb": "AQEAAAAAAAAAAAD4PwAAAAAAAADA" }),
        ),
        ("varchar(3) CHARSET cp1251", "'да'", json!("да")),
        ("int unsigned", "4294967295", json!(u32::MAX)),
    ];
    if db.is_mariadb() {
        samples.extend([
            ("uuid", "'123e4567-e89b-12d3-a456-426655440000'", json!("123e4567-e89b-12d3-a456-426655440000")),
            ("uuid", "'0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b'", json!("0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b")),
            ("inet4", "'10.0.0.0'", json!("10.0.0.0")),
            ("inet6", "'2001:db8::'", json!("2001:db8::")),
            ("inet6", "'1:0:2:3:4:5:6:7'", json!("1::2:3:4:5:6:7")),
            ("inet6", "'::1.2.3.4'", json!("::1.2.3.4")),
            ("inet6", "'::ffff:1.2.3.4'", json!("::ffff:1.2.3.4")),
            ("inet6", "'::1'", json!("::1")),
            ("json", r#"'{"a": 1}'"#, json!(r#"{"a": 1}"#)),
        ]);
    } else if MySql::version().starts_with('9') {
        samples.push(("vector(3)", "STRING_TO_VECTOR('[1.5, -2]')", json!([1.5, -2.0])));
    }
    samples.push(("tinytext CHARSET latin2", "'ł'", json!("ł")));
    samples
}

fn my14_every_type_is_exact_and_alike_in_snapshot_and_stream(flavor: Flavor) {
    let db = flavor.with("--default-time-zone=+05:30 --sql-mode=ALLOW_INVALID_DATES,PAD_CHAR_TO_FULL_LENGTH");
    let samples = samples(&db);
    let columns: Vec<_> = samples.iter().enumerate().map(|(at, (ty, ..))| format!("c{at} {ty}")).collect();
    let literals: Vec<_> = samples.iter().map(|(_, literal, _)| *literal).collect();
    let create =
        |table| db.sql(&format!("CREATE TABLE {table} (id int PRIMARY KEY, {})", columns.join(", ")));
    let insert = |table, id| db.sql(&format!("INSERT INTO {table} VALUES ({id}, {})", literals.join(", ")));
    create("shown");
    insert("shown", 1);
    let mut app = started(&db, "");
    create("logged");
    insert("shown", 2);
    insert("logged", 1);
    db.sql("SET GLOBAL binlog_row_metadata = 'FULL'");
    insert("shown", 3);
    let messages = app.catch_up(&db).messages();
    assert_eq!(messages.len(), 4);
    let mut wrong = Vec::new();
    for (number, message) in messages.iter().enumerate() {
        for (at, (ty, _, expected)) in samples.iter().enumerate() {
            let value = &message["value"]["after"][format!("c{at}")];
            wrong.extend(
                (value != expected).then(|| format!("message {number}: {ty} is {value}, not {expected}")),
            );
        }
    }
    assert_eq!(wrong, [""; 0]);
    assert!(!app.stop().contains("takes its schema"));
}

fn labels_beyond_the_basic_plane_are_right_or_warned_of(flavor: Flavor) {
    let db = flavor.start();
    db.sql(
        "CREATE TABLE moods (id int PRIMARY KEY, mood enum('ok', '🦀')); INSERT INTO moods VALUES (1, '🦀')",
    );
    let mut app = started(&db, "");
    if app.process().log().contains("how the server shows an emoji") {
        db.sql("SET GLOBAL binlog_row_metadata = 'FULL'");
    }
    db.sql("INSERT INTO moods VALUES (2, '🦀')");
    app.assert_has_table(&db, "moods");
}

fn random_json(random: &mut Rng, depth: u8) -> String {
    let members = |random: &mut Rng, key: fn(&mut Rng) -> String| {
        (0..random.u8(..4))
            .map(|_| key(random) + &random_json(random, depth + 1))
            .collect::<Vec<_>>()
            .join(", ")
    };
    match random.u8(if depth == 0 {
        0..2
    } else if depth < 3 {
        0..9
    } else {
        2..9
    }) {
        0 => format!("JSON_ARRAY({})", members(random, |_| String::new())),
        1 => format!(
            "JSON_OBJECT({})",
            members(random, |random| format!("'{}', ", KEYS[random.usize(..KEYS.len())]))
        ),
        2 => (random.i64(..) >> random.u8(..64)).to_string(),
        3 => format!("{:e}", random.f64() * 10_f64.powi(random.i32(-20..20))),
        4 => format!("{}e{}", random.i8(..), random.i32(-18..18)),
        5 => format!("{}.{:03}", random.i32(..), random.u16(..1000)),
        6 => format!("REPEAT('é \\\\\"\\n\\0\u{1f}\u{7f}/', {})", [0, 1, 30, 9000][random.usize(..4)]),
        _ => (*random.choice(&SCALARS).unwrap()).to_owned(),
    }
}

const KEYS: [&str; 5] = ["a", "b", "ab", "a b.c", "é"];
const SCALARS: [&str; 10] = [
    "NULL",
    "TRUE",
    "18446744073709551615",
    "DATE '2024-02-29'",
    "TIME '-838:59:58.5'",
    "TIMESTAMP '2024-02-29 01:02:03.000004'",
    "x'cafe'",
    "CAST(REPEAT('x', 100) AS BINARY)",
    "b'101'",
    "-0e0",
];

#[test]
fn my15_json_is_what_select_shows_after_any_partial_update() {
    let db = Flavor::MySql.start();
    db.sql("CREATE TABLE docs (id int PRIMARY KEY, first json, second json)");
    let mut app = started(&db, "");
    let (mut client, mut random, mut shown) = (db.connect(), Rng::with_seed(15), Vec::new());
    for id in 0..size(60, 1000) {
        client.run(&format!(
            "SET binlog_row_value_options = '{}'",
            if id % 3 == 0 { "" } else { "PARTIAL_JSON" }
        ));
        let padded = format!(
            "JSON_ARRAY({}, {}, REPEAT('x', 200))",
            random_json(&mut random, 0),
            random_json(&mut random, 0)
        );
        let mut statement =
            format!("INSERT INTO docs VALUES ({id}, {}, {padded})", random_json(&mut random, 0));
        for _ in 0..6 {
            let select = format!("SELECT first, second FROM docs WHERE id = {id}");
            let rows = client.run(&format!("{statement}; SELECT ROW_COUNT(); {select}"));
            shown.extend((rows[0][0] == "1").then(|| rows[1].clone()));
            let mut edited = "second".to_owned();
            for _ in 0..random.u8(1..4) {
                let step =
                    [".a", ".b", ".\"a b.c\"", ".é", "[0]", "[1]", "[last]", "[7]", ""][random.usize(..9)];
                let (path, value) = (format!("'$[{}]{step}'", random.u8(..2)), random_json(&mut random, 2));
                edited = match random.u8(..4) {
                    0 => format!("JSON_REMOVE({edited}, {path})"),
                    1 => format!("JSON_REPLACE({edited}, {path}, {value})"),
                    _ => format!("JSON_SET({edited}, {path}, {value})"),
                };
            }
            statement = format!("UPDATE docs SET second = {edited} WHERE id = {id}");
        }
    }
    assert_has(&client.run("SHOW BINLOG EVENTS").concat().concat(), &["Update_rows_partial"]);
    // No sample has such a space in a text.
    let compact = |text: &String| text.replace(", ", ",").replace("\": ", "\":").replace('\n', "\\n");
    let documents = |message: &Message| {
        ["first", "second"].map(|name| message["value"]["after"][name].as_str().unwrap().to_owned())
    };
    let messages = app.catch_up(&db).messages();
    assert_eq!(messages.len(), shown.len());
    for (message, row) in messages.iter().zip(&shown) {
        assert_eq!(documents(message), [compact(&row[0]), compact(&row[1])]);
    }
    let latest = |copied: &Message| messages.iter().rfind(|message| message["key"] == copied["key"]).unwrap();
    started(&db, "")
        .messages()
        .iter()
        .for_each(|copied| assert_eq!(documents(copied), documents(latest(copied))));
}
