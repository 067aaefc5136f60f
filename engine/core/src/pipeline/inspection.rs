//! Asks the steps and the sinks what they make of the source's tables.

use std::sync::Arc;

use super::output::apply_steps;
use super::{Destination, Target};
use crate::{Finding, Table, TableStep};

pub(super) async fn findings(
    tables: &[Arc<Table>],
    steps: &[Box<dyn TableStep>],
    destinations: &[Destination],
) -> Vec<Finding> {
    let mut findings: Vec<Finding> = steps.iter().flat_map(|step| step.findings(tables)).collect();
    let mut stepped = Vec::new();
    for table in tables {
        match apply_steps(steps, table) {
            Ok(left) => {
                if left.columns.is_empty() && !table.columns.is_empty() {
                    let cause = format!("the steps leave no column of {}", table.name);
                    findings.push(Finding::warning(cause, "list its columns too, or leave the table out"));
                }
                stepped.push(left);
            }
            Err(error) => findings.push(error.into()),
        }
    }
    for Destination { id, target, .. } in destinations {
        let of_sink = match target {
            Target::Changes(sink) => sink.check(&[]).await,
            Target::Messages { plan, sink } => {
                let mut routes = Vec::new();
                for table in &stepped {
                    findings.extend(plan.findings(table));
                    match plan.route(table) {
                        Ok(route) => routes.push(route),
                        Err(error) => findings.push(error.into()),
                    }
                }
                sink.check(&routes).await
            }
        };
        let named = |finding: Finding| Finding { cause: format!("sink {id}: {}", finding.cause), ..finding };
        findings.extend(of_sink.into_iter().map(named));
    }
    // Sinks with the same format find the same.
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert(finding.cause.clone()));
    findings
}
