//! Mistakes in a step's settings that only the source's tables reveal.

use std::sync::Arc;

use logwake_core::config::suggestion;
use logwake_core::{Finding, Patterns, Table};

use super::fields;

/// A misspelt name would let through what was to be hidden.
pub(super) fn unmatched(columns: &Patterns, tables: &[Arc<Table>]) -> Vec<Finding> {
    let names = tables
        .iter()
        .flat_map(|table| table.columns.iter().map(|column| format!("{}.{}", table.name, column.name)));
    let names: Vec<String> = names.collect();
    let finding = |entry| {
        let hint = suggestion(entry, names.iter().map(String::as_str));
        let finding = Finding::problem(
            format!("no captured column matches {entry}{hint}"),
            "name columns as SCHEMA.TABLE.COLUMN, or in MySQL as DATABASE.TABLE.COLUMN",
        );
        if Patterns::is_literal(entry) { finding } else { finding.into_warning() }
    };
    columns.unmatched(&names).into_iter().filter(|_| !tables.is_empty()).map(finding).collect()
}

/// A delete without its key would stop the pipeline or, in Debezium's style, delete nothing.
pub(super) fn unlogged_key(table: &Table, rekeyed: &Table, strict: bool) -> Option<Finding> {
    let is_new = |name: &String| table.key.iter().all(|own| own.name != *name);
    let column = rekeyed.key.iter().find(|column| !column.is_in_old_rows && is_new(&column.name))?;
    let finding = Finding::problem(
        format!(
            "deletes from {} do not carry {}, which is to be in its messages' key",
            table.name, column.name
        ),
        "have the source log whole old rows; in PostgreSQL, ALTER TABLE … REPLICA IDENTITY FULL",
    );
    Some(if strict { finding } else { finding.into_warning() })
}

/// With `strict`, a plain name must be that of a collection which is there.
pub(super) fn without_collection<'a>(
    entries: impl Iterator<Item = &'a str>,
    tables: &[Arc<Table>],
    strict: bool,
) -> Vec<Finding> {
    let is_idle = |entry: &&str| {
        tables.iter().all(|table| fields::paths_in(entry, &table.name).is_ok_and(|paths| paths.is_empty()))
    };
    let finding = |entry| {
        let finding = Finding::problem(
            format!("no captured collection matches {entry}"),
            "name fields as DATABASE.COLLECTION.PATH, and create the collection first",
        );
        if strict && Patterns::is_literal(entry) { finding } else { finding.into_warning() }
    };
    entries.filter(is_idle).map(finding).collect()
}
