//! What is remembered of each captured table, to notice changes that the log does not report.

use std::collections::{BTreeMap, HashMap};

use logwake_core::{Finding, Result, State, StateChanges, TableName};
use serde::{Deserialize, Serialize};

use crate::catalog::{CatalogColumn, CatalogTable};
use crate::position::Lsn;

const STATE_PREFIX: &str = "table/";
const MAX_KEYS: usize = 8;
const COPY_AGAIN: &str =
    "copy the table again if the destination must match: start once with the snapshot mode always";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownTable {
    oid: u32,
    name: TableName,
    columns: Vec<CatalogColumn>,
    /// Its keys so far, the latest last, for rows in the log that are older than the catalog.
    pub keys: Vec<Vec<String>>,
    /// By id, the name and storage of each partition that is published under this table's name.
    partitions: BTreeMap<u32, Partition>,
    /// It was no longer captured at this place in the log.
    gone_at: Option<Lsn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Partition {
    pub name: TableName,
    pub storage: u32,
}

impl KnownTable {
    pub(super) fn new(table: CatalogTable, partitions: BTreeMap<u32, Partition>) -> Self {
        let keys = vec![table.key().to_vec()];
        Self { oid: table.oid, name: table.name, columns: table.columns, keys, partitions, gone_at: None }
    }

    pub fn load(state: &State, oid: u32) -> Result<Option<Self>> {
        state.get(&state_key(oid))
    }

    /// PG14 and PG15: what happened between `self` and `now` without an event for each row.
    fn silent_changes(&self, now: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.gone_at.is_some() {
            changes.push(
                "was out of the publication for a time, and its changes of that time are missing".to_owned(),
            );
        }
        for column in &now.columns {
            match self.columns.iter().find(|earlier| earlier.number == column.number) {
                None if column.default.is_some() || column.not_null => {
                    changes.push(format!(
                        "gained the column {}, whose value in existing rows is not in the log",
                        column.name
                    ));
                }
                Some(earlier)
                    if (earlier.type_oid, earlier.modifier) != (column.type_oid, column.modifier) =>
                {
                    changes.push(format!(
                        "has a new type for {}, and the converted values are not in the log",
                        column.name
                    ));
                }
                _ => {}
            }
        }
        for (oid, Partition { name, storage }) in &self.partitions {
            match now.partitions.get(oid) {
                None => changes.push(format!("lost the partition {name}, and no deletes are sent for its rows")),
                Some(partition) if partition.storage != *storage => changes.push(format!(
                    "had its partition {name} truncated or rewritten; truncating only a partition sends no event"
                )),
                Some(_) => {}
            }
        }
        let attached = now.partitions.iter().filter(|(oid, _)| !self.partitions.contains_key(oid));
        changes.extend(attached.map(|(_, partition)| {
            format!(
                "gained the partition {}; if that was attached with rows in it, they are not in the log",
                partition.name
            )
        }));
        changes
    }
}

fn state_key(oid: u32) -> String {
    format!("{STATE_PREFIX}{oid}")
}

/// Compares the captured tables with what `state` knows of them, at `log_end`. A table that is gone
/// is forgotten once the stream, now at `streamed`, cannot bring rows of it any more.
pub(super) fn compare(
    state: &State,
    tables: Vec<KnownTable>,
    (streamed, log_end): (Lsn, Lsn),
) -> Result<(StateChanges, Vec<Finding>)> {
    let mut known: HashMap<u32, KnownTable> =
        state.list::<KnownTable>(STATE_PREFIX)?.into_iter().map(|table| (table.oid, table)).collect();
    let (mut changes, mut findings) = (StateChanges::default(), Vec::new());
    let mut warn = |table: &TableName, what: &str| {
        findings.push(Finding::warning(format!("table {table} {what}"), COPY_AGAIN))
    };
    let names: Vec<TableName> = tables.iter().map(|table| table.name.clone()).collect();
    for mut table in tables {
        let earlier = known.remove(&table.oid);
        if let Some(earlier) = &earlier {
            earlier.silent_changes(&table).iter().for_each(|what| warn(&table.name, what));
            let older = earlier.keys.iter().filter(|key| !table.keys.contains(key)).cloned();
            table.keys = older.chain(table.keys.clone()).collect();
            table.keys.drain(..table.keys.len().saturating_sub(MAX_KEYS));
        }
        if earlier.as_ref() != Some(&table) {
            changes.set(state_key(table.oid), &table);
        }
    }
    for mut table in known.into_values() {
        match table.gone_at {
            Some(gone_at) if streamed >= gone_at => changes.remove(state_key(table.oid)),
            Some(_) => {}
            None => {
                let what = match names.contains(&table.name) {
                    true => "was dropped and created again, and no deletes are sent for its old rows",
                    false => "was dropped or is no longer captured",
                };
                warn(&table.name, what);
                table.gone_at = Some(log_end);
                changes.set(state_key(table.oid), &table);
            }
        }
    }
    Ok((changes, findings))
}
