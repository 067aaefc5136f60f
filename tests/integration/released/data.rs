//! Promise 2: a data directory opens, whole.

use logwake_core::{State, StateChanges, StateStore};
use logwake_state::RocksStore;
use serde_json::json;

use super::*;
use crate::sources::on_sources;
use crate::support::*;

/// Each is a paused pipeline, and its source's connection.
pub const SOURCES: [&str; 4] = ["postgres", "mysql", "mongodb", "spanner"];
/// Besides those: one that holds a table, one in its first copy, one with the records in `RARE`, and one that is in a
/// repair and was left a publication by a deleted pipeline.
const OTHERS: [&str; 4] = ["held", "copying", "rare", "heir"];
const RARE: [&str; 7] = [
    "engine/canary",
    "engine/schema/release/",
    "engine/schema/review/",
    "engine/signal/",
    "mismatch/",
    "recopy/skipped",
    "schema/temporary",
];
pub const LARGE_ROWS: u32 = 50;
/// What the repair of `heir` is to undo.
pub const SPOILING: &str = "DELETE FROM large WHERE id = 1; INSERT INTO large VALUES (0, 'extra')";

on_sources!([postgres, mysql, mongodb, spanner]: a_pipeline_goes_on_with_its_records);

pub fn kind_of(db: &impl Database) -> &'static str {
    SOURCES.into_iter().find(|kind| db.url().starts_with(kind)).unwrap()
}

pub fn with_tables<D: Database>(db: D) -> D {
    let db = db.items(3);
    db.edit("large", Edit::Create);
    db.fill("large", 1..=LARGE_ROWS, 8);
    db
}

/// The source of the pipeline `rare`.
pub fn with_signals() -> MySql {
    let db = with_tables(Flavor::MySql.start());
    db.edit("altered", Edit::Create);
    db.sql("GRANT CREATE, DROP, SELECT, INSERT, UPDATE ON logwake.* TO cdc");
    db.sql("CREATE TABLE signals (id varchar(40) PRIMARY KEY, type varchar(40), data varchar(200))");
    db
}

pub fn connect(admin: &Caller, name: &str, url: &str) {
    let settings = json!({ "type": url.split_once(':').unwrap().0, "url": url });
    admin.put(&format!("/v1/connections/{name}"), &json!({ "settings": settings })).json(200);
}

/// With a caller who has the token that the release has issued.
pub fn unopened(release: &Path) -> (Server, Caller) {
    let server = Server::new();
    copy_directory(&release.join("data"), &server.path("logwake-data"));
    let admin = server.bearing(read(&release.join("token.txt")).trim());
    (server, admin)
}

/// By route, what comes from the stored records alone.
pub fn answers(admin: &Caller) -> Value {
    let of_pipeline = |pipeline: Value| {
        let id = pipeline["id"].as_str().unwrap();
        let parts = ["versions", "versions/1", "position", "snapshots", "dead-letters"];
        parts
            .map(|part| format!("pipelines/{id}/{part}"))
            .into_iter()
            .chain([format!("schema-events?pipeline={id}")])
    };
    let general = [
        "users",
        "tokens",
        "connections",
        "templates/usual",
        "settings",
        "channels",
        "alert-rules",
        "alerts",
        "inbox",
        "inbox/settings",
        "activity",
    ];
    let of_pipelines = admin.items("/v1/pipelines").into_iter().flat_map(of_pipeline);
    let routes = general.into_iter().map(str::to_owned).chain(of_pipelines);
    // Its one event is reviewed, and so is removed after two weeks.
    let lasting = routes.filter(|route| route != "schema-events?pipeline=rare");
    Value::Object(lasting.map(|route| (route.clone(), admin.get(&format!("/v1/{route}")))).collect())
}

fn change_state(server: &Server, id: &str, change: impl FnOnce(&State) -> StateChanges) -> State {
    let store = RocksStore::open(&server.path("logwake-data")).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let state = store.load(id).await.unwrap();
        store.write(id, &change(&state)).await.unwrap();
        state
    })
}

/// The release's server is gone, so the pipeline gets a position in a new one. It keeps every other record, but for
/// those whose keys begin as one of `renewed`.
fn resumed_at(release: &Path, id: &str, urls: &[(&str, String)], renewed: &[&str]) -> (Server, Caller) {
    let (mut server, admin) = unopened(release);
    let old = change_state(&server, id, |_| StateChanges::default());
    server.launch();
    urls.iter().for_each(|(name, url)| connect(&admin, name, url));
    admin
        .post(&format!("/v1/pipelines/{id}/position/reset"), &json!({ "to": "now", "confirm": id }))
        .json(200);
    server.stop();
    change_state(&server, id, |_| {
        let mut changes = StateChanges::default();
        let is_of_server = |key: &&str| {
            ["position", "lineage", "partitions"].contains(key)
                || renewed.iter().any(|it| key.starts_with(it))
        };
        old.keys().filter(|key| !is_of_server(key)).for_each(|key| changes.copy(key, &old));
        changes
    });
    server.launch();
    admin.act(&format!("{id}/resume")).json(200);
    admin.wait_for_state(id, "streaming");
    (server, admin)
}

