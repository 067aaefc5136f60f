//! The binary log's events, as bytes and as a connection.

mod connection;
mod cursor;
mod hoard;
mod opening;
mod query;
mod rows;
mod table_map;

use std::io::Read;

pub(crate) use self::connection::{LogConnection, MAX_HEARTBEAT_PERIOD};
pub(crate) use self::cursor::{Cursor, Malformed, bit};
pub(crate) use self::opening::{FIRST_EVENT, creation_of, open_log};
pub(crate) use self::query::Query;
pub(crate) use self::rows::{Raw, RowsEvent, RowsForm};
pub(crate) use self::table_map::{MapColumn, TableMap, Width};

const DAMAGE_REMEDY: &str =
    "check the file with mysqlbinlog; if it is damaged, read from a replica, or take a new snapshot";
/// No event is larger than the server's largest packet.
const MAX_EVENT_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub kind: u8,
    pub flags: u16,
    /// In seconds since 1970.
    pub time: u32,
    pub server_id: u32,
    /// Where it ends in its file, in 32 bits (MY12). Zero if the server does not say.
    pub end: u32,
    /// The bytes that it takes in its file: none, if it was unpacked from another event.
    pub size: u32,
    pub body: &'a [u8],
    /// A tagged GTID has an encoding of its own, which the library reads.
    pub tagged: Option<&'a (crate::position::Gtid, u64)>,
}

pub(crate) mod kinds {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const FORMAT_DESCRIPTION: u8 = 15;
    pub const XID: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const ROWS_QUERY: u8 = 29;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const PAYLOAD: u8 = 40;
    pub const HEARTBEAT_V2: u8 = 41;
    pub const TAGGED_GTID: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const COMPRESSED_QUERY: u8 = 165;
    pub const ROWS_FRAGMENT: u8 = 172;
    /// Variables and file blocks for a statement that follows; lists of GTIDs; group replication's
    /// bookkeeping; MariaDB's annotations, checkpoints and start of encryption.
    pub const WITHOUT_EFFECT: [u8; 14] = [5, 9, 11, 13, 14, 17, 28, 35, 36, 37, 160, 161, 163, 164];
}

pub(crate) mod flags {
    pub const ARTIFICIAL: u16 = 0x20;
    pub const IGNORABLE: u16 = 0x80;
}

pub(crate) mod types {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const OLD_TIMESTAMP: u8 = 7;
    pub const LONG_LONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const OLD_TIME: u8 = 11;
    pub const OLD_DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

/// Unpacks the compressed end of one of MariaDB's events.
fn inflate(packed: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut cursor = Cursor::new(packed);
    let width = usize::from(cursor.u8()? & 7);
    let length = crate::decode::big_endian(cursor.take(width)?).filter(|length| *length <= MAX_EVENT_BYTES);
    let (length, mut bytes) = (length.ok_or(Malformed)?, Vec::new());
    let read = flate2::bufread::ZlibDecoder::new(cursor.rest()).take(length + 1).read_to_end(&mut bytes);
    if read.is_ok_and(|count| count as u64 == length) { Ok(bytes) } else { Err(Malformed) }
}
