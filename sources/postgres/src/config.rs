//! The `source` section of a PostgreSQL pipeline.

use std::time::Duration;

use logwake_core::config::Section;
use logwake_core::snapshot::Limits;
use logwake_core::{Patterns, Result, Selection, TableName};

use crate::connect::ConnectionSettings;

/// PostgreSQL's limit on the length of a name.
const MAX_NAME_BYTES: usize = 63;
/// Slots and publications of `logwake tail` start with this.
pub(crate) const TEMPORARY_PREFIX: &str = "logwake_tail_";

pub struct Config {
    pub(crate) connection: ConnectionSettings,
    pub(crate) tables: Selection,
    pub(crate) schemas: Selection,
    pub(crate) slot: SlotSettings,
    pub(crate) publication: PublicationSettings,
    pub(crate) replica_identities: Vec<(Patterns, ReplicaIdentity)>,
    pub(crate) snapshot: SnapshotSettings,
    pub(crate) message_prefixes: Selection,
    pub(crate) heartbeat_interval: Option<Duration>,
    pub(crate) heartbeat_query: Option<String>,
    pub(crate) money_scale: u8,
    pub(crate) status_interval: Duration,
    pub(crate) check_interval: Duration,
}

pub(crate) struct SlotSettings {
    pub name: String,
    /// The slot ends with its connection, and the publication with the pipeline.
    pub temporary: bool,
    pub drop_on_stop: bool,
    pub failover: bool,
    pub create_timeout: Duration,
}

pub(crate) struct PublicationSettings {
    pub name: String,
    pub create: PublicationMode,
    pub via_partition_root: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PublicationMode {
    AllTables,
    Filtered,
    NoTables,
    Disabled,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum ReplicaIdentity {
    Default,
    Full,
    Nothing,
    Index(String),
}

pub(crate) struct SnapshotSettings {
    pub mode: SnapshotMode,
    pub tables: Selection,
    pub queries: Vec<(String, String)>,
    pub limits: Limits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SnapshotMode {
    Initial,
    InitialOnly,
    NoData,
    Always,
    WhenNeeded,
}

impl Config {
    /// Reads the source of the pipeline `id`.
    pub fn read(source: &Section<'_>, id: &str) -> Self {
        let slot = SlotSettings::read(&source.section("slot"), id);
        let heartbeat = source.section("heartbeat");
        let positive = |duration: &Duration| !duration.is_zero();
        Self {
            connection: ConnectionSettings::read(source),
            tables: table_selection(source, "tables", "exclude_tables"),
            schemas: source.selection("schemas", "exclude_schemas"),
            publication: PublicationSettings::read(&source.section("publication"), id, &slot),
            slot,
            replica_identities: replica_identities(&source.section("replica_identity")),
            snapshot: SnapshotSettings::read(&source.section("snapshot")),
            message_prefixes: source.selection("message_prefixes", "exclude_message_prefixes"),
            heartbeat_interval: heartbeat.duration("interval").filter(positive),
            heartbeat_query: heartbeat.text("query"),
            money_scale: source.number("money_scale", 0..=18).unwrap_or(2),
            status_interval: source
                .duration("status_interval")
                .filter(positive)
                .unwrap_or(Duration::from_secs(10)),
            check_interval: source
                .duration("check_interval")
                .filter(positive)
                .unwrap_or(Duration::from_secs(30)),
        }
    }

    pub(crate) fn captures(&self, table: &TableName) -> Result<bool> {
        // PostGIS fills this table itself.
        Ok(table.name != "spatial_ref_sys"
            && self.schemas.selects(&table.namespace)?
            && self.tables.selects(&table.to_string())?)
    }

    /// Differs between settings that may select different tables.
    pub(crate) fn selection(&self) -> Vec<Vec<String>> {
        let lists =
            [&self.tables.include, &self.tables.exclude, &self.schemas.include, &self.schemas.exclude];
        lists.map(|list| list.entries().map(str::to_owned).collect()).into()
    }

    /// Whether a captured table's existing rows are copied.
    pub(crate) fn copies(&self, table: &TableName) -> Result<bool> {
        Ok(self.snapshot.mode != SnapshotMode::NoData && self.snapshot.tables.selects(&table.to_string())?)
    }

    pub(crate) fn wanted_identity(&self, table: &TableName) -> Option<&ReplicaIdentity> {
        let name = table.to_string();
        let found = self.replica_identities.iter().find(|(tables, _)| tables.matches(&name).unwrap_or(false));
        found.map(|(_, identity)| identity)
    }

    /// Whether the settings allow a new slot and a new copy when the stored position is lost.
    pub(crate) fn starts_over_after_gap(&self) -> bool {
        self.snapshot.mode == SnapshotMode::WhenNeeded || self.slot.drop_on_stop || self.slot.temporary
    }
}

/// A name without a schema is in `public`.
fn table_selection<'a>(section: &Section<'a>, include: &'a str, exclude: &'a str) -> Selection {
    let patterns = |key| {
        let qualified = section.list(key).into_iter().map(|entry| {
            if entry.contains('.') || entry.starts_with('/') { entry } else { format!("public.{entry}") }
        });
        section.accept(key, Patterns::new(qualified)).unwrap_or_default()
    };
    Selection { include: patterns(include), exclude: patterns(exclude) }
}

fn is_slot_character(character: char) -> bool {
    matches!(character, 'a'..='z' | '0'..='9' | '_')
}

fn default_name(id: &str) -> String {
    let legal = |character: char| {
        Some(character.to_ascii_lowercase()).filter(|c| is_slot_character(*c)).unwrap_or('_')
    };
    format!("logwake_{id}").chars().map(legal).take(MAX_NAME_BYTES).collect()
}

impl SlotSettings {
    fn read(slot: &Section<'_>, id: &str) -> Self {
        let temporary = slot.flag("temporary").unwrap_or(false);
        let name = slot.text("name").unwrap_or_else(|| match temporary {
            true => format!("{TEMPORARY_PREFIX}{:016x}", fastrand::u64(..)),
            false => default_name(id),
        });
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_slot_character) {
            slot.refuse("name", "must be 1 to 63 lower-case letters, digits and underscores");
        }
        Self {
            name,
            temporary,
            drop_on_stop: slot.flag("drop_on_stop").unwrap_or(false),
            failover: slot.flag("failover").unwrap_or(true),
            create_timeout: slot.duration("create_timeout").unwrap_or(Duration::from_secs(90)),
        }
    }
}

impl PublicationSettings {
    fn read(publication: &Section<'_>, id: &str, slot: &SlotSettings) -> Self {
        let name = publication.text("name");
        let name = name.unwrap_or_else(|| if slot.temporary { slot.name.clone() } else { default_name(id) });
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
            publication.refuse("name", "must be 1 to 63 bytes long");
        }
        let modes = [
            ("filtered", PublicationMode::Filtered),
            ("all_tables", PublicationMode::AllTables),
            ("no_tables", PublicationMode::NoTables),
            ("disabled", PublicationMode::Disabled),
        ];
        Self {
            name,
            create: publication.choice("create", &modes).unwrap_or(PublicationMode::Filtered),
            via_partition_root: publication.flag("via_partition_root").unwrap_or(true),
        }
    }
}

