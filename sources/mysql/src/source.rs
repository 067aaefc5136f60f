use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use logwake_core::handover::Handover;
use logwake_core::recopy::{Size, Way};
use logwake_core::{
    Canary, CanaryWriter, Claim, Coverage, Created, Error, Finding, Preflight, Probe, Provenance, Result,
    Runs, Source, SourceContext, State, Status, TableName,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::aside::{repeat_heartbeat_query, show_checkpoints};
use crate::config::Config;
use crate::connect::{Session, Target};
use crate::position::{Gtids, Lineage, Mark, Position};
use crate::probe::LogProbe;
use crate::run::Run;
use crate::schema::estimates;
use crate::server::Server;
use crate::stream::Facts;
use crate::survey::keep_comparing;
use crate::{canary, snapshot};

pub struct MySqlSource {
    config: Arc<Config>,
    connector: &'static str,
    runs: Runs,
    /// The identity of the server that the stream is from.
    streamed: Mutex<Option<String>>,
}

impl MySqlSource {
    /// Its messages name `connector`. It reads either kind of server.
    pub fn new(config: Config, connector: &'static str) -> Self {
        Self {
            runs: Runs::new(&config.capture),
            config: config.into(),
            connector,
            streamed: Mutex::default(),
        }
    }

    pub(crate) async fn connect(&self) -> Result<(Target, Session, Server)> {
        let target = self.config.connection.resolve(self.runs.has_connected())?;
        let mut session = Session::connect(&target).await?;
        let server = Server::load(&mut session).await?;
        Ok((target, session, server))
    }

    /// For what is done outside a run.
    pub(crate) fn run_with<'a>(
        &'a self,
        target: &'a Target,
        server: &'a Server,
        (status, stop): (&'a Status, &'a CancellationToken),
    ) -> Run<'a> {
        Run {
            runs: &self.runs,
            config: &self.config,
            target,
            server,
            status,
            stop,
            spool_directory: Path::new(""),
        }
    }

    /// By its address, since a canary's table outlives a failover.
    fn place(&self) -> String {
        self.config.connection.address().map(|(host, port)| format!("{host}:{port}")).unwrap_or_default()
    }

    async fn inspect(&self, preflight: &mut Preflight) -> Result<()> {
        let (config, (target, mut session, server)) = (&self.config, self.connect().await?);
        preflight.findings = server.findings(&mut session, config, &target).await?;
        if server.is_too_old() {
            return Ok(());
        }
        let unwatched = (Status::new("check"), CancellationToken::new());
        let run = self.run_with(&target, &server, (&unwatched.0, &unwatched.1));
        if config.capture.reads_log() && server.has_log() {
            preflight.findings.extend(run.probe_log(&mut session).await.err().map(Finding::from));
        }
        let catalog = run.catalog(&mut session).await?;
        let Preflight { findings, tables } = run.inspect_tables(&mut session, &catalog, true).await?;
        let summary =
            format!("{target}, version {}; tables to capture: {}", server.variable("version"), tables.len());
        preflight.findings.extend(findings.into_iter().chain([Finding::note(summary)]));
        preflight.tables = tables;
        Ok(())
    }
}

#[async_trait]
impl CanaryWriter for MySqlSource {
    async fn write_canary(&self, table: &TableName, token: &str) -> Result<Option<Created>> {
        let (target, mut session, _) = self.connect().await?;
        Ok(canary::write(&mut session, &target, table, token)
            .await?
            .then(|| Canary::created(table, &self.place())))
    }
}

#[async_trait]
impl Source for MySqlSource {
    fn coverage(&self, state: &State) -> Result<Option<Coverage>> {
        Ok(Position::load(state)?.map(|position| {
            Box::new(move |transaction: &_, event: &_| position.covers(transaction, event)) as _
        }))
    }

    fn position(&self, state: &State) -> Result<Option<serde_json::Value>> {
        let shown = |Mark { place, gtids }: &Mark| json!({ "file": place.file, "offset": place.offset, "gtids": gtids.as_ref().map(Gtids::to_text) });
        Ok(Position::load(state)?.zip(Lineage::load(state)?).map(|(position, lineage)| {
            let mut whole = shown(&position.done);
            whole["server"] = lineage.server.into();
            whole["reads_from"] = position.restart.as_ref().map(shown).into();
            whole["partial_transaction"] = json!(position.partial);
            whole
        }))
    }

