//! One run: prove that the log continues, or begin it; copy what is due; stream.

use std::collections::HashSet;
use std::path::Path;

use logwake_core::snapshot::{CopyOnly, TableCopy};
use logwake_core::{Error, Finding, Output, Phase, Result, Runs, StateChanges, Status, TableName};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::connect::{Session, Target};
use crate::continuity::gap_error;
use crate::halt::Halt;
use crate::position::Position;
use crate::schema::{Catalog, Entry, Schema, ShownTable, show_table};
use crate::server::Server;
use crate::snapshot::View;
use crate::sql::quoted_table;
use crate::stream::Stream;

pub(crate) struct Run<'a> {
    pub runs: &'a Runs,
    pub config: &'a Config,
    pub target: &'a Target,
    pub server: &'a Server,
    pub status: &'a Status,
    pub stop: &'a CancellationToken,
    pub spool_directory: &'a Path,
}

impl Run<'_> {
    pub async fn connect(&self) -> Result<Session> {
        Session::connect(self.target).await
    }

    pub async fn catalog(&self, session: &mut Session) -> Result<Catalog> {
        Catalog::load(session, &self.server.language.dialect).await
    }

    pub async fn unless_stopped<T, E: From<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        logwake_core::unless_stopped(self.stop, work).await
    }

    pub async fn capture(&self, mut session: Session, output: &mut Output) -> Result<()> {
        let mut gap = None;
        while !self.stop.is_cancelled() {
            match self.step(&mut session, gap.take(), output).await {
                Ok(()) => {}
                Err(Halt::Failure(error)) => return Err(error),
                Err(Halt::Clash(error)) => {
                    return Err(error.with_kind(self.status.note_replacement("source")));
                }
                Err(Halt::Gap(why)) if self.config.capture.starts_over_after_gap() => gap = Some(why),
                Err(Halt::Gap(why)) => return Err(gap_error(&why)),
                Err(Halt::NoSchema(table, why)) => {
                    self.unless_stopped(self.recover(&table, &why, output)).await?
                }
            }
            if !self.stop.is_cancelled() {
                session = self.unless_stopped(Session::connect_to_same_server(self.target)).await?;
            }
        }
        Ok(())
    }

    /// Goes on from what is stored, until the stream must be opened anew.
    async fn step(
        &self,
        session: &mut Session,
        gap: Option<String>,
        output: &mut Output,
    ) -> Result<(), Halt> {
        let position = self.unless_stopped(self.prepare(session, gap, output)).await?;
        let mut stream = self.unless_stopped(Stream::open(self, position, output)).await?;
        self.status.set_phase(Phase::Streaming);
        tracing::info!(pipeline = %self.status.pipeline(), "streaming from {}", stream.position().done);
        if TableCopy::unfinished(&output.state())?.is_empty() {
            return stream.follow(None, output).await;
        }
        // A view is opened only near the log's end, since the server keeps old rows for as long.
        let end =
            self.unless_stopped(async { Ok::<_, Error>(self.server.log_status(session).await?.end) }).await?;
        stream.follow(Some(&end), output).await?;
        let view = self.unless_stopped(self.view_of_copies(session, output)).await?;
        stream.follow(Some(&view.moment.from), output).await?;
        let position = stream.position();
        drop(stream);
        Ok(self.unless_stopped(self.copy_deferred(view, position, output)).await?)
    }

    pub async fn view_of_copies(&self, session: &mut Session, output: &Output) -> Result<View> {
        let (copies, catalog) = (TableCopy::unfinished(&output.state())?, self.catalog(session).await?);
        let tables: HashSet<TableName> = copies.into_iter().map(|copy| copy.table).collect();
        View::open(self, session, catalog, |table| Ok(tables.contains(table))).await
    }

    /// Makes the copies that waited for the stream to reach `view`.
    async fn copy_deferred(&self, view: View, mut position: Position, output: &mut Output) -> Result<()> {
        // The log is sent before its commits are complete. A copy older than it would undo changes.
        if !view.moment.from.covers(&position.done) || !position.done.covers(&view.moment.from) {
            return Err(Error::retry("a copy waits for commits that are logged and not yet complete"));
        }
        let state = output.state();
        let (copies, mut schema) = (TableCopy::unfinished(&state)?, Schema::load(&state)?);
        // One that became due after the view was opened waits for the next.
        let is_shown =
            |table| view.catalog.tables.get(table).is_some_and(|shown| shown.entry != Entry::Sequence);
        let copies: Vec<_> = copies
            .iter()
            .filter(|copy| view.tables.contains(&copy.table) || !is_shown(&copy.table))
            .cloned()
            .collect();
        for (name, shown) in copies.iter().filter_map(|copy| view.catalog.tables.get_key_value(&copy.table)) {
            if schema.definition(name).is_none() {
                schema.set(name, Some(shown.entry.clone()));
                schema.set_database(
                    &name.namespace,
                    view.catalog.databases.get(&name.namespace).map(|of| of.charset.as_str()),
                );
            }
        }
        position.is_copying = true;
        let mut changes = schema.take_changes();
        position.save(&mut changes);
        output.store(changes).await?;
        view.copy(self, copies, true, output).await
    }

    /// Finds a way on for a captured table whose rows the schema history cannot read, or stops.
    async fn recover(&self, table: &TableName, why: &str, output: &mut Output) -> Result<()> {
        let mut schema = Schema::load(&output.state())?;
        let refusal = Error::stop(format!("the changes of {table} cannot be read, since {why}"));
        let shown = show_table(&mut self.connect().await?, &self.server.language.dialect, table).await?;
        let mut changes = StateChanges::default();
        match shown {
            Some(shown) if shown.statement.is_empty() => {
                let grant = self.target.grant("SELECT", &quoted_table(table));
                return Err(refusal.with_remedy(format!("leave the table out, or {grant}")));
            }
            Some(ShownTable { entry: entry @ Entry::Known(_), .. })
                if table.is_canary() && schema.entry(table) != Some(&entry) =>
            {
                schema.set(table, Some(entry))
            }
            // It was hidden from the user at the start, so its rows were never sent.
            _ if self.config.copies(table)?
                && (schema.entry(table).is_none() || self.config.capture.starts_over_after_gap()) =>
            {
                let cause = format!("table {table} is copied in place of its changes so far, since {why}");
                self.status.report(&Finding::warning(
                    cause,
                    "remove rows at the destination that were deleted meanwhile",
                ));
                schema.set(table, None);
                TableCopy::deferred(table.clone(), "").save(&mut changes);
            }
            Some(ShownTable { entry: entry @ Entry::Known(_), .. })
                if self.config.recovers_schemas && schema.entry(table) != Some(&entry) =>
            {
                let cause = format!("table {table} takes the schema that it has now, since {why}");
                self.status.report(&Finding::warning(
                    cause,
                    "remove recover_schemas once the pipeline has caught up",
                ));
                schema.set(table, Some(entry));
            }
            _ => {
                return Err(refusal.with_remedy(
                    "start with the snapshot mode when_needed, which copies the table again; or, if it has not been \
                     altered since that place, with recover_schemas (the snapshot mode recovery of Debezium)",
                ));
            }
        }
        changes.merge(schema.take_changes());
        output.store(changes).await
    }

    /// The snapshot mode `initial_only`: no log, and an end after the copy.
    pub async fn copy_only(&self, mut session: Session, output: &mut Output) -> Result<()> {
        loop {
            let (view, copies) = match CopyOnly::load(&output.state(), self.status)? {
                CopyOnly::Complete => return Ok(()),
                CopyOnly::New => {
                    let (view, mut batch, copies) = self.first_view(&mut session, output).await?;
                    CopyOnly::mark_listed(&mut batch.checkpoint);
                    output.send(batch).await?;
                    output.settle().await;
                    (view, copies)
                }
                CopyOnly::Unfinished(mut copies) => {
                    copies.iter_mut().for_each(|copy| copy.deferred = true);
                    (self.view_of_copies(&mut session, output).await?, copies)
                }
            };
            view.copy(self, copies, true, output).await?;
        }
    }
}
