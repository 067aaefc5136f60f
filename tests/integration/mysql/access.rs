//! Logins, rights and the server's settings.

use serde_json::json;

use crate::recorded::connector;
use crate::support::*;

on_both!(check_names_every_wrong_setting_and_missing_right_at_once, tls_follows_its_mode);

fn check_names_every_wrong_setting_and_missing_right_at_once(flavor: Flavor) {
    let mut db = flavor.start().items(1);
    let checked = App::new(&db, "").check();
    assert_eq!(checked.code, 0);
    assert_has(&checked.text, &["tables to capture: 1"]);
    assert_has(
        &App::at(&db.url().replace("hunter2", "wrong"), "").refusal(),
        &["Access denied", "the password"],
    );
    assert_has(&App::new(&db, "tables: [item]").refusal(), &["no table matches shop.item", "shop.items"]);

    db.sql(&format!("CREATE USER bare IDENTIFIED BY '{PASSWORD}'; GRANT INSERT ON shop.* TO bare"));
    let mut app = App::at(&db.url_as("bare"), "");
    let grants = ["REPLICATION CLIENT ON *.*", "REPLICATION SLAVE ON *.*", "SELECT ON `shop`.`items`"];
    let grants = grants.map(|grant| format!("GRANT {grant} TO `bare`;"));
    assert_has(&app.check().text, &grants.each_ref().map(String::as_str));
    for grant in &grants {
        assert_has(&app.refusal(), &[grant]);
        db.sql(grant);
    }
    app.start().assert_has_table(&db, "items");
    app.stop();

    db.stop();
    db.flags += " --binlog-format=MIXED --binlog-row-image=MINIMAL --binlog-ignore-db=shop";
    db.launch();
    let checked = app.check();
    assert_eq!(checked.code, 1);
    assert_has(
        &checked.text,
        &["binlog_format is MIXED", "binlog_row_image is MINIMAL", "leaves out the database shop"],
    );
    assert_has(&app.refusal(), &["SET GLOBAL binlog_format = 'ROW'"]);

    db.stop();
    db.flags += " --skip-log-bin";
    db.launch();
    assert_has(&app.refusal(), &["log_bin is off"]);
    let mut copy = App::new(&db, "snapshot: { mode: initial_only }");
    assert_eq!((copy.start().wait().code, copy.reads()), (0, 1));
}

fn tls_follows_its_mode(flavor: Flavor) {
    let mut db = flavor.start().items(1);
    let home = db.path("").display().to_string();
    let (port, url) = (db.port, db.url());
    let check = |url: &str, query: &str| {
        App::at(&format!("{url}?{}", query.replace("=/", &format!("={home}/"))), "").check()
    };
    if flavor == Flavor::MariaDb {
        assert_has(&check(&url, "ssl-mode=required").text, &["TLS failed: the server does not offer it"]);
    }
    make_certificates(&db.path(""));
    db.sql(&format!("ALTER USER cdc REQUIRE SSL; CREATE USER robot IDENTIFIED BY '{PASSWORD}' REQUIRE X509; GRANT ALL ON *.* TO robot"));
    db.stop();
    db.flags += &format!(" --ssl-ca={home}/ca.pem --ssl-cert={home}/server.pem --ssl-key={home}/server.key");
    db.launch();

    let (by_name, robot) = (url.replace("127.0.0.1", "localhost"), db.url_as("robot"));
    let cases = [
        (&url, "", "tables to capture"),
        (&url, "ssl-mode=REQUIRED", "tables to capture"),
        (&url, "ssl-mode=verify_ca&ssl-ca=/ca.pem", "tables to capture"),
        (&by_name, "ssl-mode=verify_identity&ssl-ca=/ca.pem", "tables to capture"),
        (&robot, "ssl-cert=/client.pem&ssl-key=/client.key", "tables to capture"),
        (&url, "ssl-mode=disabled", "whether the account requires TLS"),
        (&robot, "", "whether the account requires TLS"),
        (&url, "ssl-ca=/other.pem", "TLS failed"),
        (&url, "ssl-mode=verify_ca", "TLS failed"),
        (&url, "ssl-mode=verify_identity&ssl-ca=/ca.pem", "TLS failed"),
        (&robot, "ssl-cert=/client.pem&ssl-key=/other.key", "is not the key of"),
    ];
    for (url, query, said) in cases {
        assert_has(&check(url, query).text, &[said]);
    }

    for store in ["-in client.pem -inkey client.key -out keys.p12", "-nokeys -in ca.pem -out roots.p12"] {
        let export = format!("pkcs12 -export -passout pass:changeit {store}");
        output_of(as_server_user("openssl", &db.path("")).args(export.split(' ')));
    }
    let stores = json!({
        "database.user": "robot", "database.port": port, "database.ssl.mode": "verify_ca", "include.schema.changes": false,
        "database.ssl.keystore": db.path("keys.p12"), "database.ssl.keystore.password": "changeit",
        "database.ssl.truststore": db.path("roots.p12"), "database.ssl.truststore.password": "changeit",
    });
    assert_eq!(connector(&db, stores).start().catch_up(&db).messages().len(), 1);
}