impl SnapshotSettings {
    fn read(snapshot: &Section<'_>) -> Self {
        let modes = [
            ("initial", SnapshotMode::Initial),
            ("initial_only", SnapshotMode::InitialOnly),
            ("no_data", SnapshotMode::NoData),
            ("never", SnapshotMode::NoData),
            ("always", SnapshotMode::Always),
            ("when_needed", SnapshotMode::WhenNeeded),
        ];
        let queries = snapshot.section("queries");
        Self {
            mode: snapshot.choice("mode", &modes).unwrap_or(SnapshotMode::Initial),
            tables: table_selection(snapshot, "tables", "exclude_tables"),
            queries: queries
                .keys()
                .filter_map(|table| Some((table.to_owned(), queries.text(table)?)))
                .collect(),
            limits: Limits::read(snapshot),
        }
    }

    pub fn query_for(&self, table: &TableName) -> Option<&str> {
        let name = table.to_string();
        let found = self.queries.iter().find(|(table, _)| names_table(table, &name));
        found.map(|(_, query)| query.trim().trim_end_matches(';'))
    }
}

/// Whether `written`, which may have quotes around its parts, is the table `name`.
pub(crate) fn names_table(written: &str, name: &str) -> bool {
    written.replace('"', "").eq_ignore_ascii_case(name)
}

fn replica_identities(section: &Section<'_>) -> Vec<(Patterns, ReplicaIdentity)> {
    let entry = |tables| {
        let text = section.text(tables)?;
        let (kind, index) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let identity = match (kind.to_ascii_lowercase().as_str(), index.trim()) {
            ("default", "") => ReplicaIdentity::Default,
            ("full", "") => ReplicaIdentity::Full,
            ("nothing", "") => ReplicaIdentity::Nothing,
            ("index", index) if !index.is_empty() => ReplicaIdentity::Index(index.to_owned()),
            _ => {
                section.refuse(tables, "must be default, full, nothing, or index and the index's name");
                return None;
            }
        };
        Some((section.accept(tables, Patterns::new([tables]))?, identity))
    };
    section.keys().filter_map(entry).collect()
}
