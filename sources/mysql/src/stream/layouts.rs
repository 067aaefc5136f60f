//! For each table map, how its rows are read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use logwake_core::{Finding, Table, TableName};

use super::Context;
use super::cells::Conversion;
use super::matching::Matcher;
use crate::binlog::{Malformed, TableMap, Width, types};
use crate::decode::model;
use crate::halt::Halt;
use crate::schema::{Definition, Entry, Schema};

pub(super) type Captured = (Arc<Table>, Vec<Conversion>);

pub(super) struct Layout {
    pub widths: Vec<Width>,
    pub json_columns: usize,
    /// `None` if its rows are only counted.
    pub captured: Option<Captured>,
}

/// The schema history, and what is worked out from it.
pub(super) struct Layouts {
    schema: Schema,
    /// The tables whose copy is still to come.
    pub uncopied: HashSet<TableName>,
    by_description: HashMap<Vec<u8>, Arc<Layout>>,
    /// Those of the current transaction, by the server's number for the table.
    mapped: HashMap<u64, Arc<Layout>>,
}

impl Layouts {
    pub fn new(schema: Schema, uncopied: HashSet<TableName>) -> Self {
        Self { schema, uncopied, by_description: HashMap::new(), mapped: HashMap::new() }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn schema_mut(&mut self) -> &mut Schema {
        self.by_description.clear();
        &mut self.schema
    }

    /// Ends a transaction, and returns its changes to the history.
    pub fn finish(&mut self) -> logwake_core::StateChanges {
        self.mapped.clear();
        self.schema.take_changes()
    }

    pub fn get(&self, table_id: u64) -> Result<&Layout, Malformed> {
        self.mapped.get(&table_id).map(AsRef::as_ref).ok_or(Malformed)
    }

    pub fn map(&mut self, body: &[u8], context: &Context<'_>) -> Result<(), Halt> {
        let (id, description) = TableMap::split(body)?;
        let layout = match self.by_description.get(description) {
            Some(layout) => layout.clone(),
            None => {
                let map = TableMap::parse(description, &context.language.dialect)?;
                let layout = Arc::new(Layout {
                    widths: map.columns.iter().map(|column| column.width()).collect(),
                    json_columns: map.columns.iter().filter(|column| column.code == types::JSON).count(),
                    captured: self.captured(&map, context)?,
                });
                self.by_description.insert(description.to_vec(), layout.clone());
                layout
            }
        };
        self.mapped.insert(id, layout);
        Ok(())
    }

    /// Its changes are left out: they cannot be read, or could not be told from the copy's rows.
    pub fn is_withheld(&self, table: &TableName) -> bool {
        self.uncopied.contains(table)
            && self.schema.definition(table).is_none_or(|known| known.key().is_empty())
    }

    fn captured(&mut self, map: &TableMap, context: &Context<'_>) -> Result<Option<Captured>, Halt> {
        let name = &map.name;
        if !context.config.captures(name)?
            || self.is_withheld(name)
            || self.schema.entry(name) == Some(&Entry::Sequence)
        {
            return Ok(None);
        }
        let mut definition = self.definition(map, context)?;
        for (column, logged) in definition.columns.iter_mut().zip(&map.columns) {
            column.is_nullable = logged.is_nullable;
        }
        let conversions = definition
            .columns
            .iter()
            .zip(&map.columns)
            .map(|(known, logged)| Conversion::of(&known.ty, logged));
        Ok(Some((logged_model(name, &definition)?, conversions.collect())))
    }

    fn definition(&mut self, map: &TableMap, context: &Context<'_>) -> Result<Definition, Halt> {
        let (name, matcher) = (&map.name, Matcher { map, language: context.language });
        let no_schema = |why| Halt::NoSchema(name.clone(), why);
        let (earlier, why) = match self.schema.entry(name) {
            Some(Entry::Known(known)) => match matcher.difference(known) {
                // Its hidden columns are no mismatch: the model says what is wrong with it.
                Some(why) if !known.is_versioned => (Some(known.as_ref()), why),
                _ => return Ok(Definition::clone(known)),
            },
            Some(Entry::Unknown(why)) => (None, why.clone()),
            _ => {
                return Err(no_schema(
                    "the schema history lacks it, as when the user could not see it at first".to_owned(),
                ));
            }
        };
        let Some(logged) = matcher.definition(earlier) else { return Err(no_schema(why)) };
        context.status.report(&Finding::warning(
            format!("table {name} takes its schema from the log's metadata, since {why}"),
            "if it was altered with sql_log_bin=0, check that the destination has all that this changed",
        ));
        self.schema.set(name, Some(Entry::Known(Arc::new(logged.clone()))));
        Ok(logged)
    }
}

/// The log keeps a refused definition whatever is done to the table, so only a copy gets past it.
pub(super) fn logged_model(name: &TableName, definition: &Definition) -> Result<Arc<Table>, Halt> {
    model(name, definition).map(Arc::new).map_err(|error| {
        Halt::NoSchema(name.clone(), format!("{}; {}", error.cause(), error.remedy().unwrap_or_default()))
    })
}
