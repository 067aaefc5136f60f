//! The settings of Debezium's PostgreSQL connector.

use logwake_core::config::Node;
use logwake_core::config::debezium::Rule::{
    Custom, Entry, Expressions, Milliseconds, Only, Refused, Renamed, Same, Seconds, Tuning, Verbatim,
};
use logwake_core::config::debezium::{Property, Setting};
use logwake_core::{Error, Result};

pub const DEBEZIUM_SETTINGS: &[Setting] = &[
    Setting::new("database.hostname", Same("source.host")),
    Setting::new("database.port", Same("source.port")),
    Setting::new("database.user", Same("source.user")),
    Setting::new("database.password", Verbatim("source.password")),
    Setting::new("database.dbname", Same("source.database")).required(),
    Setting::new("database.sslmode", Same("source.tls.mode")),
    Setting::new("database.sslrootcert", Same("source.tls.root_cert")),
    Setting::new("database.sslcert", Same("source.tls.cert")),
    Setting::new("database.sslkey", Same("source.tls.key")),
    Setting::new("database.sslpassword", Refused),
    Setting::new(
        "database.sslfactory",
        Only(&["org.postgresql.ssl.LibPQFactory", "org.postgresql.ssl.NonValidatingFactory"]),
    ),
    Setting::new("database.initial.statements", Custom("source.initial_statements", initial_statements)),
    Setting::new("database.query.timeout.ms", Milliseconds("source.query_timeout")),
    Setting::new("database.tcpKeepAlive", Tuning),
    Setting::new("database.connectTimeout", Tuning),
    Setting::new("database.socketTimeout", Tuning),
    Setting::new("database.ApplicationName", Tuning),
    // The stream is pgoutput whichever of these is named: the messages are the same.
    Setting::new("plugin.name", Only(&["pgoutput", "decoderbufs"])),
    Setting::new("slot.name", Same("source.slot.name")).or("debezium"),
    Setting::new("slot.drop.on.stop", Same("source.slot.drop_on_stop")),
    Setting::new("slot.failover", Same("source.slot.failover")).or("false"),
    Setting::new("create.slot.command.timeout", Seconds("source.slot.create_timeout")),
    Setting::new("slot.stream.params", Refused),
    Setting::new("slot.max.retries", Tuning),
    Setting::new("slot.retry.delay.ms", Tuning),
    Setting::new("offset.mismatch.strategy", Only(&["no_validation", "trust_offset"])),
    Setting::new("publication.name", Same("source.publication.name")).or("dbz_publication"),
    Setting::new("publication.autocreate.mode", Same("source.publication.create")).or("all_tables"),
    Setting::new("publish.via.partition.root", Same("source.publication.via_partition_root")).or("false"),
    Setting::new("replica.identity.autoset.values", Custom("source.replica_identity", replica_identities)),
    Setting::new("schema.include.list", Expressions("source.schemas")),
    Setting::new("schema.exclude.list", Expressions("source.exclude_schemas")),
    Setting::new("table.include.list", Expressions("source.tables")),
    Setting::new("table.exclude.list", Expressions("source.exclude_tables")),
    Setting::new("schema.whitelist", Renamed("schema.include.list")),
    Setting::new("schema.blacklist", Renamed("schema.exclude.list")),
    Setting::new("table.whitelist", Renamed("table.include.list")),
    Setting::new("table.blacklist", Renamed("table.exclude.list")),
    Setting::new("table.ignore.builtin", Only(&["true"])),
    Setting::new("message.prefix.include.list", Expressions("source.message_prefixes")),
    Setting::new("message.prefix.exclude.list", Expressions("source.exclude_message_prefixes")),
    Setting::new("money.fraction.digits", Same("source.money_scale")),
    Setting::new("heartbeat.interval.ms", Milliseconds("source.heartbeat.interval")),
    Setting::new("heartbeat.action.query", Same("source.heartbeat.query")),
    Setting::new("status.update.interval.ms", Milliseconds("source.status_interval")),
    Setting::new("snapshot.mode", Same("source.snapshot.mode")),
    Setting::new("snapshot.include.collection.list", Expressions("source.snapshot.tables")),
    Setting::new("snapshot.select.statement.overrides.*", Entry("source.snapshot.queries")),
    Setting::new("snapshot.select.statement.overrides", Custom("source.snapshot.queries", listed_overrides))
        .or(","),
    Setting::new("snapshot.max.threads", Same("source.snapshot.connections")),
    Setting::new("snapshot.delay.ms", Milliseconds("source.snapshot.delay")),
    Setting::new("snapshot.query.mode", Only(&["select_all"])),
    Setting::new("snapshot.tables.order.by.row.count", Only(&["disabled"])),
    Setting::new("snapshot.isolation.mode", Tuning),
    Setting::new("snapshot.locking.mode", Tuning),
    Setting::new("snapshot.lock.timeout.ms", Tuning),
    Setting::new("snapshot.fetch.size", Tuning),
    Setting::new("snapshot.max.threads.multiplier", Tuning),
    Setting::new("snapshot.mode.*", Refused),
    Setting::new("streaming.delay.ms", Tuning),
    Setting::new("flush.lsn.source", Only(&["true"])),
    Setting::new("lsn.flush.mode", Only(&["connector", "connector_and_driver"])),
    Setting::new("lsn.flush.timeout.*", Tuning),
    Setting::new("xmin.fetch.interval.ms", Only(&["0"])),
    Setting::new("schema.refresh.mode", Tuning),
    Setting::new("include.schema.changes", Tuning),
    Setting::new("schema.history.internal*", Tuning),
    Setting::new("read.only", Tuning),
];

/// Statements end with `;`, and `;;` is a semicolon within one.
fn initial_statements(property: &Property<'_>, tree: &mut Node) -> Result<()> {
    *tree.at("source.initial_statements") = property.node(property.value.replace(";;", ";"));
    Ok(())
}

fn replica_identities(property: &Property<'_>, tree: &mut Node) -> Result<()> {
    for entry in property.list()? {
        let (tables, identity) = entry
            .rsplit_once(':')
            .ok_or_else(|| Error::config("must be TABLE:IDENTITY, with commas between"))?;
        *tree.at("source.replica_identity").entry(&format!("/{}/", tables.trim())) = property.node(identity);
    }
    Ok(())
}

/// Only the queries of the listed tables count, as in Debezium.
fn listed_overrides(property: &Property<'_>, tree: &mut Node) -> Result<()> {
    let mut queries = tree.at("source.snapshot").remove("queries").unwrap_or_default();
    for table in property.list()? {
        let query = queries.remove(&table).or_else(|| queries.remove(&table.replace('"', "")));
        *tree.at("source.snapshot.queries").entry(&table) = query.ok_or_else(|| {
            Error::config(format!("lists {table}, but {}.{table} is not set", property.key))
        })?;
    }
    Ok(())
}
