//! Each column's own charset (MY13).

use super::started;
use crate::support::*;

on_both!(
    my13_each_column_keeps_its_own_charset,
    my13_every_charset_is_converted_as_the_server_does_or_refused
);

fn my13_each_column_keeps_its_own_charset(flavor: Flavor) {
    let db = flavor.start();
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a text CHARSET latin1, b char(2) CHARSET gbk, c varchar(2) CHARSET ucs2, d text);
         INSERT INTO t VALUES (1, 'é€', '中文', '中文', '🦀')",
    );
    let mut app = started(&db, "");
    db.sql(
        "ALTER TABLE t CHARSET cp1251; ALTER TABLE t ADD e text; UPDATE t SET e = 'да';
         ALTER DATABASE shop CHARSET koi8r; CREATE TABLE u (e char(2) PRIMARY KEY); INSERT INTO u VALUES ('да')",
    );
    app.assert_has_table(&db, "t");
    app.assert_has_table(&db, "u");
    db.sql("UPDATE t SET e = NULL; ALTER TABLE t MODIFY e text CHARSET big5; UPDATE t SET e = 0xc6a1");
    assert_has(&app.failure(), &["column e holds text with bytes that logwake cannot convert"]);
}

/// Every character of up to two bytes that the server can convert, and some longer ones.
fn my13_every_charset_is_converted_as_the_server_does_or_refused(flavor: Flavor) {
    let db = flavor.start();
    db.sql(&format!("CREATE DATABASE work; CREATE TABLE work.codes (code varbinary(4) PRIMARY KEY); SET sql_log_bin = 0;
         INSERT INTO work.codes SELECT CHAR(n) FROM {} WHERE n < 256 OR n > 0x8000;
         INSERT INTO work.codes SELECT CONCAT(0x8f, code) FROM work.codes WHERE code > 0xa1a0 AND length(code) = 2;
         INSERT INTO work.codes SELECT CHAR(0x81 + n DIV 12600, 0x30 + n DIV 1260 % 10, 0x81 + n DIV 10 % 126, 0x30 + n % 10) FROM {}",
        db.numbers(1, 65_535), db.numbers(0, 39_419)));
    let (mut refused, mut wrong) = (Vec::new(), Vec::new());
    for charset in db.sql("SHOW CHARACTER SET WHERE charset NOT RLIKE '^(binary|utf|ucs)'") {
        // As docs/types.md lists them.
        let unconverted = match charset.as_str() {
            "big5" => "code BETWEEN 0xc6a1 AND 0xc7fc",
            "ujis" | "eucjpms" => "code >= 0xf5a1 OR code BETWEEN 0x8ff3a1 AND 0x8fffff",
            _ => "FALSE",
        };
        let text = format!("CONVERT(code USING {charset})");
        db.sql(&format!(
            "SET sql_mode = '', sql_log_bin = 0; CREATE TABLE {charset} (code char(8) CHARSET ascii PRIMARY KEY, text varchar(1) CHARSET {charset});
             INSERT INTO {charset} SELECT hex(code), {text} FROM work.codes
             WHERE char_length({text}) = 1 AND hex({text}) = hex(code) AND hex(CONVERT({text} USING utf8mb4)) NOT IN ('3F', 'EFBFBD')
             AND NOT ({unconverted})"
        ));
        let mut app = App::new(&db, &format!("tables: [{charset}], snapshot: {{ mode: initial_only }}"));
        let ended = app.start().wait();
        if ended.text.contains("is not one that logwake converts") {
            refused.push(charset);
            continue;
        }
        let expected = db.connect().run(&format!("SELECT code, text FROM {charset} ORDER BY code"));
        let messages = app.messages();
        let differences = expected
            .iter()
            .zip(&messages)
            .filter(|(row, message)| message["value"]["after"]["text"] != row[1]);
        wrong.extend(differences.map(|(row, message)| {
            format!("{charset} {}: {:?}, not {}", row[0], row[1], message["value"]["after"]["text"])
        }));
        wrong.extend((messages.len() != expected.len()).then(|| format!("{charset}: {}", ended.text)));
    }
    assert_eq!(wrong, [""; 0]);
    refused.sort();
    assert_eq!(refused.join(" "), "armscii8 cp850 cp852 dec8 geostd8 hp8 keybcs2 macce swe7");
}
