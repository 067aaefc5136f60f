//! Where a restart goes on, and when it must not.

use std::io::{BufRead, Read};

use super::{WITHOUT_GTIDS, changes, started};
use crate::support::*;

on_both!(
    my1_a_kill_inside_a_transaction_loses_nothing,
    my3_a_purge_is_a_gap_and_an_idle_pipeline_follows_rotations,
    my3_a_log_that_was_reset_and_has_grown_again_is_a_gap,
    my8_xa_rows_wait_for_their_verdict_across_restarts,
    my8_a_first_start_waits_for_prepared_xa_transactions,
    my8_rows_before_a_logged_rollback_are_not_sent,
    my17_a_second_reader_with_one_server_id_is_refused,
);

/// The hazards of positions again, where only files and offsets are known.
#[test]
fn my1_my3_my8_without_gtids() {
    kill_inside_a_transaction(Flavor::MySql.with(WITHOUT_GTIDS));
    purge(Flavor::MySql.with(WITHOUT_GTIDS));
    xa_across_restarts(Flavor::MySql.with(WITHOUT_GTIDS));
}

fn my1_a_kill_inside_a_transaction_loses_nothing(flavor: Flavor) {
    kill_inside_a_transaction(flavor.start());
}

fn kill_inside_a_transaction(db: MySql) {
    let (db, rows) = (db.items(0), size(40_000, 100_000));
    let mut app = App::new(&db, "").to(&["stdout"]);
    let mut stdout = app.start().catch_up(&db).process().stdout();
    db.add_items(1, rows);
    let mut output = Vec::new();
    for _ in 0..rows / 2 {
        stdout.read_until(b'\n', &mut output).unwrap();
    }
    app.wait_for_metrics("a part is stored", |metric| metric("logwake_messages_delivered_total") > Some(0.0));
    std::thread::sleep(std::time::Duration::from_secs(2));
    app.kill();
    stdout.read_to_end(&mut output).unwrap();
    // These end without the event that ends a transaction.
    db.sql("CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM; INSERT INTO plain VALUES (1)");

    let mut app = app.to(&["file:out.jsonl"]);
    app.start().catch_up(&db).stop();
    let after_restart = app.start().catch_up(&db).messages();
    assert!(after_restart.len() < rows as usize, "the delivered part was not remembered");
    assert_eq!(summary(&after_restart).iter().filter(|line| line.contains("plain")).count(), 1);
    assert_replays_to(&[lines_of(&output), after_restart].concat(), &db, "items");
}

fn my3_a_purge_is_a_gap_and_an_idle_pipeline_follows_rotations(flavor: Flavor) {
    purge(flavor.start());
}

fn purge(db: MySql) {
    let db = db.items(1);
    db.purge();
    let mut app = started(&db, "");
    db.sql("FLUSH BINARY LOGS");
    db.purge();
    app.catch_up(&db).stop();
    db.add_items(2, 2);
    app.start().catch_up(&db).stop();

    db.add_items(3, 3);
    db.purge();
    db.add_items(4, 4);
    assert_has(&app.refusal(), &["changes are missing", "when_needed"]);
    assert_eq!(app.messages().len(), 2);
    app.configure(&db.url(), "snapshot: { mode: when_needed }");
    app.start().wait_for_log("starting over").assert_has_table(&db, "items");
}

#[test]
fn my3_a_purge_during_the_snapshot_is_a_gap() {
    let db = Flavor::MySql.start().items(ROWS);
    let mut app = App::new(&db, SLOWLY);
    app.start().wait_for_messages(1);
    db.sql("DELETE FROM items WHERE id = 1");
    db.purge();
    assert_has(&app.failure(), &["changes are missing", "purged"]);
}

