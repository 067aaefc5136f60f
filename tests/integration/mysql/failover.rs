//! Going on with another server (MY7).

use super::{WITHOUT_GTIDS, changes, started};
use crate::support::*;

on_both!(
    my7_a_pipeline_follows_a_failover_by_gtid,
    my7_a_server_that_lacks_delivered_transactions_is_refused,
    my7_a_replica_that_does_not_log_what_it_applies_is_refused,
);

const OTHER_FILES: &str = "--log-bin=other --log-slave-updates=ON";

fn my7_a_pipeline_follows_a_failover_by_gtid(flavor: Flavor) {
    let mut old = flavor.start().items(1);
    let new = old.replica(OTHER_FILES);
    let mut app = started(&old, "");
    let source = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
    let has_tags = MySql::version() != "8.0";
    let next = |number: u32| match flavor {
        Flavor::MySql if number == 7 && has_tags => format!("SET gtid_next = '{source}:tag_1:{number}'"),
        Flavor::MySql => format!("SET gtid_next = '{source}:{number}'"),
        Flavor::MariaDb => format!("SET gtid_domain_id = {}, server_id = {number}", number % 2),
    };
    for id in [2, 5, 7] {
        old.sql(&format!("{}; INSERT INTO items VALUES ({id}, 'old')", next(id)));
    }
    app.catch_up(&old).stop();
    old.sql("ALTER TABLE items ADD extra int FIRST; INSERT INTO items VALUES (0, 10, 'undelivered')");
    new.wait_until_level_with(&old);
    old.crash();

    // With MySQL, this fills a hole in the delivered set.
    new.sql(&format!("STOP REPLICA; {}; INSERT INTO items VALUES (0, 3, 'new')", next(3)));
    new.sql("INSERT INTO items VALUES (0, 11, 'new')");
    app.configure(&new.url(), "");
    app.start().catch_up(&new).stop();
    let messages = app.start().catch_up(&new).messages();
    assert_eq!(
        messages.iter().map(|message| &message["key"]["id"]).collect::<Vec<_>>(),
        [1, 2, 5, 7, 10, 3, 11]
    );
    if flavor == Flavor::MySql && has_tags {
        assert_eq!(messages[3]["value"]["source"]["gtid"], format!("{source}:tag_1:7"));
    }
}

fn my7_a_server_that_lacks_delivered_transactions_is_refused(flavor: Flavor) {
    let old = flavor.start().items(1);
    let new = old.replica(OTHER_FILES);
    new.wait_until_level_with(&old);
    new.sql(
        "STOP REPLICA; INSERT INTO items VALUES (8, 'diverged'); INSERT INTO items VALUES (9, 'diverged')",
    );
    let mut app = started(&old, "");
    old.add_items(2, 2);
    app.catch_up(&old).stop();
    app.configure(&new.url(), "");
    assert_has(&app.refusal(), &["the server lacks the transactions", "which were delivered"]);
    app.configure(&old.url(), "");
    assert_eq!(changes(app.start(), &old).len(), 2);
}

fn my7_a_replica_that_does_not_log_what_it_applies_is_refused(flavor: Flavor) {
    let source = flavor.start().items(1);
    let replica = source.replica("--log-slave-updates=OFF");
    replica.wait_until_level_with(&source);
    assert_has(&App::new(&replica, "").refusal(), &["does not log what it applies", "log_replica_updates"]);
}

#[test]
fn my7_without_gtids_another_server_is_refused() {
    let [old, new] = [(); 2].map(|()| Flavor::MySql.with(WITHOUT_GTIDS).items(1));
    let mut app = started(&old, "");
    assert_has(&app.stop(), &["cannot follow a failover"]);
    app.configure(&new.url(), "");
    assert_has(&app.refusal(), &["another server than before"]);
}

#[test]
fn my7_gtids_can_be_turned_on_and_off_under_a_pipeline() {
    let db = Flavor::MySql.start().items(0);
    let mut app = started(&db, "");
    for (mode, id) in
        ["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"].iter().zip(1..)
    {
        db.sql(&format!("SET GLOBAL gtid_mode = {mode}"));
        db.add_items(id, id);
        app.catch_up(&db).stop();
        app.start();
    }
    assert_eq!(changes(&mut app, &db).len(), 6);
}
