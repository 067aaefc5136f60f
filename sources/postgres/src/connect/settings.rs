//! Where to connect and as whom, resolved anew for each run so that secrets can rotate.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use logwake_core::config::{Section, Template, suggestion};
use logwake_core::{Error, ErrorKind, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use super::tls::{self, Encryption, TlsMode};

/// Settings by libpq's names, which a URL's query may use too.
type Parameters = HashMap<&'static str, String>;

const URL_PARAMETERS: [&str; 12] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "application_name",
    "connect_timeout",
];

pub(crate) struct ConnectionSettings {
    url: Option<Template>,
    /// These win over the URL's parts.
    parts: Vec<(&'static str, Template)>,
    initial_statements: Option<String>,
    read_timeout: Duration,
    query_timeout: Duration,
}

pub(crate) struct Target {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub(super) password: Option<String>,
    pub database: String,
    pub application: String,
    /// This pipeline has logged in before, so a refused login may be a secret being rotated.
    pub has_connected: bool,
    pub(super) tls_mode: TlsMode,
    pub(super) tls: Arc<rustls::ClientConfig>,
    pub(super) requires_channel_binding: bool,
    pub(super) initial_statements: Option<String>,
    pub read_timeout: Duration,
    pub(super) query_timeout: Duration,
}

impl ConnectionSettings {
    pub fn read(source: &Section<'_>) -> Self {
        let tls = source.section("tls");
        source.number("port", 1..=u16::MAX);
        tls.choice("mode", TlsMode::NAMES);
        let parts = [
            ("host", source, "host"),
            ("port", source, "port"),
            ("user", source, "user"),
            ("password", source, "password"),
            ("dbname", source, "database"),
            ("sslmode", &tls, "mode"),
            ("sslrootcert", &tls, "root_cert"),
            ("sslcert", &tls, "cert"),
            ("sslkey", &tls, "key"),
        ];
        let part =
            |(name, section, key): (_, &Section<'_>, &'static str)| Some((name, section.template(key)?));
        let timeout = |key, default| match source.duration(key) {
            None => Duration::from_secs(default),
            Some(Duration::ZERO) => Duration::from_secs(u32::MAX.into()),
            Some(timeout) => timeout,
        };
        let settings = Self {
            url: source.template("url"),
            parts: parts.into_iter().filter_map(part).collect(),
            initial_statements: source.text("initial_statements"),
            read_timeout: timeout("read_timeout", 60),
            query_timeout: timeout("query_timeout", 600),
        };
        if let Some(parameters) = source.accept("url", settings.parameters()) {
            for key in ["host", "user"] {
                if !parameters.contains_key(key)
                    && !source.has(key)
                    && (settings.url.is_some() || !source.has("url"))
                {
                    source.refuse(key, "is required, by itself or in the url");
                }
            }
        }
        settings
    }

    fn parameters(&self) -> Result<Parameters> {
        let mut parameters = self.url.as_ref().map(parse_url).transpose()?.unwrap_or_default();
        for (name, template) in &self.parts {
            parameters.insert(name, template.resolve()?);
        }
        Ok(parameters)
    }

    pub fn database(&self) -> String {
        let parameters = self.parameters().unwrap_or_default();
        parameters.get("dbname").or(parameters.get("user")).cloned().unwrap_or_default()
    }

    pub fn resolve(&self, application: &str, has_connected: bool) -> Result<Target> {
        let mut parameters = self.parameters()?;
        let mut take = |name| parameters.remove(name);
        let user = take("user").unwrap_or_default();
        let tls_mode = take("sslmode").map_or(Ok(TlsMode::Prefer), |mode| TlsMode::parse(&mode))?;
        let tls = tls::client_config(tls_mode, take("sslrootcert"), take("sslcert"), take("sslkey"));
        Ok(Target {
            host: take("host").unwrap_or_default(),
            port: take("port")
                .map_or(Ok(5432), |port| port.trim().parse())
                .map_err(|_| Error::config("the port is not a number"))?,
            password: take("password").or_else(|| std::env::var("PGPASSWORD").ok()),
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            application: application.to_owned(),
            has_connected,
            tls_mode,
            // A certificate may be half written while it is rotated.
            tls: tls
                .map_err(|error| if has_connected { error.with_kind(ErrorKind::Retry) } else { error })?,
            requires_channel_binding: take("channel_binding").is_some_and(|value| value == "require"),
            initial_statements: self.initial_statements.clone(),
            read_timeout: self.read_timeout,
            query_timeout: self.query_timeout,
        })
    }
}

/// Errors do not quote the URL, which holds the password.
fn parse_url(template: &Template) -> Result<Parameters> {
    let malformed = |why: &dyn fmt::Display| {
        Error::config(format!("is not a PostgreSQL URL: {why}")).with_remedy(
            "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any of @ / ? # % in the password",
        )
    };
    // A secret in the login part or the query stays one value, whatever characters it has.
    let text = template.resolve_with(|before, value, after| {
        let is_one_value = before.contains("://") && (after.contains('@') || before.ends_with('='));
        if is_one_value { utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string() } else { value }
    })?;
    let url = Url::parse(text.trim()).map_err(|error| malformed(&error))?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(malformed(&"it does not start with postgres://"));
    }
    if url.path().contains('@')
        || url.fragment().is_some()
        || url.query_pairs().any(|(key, _)| key.contains('@'))
    {
        return Err(malformed(&"it has an @ or a # out of place"));
    }

    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let parts = [
        ("host", url.host_str().map(|host| decoded(host.trim_matches(['[', ']'])))),
        ("port", url.port().map(|port| port.to_string())),
        ("user", Some(decoded(url.username()))),
        ("password", url.password().map(decoded)),
        ("dbname", Some(decoded(url.path().trim_start_matches('/')))),
    ];
    let mut parameters: Parameters = parts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
        .collect();
    for (key, value) in url.query_pairs() {
        let name =
            URL_PARAMETERS.into_iter().find(|name| name.eq_ignore_ascii_case(&key)).ok_or_else(|| {
                Error::config(format!(
                    "has the unknown parameter \"{key:.40}\"{}",
                    suggestion(&key, URL_PARAMETERS)
                ))
            })?;
        if name == "sslmode" {
            TlsMode::parse(&value)?;
        }
        parameters.insert(name, value.into_owned());
    }
    Ok(parameters)
}

impl Target {
    pub(super) fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    pub(super) fn encryption_attempts(&self) -> (Encryption, Option<Encryption>) {
        match self.tls_mode {
            _ if self.is_unix_socket() => (Encryption::Off, None),
            TlsMode::Disable => (Encryption::Off, None),
            TlsMode::Allow => (Encryption::Off, Some(Encryption::Required)),
            TlsMode::Prefer => (Encryption::IfOffered, Some(Encryption::Off)),
            _ => (Encryption::Required, None),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgreSQL at {}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_referenced_password_may_hold_any_character() {
        let url = Template::new(
            "postgres://cdc:${env:LOGWAKE_TEST_UNSET:-p@ss/#?%20}@db:6543/shop?sslmode=require",
        );
        let parameters = parse_url(&url).unwrap();
        assert_eq!(parameters["password"], "p@ss/#?%20");
        assert_eq!([&parameters["host"], &parameters["port"], &parameters["dbname"]], ["db", "6543", "shop"]);
    }

    #[test]
    fn a_url_broken_by_its_password_is_refused_without_showing_it() {
        for password in ["12/hunter2", "hunter2#x", "12?hunter2", "hunter2/x"] {
            let error = parse_url(&Template::new(format!("postgres://cdc:{password}@db/shop"))).unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
