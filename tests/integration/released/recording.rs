//! Writes the files of this version into `tests/released`, but for its `configs/`, which are written by hand.

use std::fs;

use serde_json::json;

use super::cluster;
use super::data::{SOURCES, SPOILING, answers, connect, kind_of, unopened, with_signals, with_tables};
use super::interface::{contract, help, settings_of};
use super::*;
use crate::managed::alert;
use crate::support::*;

fn pipeline(id: &str, connection: &str, more: Value) -> Value {
    let usual = with(&Server::pipeline_at(id, ""), "source", json!({ "connection": connection }));
    more.as_object().unwrap().iter().fold(usual, |all, (key, value)| with(&all, key, value.clone()))
}

fn add_connection(admin: &Caller, name: &str, settings: Value) {
    admin.post("/v1/connections", &json!({ "name": name, "settings": settings })).json(201);
}

/// The connection then leads nowhere, so that no later probe reaches another test's server.
fn disconnect(admin: &Caller, name: &str, url: &str) {
    let (before, rest) = url.split_once("127.0.0.1:").unwrap();
    connect(
        admin,
        name,
        &format!("{before}127.0.0.1:1{}", rest.trim_start_matches(|it: char| it.is_ascii_digit())),
    );
}

fn pause_a_copy(admin: &Caller, id: &str, namespace: &str) {
    let (copies, table) = (format!("/v1/pipelines/{id}/snapshots"), format!("{namespace}.large"));
    admin.post(&copies, &json!({ "tables": [table], "max_rows_per_second": 5 })).json(202);
    wait_until("some rows are copied", || {
        admin.items(&copies).iter().any(|copy| copy["table"] == table && copy["rows"].as_u64() > Some(5))
    });
    admin.post(&format!("{copies}/pause"), &json!({})).json(200);
}

/// A pipeline with a mask, a dead letter, a paused copy and a draft.
fn record_source<D: Database>(admin: &Caller, db: &D) {
    let id = kind_of(db);
    let route = |part| format!("/v1/pipelines/{id}/{part}");
    add_connection(admin, id, json!({ "url": db.url() }));
    let steps = json!([{ "mask": { "columns": ["note"] } }, { "filter": "op != 'u' || 1 / 0 == 1" }]);
    let settings = pipeline(
        id,
        id,
        json!({ "transforms": steps, "dead_letters": true, "source.snapshot.chunk_rows": 5 }),
    );
    admin.deploy(&settings);
    db.edit("items", Edit::Update(1..=1, "refused"));
    wait_until("it is a dead letter", || admin.items(&route("dead-letters")).len() == 1);
    pause_a_copy(admin, id, D::NAMESPACE);
    admin.act(&format!("{id}/pause")).json(200);
    admin.put(&format!("/v1/pipelines/{id}"), &with(&settings, "topics.prefix", json!("draft"))).json(200);
}

fn record_first_copy(admin: &Caller) {
    let slowly = json!({ "source.snapshot": { "chunk_rows": 5, "max_rows_per_second": 5 } });
    admin.post("/v1/pipelines", &pipeline("copying", "postgres", slowly)).json(201);
    wait_until("some rows are copied", || {
        admin.get("/v1/pipelines/copying")["counters"]["messages_delivered"].as_u64() > Some(5)
    });
    admin.act("copying/pause").json(200);
}

fn record_heir(admin: &Caller, db: &Postgres, target: &Postgres) {
    const HEIR: &str = "/v1/pipelines/heir";
    let shared = json!({ "source.tables": ["large"], "source.publication.name": "shared" });
    admin.deploy(&pipeline("maker", "postgres", shared.clone()));
    let heir = with(&pipeline("heir", "postgres", shared), "source.snapshot.max_rows_per_second", json!(10));
    admin.deploy(&with(&heir, "sinks", json!([{ "id": "copy", "connection": "warehouse" }])));
    admin.delete("/v1/pipelines/maker").json(200);

    crate::tables::wait_until_equal(db, target, "large");
    target.sql(SPOILING);
    admin.post(&format!("{HEIR}/verification"), &json!({ "repair": true })).json(202);
    admin.wait_for(&format!("{HEIR}/snapshots"), "items/0/purpose", "repair");
    admin.post(&format!("{HEIR}/snapshots/pause"), &json!({})).json(200);
    admin.act("heir/pause").json(200);
}

fn record_held_table(admin: &Caller, db: &Postgres, target: &Postgres) {
    let sinks = json!([{ "id": "copy", "connection": "warehouse" }]);
    admin.deploy(&pipeline(
        "held",
        "postgres",
        json!({ "sinks": sinks, "schema_changes": "propagate", "source.tables": ["items"] }),
    ));
    crate::tables::wait_until_equal(db, target, "items");
    db.sql("ALTER TABLE items RENAME note TO remark; INSERT INTO items VALUES (9, 'held')");
    admin.wait_for("/v1/schema-events?pipeline=held", "items/0/held/0/changes", 1);
    alert(admin, "held_table", "firing");
    // Until a start has seen it there, the hold counts only with the destination's mark.
    admin.act("held/restart").json(200);
    admin.wait_for_state("held", "streaming");
    admin.act("held/pause").json(200);
}

