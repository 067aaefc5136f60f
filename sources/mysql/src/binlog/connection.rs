//! The connection that receives the log. The library frames its events; this checks them.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use logwake_core::{Error, Result};
use mysql_async::binlog::BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
use mysql_async::binlog::events::{self, EventData, TransactionPayloadEvent};
use mysql_async::{BinlogStream, BinlogStreamRequest};

use super::hoard::Hoard;
use super::{DAMAGE_REMEDY, Event, Malformed, kinds};
use crate::connect::{Failure, Session, codes};
use crate::halt::Halt;
use crate::position::{Gtid, Gtids, Mark};

pub(crate) const MAX_HEARTBEAT_PERIOD: Duration = Duration::from_secs(5);
/// How the servers say that the log which was asked for is not there.
const GAP_PHRASES: [&str; 7] = [
    "purged",
    "first log file name",
    "more GTIDs",
    "find GTID state",
    "not in the master's binlog",
    "position > file size",
    "impossible position",
];

pub(crate) struct LogConnection {
    stream: BinlogStream,
    server_id: u32,
    current: Option<events::Event>,
    tagged: Option<(Gtid, u64)>,
    /// What is still to come of a compressed transaction. The library drops one that it cannot unpack.
    unpacked_bytes: u64,
    hoard: Hoard,
}

impl LogConnection {
    /// Asks for the log after `start`, as a replica with this id and name.
    pub async fn open(
        mut session: Session,
        start: &Mark,
        (server_id, name): (u32, &str),
        silence: Duration,
    ) -> Result<Self, Failure> {
        let period = (silence / 4).min(MAX_HEARTBEAT_PERIOD).as_nanos().max(1_000_000);
        let mut settings = format!(
            "SET @master_heartbeat_period = {period}, @source_heartbeat_period = {period},
             @source_binlog_checksum = 'ALL', @mariadb_slave_capability = 4"
        );
        let request = BinlogStreamRequest::new(server_id).with_hostname(name.as_bytes());
        let request = match &start.gtids {
            None => request.with_filename(start.place.file.as_bytes()).with_pos(start.place.offset),
            Some(Gtids::MySql(set)) => request.with_gtid().with_gtid_set(set.to_request()?),
            Some(Gtids::MariaDb(domains)) => {
                settings.push_str(&format!(", @slave_connect_state = '{domains}'"));
                request
            }
        };
        session.execute(&settings).await?;
        let stream = session.into_log(request).await?;
        Ok(Self {
            stream,
            server_id,
            current: None,
            tagged: None,
            unpacked_bytes: 0,
            hoard: Hoard::default(),
        })
    }

    /// Whether it has taken much more memory that only a new connection gives back. It says so once.
    pub fn has_bloated(&mut self) -> bool {
        self.hoard.take_excess()
    }

    /// Waits for the next [`event`](Self::event). It loses nothing if it is dropped.
    pub async fn receive(&mut self) -> Result<(), Halt> {
        self.current = None;
        // The library panics on an event that is shorter than its header says.
        self.current = match AssertUnwindSafe(self.stream.next()).catch_unwind().await {
            Ok(Some(Ok(event))) => Some(event),
            Ok(Some(Err(error))) => return Err(self.explain(error.into())),
            Ok(None) => return Err(Error::retry("the server ended the stream of its binary log").into()),
            Err(_) => return Err(Malformed.into()),
        };
        Ok(())
    }

