//! The one place that knows the sources and sinks by name.

use std::sync::Arc;

use logwake_core::config::Section;
use logwake_core::config::debezium::Setting;
use logwake_core::{HeaderForm, Messages, Sink, Source};

#[derive(Clone)]
pub(crate) struct SourceKind {
    pub name: &'static str,
    pub url_schemes: &'static [&'static str],
    pub debezium_class: &'static str,
    /// Its own table first.
    pub debezium_settings: &'static [&'static [Setting]],
    /// Reads the source of the pipeline with this id.
    pub read: fn(&Section<'_>, &str) -> Arc<dyn Source>,
}

#[derive(Clone)]
pub(crate) struct SinkKind {
    pub name: &'static str,
    /// The setting that the rest of a URL `name:…` gives, and the map that takes its query.
    pub url_settings: (Option<&'static str>, Option<&'static str>),
    pub header_form: HeaderForm,
    pub debezium_settings: &'static [Setting],
    pub read: fn(&Section<'_>) -> Arc<dyn Sink<Messages>>,
}

pub(crate) const SOURCES: &[SourceKind] = &[
    #[cfg(feature = "postgres")]
    SourceKind {
        name: "postgres",
        url_schemes: &["postgres", "postgresql"],
        debezium_class: "io.debezium.connector.postgresql.PostgresConnector",
        debezium_settings: &[
            logwake_postgres::DEBEZIUM_SETTINGS,
            logwake_core::config::debezium::SQL_SETTINGS,
        ],
        read: |source, id| {
            Arc::new(logwake_postgres::PostgresSource::new(logwake_postgres::Config::read(source, id)))
        },
    },
    #[cfg(feature = "mysql")]
    SourceKind {
        name: "mysql",
        url_schemes: &["mysql"],
        debezium_class: "io.debezium.connector.mysql.MySqlConnector",
        debezium_settings: &[logwake_mysql::DEBEZIUM_SETTINGS, logwake_core::config::debezium::SQL_SETTINGS],
        read: |source, id| {
            Arc::new(logwake_mysql::MySqlSource::new(logwake_mysql::Config::read(source, id), "mysql"))
        },
    },
    #[cfg(feature = "mysql")]
    SourceKind {
        name: "mariadb",
        url_schemes: &["mariadb"],
        debezium_class: "io.debezium.connector.mariadb.MariaDbConnector",
        debezium_settings: &[logwake_mysql::DEBEZIUM_SETTINGS, logwake_core::config::debezium::SQL_SETTINGS],
        read: |source, id| {
            Arc::new(logwake_mysql::MySqlSource::new(logwake_mysql::Config::read(source, id), "mariadb"))
        },
    },
    #[cfg(feature = "mongodb")]
    SourceKind {
        name: "mongodb",
        url_schemes: &["mongodb", "mongodb+srv"],
        debezium_class: "io.debezium.connector.mongodb.MongoDbConnector",
        debezium_settings: &[logwake_mongodb::DEBEZIUM_SETTINGS],
        read: |source, _| Arc::new(logwake_mongodb::MongoSource::new(logwake_mongodb::Config::read(source))),
    },
];

pub(crate) const SINKS: &[SinkKind] = &[
    #[cfg(feature = "file")]
    SinkKind {
        name: "stdout",
        url_settings: (None, None),
        header_form: HeaderForm::Json,
        debezium_settings: &[],
        read: |_| Arc::new(logwake_file::StdoutSink),
    },
    #[cfg(feature = "file")]
    SinkKind {
        name: "file",
        url_settings: (Some("path"), None),
        header_form: HeaderForm::Json,
        debezium_settings: &[],
        read: |sink| Arc::new(logwake_file::FileSink::read(sink)),
    },
    #[cfg(feature = "kafka")]
    SinkKind {
        name: "kafka",
        url_settings: (Some("brokers"), Some("producer")),
        header_form: HeaderForm::Configured,
        debezium_settings: logwake_kafka::DEBEZIUM_SETTINGS,
        read: |sink| Arc::new(logwake_kafka::KafkaSink::read(sink)),
    },
];
