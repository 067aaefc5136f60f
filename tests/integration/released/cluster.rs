//! Promise 2 for a cluster, whose data is in etcd.

use serde_json::json;

use super::data::{answers, connect, with_tables};
use super::*;
use crate::support::*;

/// One node, with a caller who has the token that the release has issued.
pub fn restored(release: &Path) -> (Nodes, Caller) {
    let mut nodes = Nodes::start(0);
    nodes.etcd.restore(&read(&release.join("cluster/etcd.json")).parse().unwrap());
    nodes.add(Server::new());
    let admin = nodes[0].bearing(read(&release.join("cluster/token.txt")).trim());
    (nodes, admin)
}

#[test]
fn every_record_in_etcd_is_shown_as_it_was_and_a_new_node_runs_the_pipeline() {
    for release in releases() {
        let (nodes, admin) = restored(&release);
        assert_keeps(&release.join("cluster/answers.json"), &answers(&admin));

        let db = with_tables(Postgres::start());
        admin.put("/v1/settings", &json!({ "approval": false })).json(200);
        connect(&admin, "postgres", &db.url());
        let reset = json!({ "to": "now", "confirm": "postgres" });
        admin.post("/v1/pipelines/postgres/position/reset", &reset).json(200);
        admin.act("postgres/resume").json(200);
        nodes[0].log_in("admin").wait_for_state("postgres", "streaming");
        db.edit("items", Edit::Insert(4, "secret"));
        let sent = || summary(&nodes[0].messages("postgres"));
        wait_until("the insert is delivered", || sent().iter().any(|line| line.starts_with("c items")));
        assert!(!sent().concat().contains("secret"));
    }
}
