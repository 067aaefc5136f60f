//! Tells statements apart by their first words.

use logwake_core::TableName;

use super::lexer::Token;
use super::parser::{Parsed, Parser};
use super::{Alteration, Body, Control, Ddl, Existing, NewIndex, Options, Statement, XaId};

const HARMLESS_VERBS: &[&str] = &[
    "GRANT",
    "REVOKE",
    "ANALYZE",
    "OPTIMIZE",
    "REPAIR",
    "FLUSH",
    "INSTALL",
    "UNINSTALL",
    "RELEASE",
    "RESET",
    "SET PASSWORD",
    "SET DEFAULT ROLE",
    "SET ROLE",
    "RENAME USER",
];
/// What `CREATE`, `ALTER` and `DROP` may be about without touching a table.
const HARMLESS_OBJECTS: &[&str] = &[
    "VIEW",
    "TRIGGER",
    "PROCEDURE",
    "FUNCTION",
    "AGGREGATE",
    "EVENT",
    "USER",
    "ROLE",
    "SERVER",
    "PACKAGE",
    "TABLESPACE",
    "UNDO",
    "LOGFILE",
    "INSTANCE",
    "RESOURCE",
    "SPATIAL REFERENCE",
    "LIBRARY",
    "JSON",
    "MASKING",
    "DEFINER",
    "ALGORITHM",
    "SQL SECURITY",
];

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Statement {
        if self.eat("SET STATEMENT") {
            self.skip_until(&["FOR"]);
            self.eat("FOR");
        }
        let start = self.at;
        let mut subject = None;
        self.known_statement(&mut subject).unwrap_or_else(|why| {
            self.at = start;
            Statement::Ddl(Ddl::Unclear { names: self.suspects(subject), why })
        })
    }

    /// The tables that a statement may have touched. Without a `subject`, any name may be one.
    fn suspects(&mut self, subject: Option<TableName>) -> Vec<TableName> {
        let is_anything_suspect = subject.is_none();
        let mut names = Vec::from_iter(subject);
        while !self.is_done() {
            let is_suspect = is_anything_suspect
                || self.eat_any(&["RENAME TO", "RENAME AS", "RENAME", "TO TABLE", "WITH TABLE"]);
            match is_suspect.then(|| self.table_name()) {
                Some(Ok(name)) => names.push(name),
                _ => drop(self.next()),
            }
        }
        names
    }

    fn known_statement(&mut self, subject: &mut Option<TableName>) -> Parsed<Statement> {
        if let Some(control) = self.control()? {
            return Ok(Statement::Control(control));
        }
        if let Some(write) = self.write()? {
            return Ok(write);
        }
        if self.sees_any(&["FLUSH TABLES", "FLUSH TABLE"]) {
            Ok(Statement::Ddl(Ddl::Flush))
        } else if self.is_done() || self.sees_any(HARMLESS_VERBS) {
            Ok(Statement::Harmless)
        } else if self.eat("CREATE") {
            self.creation(subject)
        } else if self.eat("ALTER") {
            self.change(subject)
        } else if self.eat("DROP") {
            self.destruction()
        } else if self.eat_any(&["RENAME TABLES", "RENAME TABLE"]) {
            self.eat("IF EXISTS");
            let pairs = self.list(|parser| {
                let old_name = parser.table_name()?;
                parser.skip_wait();
                parser.expect("TO")?;
                Ok((old_name, parser.table_name()?))
            })?;
            self.require(self.is_done()).map(|()| Statement::Ddl(Ddl::RenameTables(pairs)))
        } else if self.eat_any(&["TRUNCATE TABLE", "TRUNCATE"]) {
            self.table_name().map(Statement::Truncate)
        } else {
            self.unexpected()
        }
    }

    fn control(&mut self) -> Parsed<Option<Control>> {
        Ok(Some(if self.eat_any(&["BEGIN", "START TRANSACTION", "XA START", "XA BEGIN"]) {
            Control::Begin
        } else if self.eat("COMMIT") {
            Control::Commit
        } else if self.eat("ROLLBACK TO") {
            if self.peek_at(1).is_some() {
                self.expect("SAVEPOINT")?;
            }
            Control::RollbackTo(self.name()?)
        } else if self.eat("ROLLBACK") {
            Control::Rollback
        } else if self.eat("SAVEPOINT") {
            Control::Savepoint(self.name()?)
        } else if self.eat("XA END") {
            Control::XaEnd
        } else if self.sees_any(&["XA COMMIT", "XA ROLLBACK"]) {
            let commits = self.sees("XA COMMIT");
            self.at += 2;
            let (Some(Token::Bytes(global)), _, Some(Token::Bytes(branch))) =
                (self.next(), self.next(), self.next())
            else {
                return self.unexpected();
            };
            Control::XaVerdict { id: XaId { global, branch }, commits }
        } else {
            return Ok(None);
        }))
    }

    fn existing(&mut self, replaces: bool) -> Existing {
        match (self.eat("IF NOT EXISTS"), replaces) {
            (true, _) => Existing::Kept,
            (_, true) => Existing::Replaced,
            _ => Existing::Impossible,
        }
    }

    fn creation(&mut self, subject: &mut Option<TableName>) -> Parsed<Statement> {
        let replaces = self.eat("OR REPLACE");
        let is_temporary = self.eat("TEMPORARY");
        let is_sequence = self.sees("SEQUENCE");
        let ddl = if self.sees_any(HARMLESS_OBJECTS) {
            return Ok(Statement::Harmless);
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let (existing, name) = (self.existing(replaces), self.name()?);
            Ddl::CreateDatabase { name: self.dialect.folded(&name), options: self.options()?, existing }
        } else if self.eat_any(&["TABLE", "SEQUENCE"]) {
            let (existing, name) = (self.existing(replaces), self.table_name()?);
            if is_temporary {
                return Ok(Statement::CreateTemporary(name));
            }
            *subject = Some(name.clone());
            match if is_sequence { Some(Body::Sequence) } else { self.table_body()? } {
                Some(body) => Ddl::CreateTable { name, body, existing },
                None => return Ok(Statement::Write(vec![name])),
            }
        } else {
            self.index_creation(replaces, subject)?
        };
        Ok(Statement::Ddl(ddl))
    }

    /// `None` if it is filled by a query: a log of rows has the columns in place of that.
    fn table_body(&mut self) -> Parsed<Option<Body>> {
        let start = self.at;
        self.eat_symbol(b'(');
        if self.eat("LIKE") {
            return self.table_name().map(|model| Some(Body::Like(model)));
        }
        self.at = start;
        while let Some(token) = self.next() {
            if matches!(token, Token::Word(word) if word.eq_ignore_ascii_case("SELECT")) {
                return Ok(None);
            }
        }
        self.at = start;
        let mut elements = Box::<Alteration>::default();
        self.list_in_parentheses(|parser| parser.element(&mut elements, false))?;
        elements.options = self.options()?;
        Ok(Some(if elements.options.is_sequence { Body::Sequence } else { Body::Elements(elements) }))
    }

    fn options(&mut self) -> Parsed<Options> {
        let mut options = Options::default();
        while !self.is_done() && !self.sees_partitioning() {
            self.require(!self.sees_any(&["TABLE", "VALUES"]))?;
            if !self.option(&mut options)? {
                self.skip();
            }
        }
        Ok(options)
    }

    fn index_creation(&mut self, replaces: bool, subject: &mut Option<TableName>) -> Parsed<Ddl> {
        self.eat_any(&["ONLINE", "OFFLINE"]);
        self.require(self.sees_any(&["INDEX", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR"]))?;
        let (kind, unless_exists, index_name) = (self.index_kind(), self.eat("IF NOT EXISTS"), self.name()?);
        self.skip_index_method();
        self.expect("ON")?;
        let name = subject.insert(self.table_name()?).clone();
        let alteration = Box::new(Alteration {
            dropped_indexes: Vec::from_iter(replaces.then(|| index_name.clone())),
            indexes: vec![NewIndex { index: self.index_parts(index_name, kind)?, unless_exists }],
            ..Alteration::default()
        });
        Ok(Ddl::AlterTable { name, alteration, is_index_statement: true })
    }

    fn change(&mut self, subject: &mut Option<TableName>) -> Parsed<Statement> {
        if self.sees_any(HARMLESS_OBJECTS) || self.sees("SEQUENCE") {
            return Ok(Statement::Harmless);
        }
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let is_current = self.sees_any(&["DEFAULT", "CHARACTER", "CHAR", "COLLATE", "READ"])
                || self.sees_any(&["CHARSET", "COMMENT", "ENCRYPTION"]) && !self.is_name_before_option();
            let name = if is_current { self.dialect.database.clone() } else { self.name()? };
            let (name, options) = (self.dialect.folded(&name), self.options()?);
            return Ok(Statement::Ddl(Ddl::AlterDatabase { name, options }));
        }
        let mut ignores_duplicates = false;
        while self.sees_any(&["ONLINE", "OFFLINE", "IGNORE"]) {
            ignores_duplicates |= self.sees("IGNORE");
            self.at += 1;
        }
        self.expect("TABLE")?;
        self.eat("IF EXISTS");
        let name = subject.insert(self.table_name()?).clone();
        let mut alteration = Box::new(self.alteration()?);
        alteration.unlogged = alteration.unlogged.or(ignores_duplicates.then_some("ALTER IGNORE"));
        Ok(Statement::Ddl(Ddl::AlterTable { name, alteration, is_index_statement: false }))
    }

    /// A database may be named like an option.
    fn is_name_before_option(&mut self) -> bool {
        self.at += 1;
        let is_name = self.sees_any(&["DEFAULT", "CHARACTER", "CHARSET", "COLLATE"]);
        self.at -= 1;
        is_name
    }

    fn destruction(&mut self) -> Parsed<Statement> {
        let is_temporary = self.eat("TEMPORARY");
        let ddl = if self.sees_any(HARMLESS_OBJECTS) {
            return Ok(Statement::Harmless);
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            self.eat("IF EXISTS");
            let name = self.name()?;
            Ddl::DropDatabase(self.dialect.folded(&name))
        } else if self.eat_any(&["TABLES", "TABLE", "SEQUENCE"]) {
            let (if_exists, names) = (self.eat("IF EXISTS"), self.list(Self::table_name)?);
            if is_temporary {
                return Ok(Statement::DropTemporary(names));
            }
            Ddl::DropTables { names, if_exists }
        } else {
            self.expect("INDEX")?;
            self.eat("IF EXISTS");
            let alteration =
                Box::new(Alteration { dropped_indexes: vec![self.name()?], ..Alteration::default() });
            self.expect("ON")?;
            Ddl::AlterTable { name: self.table_name()?, alteration, is_index_statement: true }
        };
        Ok(Statement::Ddl(ddl))
    }
}