    pub fn event(&mut self) -> Result<Event<'_>> {
        let event = self.current.as_ref().ok_or(Malformed)?;
        let (header, mut body) = (event.header(), event.data());
        let (kind, mut size) = (header.event_type_raw(), header.event_size());
        if self.unpacked_bytes > 0 {
            self.unpacked_bytes = self.unpacked_bytes.checked_sub(size.into()).ok_or(Malformed)?;
            size = 0;
            // One that the server sent has a place, so the transaction was not unpacked.
            if header.log_pos() != 0 {
                return Err(Malformed.into());
            }
        } else if !has_right_checksum(event) {
            return Err(
                Error::stop("an event of the binary log fails its checksum").with_remedy(DAMAGE_REMEDY)
            );
        }
        self.tagged = None;
        self.hoard.count(kind, body);
        match kind {
            kinds::PAYLOAD => {
                let payload = event.read_event::<TransactionPayloadEvent<'_>>().map_err(|_| Malformed)?;
                self.unpacked_bytes =
                    Some(payload.uncompressed_size()).filter(|size| *size > 0).ok_or(Malformed)?;
            }
            kinds::TAGGED_GTID => {
                let Ok(Some(EventData::GtidEvent(gtid))) = event.read_data() else {
                    return Err(Malformed.into());
                };
                let tag = gtid.tag().map(|tag| tag.as_str());
                self.tagged =
                    Some((Gtid::of_mysql(gtid.sid(), tag, gtid.gno()), gtid.immediate_commit_timestamp()));
            }
            // The first one comes before the event that tells the library of checksums.
            kinds::ROTATE => match body.split_last_chunk() {
                Some((rest, sum)) if checksum(event, rest) == u32::from_le_bytes(*sum) => body = rest,
                _ => {}
            },
            _ => {}
        }
        Ok(Event {
            kind,
            flags: header.flags_raw(),
            time: header.timestamp(),
            server_id: header.server_id(),
            end: header.log_pos(),
            size,
            body,
            tagged: self.tagged.as_ref(),
        })
    }

    /// MY17: one error number stands for a clash, a purge and a damaged file.
    fn explain(&self, failure: Failure) -> Halt {
        let Failure::Server { code: code @ (codes::LOG_FAILURE | codes::SAME_SERVER_ID), message } = &failure
        else {
            return match failure {
                Failure::Garbled => Malformed.into(),
                other => other.about("cannot read the binary log").into(),
            };
        };
        let said = format!("the server says: {message:.300}");
        if *code == codes::SAME_SERVER_ID || message.contains("same server_uuid") {
            Halt::Clash(
                Error::stop(format!(
                    "another reader of the binary log has connected with the server id {}",
                    self.server_id
                ))
                .with_remedy(crate::server::SERVER_ID_REMEDY),
            )
        } else if GAP_PHRASES.iter().any(|phrase| message.contains(phrase)) {
            Halt::Gap(said)
        } else if message.contains("next log") || message.contains("open log") {
            // The next start finds out whether the file was purged.
            Error::retry(said).into()
        } else {
            Error::stop(format!("cannot read the binary log; {said}")).with_remedy(DAMAGE_REMEDY).into()
        }
    }
}

fn has_right_checksum(event: &events::Event) -> bool {
    let Some(sum) = event
        .checksum()
        .filter(|_| matches!(event.footer().get_checksum_alg(), Ok(Some(BINLOG_CHECKSUM_ALG_CRC32))))
    else {
        return true;
    };
    u32::from_le_bytes(sum)
        == match event.header().event_type_raw() {
            kinds::FORMAT_DESCRIPTION => event.calc_checksum(BINLOG_CHECKSUM_ALG_CRC32),
            _ => checksum(event, event.data()),
        }
}

/// The library's own allocates.
fn checksum(event: &events::Event, body: &[u8]) -> u32 {
    let (header, mut bytes) = (event.header(), [0; 19]);
    bytes[..4].copy_from_slice(&header.timestamp().to_le_bytes());
    bytes[4] = header.event_type_raw();
    bytes[5..9].copy_from_slice(&header.server_id().to_le_bytes());
    bytes[9..13].copy_from_slice(&header.event_size().to_le_bytes());
    bytes[13..17].copy_from_slice(&header.log_pos().to_le_bytes());
    bytes[17..].copy_from_slice(&header.flags_raw().to_le_bytes());
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&bytes);
    hasher.update(body);
    hasher.finalize()
}
