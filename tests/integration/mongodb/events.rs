//! Large events, images, drops and renames.

use mongodb::bson::doc;
use serde_json::{Value, json};

use super::{changes, started};
use crate::support::*;

fn values(app: &mut App, db: &Mongo) -> Vec<Value> {
    let messages = app.catch_up(db).messages().into_iter();
    messages.map(|mut message| message["value"].take()).filter(|value| !value.is_null()).collect()
}

#[test]
fn mo4_an_event_above_16_mb_is_joined_from_its_fragments() {
    let db = Mongo::start().items(0);
    let notes = ["a", "b", "c"].map(|letter| letter.repeat(9_000_000));
    db.edit("items", Edit::Insert(1, &notes[0]));
    let mut app = started(&db, "full_document: stored, pre_images: true");
    db.edit("items", Edit::Update(1..=1, &notes[1]));
    app.wait_for_messages(2).stop();
    db.edit("items", Edit::Update(1..=1, &notes[2]));
    let values = values(app.start(), &db);
    assert_eq!(values.len(), 3);
    for (value, pair) in values[1..].iter().zip(notes.windows(2)) {
        assert!(value["before"]["note"] == pair[0] && value["after"]["note"] == pair[1]);
        assert!(value["updateDescription"]["updatedFields"]["note"] == pair[1]);
    }
}

#[test]
fn mo4_an_event_that_cannot_be_split_stops_the_pipeline() {
    let db = Mongo::start().items(0);
    let mut app = started(&db, r#"pipeline: '[{ $set: { twice: ["$fullDocument", "$fullDocument"] } }]'"#);
    db.edit("items", Edit::Insert(1, &"a".repeat(9_000_000)));
    assert_has(&app.failure(), &["above the server's limit of 16 MB", "$project"]);
}

#[test]
fn mo5_an_event_says_which_document_it_carries() {
    let db = Mongo::start().items(0);
    let mut apps = ["lookup", "stored", "none"].map(|mode| started(&db, &format!("full_document: {mode}")));
    apps.iter_mut().for_each(|app| drop(app.stop()));
    db.client()(&Mongo::script("items", &[Edit::Insert(1, "a"), Edit::Insert(2, "a")]));
    for note in ["b", "c"] {
        db.edit("items", Edit::Update(1..=2, note));
    }
    db.edit("items", Edit::Delete(vec![1]));
    let absent = json!([null, "absent"]);
    let expected = [
        [absent.clone(), json!(["c", "looked_up"])],
        [json!(["b", "stored"]), json!(["b", "stored"])],
        [absent.clone(), absent],
    ];
    for (app, expected) in apps.iter_mut().zip(expected) {
        let values = values(app.start(), &db);
        assert_eq!(
            [2, 3].map(|at| json!([values[at]["after"]["note"], values[at]["images"]["after"]])),
            expected
        );
        assert_eq!(values[2]["updateDescription"]["updatedFields"], json!({ "note": "b" }));
        assert_eq!((values.len(), &values[0]["images"]), (7, &json!({ "before": null, "after": "written" })));
    }
}

#[test]
fn mo6_drops_and_renames_are_reported_and_what_arrives_by_rename_is_copied() {
    for scope in [
        "scope: deployment, tables: [items]",
        r#"tables: [items], pipeline: '[{ $match: { operationType: "insert" } }]'"#,
        "scope: collection, target: shop.items",
    ] {
        let db = Mongo::start().items(3);
        db.run(r#"{ "grantRolesToUser": "cdc", "roles": [{ "role": "readAnyDatabase", "db": "admin" }] }"#);
        let mut app = App::new(&db, scope).and("format: { schema_changes: true }");
        app.start().catch_up(&db);
        db.fill("staged", 3..=5, 8);
        db.edit("staged", Edit::RenameTo("items"));
        app.wait_for_log("is copied, behind a truncate").catch_up(&db).assert_has_table(&db, "items");

        db.edit("items", Edit::RenameTo("old"));
        db.edit("items", Edit::Insert(6, "a"));
        db.run(r#"{ "drop": "items" }"#);
        db.edit("items", Edit::Insert(7, "a"));
        db.run(r#"{ "dropDatabase": 1 }"#);
        assert_has(&app.catch_up(&db).stop(), &["shop.items is now shop.old", "shop.items was dropped"]);
        db.edit("items", Edit::Insert(8, "a"));
        let said =
            |value: &Value| value["ddl"].as_str().map_or(value["after"]["_id"].to_string(), str::to_owned);
        let said: Vec<_> = values(app.start(), &db)[3..].iter().map(said).collect();
        let expected = "rename shop.staged to shop.items, null, 3, 4, 5, rename shop.items to shop.old, 6, drop shop.items, 7, drop shop.items, 8";
        assert_eq!(said.join(", "), expected, "{scope}");
    }
}

#[test]
fn mo7_a_missing_pre_image_is_marked_absent_or_stops_a_pipeline_that_requires_it() {
    let db = Mongo::start().items(2);
    let images = |enabled: bool| {
        db.run(
            &json!({ "collMod": "items", "changeStreamPreAndPostImages": { "enabled": enabled } })
                .to_string(),
        )
    };
    let (mut lenient, mut strict) =
        (started(&db, "pre_images: true"), started(&db, "pre_images: true, require_images: true"));
    db.edit("items", Edit::Delete(vec![1]));
    strict.catch_up(&db);
    let stored = values(&mut lenient, &db).pop().unwrap();
    assert_eq!((&stored["before"]["_id"], &stored["images"]["before"]), (&json!(1), &json!("stored")));

    images(false);
    db.edit("items", Edit::Delete(vec![2]));
    let absent = values(&mut lenient, &db).pop().unwrap();
    assert_eq!((&absent["before"], &absent["images"]["before"]), (&Value::Null, &json!("absent")));
    for text in [lenient.stop(), strict.failure()] {
        assert_has(&text, &["a change to shop.items has no stored image", "collMod"]);
    }
    assert_eq!([lenient.check().code == 0, strict.check().code == 0], [true, false]);
    assert_has(
        &App::new(&db, "full_document: stored, require_images: true").refusal(),
        &["does not store pre- and post-images"],
    );
}

#[test]
fn the_server_leaves_out_what_is_not_selected() {
    let db = Mongo::start().items(0);
    let mut app = started(
        &db,
        "scope: database, target: shop, tables: [it*, /shop.o(ne|ther)/], exclude_tables: [Items_Old]",
    );
    for collection in ["items_old", "one", "ones", "ITEMS"] {
        db.insert(collection, [doc! { "_id": 1 }]);
    }
    assert_eq!(changes(&mut app, &db), [r#"c one {"_id":1}"#, r#"c ITEMS {"_id":1}"#]);
    let stages = [
        doc! { "$currentOp": { "allUsers": true, "idleCursors": true } },
        doc! { "$match": { "cursor.nDocsReturned": 2, "cursor.tailable": true } },
    ];
    wait_until("the server has sent only those", || {
        db.admin.database("admin").aggregate(stages.clone()).run().unwrap().count() == 1
    });
}
