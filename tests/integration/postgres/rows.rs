//! Large values, identities, changing keys and changing tables.

use serde_json::json;

use crate::support::*;

/// 100 kB that does not compress, so it is stored apart from its row.
const DOCUMENTS: &str = "CREATE TABLE documents (id int PRIMARY KEY, version int, body text);
    INSERT INTO documents SELECT 1, 1, string_agg(md5(n::text), '') FROM generate_series(1, 3200) n";

/// The messages that `changes` yield on the tables of `setup`, without those of the snapshot.
fn streamed(setup: &str, changes: &[&str]) -> Vec<Message> {
    let db = Postgres::start();
    db.sql(setup);
    let mut app = App::new(&db, "snapshot: { mode: no_data }");
    app.start().catch_up(&db);
    changes.iter().for_each(|script| drop(db.sql(script)));
    app.catch_up(&db).messages()
}

#[test]
fn pg6_an_unchanged_large_value_is_left_out_or_filled_in_but_never_null() {
    let update = "UPDATE documents SET version = version + 1";
    let full = "ALTER TABLE documents REPLICA IDENTITY FULL";
    let messages = streamed(DOCUMENTS, &[update, full, update, "UPDATE documents SET body = NULL"]);
    let after = |index: usize| &messages[index]["value"]["after"];
    assert_eq!(*after(0), json!({"id": 1, "version": 2}));
    assert_eq!(after(1)["body"].as_str().unwrap().len(), 102_400);
    assert_eq!(*after(2), json!({"id": 1, "version": 3, "body": null}));
}

#[test]
fn pg6_a_large_key_that_an_update_leaves_alone_is_still_the_messages_key() {
    let setup = "CREATE TABLE links (url text PRIMARY KEY, hits int); ALTER TABLE links ALTER url SET STORAGE EXTERNAL;
        INSERT INTO links VALUES (repeat('u', 2500), 0)";
    let messages = streamed(setup, &["UPDATE links SET hits = 1"]);
    assert_eq!(messages.len(), 1);
    assert_eq!(messages[0]["key"]["url"], "u".repeat(2500));
}

