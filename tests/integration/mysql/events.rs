//! Logs that are packed, incomplete or damaged.

use std::fs;

use super::{changes, started};
use crate::support::*;

on_both!(
    my5_compressed_events_are_unpacked,
    my5_a_failed_checksum_stops_the_pipeline,
    my5_an_unknown_event_stops_the_pipeline_unless_it_is_ignorable,
    my6_a_statement_that_writes_a_captured_table_stops_the_pipeline,
    my6_a_minimal_image_leaves_columns_out_and_never_null,
    my11_changes_that_the_log_lacks_are_warned_of,
    my12_a_row_larger_than_a_packet_arrives,
    a_restart_empties_a_table_in_memory,
);

fn my5_compressed_events_are_unpacked(flavor: Flavor) {
    let db = flavor.start().items(0);
    let mut app = started(&db, "");
    let (setting, mark) = match flavor {
        Flavor::MySql => ("SET binlog_transaction_compression = ON", "Transaction_payload"),
        Flavor::MariaDb => {
            ("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10", "Query_compressed")
        }
    };
    db.sql(&format!(
        "{setting}; INSERT INTO items SELECT n, repeat('x', 500) FROM {}; ALTER TABLE items ADD extra int FIRST;
         BEGIN; UPDATE items SET extra = id WHERE id % 2; DELETE FROM items WHERE id < 100; COMMIT",
        db.numbers(1, 3000)
    ));
    assert_has(&db.connect().run("SHOW BINLOG EVENTS").concat().concat(), &[mark]);
    app.catch_up(&db).stop();
    db.sql("UPDATE items SET extra = 0 WHERE extra IS NULL");
    app.start().assert_has_table(&db, "items");
}

/// A stopped pipeline, before a transaction whose event of rows `damage` has changed in its file.
fn before_damage(db: &MySql, damage: impl Fn(&mut [u8])) -> App {
    let mut app = started(db, "");
    app.stop();
    let (file, start) = db.log_files().pop().unwrap();
    db.sql("INSERT INTO items VALUES (1 + (SELECT count(*) FROM items AS old), 'damaged')");
    let events = db.connect().run(&format!("SHOW BINLOG EVENTS IN '{file}' FROM {start}"));
    let rows = events.iter().find(|event| event[2].starts_with("Write_rows")).unwrap();
    let path = db.path("data").join(file);
    let mut bytes = fs::read(&path).unwrap();
    damage(&mut bytes[rows[1].parse().unwrap()..rows[4].parse().unwrap()]);
    fs::write(path, bytes).unwrap();
    app
}

fn my5_a_failed_checksum_stops_the_pipeline(flavor: Flavor) {
    let db = flavor.start().items(0);
    let mut app = before_damage(&db, |event| event[event.len() - 6] ^= 1);
    assert_has(&app.refusal(), &["at binlog.000001:", "fails its checksum", "mysqlbinlog"]);
    assert_eq!(app.messages().len(), 0);
}

fn my5_an_unknown_event_stops_the_pipeline_unless_it_is_ignorable(flavor: Flavor) {
    const KIND: usize = 4;
    const FLAGS: usize = 17;
    let db = flavor.with("--binlog-checksum=NONE").items(0);
    let mut ignorable = before_damage(&db, |event| (event[KIND], event[FLAGS]) = (120, 0x80));
    assert_eq!(changes(ignorable.start(), &db).len(), 0);
    ignorable.stop();
    db.sql("FLUSH BINARY LOGS");
    let mut app = before_damage(&db, |event| event[KIND] = 120);
    assert_has(&app.refusal(), &["unknown type 120", "upgrade logwake"]);
}

