//! What the server is and how it is set, and where its log ends.

use std::collections::HashMap;

use logwake_core::{Error, Finding, Result};

use crate::config::Config;
use crate::connect::{Failure, Session, Target};
use crate::position::{Gtids, Mark, Place};
use crate::sql::{Dialect, canonical_charset};

pub(crate) const SERVER_ID_REMEDY: &str =
    "give each pipeline a server id of its own (server_id, or database.server.id), or set none";
const SECONDS_PER_DAY: u64 = 86_400;

/// What it takes to read the server's statements.
#[derive(Clone)]
pub(crate) struct Language {
    pub dialect: Dialect,
    pub charsets_by_collation: HashMap<u32, String>,
    /// The log has the changes that foreign keys make.
    pub logs_cascades: bool,
}

#[derive(Clone)]
pub(crate) struct Server {
    pub language: Language,
    pub is_mariadb: bool,
    version: [u32; 2],
    variables: HashMap<String, String>,
}

/// The end of the log, and the databases that it leaves out.
pub(crate) struct LogStatus {
    /// Its GTIDs are those that are committed, which may be fewer than its place has.
    pub end: Mark,
    only_databases: String,
    ignored_databases: String,
}

impl Language {
    pub fn charset_of(&self, collation: u32) -> Option<&str> {
        self.charsets_by_collation.get(&collation).map(String::as_str)
    }
}

