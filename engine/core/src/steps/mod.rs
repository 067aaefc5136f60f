//! Steps on rows. They come before any envelope, so every sink sees their result.
//!
//! A step rewrites a table's columns once for each version of it. What must look at each row, it leaves
//! with the table as a [`Rule`].

mod guard;
mod rules;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use self::guard::{Guard, Seen};
pub use self::rules::{Changed, Computed, RowFilter, RowValue, Rule, Rules, Verdict};
use crate::schema::News;
use crate::{Batch, Finding, Result, Severity, Table, TableName};

/// A column by its name at the source.
pub type SourceColumn<'a> = (&'a TableName, &'a str);

pub trait TableStep: Send + Sync {
    /// Its id, and where it was written.
    fn label(&self) -> &str;

    fn apply(&self, table: Table) -> Result<Table>;

    /// It edits nothing, and speaks for a step on messages.
    fn only_guards(&self) -> bool {
        false
    }

    /// It may drop an insert or an update of a row that it would keep in a copy.
    fn omits_writes(&self) -> bool {
        false
    }

    /// What looks like a mistake in its settings, given all the captured tables as they reach it.
    fn findings(&self, _tables: &[Arc<Table>]) -> Vec<Finding> {
        Vec::new()
    }

    /// How bad it is if `old`, which is gone, lives on as `new`, which is readable.
    fn escape(&self, _old: SourceColumn<'_>, _new: SourceColumn<'_>) -> Option<Severity> {
        None
    }

    /// How bad it is that `shown` is readable, if the step is to hide a column that is not among `columns`.
    fn is_ahead(&self, _shown: SourceColumn<'_>, _columns: &[String]) -> Option<Severity> {
        None
    }
}

/// Applies steps to batches.
pub struct Stepper {
    steps: Vec<Arc<dyn TableStep>>,
    /// The latest version of each table, before and after the steps.
    stepped: HashMap<TableName, (Arc<Table>, Arc<Table>)>,
    /// A change that a step cannot handle is set aside in its batch, and is no error.
    pub(crate) passes_rejected: bool,
}

impl Stepper {
    pub fn new(steps: Vec<Arc<dyn TableStep>>) -> Self {
        Self { steps, stepped: HashMap::new(), passes_rejected: false }
    }

    pub(crate) fn step(&self, table: &Arc<Table>) -> Result<Arc<Table>> {
        apply_all(&self.steps, table).map(Arc::new)
    }

    /// `admit` sees each new version of a table, before and after the steps.
    pub fn apply(
        &mut self,
        batch: &mut Batch,
        mut admit: impl FnMut(&Table, &Table) -> Result<()>,
    ) -> Result<()> {
        for table in &mut batch.tables {
            *table = match self.stepped.get(&table.name) {
                Some((original, stepped)) if Arc::ptr_eq(original, table) => stepped.clone(),
                _ => {
                    let stepped = apply_all(&self.steps, table)?;
                    if !table.name.is_canary() {
                        admit(table, &stepped)?;
                    }
                    let stepped = Arc::new(stepped);
                    self.stepped.insert(table.name.clone(), (table.clone(), stepped.clone()));
                    stepped
                }
            };
        }
        // Invariant 5: some schemas gain and lose a table every day.
        for notice in &batch.notices {
            if let News::Dropped { table, .. } = &notice.news {
                self.stepped.remove(table);
            }
        }
        rules::apply(batch, self.passes_rejected)
    }
}

/// What the steps make of a batch, for an inspector. Without `filters` they drop no change.
pub fn trace(batch: &Batch, steps: &[Arc<dyn TableStep>], filters: bool) -> Result<Batch> {
    let mut batch = batch.clone();
    for table in &mut batch.tables {
        let mut stepped = apply_all(steps, table)?;
        if !filters {
            stepped.rules.remove_filters();
        }
        *table = Arc::new(stepped);
    }
    rules::apply(&mut batch, false).map(|()| batch)
}

/// The tables as the steps leave them, and what the steps have against them.
pub fn inspect(tables: &[Arc<Table>], steps: &[Arc<dyn TableStep>]) -> (Vec<Arc<Table>>, Vec<Finding>) {
    let mut findings = Vec::new();
    let mut stepped: Vec<_> = tables.iter().map(|table| Arc::new(before_steps(table))).collect();
    for step in steps {
        findings.extend(step.findings(&stepped).into_iter().map(|finding| finding.about(step.label())));
        for table in std::mem::take(&mut stepped) {
            let had_columns = !table.columns.is_empty();
            match apply(step.as_ref(), Arc::unwrap_or_clone(table)) {
                Ok(left) => {
                    if left.columns.is_empty() && had_columns {
                        let cause = format!("{} leaves no column of {}", step.label(), left.name);
                        findings
                            .push(Finding::warning(cause, "list its columns too, or leave the table out"));
                    }
                    stepped.push(Arc::new(left));
                }
                Err(error) => findings.push(error.into()),
            }
        }
    }
    (stepped, findings)
}

fn apply_all(steps: &[Arc<dyn TableStep>], table: &Arc<Table>) -> Result<Table> {
    steps
        .iter()
        .filter(|_| !table.name.is_canary())
        .try_fold(before_steps(table), |table, step| apply(step.as_ref(), table))
}

fn before_steps(table: &Arc<Table>) -> Table {
    Table { rules: Rules::of(table), ..Table::clone(table) }
}

fn apply(step: &dyn TableStep, table: Table) -> Result<Table> {
    let name = table.name.clone();
    step.apply(table).map_err(|error| error.about(format_args!("{}, table {name}", step.label())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_table_is_forgotten() {
        let table = Arc::new(Table { name: TableName::new("shop", "monday"), ..Table::default() });
        let (mut stepper, mut batch) = (Stepper::new(Vec::new()), Batch::default());
        batch.table_slot(&table);
        stepper.apply(&mut batch, |_, _| Ok(())).unwrap();
        drop(batch);
        assert!(Arc::strong_count(&table) > 1);

        let mut batch = Batch::of_notices([News::Dropped { table: table.name.clone(), statement: None }]);
        stepper.apply(&mut batch, |_, _| Ok(())).unwrap();
        assert_eq!(Arc::strong_count(&table), 1);
    }
}
