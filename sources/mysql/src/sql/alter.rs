//! The list of changes in an `ALTER TABLE`.

use logwake_core::TableName;

use super::elements::{NewIndex, Options};
use super::lexer::Token;
use super::parser::{Parsed, Parser};
use crate::schema::{Column, Literal, PRIMARY};

/// Clauses that end the statement: those that leave the rows as they are, and the others.
const IDLE_ENDINGS: &[&str] = &[
    "PARTITION BY",
    "REMOVE PARTITIONING",
    "ADD PARTITION",
    "COALESCE PARTITION",
    "REORGANIZE PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
    "REPAIR PARTITION",
    "UPGRADE PARTITIONING",
    "ORDER BY",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
];
const UNLOGGED_ENDINGS: &[&str] = &[
    "DROP PARTITION",
    "TRUNCATE PARTITION",
    "EXCHANGE PARTITION",
    "DISCARD PARTITION",
    "IMPORT PARTITION",
    "DISCARD TABLESPACE",
    "IMPORT TABLESPACE",
    "CONVERT PARTITION",
    "CONVERT TABLE",
];
const IDLE_FLAGS: &[&str] =
    &["FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION"];
/// Options whose value may follow without `=`.
const IDLE_SETTINGS: &[&str] = &[
    "ALGORITHM",
    "LOCK",
    "AUTOEXTEND_SIZE",
    "AUTO_INCREMENT",
    "AVG_ROW_LENGTH",
    "CHECKSUM",
    "COMMENT",
    "COMPRESSION",
    "CONNECTION",
    "DATA DIRECTORY",
    "INDEX DIRECTORY",
    "DELAY_KEY_WRITE",
    "ENCRYPTION",
    "ENGINE_ATTRIBUTE",
    "INSERT_METHOD",
    "KEY_BLOCK_SIZE",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "PAGE_CHECKSUM",
    "PASSWORD",
    "ROW_FORMAT",
    "SECONDARY_ENGINE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "STATS_AUTO_RECALC",
    "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES",
    "STORAGE",
    "TABLESPACE",
    "TABLE_CHECKSUM",
    "TRANSACTIONAL",
    "UNION",
];

/// The server applies these together, not in order: names are those before the statement.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Alteration {
    pub columns: Vec<NewColumn>,
    pub dropped_columns: Vec<String>,
    pub renamed_columns: Vec<(String, String)>,
    pub defaults: Vec<(String, Option<Literal>)>,
    pub indexes: Vec<NewIndex>,
    pub dropped_indexes: Vec<String>,
    pub renamed_indexes: Vec<(String, String)>,
    pub options: Options,
    /// The charset that every text column gets; `Some(None)` for the database's.
    pub converts_to: Option<Option<String>>,
    pub drops_versioning: bool,
    /// A new foreign key changes this table's rows with their parent's.
    pub adds_cascade: bool,
    pub new_name: Option<TableName>,
    /// A clause that adds or removes rows without logging them.
    pub unlogged: Option<&'static str>,
    /// The table on the other side of that clause.
    pub partner: Option<TableName>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewColumn {
    pub column: Column,
    pub replaces: Option<String>,
    pub place: Option<Place>,
    /// It has `IF EXISTS` or `IF NOT EXISTS`.
    pub is_conditional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    First,
    After(String),
}