    fn handover(&self) -> Option<&dyn Handover> {
        Some(self)
    }

    fn signal_table(&self) -> Option<&TableName> {
        self.config.capture.signal_table.as_ref()
    }

    async fn open_copy(&self, table: &TableName, condition: Option<&str>) -> Result<Way> {
        let (target, session, server) = self.connect().await?;
        if self.streamed.lock().as_ref().is_some_and(|streamed| streamed != server.identity()) {
            return Err(Error::retry("its connection has reached another server than the stream's"));
        }
        let unwatched = (Status::new("copy"), CancellationToken::new());
        snapshot::open_beside(
            &self.run_with(&target, &server, (&unwatched.0, &unwatched.1)),
            session,
            table,
            condition,
        )
        .await
    }

    async fn sizes(&self, tables: &[TableName]) -> Result<Vec<Size>> {
        let (_, mut session, server) = self.connect().await?;
        let estimates = estimates(&mut session, &server.language.dialect, None).await?;
        let size = |table| estimates.get(table).map(|guess| Size { rows: guess.rows, bytes: guess.bytes });
        Ok(tables.iter().map(|table| size(table).unwrap_or_default()).collect())
    }

    async fn open_probe(&self) -> Result<Box<dyn Probe>> {
        Ok(Box::new(LogProbe::new(self.config.clone(), self.connect().await?).await?))
    }

    fn canary_writer(&self) -> Option<&dyn CanaryWriter> {
        Some(self)
    }

    async fn remove(&self, created: &Created) -> Result<bool> {
        let Some(table) = Canary::table_of(created).filter(|_| created.place == self.place()) else {
            return Ok(false);
        };
        let (target, mut session, _) = self.connect().await?;
        canary::remove(&mut session, &target, &table).await.map(|()| true)
    }

    fn selection(&self) -> Vec<Vec<String>> {
        self.config.capture.selection()
    }

    fn reads_log(&self) -> bool {
        self.config.capture.reads_log()
    }

    fn claims(&self) -> Vec<Claim> {
        let address = self.config.connection.address().filter(|_| self.config.capture.reads_log());
        let name = self.config.server_id.to_string();
        Vec::from_iter(address.map(|address| Claim {
            address,
            kind: "server_id",
            name,
            field: "source.server_id",
            is_exclusive: true,
            is_lasting: false,
        }))
    }

    fn provenance(&self) -> Provenance {
        Provenance { has_statements: self.config.includes_query, ..Facts::provenance(self.connector) }
    }

    async fn check(&self) -> Preflight {
        let mut preflight = Preflight::default();
        if let Err(error) = self.inspect(&mut preflight).await {
            preflight.findings.push(error.into());
        }
        preflight
    }

    async fn run(&self, context: SourceContext) -> Result<()> {
        let SourceContext { mut output, status, stop, spool_directory } = context;
        let config = &self.config;
        let (mut target, mut session, server) = self.runs.connect(&stop, self.connect()).await?;
        target.has_connected = true;
        target.identity = Some((server.identity_variable(), server.identity().to_owned()));
        *self.streamed.lock() = Some(server.identity().to_owned());
        let (target, server, status, stop) = (&target, &server, status.as_ref(), &stop);
        let run =
            Run { runs: &self.runs, config, target, server, status, stop, spool_directory: &spool_directory };
        status.heed(&run.unless_stopped(server.findings(&mut session, config, target)).await?)?;
        if !config.capture.reads_log() {
            return run.unless_stopped(run.copy_only(session, &mut output)).await;
        }
        let (stored, reporter) = (output.stored(), output.reporter());
        tokio::select! {
            never = keep_comparing(&run, stored.clone(), reporter) => match never {},
            never = show_checkpoints(stored, status) => match never {},
            ended = run.capture(session, &mut output) => ended,
            never = repeat_heartbeat_query(&run) => match never {},
        }
    }
}
