//! Asks the server for its log.

use logwake_core::Result;

use super::{Event, LogConnection, kinds};
use crate::config::random_server_id;
use crate::connect::{Failure, Session, Target};
use crate::halt::Halt;
use crate::position::{Mark, Place};

pub(crate) const FIRST_EVENT: u64 = 4;

/// `replica` is the server id and the name that it registers with.
pub(crate) async fn open_log(target: &Target, start: &Mark, replica: (u32, &str)) -> Result<LogConnection> {
    let session = Session::connect_to_same_server(target).await?;
    let opened = LogConnection::open(session, start, replica, target.read_timeout).await;
    opened.map_err(|failure| {
        failure.or_denied("cannot read the binary log", target.grant("REPLICATION SLAVE", "*.*"))
    })
}

/// When a file of the log was begun; zero if it is not there. This disturbs no other reader.
pub(crate) async fn creation_of(target: &Target, replica_name: &str, file: &str) -> Result<u32> {
    let start = Mark { place: Place::new(file, FIRST_EVENT), gtids: None };
    let mut log = open_log(target, &start, (random_server_id(), replica_name)).await?;
    loop {
        match tokio::time::timeout(target.read_timeout, log.receive()).await {
            Err(_) => return Err(Failure::Silent(target.read_timeout).into()),
            Ok(Err(Halt::Failure(error) | Halt::Clash(error))) => return Err(error),
            Ok(Err(_)) => return Ok(0),
            Ok(Ok(())) => {}
        }
        if let Event { kind: kinds::FORMAT_DESCRIPTION, time, .. } = log.event()? {
            return Ok(time);
        }
    }
}
