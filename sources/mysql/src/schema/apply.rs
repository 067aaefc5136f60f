//! Moves the schema history over one statement.

use std::sync::Arc;

use logwake_core::TableName;

use super::{Definition, Entry, Schema};
use crate::sql::{Alteration, Body, Ddl, Dialect, Existing};

/// What a statement did to one table.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Created(TableName),
    Altered(TableName),
    /// It has another key than before.
    Rekeyed(TableName),
    Dropped(TableName),
    /// With the table's entry at that step of the statement.
    Renamed {
        from: TableName,
        to: TableName,
        entry: Option<Entry>,
    },
    /// Its schema is no longer known, for this reason.
    Lost(TableName, String),
    /// This clause added or removed rows that the log does not hold.
    Unlogged(TableName, &'static str),
}

impl Schema {
    pub fn apply(&mut self, ddl: &Ddl, dialect: &Dialect) -> Vec<Effect> {
        let mut effects = Vec::new();
        match ddl {
            Ddl::CreateDatabase { name, options, existing } => {
                if *existing == Existing::Replaced {
                    self.drop_database(name, &mut effects);
                }
                if *existing != Existing::Kept || !self.databases.contains_key(name) {
                    let charset = options.charset.clone().flatten();
                    self.set_database(name, Some(charset.as_ref().unwrap_or(&dialect.server_charset)));
                }
            }
            Ddl::AlterDatabase { name, options } => {
                if let Some(charset) = &options.charset {
                    self.set_database(name, Some(charset.as_ref().unwrap_or(&dialect.server_charset)));
                }
            }
            Ddl::DropDatabase(name) => self.drop_database(name, &mut effects),
            Ddl::CreateTable { name, existing: Existing::Kept, .. } if self.tables.contains_key(name) => {}
            Ddl::CreateTable { name, body, existing } => {
                if *existing == Existing::Replaced && self.tables.contains_key(name) {
                    effects.push(Effect::Dropped(name.clone()));
                }
                let entry = self.created(name, body);
                self.set_or_lose(name, entry, Effect::Created, &mut effects);
            }
            Ddl::AlterTable { name, alteration, .. } => self.alter(name, alteration, &mut effects),
            Ddl::DropTables { names, .. } => {
                names.iter().for_each(|name| self.drop_table(name, &mut effects))
            }
            Ddl::RenameTables(pairs) => {
                pairs.iter().for_each(|(from, to)| self.rename(from, to, &mut effects))
            }
            Ddl::Flush => {}
            Ddl::Unclear { names, why } => {
                let why = format!("logwake cannot parse a statement on it: {}", why.0);
                // After the first, a name that is unknown is most likely not a table's at all.
                for (index, name) in names.iter().enumerate() {
                    if self.tables.contains_key(name) || index == 0 && names.len() <= 2 {
                        self.set_or_lose(name, Err(why.clone()), Effect::Altered, &mut effects);
                    }
                }
            }
        }
        effects
    }

    fn database_charset(&self, table: &TableName) -> &str {
        self.databases.get(&table.namespace).map_or("", String::as_str)
    }

    fn created(&self, name: &TableName, body: &Body) -> Result<Entry, String> {
        match body {
            Body::Sequence => Ok(Entry::Sequence),
            Body::Like(model) => match self.tables.get(model) {
                None | Some(Entry::Unknown(_)) => {
                    Err(format!("it was made like {model}, whose schema is not known"))
                }
                Some(entry) => Ok(entry.clone()),
            },
            Body::Elements(elements) => {
                let charset = self.database_charset(name);
                let empty = Definition { charset: charset.to_owned(), ..Definition::default() };
                empty.altered(elements, charset).map(|table| Entry::Known(Arc::new(table)))
            }
        }
    }

    fn set_or_lose(
        &mut self,
        name: &TableName,
        entry: Result<Entry, String>,
        effect: fn(TableName) -> Effect,
        effects: &mut Vec<Effect>,
    ) {
        effects.push(match &entry {
            Ok(_) => effect(name.clone()),
            Err(why) => Effect::Lost(name.clone(), why.clone()),
        });
        self.set(name, Some(entry.unwrap_or_else(Entry::Unknown)));
    }

    fn alter(&mut self, name: &TableName, alteration: &Alteration, effects: &mut Vec<Effect>) {
        if let Some(clause) = alteration.unlogged {
            let tables = [name].into_iter().chain(&alteration.partner);
            effects.extend(tables.map(|table| Effect::Unlogged(table.clone(), clause)));
            match (clause, &alteration.partner) {
                ("CONVERT PARTITION", Some(partner)) => self.set(partner, self.tables.get(name).cloned()),
                ("CONVERT TABLE", Some(partner)) => self.set(partner, None),
                _ => {}
            }
        }
        if let Some(table) = self.definition(name) {
            let altered = table.altered(alteration, self.database_charset(name));
            let key = |table: &Definition| table.key_index().map(|key| key.columns.clone());
            if altered.as_ref().is_ok_and(|altered| key(altered) != key(table)) {
                effects.push(Effect::Rekeyed(name.clone()));
            }
            let entry = altered.map(|table| Entry::Known(Arc::new(table)));
            let entry = entry.map_err(|why| format!("a statement on it does not fit: {why}"));
            self.set_or_lose(name, entry, Effect::Altered, effects);
        }
        if let Some(new_name) = alteration.new_name.as_ref().filter(|new_name| *new_name != name) {
            effects.pop_if(|effect| matches!(effect, Effect::Altered(_)));
            self.rename(name, new_name, effects);
        }
    }

    fn rename(&mut self, from: &TableName, to: &TableName, effects: &mut Vec<Effect>) {
        // Without an entry it is a view, a table that logwake may not see, or under `IF EXISTS` nothing.
        let entry = self.tables.get(from).cloned();
        if entry.is_some() {
            self.set(from, None);
            self.set(to, entry.clone());
        }
        effects.push(Effect::Renamed { from: from.clone(), to: to.clone(), entry });
    }

    fn drop_table(&mut self, name: &TableName, effects: &mut Vec<Effect>) {
        if self.tables.contains_key(name) {
            self.set(name, None);
            effects.push(Effect::Dropped(name.clone()));
        }
    }

    fn drop_database(&mut self, name: &str, effects: &mut Vec<Effect>) {
        let tables: Vec<_> = self.tables.keys().filter(|table| table.namespace == name).cloned().collect();
        tables.iter().for_each(|table| self.drop_table(table, effects));
        self.set_database(name, None);
    }
}
