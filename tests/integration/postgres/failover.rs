//! Standbys, promotions and restored backups.

use crate::support::*;

const FEEDBACK: &str = "hot_standby_feedback = on";

fn await_replay(primary: &Postgres, standby: &Postgres) {
    standby.wait_for(&format!("pg_last_wal_replay_lsn() >= '{}'", primary.mark()));
}

/// Failover slots came with version 17.
fn with_synced_slot() -> (Postgres, Postgres, App) {
    let primary = Postgres::of_version(Postgres::DEFAULT_VERSION, "").items(2);
    let standby = primary.standby(&format!("{FEEDBACK}\nsync_replication_slots = on"));
    let mut app = App::new(&primary, "");
    app.start();
    wait_until("the standby has the slot", || {
        primary.sql("SELECT pg_log_standby_snapshot()");
        app.catch_up(&primary);
        await_replay(&primary, &standby);
        standby.value("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary") == "1"
    });
    (primary, standby, app)
}

#[test]
fn pg8_a_failover_that_kept_everything_goes_on_without_a_copy() {
    let (mut primary, standby, mut app) = with_synced_slot();
    assert_has(&app.stop(), &["synchronized_standby_slots is empty"]);
    primary.add_items(3, 3);
    await_replay(&primary, &standby);
    primary.crash();
    standby.sql("SELECT pg_promote()");
    standby.add_items(4, 4);

    app.configure(&standby.url(), "");
    app.start().assert_has_table(&standby, "items");
    assert_eq!(app.messages().len(), 4);
}

#[test]
fn pg8_a_promoted_standby_that_lacks_delivered_changes_is_refused() {
    let (primary, mut standby, mut app) = with_synced_slot();
    standby.sql("ALTER SYSTEM SET primary_conninfo = ''");
    standby.stop();
    primary.add_items(3, 3);
    app.catch_up(&primary).stop();
    standby.launch();
    standby.sql("SELECT pg_promote()");
    standby.add_items(4, 5000);

    app.configure(&standby.url(), "");
    assert_has(&app.refusal(), &["left timeline 1", "may hold some that it never had"]);
}

#[test]
fn pg8_after_a_kill_it_is_unknown_whether_a_failover_lost_anything() {
    let (primary, standby, mut app) = with_synced_slot();
    app.kill();
    await_replay(&primary, &standby);
    standby.sql("SELECT pg_promote()");
    app.configure(&standby.url(), "");
    assert_has(&app.refusal(), &["it is unknown whether"]);
}

#[test]
fn pg8_a_restored_backup_or_another_cluster_is_refused() {
    let mut db = Postgres::start().items(1);
    let mut app = App::new(&db, "");
    app.start().catch_up(&db);
    db.stop();
    let mut backup = db.backup();
    db.launch();
    db.add_items(2, 1000);
    app.catch_up(&db).stop();

    backup.launch();
    app.configure(&backup.url(), "");
    assert_has(&app.refusal(), &["restored from a backup"]);
    let other = Postgres::start().items(1);
    app.configure(&other.url(), "");
    assert_has(&app.refusal(), &["another database cluster"]);
}

#[test]
fn a_standby_is_streamed_from_on_16_and_later() {
    let primary = Postgres::start().items(3);
    primary.sql("CREATE PUBLICATION logwake_shop FOR TABLE items");
    let standby = primary.standby(FEEDBACK);
    let mut app = App::new(&standby, "");
    if standby.version < 16 {
        return assert_has(&app.refusal(), &["is a standby", "upgrade to 16"]);
    }
    app.start().process().wait_for("the slot is made", |process| {
        primary.sql("SELECT pg_log_standby_snapshot()");
        process.log().contains("streaming from")
    });
    primary.sql("DELETE FROM items WHERE id = 1");
    assert_replays_to(&app.catch_up_to(&standby, &primary.mark()).messages(), &primary, "items");
}