fn my3_a_log_that_was_reset_and_has_grown_again_is_a_gap(flavor: Flavor) {
    let db = flavor.start().items(1);
    db.sql("FLUSH BINARY LOGS");
    let mut app = started(&db, "");
    app.stop();
    let is_renamed = flavor == Flavor::MySql && MySql::version() != "8.0";
    db.sql(&format!("DO SLEEP(1); RESET {}", if is_renamed { "BINARY LOGS AND GTIDS" } else { "MASTER" }));
    // The log ends first before the stored place, and then after it.
    for id in [10, 20, 30] {
        (id..id + 5).for_each(|id| db.add_items(id, id));
        assert_has(&app.refusal(), &["changes are missing", "the log was reset"]);
        db.sql("FLUSH BINARY LOGS");
    }
}

#[test]
fn a_deleted_domain_is_no_gap() {
    let db = Flavor::MariaDb.start().items(0);
    let mut app = started(&db, "");
    db.sql("SET gtid_domain_id = 5; INSERT INTO items VALUES (1, 'a')");
    db.purge();
    app.catch_up(&db).stop();
    db.sql("FLUSH BINARY LOGS DELETE_DOMAIN_ID = (5); INSERT INTO items VALUES (2, 'b')");
    app.start().assert_has_table(&db, "items");
}

fn my8_xa_rows_wait_for_their_verdict_across_restarts(flavor: Flavor) {
    xa_across_restarts(flavor.start());
}

fn prepare(db: &MySql, name: &str, id: u32) -> Client {
    db.session(&format!(
        "XA START {name}; INSERT INTO items VALUES ({id}, 'xa'); XA END {name}; XA PREPARE {name}"
    ))
}

fn xa_across_restarts(db: MySql) {
    let db = db.items(0);
    let mut app = started(&db, "");
    let (mut kept, mut undone) = (prepare(&db, "'kept', 'branch', 7", 1), prepare(&db, "'undone'", 2));
    db.sql(
        "INSERT INTO items VALUES (3, 'plain'); FLUSH BINARY LOGS; CREATE TABLE other (id int PRIMARY KEY)",
    );
    db.sql("INSERT INTO other VALUES (1); ALTER TABLE other ADD extra int FIRST");
    app.catch_up(&db).kill();
    undone.run("XA ROLLBACK 'undone'");
    app.start().catch_up(&db).stop();
    kept.run("XA COMMIT 'kept', 'branch', 7");
    db.sql("XA START 'one'; INSERT INTO items VALUES (4, 'xa'); XA END 'one'; XA COMMIT 'one' ONE PHASE");
    app.start().catch_up(&db);
    db.purge();
    app.catch_up(&db).stop();

    let ids: Vec<_> =
        app.start().catch_up(&db).messages().iter().map(|message| message["key"]["id"].clone()).collect();
    assert_eq!(ids, [3, 1, 1, 4]);
    app.assert_has_table(&db, "items");
}

fn my8_a_first_start_waits_for_prepared_xa_transactions(flavor: Flavor) {
    let db = flavor.start().items(0);
    if flavor == Flavor::MySql {
        // Without the right to see them, the commit is a gap.
        let mut unseen = prepare(&db, "'unseen'", 1);
        let mut app = started(&db, "");
        unseen.run("XA COMMIT 'unseen'");
        assert_has(&app.failure(), &["changes are missing", "an XA transaction commits"]);
        db.sql("GRANT XA_RECOVER_ADMIN ON *.* TO cdc");
    }
    let mut early = prepare(&db, "'early'", 2);
    let mut app = App::new(&db, "");
    app.start().wait_for_log("a prepared XA transaction");
    early.run("XA COMMIT 'early'");
    app.assert_has_table(&db, "items");
}

