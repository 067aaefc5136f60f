//! What is wrong, or surprising, about the captured tables.

use logwake_core::{Finding, Preflight, Result, TableName};

use crate::config::random_server_id;
use crate::connect::Session;
use crate::halt::Halt;
use crate::position::{Mark, Place};
use crate::run::Run;
use crate::schema::{Catalog, Definition, Entry};
use crate::snapshot::CopiedTable;
use crate::sql::qualified;

const FIRST_EVENT: u64 = 4;

pub(crate) fn cascade_finding(table: &TableName) -> Finding {
    Finding::warning(
        format!(
            "table {table} has a foreign key that cascades, and the log lacks the changes that this makes"
        ),
        "change its rows before their parent's, or apply the same rule at the destination",
    )
}

impl Run<'_> {
    pub async fn inspect_tables(
        &self,
        session: &mut Session,
        catalog: &Catalog,
        is_first_start: bool,
    ) -> Result<Preflight> {
        let config = self.config;
        let (mut findings, mut tables, mut captured) = (Vec::new(), Vec::new(), Vec::new());
        let log = self.server.log_status(session).await.ok().filter(|_| config.reads_log());
        for (name, shown) in catalog.tables.iter().filter(|(_, shown)| shown.entry != Entry::Sequence) {
            if !config.captures(name)? {
                continue;
            }
            captured.push(name);
            match CopiedTable::load(self, session, name, shown).await {
                Ok(table) if config.copies(name)? => {
                    findings.extend(table.probe(self, session).await.err().map(Finding::from));
                    tables.push(table.table);
                }
                Ok(table) => tables.push(table.table),
                Err(error) => findings.push(error.into()),
            }
            let (Some(log), Some(definition)) = (&log, shown.entry.definition()) else { continue };
            if !log.covers_database(&name.namespace) {
                findings.push(Finding::problem(
                    format!("the binary log leaves out the database {}", name.namespace),
                    "remove binlog-do-db and binlog-ignore-db from the server's options",
                ));
            }
            findings.extend(
                (shown.has_cascade && !self.server.language.logs_cascades).then(|| cascade_finding(name)),
            );
            findings.extend(self.definition_findings(name, definition));
        }
        findings.dedup();
        let names: Vec<String> = catalog.tables.keys().map(ToString::to_string).collect();
        let remedy = "check the name, and that the user has SELECT on the table";
        findings.extend(config.capture.unknown_tables(&names, (is_first_start, captured.is_empty()), remedy));
        if captured.is_empty() && config.capture.tables.include.is_empty() {
            let remedy = "nothing, if they are still to be made; else check the list of databases and the user's rights";
            findings.push(Finding::warning("no table is captured", remedy));
        }
        findings.extend(config.capture.snapshot_findings(&captured)?);
        Ok(Preflight { findings, tables })
    }

    fn definition_findings(&self, name: &TableName, definition: &Definition) -> Vec<Finding> {
        let mut findings = Vec::new();
        if definition.key().is_empty() {
            let twice =
                if definition.has_snapshots() { "" } else { ", and those during its copy may arrive twice" };
            findings.push(Finding::warning(
                format!("table {name} has no key, so its changes have none{twice}"),
                format!("ALTER TABLE {} ADD PRIMARY KEY (…);", qualified(name)),
            ));
        }
        let is_in_doubt =
            |label: &String| label.contains('?') && self.server.variable("binlog_row_metadata") != "FULL";
        let is_wide =
            |charset: &str| matches!(charset, "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030");
        for column in
            definition.columns.iter().filter(|column| column.ty.charset.as_deref().is_some_and(is_wide))
        {
            if column.ty.labels.iter().any(is_in_doubt) {
                findings.push(Finding::warning(
                    format!(
                        "a label of {name}.{} has a ?, which is also how the server shows an emoji there",
                        column.name
                    ),
                    "nothing, if it is a question mark; else SET GLOBAL binlog_row_metadata = 'FULL'",
                ));
            }
        }
        findings
    }

    /// Fails if the log cannot be read. It has an id of its own, and so disturbs no reader.
    pub async fn probe_log(&self, session: &mut Session) -> Result<()> {
        // Without a file's name the server starts with its oldest.
        let file =
            self.server.log_status(session).await.map(|status| status.end.place.file).unwrap_or_default();
        let start = Mark { place: Place::new(file, FIRST_EVENT), gtids: None };
        let mut log = self.open_log(&start, random_server_id()).await?;
        match tokio::time::timeout(self.target.read_timeout, log.receive()).await {
            Ok(Err(Halt::Failure(error))) => Err(error),
            _ => Ok(()),
        }
    }
}
