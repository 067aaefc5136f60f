//! What a real server cannot show. The integration tests compare schemas with a server's.

use fastrand::Rng;
use logwake_core::TableName;

use super::{Ddl, Dialect, Statement, parse};
use crate::schema::Schema;

fn dialect() -> Dialect {
    Dialect { database: "shop".to_owned(), ..Dialect::new(true, false, "utf8mb4") }
}

fn names(tables: &[TableName]) -> String {
    tables.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn my6_a_write_names_every_table_that_it_may_change() {
    let cases = [
        ("/* c */ insert low_priority ignore into a.`b c` select * from source", "a.b c"),
        ("REPLACE t SET n = 1", "shop.t"),
        ("LOAD DATA LOCAL INFILE 'into table x' REPLACE INTO TABLE `t` (a)", "shop.t"),
        ("UPDATE IGNORE a x, (b.c JOIN d ON x.id = d.id) SET n = (SELECT 1 FROM e)", "shop.a b.c shop.d"),
        ("WITH w AS (SELECT 1) DELETE FROM t WHERE id IN (SELECT * FROM w)", "shop.t"),
        ("DELETE x.* FROM t AS x LEFT JOIN u ON x.a = u.a", "shop.x shop.t shop.u"),
        ("SET STATEMENT max_statement_time = 1 FOR UPDATE t SET n = 1", "shop.t"),
        ("CREATE TABLE t (id int) SELECT 1", "shop.t"),
    ];
    for (text, expected) in cases {
        let Statement::Write(tables) = parse(text, &dialect()).0 else { panic!("{text}") };
        assert_eq!(names(&tables), expected, "{text}");
    }
}

#[test]
fn my10_a_statement_of_a_later_version_names_its_suspects_and_no_literal() {
    let cases = [
        ("ALTER TABLE t ADD n HYPERINT DEFAULT 'secret', RENAME TO a.u", "shop.t a.u"),
        ("ALTER TABLE t SHUFFLE COLUMNS", "shop.t"),
        ("CREATE TABLE t (n int 'secret')", "shop.t"),
        ("SWAP a.t 'secret' u", "shop.SWAP a.t shop.u"),
    ];
    for (text, expected) in cases {
        let Statement::Ddl(Ddl::Unclear { names: tables, why }) = parse(text, &dialect()).0 else {
            panic!("{text}")
        };
        assert_eq!(names(&tables), expected, "{text}");
        assert!(!why.0.contains("secret"));
    }
}

#[test]
fn no_text_makes_the_parser_or_the_history_panic() {
    let statements = [
        "CREATE TABLE t ( id INT ( 11 ) UNSIGNED PRIMARY KEY , e ENUM ( 'é' , x'41' ) DEFAULT _utf8 'é' , d DECIMAL ( 5 , 2 ) DEFAULT - 1.5e3 , UNIQUE k ( e ( 1 ) , d ) ) CHARSET = latin1",
        "ALTER TABLE t ADD n TIME DEFAULT '1:2:3.4' FIRST , CHANGE e f BIT DEFAULT b'1' AFTER n , DROP d , RENAME TO u",
        "/*!80000 RENAME TABLE u TO t */ -- é",
        "XA COMMIT X'61' , X'' , 1",
        "DELETE a FROM a JOIN ( b ) WHERE 1",
        "ALTER DATABASE CHARSET DEFAULT",
    ];
    let mut pieces: Vec<&str> = statements.iter().flat_map(|statement| statement.split(' ')).collect();
    pieces.extend(["'", "`", "\"", "\\", "/*", "/*M!", "#", "0x", ".", "1.", "4294967295", "🦀", ";"]);
    let (mut random, mut schema, dialect, mut applied) =
        (Rng::with_seed(10), Schema::default(), dialect(), 0);
    for _ in 0..20_000 {
        let mut words: Vec<&str> = random.choice(statements).unwrap().split(' ').collect();
        for _ in 0..random.u8(..3) {
            let at = random.usize(..words.len());
            words.splice(at..at + random.usize(..2), [*random.choice(&pieces).unwrap()]);
        }
        let text = words.join(if random.u8(..20) == 0 { "" } else { " " });
        if let (Statement::Ddl(ddl), _) = parse(&text, &dialect) {
            applied += schema.apply(&ddl, &dialect).len();
            let table = dialect.table("shop", "t");
            let _ = schema.definition(&table).map(|definition| crate::decode::model(&table, definition));
        }
    }
    assert!(applied > 5000);
}
