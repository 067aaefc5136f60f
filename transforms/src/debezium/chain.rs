//! Kafka Connect's chain of transforms.

use logwake_core::config::debezium::Rule::{Refused, Renamed, Same, Tuning};
use logwake_core::config::debezium::{self, Property, Setting};
use logwake_core::config::{Findings, Node};
use logwake_core::{Error, ErrorKind, Finding, Result};

/// Where the settings of all transforms wait in the tree, until the list of them is read.
const WAITING: &str = "transforms of the chain";

/// The classes that are built, each with its settings.
pub const TRANSFORMS: &[(&str, &[Setting])] =
    &[("io.debezium.connector.mongodb.transforms.ExtractNewDocumentState", UNWRAP_DOCUMENT)];

const UNWRAP_DOCUMENT: &[Setting] = &[
    Setting::new("delete.tombstone.handling.mode", Same("format.unwrap.deletes")).or("tombstone"),
    Setting::new("delete.tombstone.handling.mode.rewrite-with-id", Same("format.unwrap.id_in_deletes")),
    Setting::new("delete.handling.mode", Renamed("delete.tombstone.handling.mode")),
    Setting::new("drop.tombstones", Renamed("delete.tombstone.handling.mode")),
    Setting::new("add.fields", Same("format.unwrap.add_fields")),
    Setting::new("add.fields.prefix", Same("format.unwrap.field_prefix")).even_if_empty(),
    Setting::new("add.headers", Same("format.unwrap.add_headers")),
    Setting::new("add.headers.prefix", Same("format.unwrap.header_prefix")).even_if_empty(),
    Setting::new("array.encoding", Same("format.unwrap.arrays")),
    Setting::new("flatten.struct", Same("format.unwrap.flatten")),
    Setting::new("flatten.struct.delimiter", Same("format.unwrap.delimiter")),
    Setting::new("field.name.adjustment.mode", Same("format.unwrap.field_names")),
    Setting::new("sanitize.field.names", Renamed("field.name.adjustment.mode")),
    Setting::new("replace.null.with.default", Tuning),
    Setting::new("predicate", Refused),
    Setting::new("negate", Refused),
];

pub(super) fn collect(property: &Property<'_>, tree: &mut Node) -> Result<()> {
    *tree.entry(WAITING).entry(property.key) = property.node(property.value);
    Ok(())
}

/// As in Connect, only the transforms that are listed count.
pub(super) fn translate(list: &Property<'_>, tree: &mut Node) -> Result<()> {
    let (waiting, findings) = (tree.remove(WAITING).unwrap_or_default(), Findings::default());
    for alias in list.list()? {
        let prefix = format!("transforms.{alias}.");
        let own = |(key, value): &(String, Node)| {
            let (start, name) = key.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(&prefix).then_some((name.to_owned(), value.as_text()?.to_owned()))
        };
        let (class, settings): (Vec<_>, Vec<_>) =
            waiting.entries().iter().filter_map(own).partition(|(name, _)| name.eq_ignore_ascii_case("type"));
        let (_, class) = class
            .last()
            .ok_or_else(|| Error::config(format!("lists {alias}, but {prefix}type is not set")))?;
        let Some((_, table)) = TRANSFORMS.iter().find(|(known, _)| known.eq_ignore_ascii_case(class.trim()))
        else {
            return Err(Error::config(format!("{alias} is a {:.200}, which is not supported", class.trim()))
                .with_remedy("remove it, and do its work with the steps of a native pipeline"));
        };
        let own_findings = Findings::default();
        let mut translated = debezium::translate(&settings, &[table], &own_findings);
        for finding in own_findings.into_vec() {
            findings.push(Finding { cause: format!("{prefix}{}", finding.cause), ..finding });
        }
        let unwrap = translated.at("format").remove("unwrap").unwrap_or_default();
        if tree.at("format").get("unwrap").is_some() {
            return Err(Error::config("unwraps documents twice"));
        }
        *tree.at("format.unwrap") = unwrap;
    }
    Finding::refuse_problems(&findings.into_vec(), ErrorKind::Config)
}