#[test]
fn pg11_the_key_is_one_that_deletes_carry_and_unknown_is_not_null() {
    let setup = "CREATE TABLE plain (id int PRIMARY KEY, code text NOT NULL UNIQUE, note text);
        CREATE TABLE whole (LIKE plain INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
        CREATE TABLE coded (LIKE plain INCLUDING ALL); ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key";
    let changes = ["plain", "whole", "coded"]
        .map(|table| format!("INSERT INTO {table} VALUES (1, 'a'); DELETE FROM {table}"));
    let messages = streamed(setup, &changes.each_ref().map(String::as_str));
    let seen: Vec<_> =
        messages.chunks(3).map(|of| json!([of[0]["key"], of[1]["key"], of[1]["value"]["before"]])).collect();
    assert_eq!(seen[0], json!([{"id": 1}, {"id": 1}, {"id": 1}]));
    assert_eq!(seen[1], json!([{"id": 1}, {"id": 1}, {"id": 1, "code": "a", "note": null}]));
    assert_eq!(seen[2], json!([{"code": "a"}, {"code": "a"}, {"code": "a"}]));
}

#[test]
fn pg12_a_new_key_is_a_delete_and_an_insert_with_ids_of_their_own() {
    let messages = streamed(DOCUMENTS, &["UPDATE documents SET id = 2"]);
    assert_eq!(summary(&messages), [r#"d documents {"id":1}"#, r#"c documents {"id":2,"version":1}"#]);
    assert_eq!(messages[1]["value"], json!(null));
    assert_eq!(messages[2]["headers"]["__debezium.oldkey"], json!({"id": 1}));
    let ids: Vec<_> =
        messages.iter().map(|message| message["headers"]["logwake.id"].as_str().unwrap()).collect();
    assert!(ids[0] < ids[1] && ids[1] < ids[2], "{ids:?}");
}

#[test]
fn pg12_check_warns_of_a_deferrable_key() {
    let db = Postgres::start();
    db.sql("CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE); ALTER TABLE seats REPLICA IDENTITY FULL");
    let checked = App::new(&db, "").check();
    assert_eq!(checked.code, 0);
    assert_has(&checked.text, &["warning: the key of public.seats is deferrable"]);
}

#[test]
fn pg14_rows_written_while_stopped_have_the_columns_of_their_time() {
    let db = Postgres::start();
    db.sql("CREATE TABLE a (id int PRIMARY KEY, x text, y text); CREATE TABLE b (id int PRIMARY KEY)");
    let mut app = App::new(&db, "");
    app.start().catch_up(&db).stop();
    db.sql(
        "INSERT INTO a VALUES (1, NULL, 'y'); ALTER TABLE a RENAME x TO z; ALTER TABLE a RENAME id TO number;
         INSERT INTO a VALUES (2, 'z', 'y'); ALTER TABLE a DROP y; ALTER TABLE a ADD c int DEFAULT 7;
         INSERT INTO a VALUES (3, 'z'); TRUNCATE a, b; ALTER TABLE a ALTER z SET NOT NULL",
    );
    let messages = app.start().catch_up(&db).messages();
    let expected = [
        r#"c a {"id":1,"x":null,"y":"y"}"#,
        r#"c a {"number":2,"z":"z","y":"y"}"#,
        r#"c a {"number":3,"z":"z","c":7}"#,
        "t a",
        "t b",
    ];
    assert_eq!(summary(&messages), expected);
    assert_eq!([&messages[0]["key"], &messages[1]["key"]], [&json!({"id": 1}), &json!({"number": 2})]);
    app.wait_for_log("public.a gained the column c, whose value in existing rows is not in the log");
}

#[test]
fn names_that_need_quoting_stay_names() {
    let table = r#""a""; DROP'\ .b""#;
    let db = Postgres::start();
    db.sql(&format!(
        r#"CREATE TABLE {table} ("k""'" text PRIMARY KEY); INSERT INTO {table} VALUES ('1'), ('2')"#
    ));
    let mut app = App::new(&db, r#"publication: { name: "It's \"ours\"" }, snapshot: { chunk_rows: 1 }"#);
    app.start().catch_up(&db);
    db.sql(&format!("INSERT INTO {table} VALUES ('3')"));
    let messages = app.catch_up(&db).messages();
    assert_eq!(messages.len(), 3);
    assert_eq!(
        (&messages[2]["topic"], &messages[2]["key"]),
        (&json!("shop.public.a___DROP___.b"), &json!({"k\"'": "3"}))
    );
}

#[test]
fn a_value_that_the_format_cannot_hold_stops_the_pipeline_until_the_format_can() {
    let db = Postgres::start();
    db.sql("CREATE TABLE times (id int PRIMARY KEY, at timestamp)");
    let mut app = App::new(&db, "").and("format: { times: nanoseconds }");
    app.start().catch_up(&db);
    db.sql("INSERT INTO times VALUES (1, '9876-05-04')");
    let log = app.failure();
    assert_has(&log, &["public.times", "column at holds a timestamp too far"]);
    assert!(!log.contains("9876-"));
    app.configure(&db.url(), "");
    assert_eq!(
        summary(&app.start().catch_up(&db).messages()),
        [r#"c times {"id":1,"at":"9876-05-04T00:00:00"}"#]
    );
}

#[test]
fn pg14_a_key_added_after_removing_duplicates_does_not_cost_the_surviving_row() {
    let db = Postgres::start();
    db.sql("CREATE TABLE pairs (a int, b int); ALTER TABLE pairs REPLICA IDENTITY FULL");
    let mut app = App::new(&db, "");
    app.start().catch_up(&db).stop();
    db.sql("INSERT INTO pairs VALUES (1, 1), (1, 2); DELETE FROM pairs WHERE b = 2; ALTER TABLE pairs ADD PRIMARY KEY (a)");
    app.start().wait_for_log("public.pairs has a new key").assert_has_table(&db, "pairs");
}

#[test]
fn a_step_that_would_miss_its_column_or_lose_its_key_stops_the_first_start() {
    let db = Postgres::start().items(1);
    let key = "transforms: [key: { tables: [public.items], columns: [note] }]";
    let cases = [
        ("", "transforms: [mask: { columns: [items.note] }]", "no captured column matches items.note"),
        ("", key, "deletes from public.items do not carry note"),
        ("snapshot: { tables: [itms] }", "", "the snapshot's table public.itms is not captured"),
    ];
    for (source, steps, cause) in cases {
        assert_has(&App::new(&db, source).and(steps).refusal(), &[cause]);
    }
    let mut app = App::new(&db, "replica_identity: { public.items: full }").and(key);
    app.start().catch_up(&db);
    db.sql("DELETE FROM items");
    let messages = app.catch_up(&db).messages();
    assert!(messages[0]["key"]["note"].is_string() && messages[0]["key"] == messages[1]["key"]);
}

#[test]
fn an_unchanged_large_value_is_read_again_and_a_row_that_is_gone_can_stop_the_pipeline() {
    let db = Postgres::start();
    db.sql(DOCUMENTS);
    let mut app = App::new(&db, "reread: { columns: ['*.body'], required: true }");
    app.start().catch_up(&db);
    db.sql("UPDATE documents SET version = 2");
    app.catch_up(&db).stop();
    assert_eq!(app.messages()[1]["value"]["after"]["body"], app.messages()[0]["value"]["after"]["body"]);
    db.sql("UPDATE documents SET version = 3; DELETE FROM documents");
    assert_has(&app.refusal(), &["public.documents", "reread.required"]);
}

#[test]
fn a_row_that_is_gone_is_not_read_again_from_an_heir_of_its_table() {
    let db = Postgres::start();
    db.sql(DOCUMENTS);
    db.sql("CREATE TABLE heir () INHERITS (documents); INSERT INTO heir SELECT * FROM ONLY documents");
    let mut app =
        App::new(&db, "tables: [public.documents], reread: { columns: ['*.body'], required: true }");
    app.start().catch_up(&db).stop();
    db.sql("UPDATE ONLY documents SET version = 2; DELETE FROM ONLY documents");
    assert_has(&app.refusal(), &["public.documents", "reread.required"]);
}
