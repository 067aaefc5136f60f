//! The log's connection is replaced once the server has reopened many tables.

use std::ops::Range;

use rustix::process::Signal;

use super::{WITHOUT_GTIDS, started};
use crate::support::*;

on_both!(nothing_is_lost_or_repeated, it_is_put_off_while_the_address_leads_to_another_server);

const RENEWAL: &str = "with a new connection";

/// Each map of the table `labelled` has 60 KB, so that the 277th is past the limit.
fn with_large_maps(flavor: Flavor, flags: &str) -> MySql {
    let db = flavor.with(&format!("--binlog-row-metadata=FULL {flags}")).items(0);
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
    let db = with_large_maps(flavor, "");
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

fn it_is_put_off_while_the_address_leads_to_another_server(flavor: Flavor) {
    let db = with_large_maps(flavor, "");
    let (replica, proxy) = (db.replica("--log-bin=other --log-slave-updates=ON"), Proxy::to(db.port));
    let mut app = App::new(&db, &format!("tables: [shop.items], port: {}", proxy.port));
    app.start().catch_up(&db);
    proxy.redirect(replica.port);
    insert_and_reopen(&db, 0..300);
    assert_has_sent(&mut app, &db, 0..300);
    assert_has(&app.stop(), &["is put off: its address now leads to another server"]);
}

fn it_is_put_off_while_only_the_old_connection_has_a_purged_file(db: MySql) {
    let mut app = started(&db, "tables: [shop.items]");
    insert_and_reopen(&db, 0..272);
    send_signal(&app.catch_up(&db).process().child, Signal::STOP);
    // These cross the limit, and fit into the sockets' buffers.
    insert_and_reopen(&db, 272..280);
    db.purge();
    send_signal(&app.process().child, Signal::CONT);
    assert_has_sent(&mut app, &db, 0..280);
    assert_has(&app.stop(), &["is put off", "been purged"]);
}

#[test]
fn it_is_put_off_for_purged_gtids() {
    it_is_put_off_while_only_the_old_connection_has_a_purged_file(with_large_maps(Flavor::MySql, ""));
}

#[test]
fn it_is_put_off_for_a_purged_file() {
    let db = with_large_maps(Flavor::MySql, WITHOUT_GTIDS);
    it_is_put_off_while_only_the_old_connection_has_a_purged_file(db);
}

#[test]
fn nothing_is_lost_or_repeated_without_gtids_and_with_compression() {
    let db = with_large_maps(Flavor::MySql, &format!("{WITHOUT_GTIDS} --binlog-transaction-compression=ON"));
    let mut app = started(&db, "tables: [shop.items]");
    insert_and_reopen(&db, 0..300);
    assert_has_sent(&mut app, &db, 0..300);
    assert_has(&app.stop(), &[RENEWAL]);
}