impl Parser<'_> {
    pub(super) fn alteration(&mut self) -> Parsed<Alteration> {
        let mut alteration = Alteration::default();
        self.skip_wait();
        while !self.is_done() {
            self.clause(&mut alteration)?;
            self.eat_symbol(b',');
        }
        Ok(alteration)
    }

    fn clause(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        if self.eat_any(IDLE_ENDINGS) {
            self.skip_rest();
        } else if let Some(clause) = UNLOGGED_ENDINGS.iter().find(|clause| self.eat(clause)) {
            alteration.unlogged = Some(clause);
            if *clause != "CONVERT TABLE" {
                self.skip_until(&["WITH TABLE", "TO TABLE"]);
                self.eat_any(&["WITH TABLE", "TO TABLE"]);
            }
            alteration.partner = self.table_name().ok();
            self.skip_rest();
        } else if self.eat("ADD") {
            self.addition(alteration)?;
        } else if self.eat("DROP") {
            self.removal(alteration)?;
        } else if self.sees_any(&["CHANGE", "MODIFY"]) {
            self.replacement(alteration)?;
        } else if self.eat("ALTER") {
            self.adjustment(alteration)?;
        } else if self.eat("RENAME") {
            self.renaming(alteration)?;
        } else if self.eat("CONVERT TO") {
            let mut options = Options::default();
            self.option(&mut options)?;
            if self.sees("COLLATE") {
                self.option(&mut options)?;
            }
            self.require(options.charset.is_some())?;
            alteration.converts_to = options.charset;
        } else if !self.option(&mut alteration.options)? && !self.eat_any(IDLE_FLAGS) {
            if !self.eat_any(IDLE_SETTINGS) {
                self.require(self.peek_at(1) == Some(&Token::Symbol(b'=')))?;
                self.at += 1;
            }
            self.eat_symbol(b'=');
            self.skip();
        }
        Ok(())
    }

    fn addition(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        if self.eat("SYSTEM VERSIONING") {
            alteration.options.is_versioned = true;
            return Ok(());
        }
        let is_column = self.eat("COLUMN");
        let is_conditional = self.eat("IF NOT EXISTS");
        if self.sees_symbol(b'(') {
            return self.list_in_parentheses(|parser| parser.element(alteration, is_conditional)).map(drop);
        }
        if is_column {
            self.new_column(alteration, None, is_conditional)
        } else {
            self.element(alteration, is_conditional)
        }
    }

    /// A column, an index or a constraint.
    pub(super) fn element(&mut self, alteration: &mut Alteration, is_conditional: bool) -> Parsed<()> {
        if !self.sees_index() {
            return self.new_column(alteration, None, is_conditional);
        }
        alteration.indexes.extend(self.index(&mut alteration.adds_cascade)?);
        Ok(())
    }

    fn new_column(
        &mut self,
        alteration: &mut Alteration,
        replaces: Option<String>,
        is_conditional: bool,
    ) -> Parsed<()> {
        let mut indexes = Vec::new();
        let column = self.column(&mut indexes, &mut alteration.adds_cascade)?;
        // Its indexes are made even if the condition leaves the column out.
        alteration
            .indexes
            .extend(indexes.into_iter().map(|index| NewIndex { index, unless_exists: is_conditional }));
        let place = if self.eat("AFTER") {
            Some(Place::After(self.name()?))
        } else {
            self.eat("FIRST").then_some(Place::First)
        };
        alteration.columns.push(NewColumn { column, replaces, place, is_conditional });
        Ok(())
    }

    fn replacement(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        let keeps_name = self.sees("MODIFY");
        self.at += 1;
        self.eat("COLUMN");
        let is_conditional = self.eat("IF EXISTS");
        let start = self.at;
        let old_name = self.column_name()?;
        if keeps_name {
            self.at = start;
        }
        self.new_column(alteration, Some(old_name), is_conditional)
    }

    fn removal(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        if self.eat("PRIMARY KEY") {
            alteration.dropped_indexes.push(PRIMARY.to_owned());
        } else if self.eat("SYSTEM VERSIONING") {
            alteration.drops_versioning = true;
        } else if self.eat_any(&["FOREIGN KEY", "CHECK", "PERIOD FOR", "PERIOD IF EXISTS FOR"]) {
            self.eat("IF EXISTS");
            self.name()?;
        } else if self.eat_any(&["INDEX", "KEY", "CONSTRAINT"]) {
            self.eat("IF EXISTS");
            alteration.dropped_indexes.push(self.column_name()?);
        } else {
            self.eat("COLUMN");
            self.eat("IF EXISTS");
            alteration.dropped_columns.push(self.column_name()?);
            self.eat_any(&["RESTRICT", "CASCADE"]);
        }
        Ok(())
    }

    fn adjustment(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        let is_column = !self.eat_any(&["INDEX", "KEY", "CHECK", "CONSTRAINT"]);
        if is_column {
            self.eat("COLUMN");
        }
        self.eat("IF EXISTS");
        let name = self.column_name()?;
        if self.eat("SET DEFAULT") {
            alteration.defaults.push((name, self.default()?));
        } else if self.eat("DROP DEFAULT") {
            alteration.defaults.push((name, None));
        } else {
            self.eat_any(&["SET", "NOT"]);
            let is_known = self.eat_any(&["VISIBLE", "INVISIBLE", "ENFORCED", "IGNORED"]);
            self.require(is_known)?;
        }
        Ok(())
    }

    fn renaming(&mut self, alteration: &mut Alteration) -> Parsed<()> {
        let renamed = if self.eat("COLUMN") {
            &mut alteration.renamed_columns
        } else if self.eat_any(&["INDEX", "KEY"]) {
            &mut alteration.renamed_indexes
        } else {
            let _ = self.eat_any(&["TO", "AS"]) || self.eat_symbol(b'=');
            alteration.new_name = Some(self.table_name()?);
            return Ok(());
        };
        self.eat("IF EXISTS");
        let old_name = self.name()?;
        self.expect("TO")?;
        renamed.push((old_name, self.name()?));
        Ok(())
    }
}
