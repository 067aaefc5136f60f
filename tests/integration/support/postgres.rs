//! A throwaway PostgreSQL server.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use super::{Signal, free_port, output_of, send_signal, wait_until};

pub const PASSWORD: &str = "hunter2-secret";
const NOBODY: u32 = 65534;
const SETTINGS: &str = "listen_addresses = '127.0.0.1'\nwal_level = logical\nfsync = off\nshared_buffers = 32MB\n\
    timezone = UTC\npassword_encryption = scram-sha-256\nautovacuum = off\nwal_writer_delay = 20ms\n";

/// It has the database `shop`, and the superuser `cdc` with [`PASSWORD`].
pub struct Postgres {
    pub version: u32,
    pub port: u16,
    home: TempDir,
    server: Option<Child>,
}

/// Servers refuse to run as root.
pub fn as_server_user(program: impl AsRef<Path>, directory: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(directory, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(directory);
    command
}

impl Postgres {
    /// The version that has PostGIS and pgvector, and that Debezium's messages were recorded on.
    pub const DEFAULT_VERSION: u32 = 17;

    pub fn start() -> Self {
        Self::with("")
    }

    /// With more lines of `postgresql.conf`.
    pub fn with(settings: &str) -> Self {
        let version = std::env::var("LOGWAKE_TEST_POSTGRES").map(|version| version.parse().unwrap());
        Self::of_version(version.unwrap_or(Self::DEFAULT_VERSION), settings)
    }

    pub fn of_version(version: u32, settings: &str) -> Self {
        let mut db = Self::empty(version);
        let options = "-D data -U postgres -E UTF8 --locale C --no-sync --auth-local trust --auth-host md5";
        output_of(db.program("initdb").args(options.split(' ')));
        db.configure(&format!("{SETTINGS}{settings}"));
        db.launch();
        let mut admin = db.connect_to("postgres").unwrap();
        admin.batch_execute(&format!("CREATE ROLE cdc SUPERUSER LOGIN PASSWORD '{PASSWORD}'")).unwrap();
        admin.batch_execute("CREATE DATABASE shop").unwrap();
        db
    }

    fn empty(version: u32) -> Self {
        Self { version, port: free_port(), home: tempfile::tempdir().unwrap(), server: None }
    }

    /// A running standby of this server, on the physical slot `standby`.
    pub fn standby(&self, settings: &str) -> Self {
        let mut standby = Self::empty(self.version);
        let source = format!("host=127.0.0.1 port={} user=cdc password={PASSWORD} dbname=shop", self.port);
        let options = "-D data -R -C -S standby --checkpoint fast --no-sync -d";
        output_of(standby.program("pg_basebackup").args(options.split(' ')).arg(source));
        standby.configure(settings);
        standby.launch();
        standby
    }

    /// A stopped copy of this stopped server, slots and all.
    pub fn backup(&self) -> Self {
        let backup = Self::empty(self.version);
        output_of(Command::new("cp").arg("-a").arg(self.path("data")).arg(backup.home.path()));
        backup
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn program(&self, name: &str) -> Command {
        let servers = std::env::var("LOGWAKE_TEST_SERVERS").expect("run the tests with ./dev test");
        as_server_user(format!("{servers}/postgres-{}/bin/{name}", self.version), self.home.path())
    }

    /// Takes effect at the next launch.
    pub fn configure(&self, settings: &str) {
        let path = self.path("data/postgresql.conf");
        fs::write(&path, format!("{}\n{settings}\n", fs::read_to_string(&path).unwrap())).unwrap();
    }

    pub fn launch(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-p", &self.port.to_string(), "-k"]).arg(self.home.path()).stderr(log);
        self.server = Some(command.spawn().unwrap());
        wait_until("PostgreSQL answers", || {
            assert!(self.server.as_mut().unwrap().try_wait().unwrap().is_none(), "{}", self.log());
            self.connect_to("postgres").is_ok()
        });
    }

    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            send_signal(&server, signal);
            server.wait().unwrap();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn url(&self) -> String {
        self.url_as("cdc")
    }

    pub fn url_as(&self, user: &str) -> String {
        format!("postgres://{user}:{PASSWORD}@127.0.0.1:{}/shop", self.port)
    }

    pub fn connect_to(&self, database: &str) -> Result<Client, postgres::Error> {
        Client::configure()
            .host_path(self.home.path())
            .port(self.port)
            .user("postgres")
            .dbname(database)
            .connect(NoTls)
    }

    pub fn connect(&self) -> Client {
        self.connect_to("shop").unwrap()
    }

    /// A connection on which `statements` have begun a transaction.
    pub fn begin(&self, statements: &str) -> Client {
        let mut client = self.connect();
        client.batch_execute(&format!("BEGIN; {statements}")).unwrap();
        client
    }

    /// Runs `script` as one transaction, and returns the first column of its rows.
    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<String> {
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("NULL").to_owned()),
            _ => None,
        };
        self.connect().simple_query(script).unwrap().into_iter().filter_map(first).collect()
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> String {
        self.sql(&format!("SELECT ({expression})")).remove(0)
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        wait_until(condition, || self.value(condition) == "t");
    }

    /// A position after every earlier commit, which an empty transaction makes the log pass.
    pub fn mark(&self) -> String {
        let before = self.value("pg_current_wal_insert_lsn() + 1");
        self.sql("SELECT txid_current()");
        before
    }

    /// Creates `items (id, note)` with the ids from 1 to `rows`.
    pub fn items(self, rows: u32) -> Self {
        self.sql("CREATE TABLE items (id int PRIMARY KEY, note text)");
        self.add_items(1, rows);
        self
    }

    pub fn add_items(&self, first: u32, last: u32) {
        self.sql(&format!(
            "INSERT INTO items SELECT n, md5(n::text) FROM generate_series({first}, {last}) n"
        ));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
