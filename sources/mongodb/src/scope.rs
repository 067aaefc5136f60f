//! What one change stream is opened on. The narrower it is, the fewer rights it takes.

use std::fmt;

use logwake_core::TableName;
use logwake_core::config::Section;
use serde::{Deserialize, Serialize};

pub(crate) const SYSTEM_DATABASES: [&str; 3] = ["admin", "config", "local"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    Deployment,
    Database(String),
    Collection(TableName),
}

impl Scope {
    /// `database` is the URL's, if nothing outside it is selected.
    pub fn read(source: &Section<'_>, database: Option<String>) -> Self {
        let kind = source.choice("scope", &["deployment", "database", "collection"].map(|kind| (kind, kind)));
        let target = source.text("target").map(|target| target.trim().to_owned()).or(database);
        match (kind, target.as_deref().map(|target| target.split_once('.').ok_or(target))) {
            (Some("deployment"), _) | (None, None) => Self::Deployment,
            (Some("database") | None, Some(Err(database))) if !database.is_empty() => {
                Self::Database(database.to_owned())
            }
            (Some("collection") | None, Some(Ok((database, name)))) => {
                Self::Collection(TableName::new(database, name))
            }
            _ => {
                source.refuse(
                    "target",
                    "must be DATABASE for the scope database, or DATABASE.COLLECTION for collection (capture.target in a Debezium config)",
                );
                Self::Deployment
            }
        }
    }

    pub fn database(&self) -> Option<&str> {
        match self {
            Self::Deployment => None,
            Self::Database(database) => Some(database),
            Self::Collection(collection) => Some(&collection.namespace),
        }
    }

    pub fn contains(&self, collection: &TableName) -> bool {
        let is_system =
            SYSTEM_DATABASES.contains(&collection.namespace.as_str()) || is_the_servers(&collection.name);
        !is_system
            && match self {
                Self::Collection(own) => own == collection,
                _ => self.database().is_none_or(|database| database == collection.namespace),
            }
    }

    /// How a user gets the right to read all of it.
    pub fn grant(&self) -> String {
        match self.database() {
            None => "give the user the role readAnyDatabase, or capture one database with the scope database"
                .to_owned(),
            Some(database) => format!("give the user the role read on the database {database}"),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deployment => f.write_str("the deployment"),
            Self::Database(database) => write!(f, "the database {database}"),
            Self::Collection(collection) => write!(f, "the collection {collection}"),
        }
    }
}

/// The server fills a temporary collection and renames it, as for `$out`. Its documents would escape the
/// steps of the collection that they are meant for, which is copied after the rename.
fn is_the_servers(collection: &str) -> bool {
    let purpose = collection.strip_prefix("tmp").and_then(|rest| rest.get(5..)).unwrap_or_default();
    ["system.", "tmp.agg_out.", "tmp.mr."].iter().any(|start| collection.starts_with(start))
        || [".rename", ".convertToCapped"].iter().any(|start| purpose.starts_with(start))
}
