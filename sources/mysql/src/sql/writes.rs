//! Finds the tables that a statement writes, where the log has it in place of its rows (MY6).

use logwake_core::TableName;

use super::Statement;
use super::parser::{Parsed, Parser};

const MODIFIERS: &[&str] =
    &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "HISTORY", "INTO"];

impl Parser<'_> {
    pub(super) fn write(&mut self) -> Parsed<Option<Statement>> {
        if self.sees_any(&["WITH", "ANALYZE FORMAT"]) {
            self.skip_until(&["UPDATE", "DELETE"]);
        }
        // MariaDB's ANALYZE runs the statement after it.
        self.at += usize::from(self.sees_any(&["ANALYZE UPDATE", "ANALYZE DELETE", "ANALYZE INSERT"]));
        let tables = if self.eat_any(&["INSERT", "REPLACE"]) {
            while self.eat_any(MODIFIERS) {}
            vec![self.table_name()?]
        } else if self.eat("LOAD") {
            self.skip_until(&["INTO TABLE"]);
            self.expect("INTO TABLE")?;
            vec![self.table_name()?]
        } else if self.eat_any(&["UPDATE", "DELETE"]) {
            while self.eat_any(MODIFIERS) {}
            self.joined_tables()
        } else {
            return Ok(self.sees_any(&["SELECT", "DO", "CALL"]).then_some(Statement::Call));
        };
        Ok(Some(Statement::Write(tables)))
    }

    /// All tables of a join, of which some may only be read.
    fn joined_tables(&mut self) -> Vec<TableName> {
        let (mut tables, mut expects_table, mut depth) = (Vec::new(), true, 0_usize);
        while !self.is_done() && (depth > 0 || !self.sees_any(&["SET", "WHERE", "ORDER BY", "RETURNING"])) {
            if self.eat_symbol(b'(') {
                depth += 1;
            } else if self.eat_symbol(b')') {
                depth = depth.saturating_sub(1);
            } else if self.eat_symbol(b',') || self.eat_any(&["FROM", "JOIN", "STRAIGHT_JOIN", "USING", "OJ"])
            {
                expects_table = true;
            } else if let Some(Ok(table)) = expects_table.then(|| self.table_name()) {
                expects_table = false;
                tables.push(table);
            } else {
                self.next();
            }
        }
        tables
    }
}
