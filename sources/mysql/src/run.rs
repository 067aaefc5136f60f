//! One run: prove that the log continues, or begin it; copy what is due; stream.
//!
//! The position, the schemas and the list of tables to copy are stored before the first row is
//! sent, so every later run replays the log from there, over whatever the copies sent.

use std::path::Path;
use std::sync::Arc;

use logwake_core::calendar::now_micros;
use logwake_core::snapshot::{CopyOnly, TableCopy};
use logwake_core::{
    Batch, Capture, CopyMark, Error, Event, Finding, Output, Phase, Preflight, Result, State, StateChanges,
    Status, TableName, Transaction,
};
use tokio_util::sync::CancellationToken;

use crate::binlog::LogConnection;
use crate::config::Config;
use crate::connect::{Session, Target};
use crate::continuity::{self, gap_error};
use crate::halt::Halt;
use crate::position::{Lineage, Mark, Position};
use crate::schema::{Announcer, Catalog, Entry, Schema, ShownTable, show_table};
use crate::server::Server;
use crate::snapshot::View;
use crate::source::MySqlSource;
use crate::sql::qualified;
use crate::stream::{Facts, Stream};

pub(crate) struct Run<'a> {
    pub source: &'a MySqlSource,
    pub config: &'a Config,
    pub target: &'a Target,
    pub server: &'a Server,
    pub status: &'a Status,
    pub stop: &'a CancellationToken,
    pub spool_directory: &'a Path,
}

fn stored(output: &Output) -> State {
    output.stored().borrow().clone()
}

