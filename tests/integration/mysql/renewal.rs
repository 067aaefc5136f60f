//! The log's connection is replaced once the server has reopened many tables.

use std::ops::Range;

use super::started;
use crate::support::*;

on_both!(nothing_is_lost_or_repeated, the_next_connection_may_reach_a_replica);

const RENEWAL: &str = "with a new connection";

/// Each map of the table `labelled` has 60 KB, so that 300 are past the limit.
fn with_large_maps(flavor: Flavor) -> MySql {
    let db = flavor.with("--binlog-row-metadata=FULL").items(0);
    let labels: Vec<_> = (0..240).map(|label| format!("'{label:x>250}'")).collect();
    db.sql(&format!("CREATE TABLE labelled (label enum({}))", labels.join(",")));
    db
}

fn insert_and_reopen(db: &MySql, ids: Range<u32>) {
    let reopen = "FLUSH LOCAL TABLES labelled; INSERT INTO labelled VALUES (1)";
    db.sql(
        &ids.map(|id| format!("{reopen}; INSERT INTO items VALUES ({id}, '')")).collect::<Vec<_>>().join(";"),
    );
}

#[track_caller]
fn assert_has_sent(app: &mut App, db: &MySql, ids: Range<u32>) {
    let sent: Vec<_> =
        app.catch_up(db).messages().iter().map(|message| message["key"]["id"].clone()).collect();
    assert_eq!(sent, Vec::from_iter(ids));
}

fn nothing_is_lost_or_repeated(flavor: Flavor) {
    let db = with_large_maps(flavor);
    let mut app = started(&db, "tables: [shop.items]");
    insert_and_reopen(&db, 0..300);
    assert_eq!(app.catch_up(&db).process().log().matches(RENEWAL).count(), 1);

    // A new connection would have to start before an undecided transaction.
    let mut open = db.session("XA START 'a'; INSERT INTO items VALUES (600, ''); XA END 'a'; XA PREPARE 'a'");
    insert_and_reopen(&db, 300..600);
    assert_eq!(app.catch_up(&db).process().log().matches(RENEWAL).count(), 1);
    open.run("XA COMMIT 'a'");
    db.sql("INSERT INTO items VALUES (601, '')");
    assert_has_sent(&mut app, &db, 0..602);
    assert_eq!(app.stop().matches(RENEWAL).count(), 2);
}

fn the_next_connection_may_reach_a_replica(flavor: Flavor) {
    let old = with_large_maps(flavor);
    let (new, proxy) = (old.replica("--log-bin=other --log-slave-updates=ON"), Proxy::to(old.port));
    let mut app = App::new(&old, &format!("tables: [shop.items], port: {}", proxy.port));
    app.start().catch_up(&old);
    proxy.redirect(new.port);
    insert_and_reopen(&old, 0..300);
    app.wait_for_log("its address now leads to another server");
    new.wait_until_level_with(&old);
    app.wait_for_messages(300);
    assert_has_sent(&mut app, &new, 0..300);
}
