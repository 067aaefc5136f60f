//! The slot: gaps, other holders, and its creation.

use crate::support::*;

const DROP_SLOT: &str = "SELECT pg_drop_replication_slot('logwake_shop')";

/// A pipeline that has run and stopped, and a change that it has not seen.
fn stopped_pipeline(db: &Postgres) -> App {
    let mut app = App::new(db, "tables: [items]");
    app.start().catch_up(db).stop();
    db.wait_for("SELECT NOT active FROM pg_replication_slots");
    db.sql("UPDATE items SET note = 'missed'");
    app
}

#[track_caller]
fn assert_refused_then_copied_again(db: &Postgres, mut app: App, cause: &str) {
    let before = app.messages().len();
    assert_has(&app.refusal(), &["without a gap", cause, "when_needed"]);
    assert_eq!(app.messages().len(), before);
    app.configure(&db.url(), "tables: [items], snapshot: { mode: when_needed }");
    app.start().assert_has_table(db, "items");
}

#[test]
fn pg4_a_dropped_or_recreated_slot_is_refused() {
    let db = Postgres::start().items(3);
    let mut app = stopped_pipeline(&db);
    db.sql(DROP_SLOT);
    assert_has(&app.refusal(), &["the slot logwake_shop is gone"]);
    assert_eq!(db.value("SELECT count(*) FROM pg_replication_slots"), "0");
    db.sql("SELECT pg_create_logical_replication_slot('logwake_shop', 'pgoutput')");
    assert_refused_then_copied_again(&db, app, "past the checkpoint");
}

#[test]
fn pg4_a_slot_advanced_by_hand_is_refused() {
    let db = Postgres::start().items(3);
    let app = stopped_pipeline(&db);
    db.sql("SELECT pg_replication_slot_advance('logwake_shop', pg_current_wal_flush_lsn())");
    assert_refused_then_copied_again(&db, app, "past the checkpoint");
}

#[test]
fn pg4_an_invalidated_slot_is_refused() {
    let db = Postgres::with("max_slot_wal_keep_size = 16MB").items(3);
    let app = stopped_pipeline(&db);
    for _ in 0..4 {
        db.sql("UPDATE items SET id = id; SELECT pg_switch_wal()");
        db.sql("CHECKPOINT");
    }
    assert_has(&app.check().text, &["invalidated"]);
    assert_refused_then_copied_again(&db, app, "invalidated");
}

#[test]
fn pg4_a_slot_behind_the_checkpoint_repeats_nothing() {
    let mut db = Postgres::start().items(0);
    let mut app = App::new(&db, "");
    app.start().catch_up(&db).stop();
    db.wait_for("SELECT NOT active FROM pg_replication_slots");
    db.sql("SELECT pg_copy_logical_replication_slot('logwake_shop', 'earlier')");
    db.add_items(1, 3);
    app.start().wait_for_messages(3).stop();
    db.crash();
    db.launch();
    db.sql(DROP_SLOT);
    db.sql("SELECT pg_copy_logical_replication_slot('earlier', 'logwake_shop'), pg_drop_replication_slot('earlier')");
    db.add_items(4, 4);
    assert_eq!(app.start().catch_up(&db).messages().len(), 4);
}

#[test]
fn an_empty_data_directory_beside_a_used_slot_is_pointed_out() {
    let db = Postgres::start().items(3);
    let mut app = stopped_pipeline(&db);
    db.sql("DELETE FROM items WHERE id = 1");
    std::fs::remove_dir_all(app.path("logwake-data")).unwrap();
    app.start().assert_has_table(&db, "items");
    assert_has(&app.stop(), &["WARN", "has no checkpoint, but the slot logwake_shop exists"]);
}

#[test]
fn pg17_a_silent_network_is_given_up_and_the_old_holder_is_named() {
    let db = Postgres::with("wal_sender_timeout = 6s").items(1);
    let proxy = Proxy::to(db.port);
    let mut app = App::at(
        &db.url(),
        &format!("port: {}, read_timeout: 2s, heartbeat: {{ interval: 200ms }}", proxy.port),
    );
    app.start().catch_up(&db);
    let sender = db.value("SELECT pid FROM pg_stat_replication");
    proxy.silence_open_connections();
    db.add_items(2, 3);
    app.wait_for_log("sent nothing for 2 s").wait_for_log(&format!("is in use by process {sender}"));
    app.assert_has_table(&db, "items");
}

#[test]
fn pg17_a_second_instance_waits_even_during_the_snapshot() {
    let db = Postgres::start().items(5000);
    let mut first = App::new(&db, "snapshot: { max_rows_per_second: 100, chunk_rows: 100 }");
    first.start().wait_for_state("snapshotting");
    let mut second = App::new(&db, "");
    second.start().wait_for_log("the slot logwake_shop is in use by process");
    assert_eq!(second.messages().len(), 0);
    first.stop();
    second.assert_has_table(&db, "items");
}

#[test]
fn pg17_a_clean_stop_acknowledges_the_last_change() {
    let db = Postgres::start().items(0);
    let mut app = App::new(&db, "");
    app.start().catch_up(&db);
    db.add_items(1, 1);
    app.wait_for_messages(1).stop();
    db.wait_for("SELECT NOT active FROM pg_replication_slots");
    let pending = "SELECT count(*) FROM pg_logical_slot_peek_binary_changes('logwake_shop', NULL, NULL,
        'proto_version', '1', 'publication_names', 'logwake_shop')";
    assert_eq!(db.value(pending), "0");
}

#[test]
fn pg20_creating_the_slot_names_the_transaction_that_it_waits_for() {
    let db = Postgres::start().items(0);
    let mut blocker = db.begin("INSERT INTO items VALUES (1, 'slow')");
    let pid: i32 = blocker.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
    let mut app = App::new(&db, "slot: { create_timeout: 1s }");
    app.start().wait_for_log(&format!(
        "timed out: creating the slot logwake_shop waits for an open transaction of process {pid}"
    ));
    blocker.batch_execute("COMMIT").unwrap();
    app.assert_has_table(&db, "items");
}

#[test]
fn pg20_retained_log_and_room_are_shown_and_warned_of_while_a_sink_is_stalled() {
    let db = Postgres::with("max_slot_wal_keep_size = 32MB").items(0);
    let mut app = App::new(&db, "tables: [items], check_interval: 200ms").to(&["stdout"]);
    let _unread = app.start().catch_up(&db).process().stdout();
    db.sql("INSERT INTO items SELECT n, repeat('x', 1000) FROM generate_series(1, 50000) n");
    app.wait_for_log("retains more than 80%");
    assert!(app.metric("logwake_slot_retained_bytes").unwrap() > 30e6);
    assert!(app.metric("logwake_slot_room_bytes").unwrap() < 10e6);
}

#[test]
fn a_slot_is_dropped_on_stop_only_by_the_instance_that_holds_it() {
    let db = Postgres::start().items(5000);
    let settings = "slot: { drop_on_stop: true }, snapshot: { max_rows_per_second: 100, chunk_rows: 100 }";
    let mut first = App::new(&db, settings);
    first.start().wait_for_state("snapshotting");
    App::new(&db, settings).start().wait_for_log("is in use by").stop();
    assert_eq!(db.value("SELECT count(*) FROM pg_replication_slots"), "1");
    first.stop();
    assert_eq!(db.value("SELECT count(*) FROM pg_replication_slots"), "0");
}