fn my8_rows_before_a_logged_rollback_are_not_sent(flavor: Flavor) {
    let db = if flavor == Flavor::MySql {
        flavor.with("--gtid-mode=OFF --enforce-gtid-consistency=OFF")
    } else {
        flavor.start()
    };
    let db = db.items(0);
    db.sql("CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM");
    let mut app = started(&db, "");
    let large = format!("INSERT INTO items SELECT n, repeat('x', 1000) FROM {}", db.numbers(100, 6000));
    db.sql(&format!(
        "BEGIN; INSERT INTO items VALUES (1, 'kept'); SAVEPOINT `a``b`; {large}; INSERT INTO plain VALUES (1);
         SAVEPOINT inside; INSERT INTO items VALUES (2, 'undone'); ROLLBACK TO inside; ROLLBACK TO `A``B`;
         INSERT INTO items VALUES (3, 'kept'); COMMIT;
         BEGIN; INSERT INTO items VALUES (4, 'undone'); INSERT INTO plain VALUES (2); ROLLBACK"
    ));
    // MySQL takes them out of its log by itself.
    let is_logged = db.connect().run("SHOW BINLOG EVENTS").concat().concat().contains("ROLLBACK TO");
    assert!(is_logged || flavor == Flavor::MySql);
    assert_eq!(changes(&mut app, &db).len(), 4);
    app.assert_has_table(&db, "items");
    app.assert_has_table(&db, "plain");
}

fn my17_a_second_reader_with_one_server_id_is_refused(flavor: Flavor) {
    let db = flavor.start().items(1);
    assert_has(&App::new(&db, &format!("server_id: {}", db.port)).refusal(), &["the server itself has"]);
    let (mut first, mut unrelated) = (started(&db, "server_id: 77"), started(&db, ""));
    if flavor == Flavor::MySql {
        let mut named_otherwise = App::of_file(
            "other.yaml",
            format!("source: {{ url: '{}', server_id: 77 }}\nid: other", db.url()),
        );
        assert_has(&named_otherwise.refusal(), &["another reader of the binary log has the server id 77"]);
    }
    let mut second = started(&db, "server_id: 77");
    db.add_items(2, 2);
    let log = first.failure();
    assert_has(&log, &["has connected with the server id 77", "of its own"]);
    assert!(!log.contains("changes are missing"));
    second.assert_has_table(&db, "items");
    unrelated.assert_has_table(&db, "items");
}

#[test]
fn my17_a_stalled_sink_fills_no_memory_and_outlasts_the_servers_write_timeout() {
    let db = Flavor::MySql.with("--net-write-timeout=1").items(0);
    let mut app = App::new(&db, "").to(&["stdout"]);
    let stdout = app.start().catch_up(&db).process().stdout();
    for first in (0..60_000).step_by(10_000) {
        db.sql(&format!(
            "INSERT INTO items SELECT n, repeat('x', 1000) FROM {}",
            db.numbers(first + 1, first + 10_000)
        ));
    }
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(app.metric("logwake_changes_total").unwrap() < 20_000.0);
    let last = stdout.lines().nth(60_000 - 1).unwrap().unwrap();
    assert_eq!(last.parse::<Message>().unwrap()["key"]["id"], 60_000);
    assert!(!app.process().log().contains("trying again"));
}

#[test]
#[ignore = "writes 5 GiB: ./dev test --long"]
fn my12_a_transaction_of_five_gibibytes_survives_restarts_inside_it_and_after_it() {
    const ROWS: u32 = 5200;
    let db = Flavor::MySql.with(WITHOUT_GTIDS).items(0);
    db.sql("CREATE TABLE large (id int PRIMARY KEY, filling longblob) ENGINE = BLACKHOLE");
    let mut app = App::new(&db, "").and("transforms: [{ drop: { columns: [shop.large.filling] } }]");
    app.start().catch_up(&db);
    db.sql(&format!("INSERT INTO large SELECT n, repeat('x', 1 << 20) FROM {}", db.numbers(1, ROWS)));
    app.wait_for_messages(100).stop();
    assert!(app.messages().len() < ROWS as usize);
    app.start().wait_for_messages(ROWS as usize).stop();
    db.add_items(1, 1);
    let messages = app.start().catch_up(&db).messages();
    assert_eq!(messages.len(), ROWS as usize + 1);
    assert!(messages[ROWS as usize - 1]["value"]["source"]["pos"].as_u64().unwrap() > 5 << 30);
}
