//! `tail`, `check`, `run` and the probes.

use std::io::BufRead;
use std::process::Command;

use crate::support::*;

const LEFT_BEHIND: &str =
    "(SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)";

fn tail(db: &Postgres, flags: &[&str]) -> Process {
    let mut process = Process::spawn(logwake().args(["tail", &db.url()]).args(flags));
    process.wait_for_log("streaming from");
    process
}

#[test]
fn tail_leaves_nothing_behind() {
    let db = Postgres::start().items(1);
    let process = tail(&db, &["--table", "items", "--snapshot"]);
    assert_eq!(db.value(LEFT_BEHIND), "2");
    assert_eq!(process.end_with(Signal::INT).code, 0);
    db.wait_for(&format!("{LEFT_BEHIND} = 0"));
}

#[test]
fn a_killed_tail_retains_no_log_and_the_next_one_removes_its_publication() {
    let db = Postgres::start().items(0);
    db.sql("CREATE TABLE keyless (a int)");
    assert_has(
        &tail(&db, &[]).end_with(Signal::KILL).text,
        &["public.keyless has no replica identity", "left out"],
    );
    db.wait_for(&format!(
        "{LEFT_BEHIND} = 1 AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'cdc')"
    ));

    // A reader that has had enough, as `head` does, ends it cleanly.
    let mut process = tail(&db, &[]);
    drop(process.stdout());
    db.add_items(1, 1);
    assert_eq!(process.wait().code, 0);
    db.wait_for(&format!("{LEFT_BEHIND} = 0"));
}

#[test]
fn tail_on_a_terminal_is_readable_and_a_row_cannot_steer_it() {
    let db = Postgres::start().items(0);
    db.sql("ALTER TABLE items REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, 'old')");
    let on_terminal = format!("exec {} tail", env!("CARGO_BIN_EXE_logwake"));
    let mut script = Command::new("script");
    script.args(["-qc", &on_terminal, "/dev/null"]).stdin(std::process::Stdio::piped());
    let mut process =
        Process::spawn(script.env("LOGWAKE_URL", db.url()).env("TERM", "xterm").env_remove("NO_COLOR"));
    let mut lines = process.stdout().lines().map(Result::unwrap);
    lines.find(|line| line.contains("streaming from")).unwrap();
    db.sql(r"UPDATE items SET note = E'\u009b2J'");
    let line = lines.next().unwrap();
    assert!(line.contains("\u{1b}[33m"), "{line:?}");
    assert_has(
        &console::strip_ansi_codes(&line),
        &["UPDATE   public.items  id=1  note=\"old\" → \"\u{fffd}2J\""],
    );
}

#[test]
fn tail_says_at_once_that_nothing_listens() {
    let url = format!("postgres://cdc:{PASSWORD}@127.0.0.1:{}/shop", free_port());
    let ended = Process::spawn(logwake().args(["tail", &url])).wait();
    assert_eq!(ended.code, 1);
    assert_has(&ended.text, &["cannot connect to PostgreSQL at 127.0.0.1", "check the host and port"]);
}

#[test]
fn check_lists_every_problem_at_once_and_changes_nothing() {
    let db = Postgres::with("wal_level = replica").items(0);
    db.sql("CREATE TABLE keyless (a int)");
    let broker = format!("kafka://127.0.0.1:{}", free_port());
    let app = App::new(&db, "tables: [itms, keyless]")
        .and("format: { decimal: string }")
        .to(&["file:no/such", &broker]);
    let checked = app.check();
    assert_eq!(checked.code, 2);
    let expected = [
        "line 3 (format.decimal): unknown key; did you mean \"decimals\"?",
        "ALTER SYSTEM SET wal_level = logical",
        "no table matches public.itms; did you mean \"public.items\"?",
        "ALTER TABLE \"public\".\"keyless\" REPLICA IDENTITY FULL",
        "sink sink: cannot write to no/such",
        "sink sink2: cannot connect to Kafka",
        "Not ready: 6 problems",
    ];
    assert_has(&checked.text, &expected);
    assert_eq!(db.value(LEFT_BEHIND), "0");
    assert!(!app.path("logwake-data").exists());
}

#[test]
fn one_failed_pipeline_leaves_the_other_running_and_shows_in_the_probes() {
    let db = Postgres::start().items(3);
    let mut app = App::new(&db, "");
    std::fs::write(
        app.path("bad.yaml"),
        format!("id: bad\nsource: {{ url: '{}', tables: [nothing] }}", db.url()),
    )
    .unwrap();
    app.start_with(app.command("run").arg("bad.yaml"))
        .wait_for_state("failed")
        .assert_has_table(&db, "items");

    let (code, body) = app.get("/healthz");
    assert_eq!(code, 503);
    assert_has(&body, &[r#""id":"bad","state":"failed","trouble":"no table matches public.nothing"#]);
    assert_eq!(app.metric("logwake_messages_delivered_total"), Some(3.0));
    assert_eq!(app.get("/nothing").0, 404);
    app.stop();
}

#[test]
fn a_second_process_on_one_data_directory_is_refused() {
    let db = Postgres::start().items(1);
    let mut app = App::new(&db, "");
    let pid = app.start().catch_up(&db).process().child.id();
    let second = Process::spawn(&mut app.command("run")).wait();
    assert_eq!(second.code, 1);
    assert_has(&second.text, &[&format!("logwake-data is in use by another logwake (process {pid})")]);
}

#[test]
fn a_sink_that_joins_later_is_told_to_lack_the_existing_rows() {
    let db = Postgres::start().items(1);
    let mut app = App::new(&db, "").to(&["stdout"]);
    assert!(!app.start().catch_up(&db).stop().contains("WARN"));
    app.to(&["file:out.jsonl"]).start().wait_for_log("the sink sink (file) is new to this pipeline");
}

#[test]
fn tail_without_the_right_to_publish_prints_a_remedy_that_works() {
    let db = Postgres::start().items(0);
    db.sql(&format!("CREATE ROLE reader LOGIN REPLICATION PASSWORD '{PASSWORD}'"));
    let refusal = Process::spawn(logwake().args(["tail", &db.url_as("reader")])).wait().text;
    let (statement, flags) =
        refusal.split_once("on the primary: ").unwrap().1.split_once("and give tail").unwrap();
    db.sql(statement);
    let mut process =
        Process::spawn(logwake().args(["tail", &db.url_as("reader")]).args(flags.split_whitespace()));
    process.wait_for_log("streaming from");
    assert_eq!(process.end_with(Signal::INT).code, 0);
    assert_eq!(db.sql("SELECT pubname FROM pg_publication"), ["logwake_tail"]);
}

#[test]
fn a_url_out_of_place_is_not_echoed() {
    let url = format!("postgres://cdc:{PASSWORD}@127.0.0.1:1/shop");
    for arguments in [vec!["tail", "orders", &url], vec!["run", &url], vec![&url]] {
        let ended = Process::spawn(logwake().args(arguments)).wait();
        assert_eq!(ended.code, 2);
        assert_has(&ended.text, &["postgres://…"]);
    }
}