impl Server {
    pub async fn load(session: &mut Session) -> Result<Self> {
        let variables: HashMap<_, _> = (session.texts("SHOW GLOBAL VARIABLES").await?.into_iter())
            .filter_map(|row| <[String; 2]>::try_from(row).ok().map(|[name, value]| (name, value)))
            .collect();
        let variable = |name| variables.get(name).map_or("", String::as_str);
        let is_mariadb = variable("version").contains("MariaDB");
        let mut numbers = variable("version").split('.').map(|number| number.parse().unwrap_or(0));
        let version = [numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)];
        let collations = match is_mariadb && version >= [10, 10] {
            true => "collation_character_set_applicability",
            false => "collations",
        };
        let collations = format!("SELECT id, character_set_name FROM information_schema.{collations}");
        let collations = session.rows::<(u32, String)>(&collations).await?.into_iter();
        let charset = canonical_charset(variable("character_set_server"));
        let language = Language {
            logs_cascades: variable("innodb_native_foreign_keys") == "OFF",
            dialect: Dialect::new(is_mariadb, variable("lower_case_table_names") != "0", &charset),
            charsets_by_collation: collations
                .map(|(id, charset)| (id, canonical_charset(&charset)))
                .collect(),
        };
        Ok(Self { language, is_mariadb, version, variables })
    }

    /// Empty if the server has none of that name.
    pub fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// Differs between servers whose files do.
    pub fn identity(&self) -> &str {
        self.variable(self.identity_variable())
    }

    pub fn identity_variable(&self) -> &'static str {
        if self.is_mariadb { "server_id" } else { "server_uuid" }
    }

    pub fn has_gtids(&self) -> bool {
        self.is_mariadb || self.variable("gtid_mode") == "ON"
    }

    pub fn has_log(&self) -> bool {
        self.variable("log_bin") == "ON"
    }

    pub fn is_too_old(&self) -> bool {
        self.version < if self.is_mariadb { [10, 5] } else { [8, 0] }
    }

    pub async fn log_status(&self, session: &mut Session) -> Result<LogStatus, Failure> {
        let has_new_words = !self.is_mariadb && self.version >= [8, 2];
        let row = session
            .texts(if has_new_words { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })
            .await?
            .pop();
        let Some([file, offset, only, ignored, executed @ ..]) = row.as_deref() else {
            return Err(Error::stop("the server writes no binary log").with_remedy(LOG_REMEDY).into());
        };
        let gtids = match executed.first().filter(|_| self.has_gtids()) {
            Some(executed) if !self.is_mariadb => Some(Gtids::MySql(executed.parse()?)),
            _ => None,
        };
        let place = Place::new(file, offset.parse().map_err(|_| Failure::Garbled)?);
        Ok(LogStatus {
            end: Mark { place, gtids },
            only_databases: only.clone(),
            ignored_databases: ignored.clone(),
        })
    }

    /// What is wrong with the server, whichever tables are captured.
    pub async fn findings(
        &self,
        session: &mut Session,
        config: &Config,
        target: &Target,
    ) -> Result<Vec<Finding>> {
        if self.is_too_old() {
            let cause = format!("the server's version is {}", self.variable("version"));
            return Ok(vec![Finding::problem(cause, "upgrade to MySQL 8.0 or MariaDB 10.5 at least")]);
        }
        if !config.capture.reads_log() {
            return Ok(Vec::new());
        }
        let mut findings = self.setting_findings(config);
        if !self.has_log() {
            return Ok(findings);
        }
        if let Err(failure) = self.log_status(session).await {
            let grant = target.grant("REPLICATION CLIENT", "*.*");
            findings.push(failure.or_denied("cannot see where the binary log ends", grant).into());
            return Ok(findings);
        }
        if self.variable("log_slave_updates") == "OFF" && self.is_replica(session).await? {
            findings.push(Finding::problem(
                "the server is a replica that does not log what it applies",
                "start it with log_replica_updates=ON (log_slave_updates in MariaDB), or read from its source",
            ));
        }
        findings.extend(self.clash(session, config).await?);
        Ok(findings)
    }

    fn setting_findings(&self, config: &Config) -> Vec<Finding> {
        let mut findings =
            Vec::from_iter((!self.has_log()).then(|| Finding::problem("log_bin is off", LOG_REMEDY)));
        for (name, wanted, loss) in
            [("binlog_format", "ROW", "rows"), ("binlog_row_image", "FULL", "columns")]
        {
            if !matches!(self.variable(name), value if value == wanted || value.is_empty()) {
                findings.push(Finding::problem(
                    format!("{name} is {}, so the log lacks {loss}", self.variable(name)),
                    format!("SET GLOBAL {name} = '{wanted}'; set it in the server's options too, and reconnect the applications"),
                ));
            }
        }
        if let Ok(seconds @ 1..SECONDS_PER_DAY) = self.variable("binlog_expire_logs_seconds").parse() {
            findings.push(Finding::warning(
                format!(
                    "the server purges its log after {seconds} s, so a longer outage or snapshot leaves a gap"
                ),
                "raise binlog_expire_logs_seconds",
            ));
        }
        if self.variable("binlog_transaction_compression") == "ON" {
            findings.push(Finding::warning(
                "binlog_transaction_compression is on, and a compressed transaction is unpacked whole in memory",
                "give logwake the memory for the largest transaction, or turn it off in sessions that load in bulk",
            ));
        }
        if config.includes_query && self.variable("binlog_rows_query_log_events") != "ON" {
            let remedy = if self.is_mariadb {
                "remove include_query (include.query): it does not work on MariaDB"
            } else {
                "SET GLOBAL binlog_rows_query_log_events = ON"
            };
            findings.push(Finding::warning("changes will lack the statement that made them", remedy));
        }
        if self.variable("binlog_row_metadata") != "FULL" && !config.capture.is_temporary {
            findings.push(Finding::note(
                "binlog_row_metadata is not FULL, so an ALTER with sql_log_bin=0 can go unnoticed and give wrong values",
            ));
        }
        if !self.has_gtids() && !config.capture.is_temporary {
            findings.push(Finding::note("gtid_mode is not ON, so the pipeline cannot follow a failover"));
        }
        findings
    }

    async fn is_replica(&self, session: &mut Session) -> Result<bool> {
        if self.is_mariadb {
            let running = session.texts("SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?.concat().pop();
            return Ok(running.is_some_and(|count| count != "0"));
        }
        let status = if self.version > [8, 0] { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" };
        Ok(!session.texts(status).await?.is_empty())
    }

    /// MY17: the server would end the other reader's connection, and that may be a real replica.
    async fn clash(&self, session: &mut Session, config: &Config) -> Result<Option<Finding>> {
        let id = config.server_id.to_string();
        let is_renamed = !self.is_mariadb && self.version > [8, 0];
        let replicas =
            match session.texts(if is_renamed { "SHOW REPLICAS" } else { "SHOW SLAVE HOSTS" }).await {
                Err(failure) if failure.is_denial() => Vec::new(),
                outcome => outcome?,
            };
        let is_other =
            |row: &Vec<String>| row.first() == Some(&id) && row.get(1) != Some(&config.replica_name);
        let owner = match replicas.iter().any(is_other) {
            true => "another reader of the binary log",
            false if self.variable("server_id") == id => "the server itself",
            false => return Ok(None),
        };
        Ok(Some(Finding::problem(format!("{owner} has the server id {id}"), SERVER_ID_REMEDY)))
    }
}

/// MariaDB's GTIDs before a place.
pub(crate) async fn gtids_at(session: &mut Session, place: &Place) -> Result<Gtids> {
    let call =
        format!("BINLOG_GTID_POS(CONVERT(x'{}' USING utf8mb4), {})", hex::encode(&place.file), place.offset);
    let gtids = session.value::<Option<String>>(&call).await?;
    Ok(Gtids::MariaDb(
        gtids.ok_or_else(|| Error::retry(format!("the server has no GTIDs for {place}")))?.parse()?,
    ))
}

const LOG_REMEDY: &str = "start the server with log_bin; on Amazon RDS, turn automated backups on";

impl LogStatus {
    pub fn covers_database(&self, database: &str) -> bool {
        let lists = |list: &str| list.split(',').any(|entry| entry == database);
        if self.only_databases.is_empty() {
            !lists(&self.ignored_databases)
        } else {
            lists(&self.only_databases)
        }
    }
}