impl Run<'_> {
    pub async fn connect(&self) -> Result<Session> {
        Session::connect(self.target).await
    }

    pub async fn catalog(&self, session: &mut Session) -> Result<Catalog> {
        Catalog::load(session, &self.server.language.dialect).await
    }

    pub async fn open_log(&self, start: &Mark, server_id: u32) -> Result<LogConnection> {
        let replica = (server_id, self.config.replica_name.as_str());
        let opened =
            LogConnection::open(self.connect().await?, start, replica, self.target.read_timeout).await;
        opened.map_err(|failure| {
            failure.or_denied("cannot read the binary log", self.target.grant("REPLICATION SLAVE", "*.*"))
        })
    }

    /// Does `work`, unless a stop comes first.
    pub async fn unless_stopped<T, E: From<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::retry("stopped").into()))
    }

    pub async fn capture(&self, mut session: Session, output: &mut Output) -> Result<()> {
        let mut gap = None;
        while !self.stop.is_cancelled() {
            match self.step(&mut session, gap.take(), output).await {
                Ok(()) => {}
                Err(Halt::Failure(error)) => return Err(error),
                Err(Halt::Gap(why)) if self.config.starts_over_after_gap() => gap = Some(why),
                Err(Halt::Gap(why)) => return Err(gap_error(&why)),
                Err(Halt::NoSchema(table, why)) => {
                    self.unless_stopped(self.recover(&table, &why, output)).await?
                }
            }
            if !self.stop.is_cancelled() {
                session = self.unless_stopped(self.connect()).await?;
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
        if TableCopy::unfinished(&stored(output))?.is_empty() {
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

    /// Stores where the stream starts, and makes the copies that come before it.
    async fn prepare(
        &self,
        session: &mut Session,
        gap: Option<String>,
        output: &mut Output,
    ) -> Result<Position, Halt> {
        let state = stored(output);
        let mut position = match (Position::load(&state)?.zip(Lineage::load(&state)?), gap) {
            (Some((position, lineage)), None) => {
                let position = continuity::resume(self, session, (position, &lineage)).await?;
                self.resume(session, (position.map_err(Halt::Gap)?, &lineage), output).await?
            }
            (_, gap) => {
                if let Some(why) = &gap {
                    self.status.set_phase(Phase::Starting);
                    self.status.report(&Finding::warning(
                        format!("starting over, after a gap in the binary log: {why}"),
                        "changes in the gap are not sent, so rows deleted in it remain at the destination",
                    ));
                }
                self.begin(session, gap.is_some(), output).await?
            }
        };
        if std::mem::take(&mut position.is_copying) {
            position.uneven_until =
                Some(self.server.log_status(session).await.map_err(Error::from)?.end.place);
            output.store(position.to_changes()).await?;
        }
        Ok(position)
    }

    async fn heed_tables(
        &self,
        session: &mut Session,
        catalog: &Catalog,
        is_first: bool,
        output: &Output,
    ) -> Result<()> {
        let Preflight { mut findings, tables } = self.inspect_tables(session, catalog, is_first).await?;
        findings.extend(output.findings(&tables).await);
        // A stream that was running goes on, as what these name may have been dropped since.
        let findings =
            findings.into_iter().map(|finding| if is_first { finding } else { finding.into_warning() });
        self.status.heed(&findings.collect::<Vec<_>>())
    }

    /// Opens the first view. Returns it with the batch that announces its schemas and lists its copies.
    async fn first_view(
        &self,
        session: &mut Session,
        output: &Output,
    ) -> Result<(View, Batch, Vec<TableCopy>)> {
        let catalog = self.catalog(session).await?;
        self.heed_tables(session, &catalog, true, output).await?;
        tokio::time::sleep(self.config.capture.snapshot.limits.delay).await;
        let view = View::open(self, session, catalog, |table| self.config.copies(table)).await?;
        let (mut batch, mut copies) = (Batch::default(), Vec::new());
        TableCopy::unfinished(&stored(output))?.iter().for_each(|stale| stale.finish(&mut batch.checkpoint));
        for (name, definition) in view.catalog.definitions() {
            let copy = TableCopy::new(name.clone(), "", definition.fingerprint());
            copies.extend(
                self.config
                    .copies(name)?
                    .then_some(TableCopy { was_keyless: definition.key().is_empty(), ..copy }),
            );
        }
        copies.iter().for_each(|copy| copy.save(&mut batch.checkpoint));
        let (place, time) = (&view.moment.from.place, now_micros());
        let facts = Facts { file: &place.file, ..Facts::default() }.into_values();
        let transaction =
            batch.transaction_slot(&Arc::new(Transaction { id: format!("copy-{time}"), time, facts }));
        let defaults =
            (self.server.variable("character_set_server"), self.server.variable("collation_server"));
        for (change, ordinal) in
            (Announcer { config: self.config }).of_catalog(&view.catalog, defaults)?.into_iter().zip(1..)
        {
            let event = Event::new(batch.add_schema_change(change), transaction, place.offset);
            batch.events.push(Event { ordinal, copy_mark: CopyMark::Middle, ..event });
        }
        if let Some(last) = batch.events.last_mut().filter(|_| copies.is_empty()) {
            last.copy_mark = CopyMark::Last;
        }
        Ok((view, batch, copies))
    }

    async fn begin(&self, session: &mut Session, is_repeated: bool, output: &mut Output) -> Result<Position> {
        self.probe_log(session).await?;
        if self.config.recovers_schemas {
            self.status.report(&Finding::warning(
                "there is no checkpoint to recover from, so the pipeline starts as a new one, at the log's end",
                "if it has run before, stop it and give it its old data directory",
            ));
        }
        let (view, mut batch, mut copies) = self.first_view(session, output).await?;
        let mut done = view.moment.from.clone();
        done.place.created = self.creation_of(&done.place.file).await?;
        let position = Position {
            done,
            xa_settled: view.moment.xa_settled.clone(),
            is_copying: !copies.is_empty(),
            ..Position::default()
        };
        let mut schema = Schema::load(&stored(output))?;
        schema.reset(&view.catalog);
        batch.checkpoint.merge(schema.take_changes());
        position.save(&mut batch.checkpoint);
        self.lineage().save(&mut batch.checkpoint);
        output.send(batch).await?;
        output.settle().await;
        self.source.mark_started();
        // So that a table without a key is truncated first.
        copies.iter_mut().for_each(|copy| copy.deferred = is_repeated);
        if !copies.is_empty() {
            view.copy(self, copies, true, output).await?;
        }
        Ok(position)
    }

    fn lineage(&self) -> Lineage {
        Lineage::new(self.server.identity().to_owned(), self.config.capture.selection())
    }

    async fn resume(
        &self,
        session: &mut Session,
        (mut position, earlier): (Position, &Lineage),
        output: &mut Output,
    ) -> Result<Position> {
        let state = stored(output);
        let mut changes = StateChanges::default();
        let mut copies = TableCopy::unfinished(&state)?;
        if !self.source.has_started() {
            let catalog = self.catalog(session).await?;
            self.heed_tables(session, &catalog, false, output).await?;
            let (schema, was_selected) = (Schema::load(&state)?, Capture::selected_by(&earlier.selection)?);
            let present = catalog.definitions().map(|(name, _)| name);
            for table in schema.names().chain(present) {
                if self.config.copies(table)? && (self.source.owes_copy() || !was_selected(table)?) {
                    copies.retain(|copy| copy.table != *table);
                    TableCopy::deferred(table.clone(), "").save(&mut changes);
                }
            }
        }
        copies.retain(|copy| !copy.deferred);
        position.is_copying |= !copies.is_empty();
        position.save(&mut changes);
        self.lineage().save(&mut changes);
        output.store(changes).await?;
        self.source.mark_started();
        if !copies.is_empty() {
            self.view_of_copies(session, output).await?.copy(self, copies, false, output).await?;
        }
        Ok(position)
    }

    async fn view_of_copies(&self, session: &mut Session, output: &Output) -> Result<View> {
        let (copies, catalog) = (TableCopy::unfinished(&stored(output))?, self.catalog(session).await?);
        View::open(self, session, catalog, |table| Ok(copies.iter().any(|copy| copy.table == *table))).await
    }

    /// Makes the copies that waited for the stream to reach `view`.
    async fn copy_deferred(&self, view: View, mut position: Position, output: &mut Output) -> Result<()> {
        // The log is sent before its commits are complete. A copy older than it would undo changes.
        if !view.moment.from.covers(&position.done) || !position.done.covers(&view.moment.from) {
            return Err(Error::retry("a copy waits for commits that are logged and not yet complete"));
        }
        let state = stored(output);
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
        let mut schema = Schema::load(&stored(output))?;
        let refusal = Error::stop(format!("the changes of {table} cannot be read, since {why}"));
        let shown = show_table(&mut self.connect().await?, &self.server.language.dialect, table).await?;
        let mut changes = StateChanges::default();
        match shown {
            Some(shown) if shown.statement.is_empty() => {
                let grant = self.target.grant("SELECT", &qualified(table));
                return Err(refusal.with_remedy(format!("leave the table out, or {grant}")));
            }
            // It was hidden from the user at the start, so its rows were never sent.
            _ if self.config.copies(table)?
                && (schema.entry(table).is_none() || self.config.starts_over_after_gap()) =>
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
            let (view, copies) = match CopyOnly::load(&stored(output), self.status)? {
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
