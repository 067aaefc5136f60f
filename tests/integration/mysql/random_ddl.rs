//! Seeded random DDL on a real server. After each statement, the schema that logwake announces
//! must be the one in `information_schema`, and a row of the table must be readable with it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::recorded::connector;
use crate::support::*;

on_both!(my2_my10_the_history_agrees_with_information_schema);

const TABLES: [&str; 4] = ["t", "`select`", "shop.`a b`", "latin.t"];
const COLUMNS: [&str; 10] = ["a", "B", "b", "`key`", "first", "`é``x`", "1st", "text", "engine", "comment"];
const INDEXES: [&str; 5] = ["a", "a_2", "ix", "`key`", "first"];
/// No UTF-16: the servers spoil the labels of a column that they convert from it.
const CHARSETS: [&str; 6] = ["latin1", "utf8", "UTF8MB4", "'cp1251'", "`gbk`", "binary"];
const COLLATIONS: [&str; 4] = ["latin1_bin", "utf8mb3_bin", "utf8mb4_unicode_ci", "'ascii_general_ci'"];
const TEXT_TYPES: &str = "char|char(3)|character varying(9)|varchar(300)|tinytext|text(70)|longtext|long varchar|long|\
    enum('a ','b''c',\"d,e\")|set('x','y\\\\z')";
const OTHER_TYPES: &str = "bool|tinyint unsigned|int2|middleint|integer(4) zerofill|int signed|int8 unsigned|serial|\
    float|float(30)|float(7,2)|real|double precision|dec|numeric(5)|fixed(12,3) unsigned|bit|bit(9)|year|date|time(3)|\
    datetime|datetime(6)|timestamp|timestamp(2)|nchar(2)|national char varying(5)|binary(2)|varbinary(7)|blob|\
    long varbinary|char(2) byte|varchar(4) ascii|char(4) unicode binary|json|point|multipolygon";
const ATTRIBUTES: &str = "NOT NULL|NOT NULL|NULL|DEFAULT NULL|DEFAULT '1'|DEFAULT -1.5e0|DEFAULT (1 + 1)|DEFAULT b'1'|UNIQUE|\
    UNIQUE KEY|PRIMARY KEY|AUTO_INCREMENT UNIQUE|COMMENT 'a, (b'|INVISIBLE|CHECK (1 IN (1, 2))|/* NOT NULL */|\
    /*!50000 NOT NULL */|DEFAULT now() ON UPDATE CURRENT_TIMESTAMP|AS (1) STORED|GENERATED ALWAYS AS (NULL) VIRTUAL";

