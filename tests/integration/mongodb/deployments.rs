//! Replica sets of several members, and sharded clusters.

use mongodb::bson::doc;
use serde_json::json;

use super::started;
use crate::support::*;

fn step_down(db: &Mongo) {
    let primary = || db.as_admin(doc! { "hello": 1 }).get_str("me").unwrap().to_owned();
    let old = primary();
    let command = doc! { "replSetStepDown": 3, "secondaryCatchUpPeriodSecs": 2 };
    wait_until("the primary steps down", || {
        db.admin.database("admin").run_command(command.clone()).run().is_ok()
    });
    db.wait_for_primary();
    assert_ne!(primary(), old);
}

#[test]
fn mo3_a_primary_that_steps_down_or_dies_under_writes_loses_nothing() {
    let mut db = Mongo::with(3, "").items(ROWS);
    let writer = Writer::churn(&db, "items", ROWS);
    let mut apps = ["primary", "secondary_preferred"].map(|members| {
        let mut app = App::new(&db, &format!("read_preference: {members}, full_document: stored, {SLOWLY}"));
        app.start();
        app
    });
    apps[0].wait_for_messages(500);
    step_down(&db);
    apps.iter_mut().for_each(|app| _ = app.catch_up(&db));
    step_down(&db);
    writer.stop();

    // Each of these must arrive, and not only the last state.
    let (mut client, primary) =
        (db.client(), db.as_admin(doc! { "hello": 1 }).get_str("me").unwrap().to_owned());
    for count in 0..200 {
        let update = json!({ "q": { "_id": 0 }, "u": { "$set": { "note": count } }, "upsert": true });
        client(
            &json!({ "update": "items", "updates": [update], "writeConcern": { "w": "majority" } })
                .to_string(),
        );
        if count == 100 {
            db.members.iter_mut().find(|member| member.address() == primary).unwrap().end(Signal::KILL);
        }
    }
    for app in &mut apps {
        app.assert_has_table(&db, "items");
        let of_counter = app.messages().into_iter().filter(|message| message["key"]["_id"] == 0);
        let counts: std::collections::BTreeSet<_> =
            of_counter.map(|message| message["value"]["after"]["note"].as_u64()).collect();
        assert_eq!(counts, (0..200).map(Some).collect());
    }
}

#[test]
fn mo7_a_sharded_collection_keeps_its_keys_through_chunk_migrations_and_new_shard_keys() {
    let db = Mongo::sharded();
    db.edit("items", Edit::Create);
    db.as_admin(doc! { "balancerStop": 1 });
    db.as_admin(doc! { "shardCollection": "shop.items", "key": { "note": 1 } });
    db.as_admin(doc! { "split": "shop.items", "middle": { "note": "n" } });
    // Unless it is waited for, what is moved stays on the old shard too, for a quarter of an hour.
    let migrate = |note: &str, shard: &str, waits: bool| {
        db.as_admin(doc! { "moveChunk": "shop.items", "find": { "note": note }, "to": shard, "_waitForDelete": waits })
    };
    migrate("a", "a", true);
    migrate("z", "b", true);
    let note = |id: i32| format!("{}{id}", if id % 2 == 0 { "a" } else { "z" });
    db.insert("items", (1..=ROWS.cast_signed()).map(|id| doc! { "_id": id, "note": note(id) }));

    assert_new_shard_keys_lose_nothing(&db, note);

    let writer = Writer::start(&db, move |random| {
        let id = random.i32(100..=ROWS.cast_signed());
        let filter = json!({ "_id": id, "note": note(id) });
        match random.u8(..3) {
            0 => json!({ "delete": "items", "deletes": [{ "q": filter, "limit": 1 }] }),
            _ => json!({ "update": "items", "updates": [{ "q": filter, "u": { "$inc": { "n": 1 } }, "upsert": true }] }),
        }
        .to_string()
    });
    let mut app = App::new(&db, SLOWLY);
    app.start().wait_for_messages(500);
    migrate("z", "a", false);
    app.wait_for_state("streaming");
    migrate("a", "b", false);
    writer.stop();
    app.assert_has_table(&db, "items");
    assert!(app.messages().iter().all(|message| message["key"].as_object().unwrap().keys().eq(["_id"])));
    assert!(app.reads() <= ROWS as usize, "documents that a migration left behind were copied");
}

fn assert_new_shard_keys_lose_nothing(db: &Mongo, note: fn(i32) -> String) {
    let mut apps = ["stored", "lookup"].map(|mode| started(db, &format!("full_document: {mode}")));
    let update = |id: i32, note: &str, set: serde_json::Value| json!({ "update": "items", "updates": [{ "q": { "_id": id, "note": note }, "u": { "$set": set } }] });
    let other = Writer::start(db, move |random| update(99, "z99", json!({ "n": random.u8(..) })).to_string());
    // The new shard has no earlier write of the transaction, so its insert comes before the old one's events.
    for id in 1..40 {
        let changes = [json!({ "n": 1 }), json!({ "n": 2 }), json!({ "n": 3, "note": note(id + 1) })];
        db.run(&json!(changes.map(|set| update(id, &note(id), set))).to_string());
    }
    other.stop();
    // These two stay on their shard.
    let insert = json!({ "insert": "items", "documents": [{ "_id": 0, "note": "a" }] });
    let delete = json!({ "delete": "items", "deletes": [{ "q": { "_id": 0, "note": "b" }, "limit": 1 }] });
    db.run(
        &json!([
            insert,
            update(0, "a", json!({ "note": "b" })),
            delete,
            update(50, "a50", json!({ "note": "b" }))
        ])
        .to_string(),
    );
    for app in &mut apps {
        app.assert_has_table(db, "items");
        assert!(
            app.messages().iter().all(|message| !message["headers"].to_string().contains("613530")),
            "a50, in hexadecimal"
        );
    }
}
