//! What kind of deployment it is.

use bson::{Document, doc};
use logwake_core::{Finding, Result};

use crate::connect::{Client, Failure};

const OLDEST_VERSION: [i32; 2] = [6, 0];

pub(crate) struct Server {
    version: Vec<i32>,
    pub is_sharded: bool,
    pub is_replicated: bool,
    /// Tells it from any other deployment, one of the same name too. Unknown without the right to read it.
    pub identity: Option<String>,
}

impl Server {
    pub async fn load(client: &Client) -> Result<Self> {
        let hello = client.command("admin", doc! { "isMaster": 1 }).await?;
        let build = client.command("admin", doc! { "buildInfo": 1 }).await;
        let build = build.map_err(|failure| {
            failure.or_denied("cannot ask for the server's version", "give a user and a password".to_owned())
        })?;
        let version = build.get_array("versionArray").map_err(|_| Failure::Garbled)?;
        let is_sharded = hello.get_str("msg").is_ok_and(|message| message == "isdbgrid");
        let is_replicated = hello.contains_key("setName");
        Ok(Self {
            version: version.iter().filter_map(bson::Bson::as_i32).take(3).collect(),
            identity: if is_sharded || is_replicated { identity(client, is_sharded).await? } else { None },
            is_sharded,
            is_replicated: is_replicated || is_sharded,
        })
    }

    pub fn version(&self) -> String {
        self.version.iter().map(i32::to_string).collect::<Vec<_>>().join(".")
    }

    pub fn splits_events(&self) -> bool {
        matches!(self.version[..], [(7..), ..] | [6, 0, (9..)])
    }

    pub fn findings(&self, reads_log: bool) -> Vec<Finding> {
        let finding = if self.version[..] < OLDEST_VERSION[..] {
            Finding::problem(
                format!("MongoDB {} is too old", self.version()),
                "upgrade the server to 6.0 or later",
            )
        } else if !reads_log {
            return Vec::new();
        } else if !self.is_replicated {
            Finding::problem(
                "the server is standalone, and so has no change streams",
                "start it with --replSet rs0, and run rs.initiate(); one member is enough",
            )
        } else if self.identity.is_none() {
            Finding::warning(
                "logwake cannot see how far back the oplog goes, nor tell this deployment from a rebuilt one",
                "give the user the role clusterMonitor",
            )
        } else {
            return Vec::new();
        };
        vec![finding]
    }
}

async fn identity(client: &Client, is_sharded: bool) -> Result<Option<String>> {
    let id = if is_sharded {
        let versions = client.documents("config", doc! { "find": "version", "limit": 1 }).await;
        permitted(versions)?.and_then(|versions| versions.first()?.get_object_id("clusterId").ok())
    } else {
        let reply = permitted(client.command("admin", doc! { "replSetGetConfig": 1 }).await)?;
        reply
            .as_ref()
            .and_then(|reply| within(reply, ["config", "settings"])?.get_object_id("replicaSetId").ok())
    };
    Ok(id.map(|id| id.to_hex()))
}

/// `None` if the server will not say. A failure that may pass stays one.
pub(crate) fn permitted<T>(outcome: Result<T, Failure>) -> Result<Option<T>> {
    /// Atlas refuses some commands with a code of its own.
    const ATLAS_REFUSAL: i32 = 8000;
    match outcome {
        Err(failure) if failure.code() == Some(ATLAS_REFUSAL) => Ok(None),
        outcome => match outcome.map_err(logwake_core::Error::from) {
            Err(error) if error.kind() == logwake_core::ErrorKind::Stop => Ok(None),
            outcome => outcome.map(Some),
        },
    }
}

pub(crate) fn within<'a, const N: usize>(document: &'a Document, path: [&str; N]) -> Option<&'a Document> {
    path.into_iter().try_fold(document, |document, name| document.get_document(name).ok())
}