struct Generator {
    random: Rng,
    is_mariadb: bool,
    /// The columns of the table that the statement is for.
    present: Vec<String>,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// One of the texts between bars.
    fn any(&mut self, choices: &'static str) -> &'static str {
        self.pick(&choices.split('|').collect::<Vec<_>>())
    }

    fn if_mariadb(&mut self, words: &'static str) -> &'static str {
        if self.is_mariadb && self.random.u8(..4) == 0 { words } else { "" }
    }

    fn some(&mut self, most: usize, item: impl Fn(&mut Self) -> String) -> String {
        (0..self.random.usize(1..=most)).map(|_| item(self)).collect::<Vec<_>>().join(", ")
    }

    fn old_column(&mut self) -> String {
        match self.random.choice(&self.present).filter(|_| self.random.u8(..8) > 0) {
            Some(name) => format!("`{}`", name.replace('`', "``").to_uppercase()),
            None => self.pick(&COLUMNS).to_owned(),
        }
    }

    fn charset(&mut self) -> String {
        match self.random.u8(..5) {
            0 => format!("{} {}", self.any("CHARSET|CHARACTER SET"), self.pick(&CHARSETS)),
            1 => format!("COLLATE {}", self.pick(&COLLATIONS)),
            _ => String::new(),
        }
    }

    fn definition(&mut self) -> String {
        let ty = if self.random.bool() {
            format!("{} {}", self.any(TEXT_TYPES), self.charset())
        } else {
            self.any(OTHER_TYPES).to_owned()
        };
        (0..self.random.u8(..3)).fold(ty, |text, _| format!("{text} {}", self.any(ATTRIBUTES)))
    }

    fn index(&mut self) -> String {
        let kind = self.any("PRIMARY KEY|CONSTRAINT c PRIMARY KEY|UNIQUE|UNIQUE|CONSTRAINT ix UNIQUE KEY|UNIQUE INDEX `key`|KEY");
        format!(
            "{kind} {} ({})",
            self.any("||USING BTREE"),
            self.some(2, |it| it.old_column() + it.any("||| DESC|(2)"))
        )
    }

    fn clause(&mut self) -> String {
        let (column, old, new) = (self.any("|COLUMN"), self.old_column(), self.pick(&COLUMNS));
        let place =
            [String::new(), String::new(), "FIRST".to_owned(), format!("AFTER {}", self.old_column())];
        let (place, if_exists) = (&place[self.random.usize(..4)], self.if_mariadb("IF EXISTS"));
        match self.random.u8(..16) {
            0..=2 => format!(
                "ADD {column} {} {new} {} {place}",
                self.if_mariadb("IF NOT EXISTS"),
                self.definition()
            ),
            3 => format!("ADD ({})", self.some(2, |it| format!("{} {}", it.pick(&COLUMNS), it.definition()))),
            4 | 5 => format!("DROP {column} {if_exists} {old}"),
            6 | 7 => format!("MODIFY {column} {if_exists} {old} {} {place}", self.definition()),
            8 => format!("CHANGE {column} {if_exists} {old} {new} {} {place}", self.definition()),
            9 => format!("RENAME COLUMN {old} TO {new}"),
            10 => format!("ADD {}", self.index()),
            11 => format!("DROP {} {if_exists} {}", self.any("KEY|INDEX|CONSTRAINT"), self.pick(&INDEXES)),
            12 => format!("RENAME INDEX {} TO {}", self.pick(&INDEXES), self.pick(&INDEXES)),
            13 => format!(
                "{} {}",
                self.any("CONVERT TO CHARACTER SET|DEFAULT CHARSET =|CHARSET"),
                self.pick(&CHARSETS)
            ),
            14 => format!("ALTER {column} {old} {}", self.any("SET DEFAULT '1'|DROP DEFAULT")),
            _ => self
                .any("DROP PRIMARY KEY|DROP PRIMARY KEY|ENGINE InnoDB COMMENT = 'x'|ALGORITHM = COPY|FORCE")
                .to_owned(),
        }
    }

    /// A statement, and the table that it leaves.
    fn statement(&mut self, table: &'static str) -> (String, &'static str) {
        let other = self.pick(&TABLES);
        let statement = match self.random.u8(..24) {
            _ if self.present.is_empty() && self.random.u8(..4) == 0 => {
                format!("CREATE TABLE {table} LIKE {other}")
            }
            _ if self.present.is_empty() => {
                let columns = self.some(4, |it| format!("{} {}", it.pick(&COLUMNS), it.definition()));
                let index =
                    if self.random.u8(..3) == 0 { format!(", {}", self.index()) } else { String::new() };
                format!("CREATE TABLE {table} ({columns}{index}) {}", self.charset())
            }
            0 => format!("DROP TABLE {table}"),
            1 => return (format!("RENAME TABLE {table} TO {other}"), other),
            // With other clauses, MariaDB 10.11 can leave the old table behind.
            2 if self.is_mariadb => return (format!("ALTER TABLE {table} RENAME TO {other}"), other),
            2 => return (format!("ALTER TABLE {table} {}, RENAME {other}", self.clause()), other),
            3 => format!("CREATE UNIQUE INDEX {} ON {table} ({})", self.pick(&INDEXES), self.old_column()),
            _ => format!("ALTER TABLE {table} {}", self.some(3, Self::clause)),
        };
        (statement.trim().to_owned(), table)
    }
}

/// The same for all spellings of a type, and for the sizes of text and of blobs.
fn family(name: &str) -> String {
    let name = name.to_lowercase();
    let families = [
        ("tinyint", "bool tinyint"),
        ("smallint", "int2 smallint"),
        ("mediumint", "middleint mediumint"),
        ("bigint", "int8 bigint"),
        ("int", "int"),
        ("float", "float real double"),
        ("decimal", "dec numeric fixed"),
        ("text", "char nchar national var tinytext text mediumtext long binary tinyblob blob mediumblob"),
    ];
    let found = families.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start)));
    let family = found.map_or(name.split(['(', ' ']).next().unwrap(), |(family, _)| family);
    format!("{family}{}", if name.contains("unsigned") { " unsigned" } else { "" })
}