fn my6_a_statement_that_writes_a_captured_table_stops_the_pipeline(flavor: Flavor) {
    let db = flavor.start().items(1);
    db.sql(
        "CREATE TABLE other (id int AUTO_INCREMENT PRIMARY KEY, n double);
         CREATE VIEW window_on AS SELECT * FROM items;
         CREATE FUNCTION touch() RETURNS int DETERMINISTIC BEGIN UPDATE items SET note = 'f'; RETURN 1; END",
    );
    let statements = [
        ("UPDATE items SET note = 'secret'", "a write to shop.items is logged as a statement"),
        ("DELETE i FROM other o JOIN shop.items i ON i.id = o.id + 100", "a write to a join with shop.items"),
        ("UPDATE window_on SET note = 'v'", "a write through the view shop.window_on"),
        ("SELECT touch()", "a call of a stored function"),
    ];
    for (statement, cause) in statements {
        let mut app = started(&db, "tables: [items]");
        db.sql("SET binlog_format = STATEMENT, @n = 1; INSERT INTO other (n) SELECT rand() + @n FROM items");
        app.catch_up(&db);
        db.sql(&format!("SET binlog_format = STATEMENT; {statement}"));
        let log = app.failure();
        assert_has(&log, &["shop.other, which is not captured", cause, "binlog_format must be ROW"]);
        assert!(!log.contains("secret"));
    }
}

#[test]
fn my6_a_temporary_table_is_not_taken_for_the_one_that_it_hides() {
    let db = Flavor::MariaDb.start().items(1);
    let mut app = started(&db, "");
    let mut client = db.session("SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE items (a int)");
    app.catch_up(&db).stop();
    client.run("INSERT INTO items VALUES (1); ALTER TABLE items ADD b int; TRUNCATE items");
    db.add_items(2, 2);
    app.start().assert_has_table(&db, "items");
}

fn my6_a_minimal_image_leaves_columns_out_and_never_null(flavor: Flavor) {
    let db = flavor.start();
    db.sql("CREATE TABLE wide (id int PRIMARY KEY, a int, b text); INSERT INTO wide VALUES (1, 1, 'b')");
    let mut app = started(&db, "");
    db.sql("SET binlog_row_image = MINIMAL; UPDATE wide SET a = 2; DELETE FROM wide");
    assert_eq!(changes(&mut app, &db)[1..], [r#"u wide {"id":1,"a":2}"#, r#"d wide {"id":1}"#]);
    db.sql(
        "ALTER TABLE wide ALTER id SET DEFAULT 7; SET binlog_row_image = MINIMAL; INSERT INTO wide VALUES ()",
    );
    assert_has(
        &app.failure(),
        &["is logged without any column", "logs only some columns of shop.wide", "binlog_row_image=FULL"],
    );
}

fn my11_changes_that_the_log_lacks_are_warned_of(flavor: Flavor) {
    let db = flavor.start().items(1);
    let child = |name| {
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES items (id) ON DELETE CASCADE)"
        )
    };
    db.sql(&format!("{}; INSERT INTO early VALUES (1)", child("early")));
    db.sql("CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2))");
    let mut app = started(&db, "");
    db.sql(&format!(
        "{}; DELETE FROM items; ALTER TABLE parts DROP PARTITION a; DROP TABLE parts",
        child("late")
    ));
    let is_logged = changes(&mut app, &db).iter().any(|line| line.starts_with("d early"));
    let log = app.stop();
    assert_has(&log, &["DROP PARTITION changed rows of shop.parts", "shop.parts was dropped"]);
    for table in ["early", "late"] {
        assert_eq!(log.contains(&format!("shop.{table} has a foreign key that cascades")), !is_logged);
    }
}

fn my12_a_row_larger_than_a_packet_arrives(flavor: Flavor) {
    let db = flavor.start();
    db.sql("CREATE TABLE large (id int PRIMARY KEY, body longtext); INSERT INTO large VALUES (1, repeat('a', 17000000))");
    let mut app = started(&db, "");
    db.sql("INSERT INTO large VALUES (2, repeat('b', 17000000))");
    let messages = app.catch_up(&db).messages();
    let bodies: Vec<_> =
        messages.iter().map(|message| message["value"]["after"]["body"].as_str().unwrap()).collect();
    assert!(bodies == ["a", "b"].map(|letter| letter.repeat(17_000_000)));
}

fn a_restart_empties_a_table_in_memory(flavor: Flavor) {
    let mut db = flavor.start();
    db.sql("CREATE TABLE cache (id int PRIMARY KEY) ENGINE = MEMORY; INSERT INTO cache VALUES (1)");
    let mut app = started(&db, "");
    db.stop();
    db.launch();
    db.sql("INSERT INTO cache VALUES (2)");
    app.assert_has_table(&db, "cache");
}
