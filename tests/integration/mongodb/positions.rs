//! Resume tokens, and the oplog that they need.

use mongodb::bson::{Document, doc};

use super::{changes, started};
use crate::support::*;

/// The server cuts its oplog only at a checkpoint.
const SMALL_OPLOG: &str = "--oplogSize 2 --syncdelay 1";

/// Writes to another database until the oplog has nothing of what it has now.
fn roll_oplog(db: &Mongo, mut between_writes: impl FnMut()) {
    let oplog = || db.as_admin(doc! { "serverStatus": 1, "oplog": 1 }).get_document("oplog").unwrap().clone();
    let end = oplog().get_timestamp("latestOptime").unwrap();
    wait_until("the oplog has rolled over", || {
        let filler = db.admin.database("other").collection::<Document>("filler");
        filler.insert_one(doc! { "text": "x".repeat(100_000) }).run().unwrap();
        between_writes();
        oplog().get_timestamp("earliestOptime").unwrap() > end
    });
}

#[test]
fn mo1_lost_history_stops_until_a_snapshot_is_asked_for() {
    let db = Mongo::with(1, SMALL_OPLOG).items(2);
    let mut app = started(&db, "");
    assert_has(&app.check().text, &["the oplog holds"]);
    app.wait_for_metrics("the window is shown", |metric| metric("logwake_oplog_window_seconds") >= Some(0.0));
    app.stop();
    db.add_items(3, 3);
    roll_oplog(&db, || {});
    for _ in 0..2 {
        assert_has(&app.refusal(), &["changes are missing", "ChangeStreamHistoryLost", "when_needed"]);
    }
    assert_eq!(app.messages().len(), 2);
    app.configure(&db.url(), "snapshot: { mode: when_needed }");
    app.start().wait_for_log("starting over, after a gap").assert_has_table(&db, "items");
}

#[test]
fn mo2_a_quiet_collection_keeps_its_place_while_others_roll_the_oplog() {
    let db = Mongo::with(1, SMALL_OPLOG).items(1);
    let mut app = started(&db, "scope: collection, target: shop.items, max_await: 20ms");
    db.add_items(2, 2);
    roll_oplog(&db, || db.wait_for_delivery(&mut app));
    app.stop();
    db.add_items(3, 3);
    assert_eq!(changes(app.start(), &db).len(), 3);
}

#[test]
fn a_rebuilt_replica_set_is_a_gap() {
    let db = Mongo::start().items(1);
    let mut app = started(&db, "");
    app.stop();
    let rebuilt = Mongo::start().items(2);
    app.configure(&rebuilt.url(), "");
    assert_has(&app.refusal(), &["changes are missing", "another deployment"]);
}

#[test]
fn another_selection_or_scope_goes_on_from_an_event_that_it_leaves_out() {
    let db = Mongo::start().items(0);
    let mut app = started(&db, "tables: [items, first]");
    for (round, source) in (1..).zip(["tables: [items, second]", "scope: collection, target: shop.items"]) {
        // The checkpoint is then this very event.
        db.insert(["first", "second"][round - 1], [doc! { "_id": 1 }]);
        app.wait_for_messages(2 * round - 1).stop();
        db.edit("items", Edit::Insert(round as u32, "a"));
        app.configure(&db.url(), source);
        assert_eq!(changes(app.start(), &db).len(), 2 * round);
    }
}

#[test]
fn mo3_a_restart_inside_a_transaction_keeps_its_marks_and_counts() {
    let db = Mongo::start().items(0);
    let mut app = App::new(&db, "").and("format: { transactions: true }").to(&["stdout"]);
    let stdout = app.start().catch_up(&db).process().stdout();
    db.fill("items", 1..=1000, 20_000);
    let mut lines = std::io::BufRead::lines(stdout).map(|line| line.unwrap().parse::<Message>().unwrap());
    let mut messages = vec![lines.next().unwrap()];
    send_signal(&app.process().child, Signal::TERM);
    messages.extend(lines);
    assert!(app.wait().code == 0 && messages.len() < 1000);
    messages.extend(app.to(&["file:out.jsonl"]).start().catch_up(&db).messages());

    let values: Vec<_> = messages.iter().map(|message| &message["value"]).collect();
    assert_eq!(
        (values.len(), &values[0]["status"], &values[1001]["event_count"]),
        (1002, &"BEGIN".into(), &1000.into())
    );
    assert!((1..=1000).all(|order| values[order]["transaction"]["total_order"] == order));
}

#[test]
fn a_first_start_may_be_at_an_earlier_time() {
    let db = Mongo::start().items(1);
    let now = db.as_admin(doc! { "appendOplogNote": 1, "data": {} }).get_timestamp("operationTime").unwrap();
    db.edit("items", Edit::Insert(2, "a"));
    let from = |seconds: u32| {
        format!(
            "snapshot: {{ mode: no_data }}, start_at: {}",
            u64::from(seconds) << 32 | u64::from(now.increment)
        )
    };
    assert_eq!(changes(&mut started(&db, &from(now.time)), &db), [r#"c items {"_id":2,"note":"a"}"#]);
    assert_has(&App::new(&db, &from(now.time + 3600)).refusal(), &["start_at is in the future"]);
}