fn of_server(client: &mut Client, table: &str) -> Value {
    let (database, name) = table.split_once('.').unwrap_or(("shop", table));
    let it = format!("table_schema = '{database}' AND table_name = '{}'", name.trim_matches('`'));
    let columns = client.run(&format!(
        "SELECT column_name, column_type, is_nullable, nullif(character_set_name, 'binary')
         FROM information_schema.columns WHERE {it} ORDER BY ordinal_position"
    ));
    if columns.is_empty() {
        return Value::Null;
    }
    let parts = client.run(&format!("SHOW INDEX FROM {table} WHERE non_unique = 0"));
    let allows_null = |index: &String| parts.iter().any(|part| part[2] == *index && part[9] == "YES");
    let key = parts.iter().map(|part| &part[2]).find(|index| !allows_null(index));
    let key: Vec<_> = parts.iter().filter(|part| Some(&part[2]) == key).map(|part| &part[4]).collect();
    let column = |row: &Vec<String>| {
        json!([row[0], family(&row[1]), row[2] == "YES", Some(&row[3]).filter(|charset| *charset != "NULL")])
    };
    json!({ "key": key, "columns": columns.iter().map(column).collect::<Vec<_>>() })
}

fn of_message(message: &Message) -> Value {
    let table = &message["value"]["tableChanges"][0]["table"];
    let Some(columns) = table["columns"].as_array() else { return Value::Null };
    // Debezium gives a national column the old name of its charset.
    let charset = |name: &Value| if name == "utf8" { json!("utf8mb3") } else { name.clone() };
    let column = |it: &Value| {
        json!([
            it["name"],
            family(it["typeName"].as_str().unwrap()),
            it["optional"],
            charset(&it["charsetName"])
        ])
    };
    json!({ "key": table["primaryKeyColumnNames"], "columns": columns.iter().map(column).collect::<Vec<_>>() })
}

fn my2_my10_the_history_agrees_with_information_schema(flavor: Flavor) {
    // With this, the labels, names and charsets of each table map are held against the history too.
    let db = flavor.with("--binlog-row-metadata=FULL --innodb-flush-log-at-trx-commit=0");
    let mut app = connector(&db, json!({ "value.converter.schemas.enable": false }));
    let copied = app.start().catch_up(&db).messages().len() + 1;
    let mut client = db.session("CREATE DATABASE latin CHARSET latin1; SET sql_mode = ''");
    let seed = std::env::var("LOGWAKE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator =
        Generator { random: Rng::with_seed(seed), is_mariadb: db.is_mariadb(), present: Vec::new() };
    let mut expected = Vec::new();
    while expected.len() < size(400, 5000) {
        let table = generator.pick(&TABLES);
        let present = client.try_run(format!("SHOW COLUMNS FROM {table}")).unwrap_or_default();
        generator.present = present.into_iter().map(|mut row| row.swap_remove(0)).collect();
        let (statement, table) = generator.statement(table);
        if client.try_run(&statement).is_ok() {
            expected.push((statement, of_server(&mut client, table)));
            let _ =
                client.try_run(format!("BEGIN; INSERT IGNORE INTO {table} VALUES (); DELETE FROM {table}"));
            client.run("COMMIT");
        }
    }
    let messages = app.catch_up(&db).messages();
    let mut announced = messages[copied..].iter().filter(|message| message["topic"] == "app").peekable();
    for (index, (statement, schema)) in expected.iter().enumerate() {
        let history = || {
            expected[..=index].iter().map(|(statement, _)| statement.as_str()).collect::<Vec<_>>().join(";\n")
        };
        let is_it = |message: &&Message| {
            let ddl = message["value"]["ddl"].as_str().unwrap();
            statement.starts_with(ddl) || statement.starts_with("DROP") && ddl.starts_with("DROP")
        };
        // MariaDB does not log a statement whose conditions leave nothing to do.
        match announced.next_if(is_it) {
            // An index that does not become the key is announced without its table.
            Some(message) if statement.starts_with("CREATE UNIQUE") && of_message(message).is_null() => {}
            Some(message) => assert_eq!(of_message(message), *schema, "after\n{}", history()),
            None => assert!(
                statement.contains("EXISTS"),
                "{statement} is not announced, but {:.400}",
                json!(announced.peek().map(|next| &next["value"]["ddl"])).to_string()
            ),
        }
    }
    assert!(summary(&messages).len() > expected.len() / 2);
    let log = app.stop();
    assert!(!log.contains("takes its schema") && !log.contains("no longer known"), "{log}");
}