fn a_pipeline_goes_on_with_its_records(db: impl Database) {
    let (id, db) = (kind_of(&db), with_tables(db));
    for release in releases() {
        let (server, admin) = resumed_at(&release, id, &[(id, db.url())], &[]);
        let copies = format!("/v1/pipelines/{id}/snapshots");
        admin.post(&format!("{copies}/resume"), &json!({ "max_rows_per_second": 1000 })).json(200);
        admin.wait_for(&copies, "items/0/state", "done");
        db.edit("items", Edit::Insert(4, "secret"));
        let sent = || summary(&server.messages(id));
        wait_until("the insert is delivered", || sent().iter().any(|line| line.starts_with("c items")));
        let copied = sent().iter().filter(|line| line.starts_with("r large")).count();
        assert!((1..LARGE_ROWS as usize).contains(&copied), "the copy did not go on from its key: {copied}");
        assert!(!sent().concat().contains("secret"));

        // The letter is read and passes the steps, of which one refuses it again.
        let replayed = admin.post(
            &format!("/v1/pipelines/{id}/dead-letters/replay"),
            &json!({ "all": true, "even_if_outdated": true }),
        );
        assert_has(&replayed.text, &["divides by zero"]);
    }
}

#[test]
fn the_changes_of_a_held_table_are_written_at_its_release() {
    for release in releases() {
        let (db, target) = (with_tables(Postgres::start()), Postgres::start());
        db.sql("ALTER TABLE items RENAME note TO remark");
        target.sql("CREATE TABLE items (id int PRIMARY KEY, remark text)");
        let urls = [("postgres", db.url()), ("warehouse", target.url())];
        // The new publication would cause a copy, which removes the held row, since this source never had it.
        let (_server, admin) = resumed_at(&release, "held", &urls, &["survey", "table/"]);
        let event =
            admin.items("/v1/schema-events?pipeline=held").into_iter().find(|it| it["held"] != json!([]));
        crate::tables::review(&admin, &event.unwrap(), "destination_changed").json(200);
        target.wait_for("SELECT count(*) = 1 FROM items WHERE remark = 'held'");
        assert_eq!(admin.items("/v1/pipelines/held/snapshots"), [Value::Null; 0]);
    }
}

#[test]
fn a_waiting_signal_is_carried_out_among_the_other_rare_records() {
    for release in releases() {
        let state = change_state(&unopened(&release).0, "rare", |_| StateChanges::default());
        RARE.iter().for_each(|kind| assert!(state.keys().any(|key| key.starts_with(kind)), "{kind}"));
        let db = with_signals();
        let (server, admin) = resumed_at(&release, "rare", &[("mysql", db.url())], &[]);
        admin.post("/v1/pipelines/rare/snapshots/resume", &json!({ "max_rows_per_second": 1000 })).json(200);
        wait_until("the table is copied a second time", || {
            let sent = summary(&server.messages("rare"));
            sent.iter().filter(|line| line.starts_with("r large")).count() > LARGE_ROWS as usize
        });
    }
}

#[test]
fn a_repair_goes_on_with_the_keys_that_it_was_ordered_for() {
    for release in releases() {
        let (db, target) = (with_tables(Postgres::start()), with_tables(Postgres::start()));
        target.sql(SPOILING);
        target.sql("UPDATE large SET note = 'not ordered' WHERE id = 2");
        let urls = [("postgres", db.url()), ("warehouse", target.url())];
        let (_server, admin) = resumed_at(&release, "heir", &urls, &["survey", "table/"]);
        let copies = "/v1/pipelines/heir/snapshots";
        admin.post(&format!("{copies}/resume"), &json!({ "max_rows_per_second": 1000 })).json(200);
        admin.wait_for(copies, "items/0/state", "done");
        let rows = target.sql("SELECT note FROM large WHERE id IN (0, 1, 2) ORDER BY id");
        assert_eq!(rows, [&db.value("SELECT note FROM large WHERE id = 1"), "not ordered"]);
    }
}

#[test]
fn what_a_deleted_pipeline_has_left_is_its_heir_s_to_remove() {
    for release in releases() {
        let (mut server, admin) = unopened(&release);
        server.launch();
        // Its server is gone. Without the record, logwake would not try.
        let report = admin.delete("/v1/pipelines/heir").json(207);
        let publication = report["items"].as_array().unwrap().iter().find(|it| it["kind"] == "publication");
        assert_eq!(publication.unwrap()["result"], "failed", "{report}");
    }
}

#[test]
fn every_record_is_shown_as_it_was_and_its_user_logs_in() {
    for release in releases() {
        let (mut server, admin) = unopened(&release);
        server.launch();
        assert_keeps(&release.join("answers.json"), &answers(&admin));
        assert_eq!(server.log_in("admin").items("/v1/pipelines").len(), SOURCES.len() + OTHERS.len());
    }
}