fn record_rare(server: &Server, admin: &Caller) {
    const RARE: &str = "/v1/pipelines/rare";
    let db = with_signals();
    connect(admin, "mysql", &db.url());
    let more = json!({
        "canary": { "interval": "1h" }, "transforms": [{ "filter": "op != 'u' || 1 / 0 == 1" }],
        "source.signal_table": "shop.signals", "source.check_interval": "300ms", "source.snapshot.chunk_rows": 5,
    });
    admin.deploy(&pipeline("rare", "mysql", more));
    admin.wait_for(&format!("{RARE}/canary"), "status", "verified");

    db.edit("items", Edit::Update(1..=1, "refused"));
    let failed = admin.wait_for_state("rare", "failed")["failed_transaction"].clone();
    admin.post(&format!("{RARE}/position/skip"), &json!({ "transaction": failed })).json(200);
    admin.wait_for(&format!("{RARE}/snapshots"), "items/0/state", "done");

    db.sql("SET sql_log_bin = 0; ALTER TABLE altered ADD hidden int");
    let feed = admin.wait_for("/v1/schema-events?pipeline=rare", "items/0/table", "shop.altered");
    crate::tables::review(admin, &feed["items"][0], "stop_capturing").json(200);
    admin.wait_for_state("rare", "streaming");

    // The signal waits for this copy.
    pause_a_copy(admin, "rare", "shop");
    let mut session = db.connect();
    session.run("SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE scratch (id int)");
    db.sql(r#"INSERT INTO signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["shop.large"]}')"#);
    db.edit("items", Edit::Insert(4, "last"));
    wait_until("all is read", || summary(&server.messages("rare")).concat().contains("last"));
    admin.act("rare/pause").json(200);
    disconnect(admin, "mysql", &db.url());
}

fn record_management(admin: &Caller) {
    let slack = json!({ "type": "slack", "url": "http://127.0.0.1:1" });
    admin.post("/v1/channels", &json!({ "name": "ops", "settings": slack, "events": ["lagging"] })).json(201);
    admin.post("/v1/templates", &json!({ "name": "usual", "pipeline": SOURCES[0] })).json(201);
    admin.put("/v1/alert-rules/lagging", &json!({ "threshold": 42 })).json(200);
    admin.post("/v1/silences", &json!({ "rule": "down", "duration": "1h" })).json(201);
    admin.put("/v1/inbox/settings", &json!({ "events": ["held_table"] })).json(200);
    admin.put("/v1/settings", &json!({ "approval": true })).json(200);
    admin.post("/v1/pipelines/postgres/versions/2/deploy", &json!({ "force": true })).json(202);
}

fn record_data(release: &Path) {
    let mut server = Server::start();
    let token = server.new_user("admin", "admin").new_token("fixture", "admin");
    let admin = server.bearing(&token);
    fn of_other(admin: &Caller, db: impl Database) {
        let db = with_tables(db);
        record_source(admin, &db);
        disconnect(admin, kind_of(&db), &db.url());
    }
    of_other(&admin, Flavor::MySql.start());
    record_rare(&server, &admin);
    of_other(&admin, Mongo::start());
    of_other(&admin, Spanner::start());
    let db = with_tables(Postgres::start());
    record_source(&admin, &db);
    record_first_copy(&admin);
    let target = Postgres::start();
    add_connection(&admin, "warehouse", json!({ "type": "postgres", "url": target.url() }));
    record_heir(&admin, &db, &target);
    record_held_table(&admin, &db, &target);
    disconnect(&admin, "warehouse", &target.url());
    disconnect(&admin, "postgres", &db.url());
    record_management(&admin);
    server.stop();

    let data = release.join("data");
    let _ = fs::remove_dir_all(&data);
    copy_directory(&server.path("logwake-data"), &data);
    fs::remove_file(data.join("state/LOG")).unwrap();
    fs::write(release.join("token.txt"), token + "\n").unwrap();
}

fn record_cluster(directory: &Path) {
    let (mut nodes, db) = (Nodes::start(1), with_tables(Postgres::start()));
    let token = nodes[0].new_user("admin", "admin").new_token("fixture", "admin");
    let admin = nodes[0].bearing(&token);
    record_source(&admin, &db);
    disconnect(&admin, "postgres", &db.url());
    record_management(&admin);
    nodes[0].stop();

    fs::create_dir_all(directory).unwrap();
    fs::write(directory.join("etcd.json"), format!("{:#}\n", nodes.etcd.contents())).unwrap();
    fs::write(directory.join("token.txt"), token + "\n").unwrap();
}

/// Only what two starts answer alike can be promised.
fn record_answers(file: &Path, answer: impl Fn() -> Value) {
    fs::write(file, format!("{:#}\n", answer())).unwrap();
    assert_keeps(file, &answer());
}

#[test]
#[ignore = "for a new release: LOGWAKE_RECORD_RELEASE=1 ./dev test --ignored recording"]
fn a_release_is_recorded_and_keeps_its_own_promises() {
    let (own, scratch) = (home().join(env!("CARGO_PKG_VERSION")), tempfile::tempdir().unwrap());
    let release = if std::env::var_os("LOGWAKE_RECORD_RELEASE").is_some() { &own } else { scratch.path() };
    let write = |name, value: &Value| fs::write(release.join(name), format!("{value:#}\n")).unwrap();
    write("openapi.json", &contract(&Server::start()));
    fs::write(release.join("help.txt"), help("")).unwrap();
    write("configs.json", &settings_of(&own.join("configs")));

    record_data(release);
    record_answers(&release.join("answers.json"), || {
        let (mut server, admin) = unopened(release);
        server.launch();
        answers(&admin)
    });
    record_cluster(&release.join("cluster"));
    record_answers(&release.join("cluster/answers.json"), || answers(&cluster::restored(release).1));
}
