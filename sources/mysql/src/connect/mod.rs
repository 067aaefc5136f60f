//! Connections: where they go, how they are secured, and what their failures mean.

mod errors;
mod session;
mod tls;

use std::fmt;
use std::time::Duration;

use logwake_core::Result;
use logwake_core::config::{Connection, Password, Section, UrlForm};
use mysql_async::OptsBuilder;

pub(crate) use self::errors::{Failure, codes};
pub(crate) use self::session::Session;
use self::tls::{MODES, Mode};

const DEFAULT_PORT: u16 = 3306;
const FORM: UrlForm = UrlForm {
    product: "MySQL",
    schemes: &["mysql", "mariadb"],
    tls_keys: &[
        "mode",
        "root_cert",
        "cert",
        "key",
        "key_store",
        "key_store_password",
        "trust_store",
        "trust_store_password",
    ],
    query: &[
        ("ssl-mode", "mode"),
        ("sslmode", "mode"),
        ("ssl-ca", "root_cert"),
        ("ssl-cert", "cert"),
        ("ssl-key", "key"),
    ],
};

pub(crate) struct ConnectionSettings(Connection);

/// The settings with their secrets read, for one run.
pub(crate) struct Target {
    options: OptsBuilder,
    password: Password,
    requires_tls: bool,
    address: String,
    user: String,
    initial_statements: Option<String>,
    pub read_timeout: Duration,
    pub query_timeout: Duration,
    /// These settings have worked, so a refused login may be a secret that is being rotated.
    pub has_connected: bool,
    /// The variable that tells servers apart, and its value on the one that the run began with.
    pub identity: Option<(&'static str, String)>,
}

impl ConnectionSettings {
    pub fn read(source: &Section<'_>) -> Self {
        Self(Connection::read(source, &FORM, MODES))
    }

    pub fn database(&self) -> Option<String> {
        self.0.parameters().ok()?.remove("database")
    }

    pub fn address(&self) -> Option<(String, u16)> {
        self.0.address(DEFAULT_PORT)
    }

    pub fn resolve(&self, has_connected: bool) -> Result<Target> {
        let parameters = self.0.parameters()?;
        let text = |key| parameters.get(key).cloned();
        let (host, port) = (text("host").unwrap_or_default(), Connection::port(&parameters, DEFAULT_PORT)?);
        let has_roots = parameters.contains_key("root_cert") || parameters.contains_key("trust_store");
        let mode = Connection::tls_mode(&parameters, MODES)?;
        let mode = mode.unwrap_or(if has_roots { Mode::VerifyCa } else { Mode::Preferred });
        let options = OptsBuilder::default()
            .ip_or_hostname(host.trim())
            .tcp_port(port)
            .user(text("user"))
            .enable_cleartext_plugin(self.0.uses_tokens)
            .db_name(text("database"))
            .prefer_socket(false)
            // Clones share one TLS context, which is slow to make.
            .ssl_opts(tls::options(mode, &parameters)?)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .stmt_cache_size(2)
            // An event may be larger than any packet that the server takes.
            .max_allowed_packet(Some(i32::MAX as usize))
            .wait_timeout(Some(session::IDLE_SECONDS))
            .connect_attribute("program_name", "logwake");
        Ok(Target {
            options,
            password: self.0.password(&parameters, port),
            requires_tls: mode != Mode::Preferred || self.0.uses_tokens,
            address: format!("{host}:{port}"),
            user: text("user").unwrap_or_default(),
            initial_statements: self.0.initial_statements.clone(),
            read_timeout: self.0.read_timeout,
            query_timeout: self.0.query_timeout,
            has_connected,
            identity: None,
        })
    }
}

impl Target {
    /// The statement that gives the user `rights`.
    pub fn grant(&self, rights: &str, object: &str) -> String {
        format!("GRANT {rights} ON {object} TO {};", crate::sql::identifier(&self.user))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MySQL at {}", self.address)
    }
}
