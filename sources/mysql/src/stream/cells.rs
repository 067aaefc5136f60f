//! Turns the values of a row's image into the cells of a batch.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use logwake_core::{Batch, Error, Result, RowId, Table};

use crate::binlog::{MapColumn, Raw, bit};
use crate::decode::{MALFORMED, decimal, json, json_diff, little_endian};
use crate::schema::{DataType, Kind};

/// What a value needs before a reader can take it.
pub(super) enum Conversion {
    AsIs,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Json,
    Enum(Vec<String>),
    Set(Vec<String>),
    /// The log leaves out the zeros at the end of a `BINARY`.
    Padded(usize),
    Uuid,
    Inet4,
    Inet6,
}

/// A batch and the bytes that are to be its own.
#[derive(Default)]
pub(super) struct Draft {
    pub batch: Batch,
    pub data: Vec<u8>,
}

/// The rows of one event, which are also in the draft's data from `base` on.
pub(super) struct Source<'a> {
    pub table: &'a Table,
    pub conversions: &'a [Conversion],
    pub bytes: &'a [u8],
    pub base: usize,
}

/// The image before an update's new one.
#[derive(Clone, Copy)]
pub(super) struct Old<'a> {
    pub row: RowId,
    pub raws: &'a [Raw],
    /// The JSON columns whose new value is a list of edits.
    pub edited: &'a [u8],
}

impl Conversion {
    pub fn of(ty: &DataType, logged: &MapColumn) -> Self {
        match ty.kind {
            Kind::Decimal => Self::Decimal { precision: logged.length as u8, scale: logged.scale },
            Kind::Json => Self::Json,
            Kind::Enum => Self::Enum(ty.labels.clone()),
            Kind::Set => Self::Set(ty.labels.clone()),
            Kind::Char if ty.is_binary() => Self::Padded(logged.length.into()),
            Kind::Uuid => Self::Uuid,
            Kind::Inet4 => Self::Inet4,
            Kind::Inet6 => Self::Inet6,
            _ => Self::AsIs,
        }
    }

    fn write(&self, wire: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::AsIs => out.extend_from_slice(wire),
            Self::Decimal { precision, scale } => decimal::write(wire, *precision, *scale, out)?,
            Self::Json => json::write(wire, out)?,
            // Zero stands for a value that was no label.
            Self::Enum(labels) => {
                if let Some(index) = little_endian(wire)?.checked_sub(1) {
                    out.extend_from_slice(labels.get(index as usize)?.as_bytes());
                }
            }
            Self::Set(labels) => {
                for (count, index) in (0..8 * wire.len()).filter(|index| bit(wire, *index)).enumerate() {
                    out.extend((count > 0).then_some(b','));
                    out.extend_from_slice(labels.get(index)?.as_bytes());
                }
            }
            Self::Padded(length) => {
                out.extend_from_slice(wire);
                out.resize(out.len() + length.checked_sub(wire.len())?, 0);
            }
            Self::Uuid => write!(out, "{}", uuid::Uuid::from_bytes(padded(wire)?)).ok()?,
            Self::Inet4 => write!(out, "{}", Ipv4Addr::from(padded::<4>(wire)?)).ok()?,
            Self::Inet6 => out.extend_from_slice(inet6_text(padded(wire)?).as_bytes()),
        }
        Some(())
    }
}

/// As MariaDB shows it: it also shortens a single zero, and writes IPv4 after 96 zero bits.
fn inet6_text(bytes: [u8; 16]) -> String {
    let (words, [.., a, b, c, d]) = (Ipv6Addr::from(bytes).segments(), bytes);
    let zeros = |start: usize| words[start..].iter().take_while(|word| **word == 0).count();
    let gap = (0..words.len()).rev().max_by_key(|start| zeros(*start)).unwrap_or(0);
    let text = |words: &[u16]| words.iter().map(|word| format!("{word:x}")).collect::<Vec<_>>().join(":");
    match (gap, zeros(gap)) {
        (_, 0) => text(&words),
        (0, 6) => format!("::{a}.{b}.{c}.{d}"),
        (0, 5) if words[5] == 0xffff => format!("::ffff:{a}.{b}.{c}.{d}"),
        (_, length) => format!("{}::{}", text(&words[..gap]), text(&words[gap + length..])),
    }
}

fn padded<const LENGTH: usize>(wire: &[u8]) -> Option<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    bytes.get_mut(..wire.len())?.copy_from_slice(wire);
    Some(bytes)
}

impl Draft {
    #[inline]
    pub fn push_row(&mut self, source: &Source<'_>, raws: &[Raw], old: Option<Old<'_>>) -> Result<RowId> {
        let row = self.batch.start_row();
        for (index, (raw, conversion)) in raws.iter().zip(source.conversions).enumerate() {
            match (raw, conversion, old) {
                (Raw::Value(range), Conversion::AsIs, _) => {
                    self.batch.push_value(source.base + range.start..source.base + range.end);
                }
                (Raw::Value(range), ..) => {
                    self.convert(source, index, &source.bytes[range.clone()], old)
                        .map_err(|error| error.about(format_args!("table {}", source.table.name)))?;
                }
                (Raw::Null, ..) => self.batch.push_null(),
                // MY6: a column that the log leaves out is never NULL.
                (Raw::Absent, _, None) => self.batch.push_unknown(),
                (Raw::Absent, _, Some(old)) if old.raws[index] == Raw::Absent => self.batch.push_unchanged(),
                (Raw::Absent, _, Some(old)) => self.batch.push_cell_of(old.row, index),
            }
        }
        Ok(row)
    }

    #[inline]
    fn convert(
        &mut self,
        source: &Source<'_>,
        index: usize,
        wire: &[u8],
        old: Option<Old<'_>>,
    ) -> Result<()> {
        let (conversion, start) = (&source.conversions[index], self.data.len());
        let name = || &source.table.columns[index].name;
        let old_wire = match old.map(|old| &old.raws[index]) {
            Some(Raw::Value(range)) => Some(&source.bytes[range.clone()]),
            _ => None,
        };
        let is_json = |conversion: &&Conversion| matches!(conversion, Conversion::Json);
        let is_edited = |old: Old<'_>| {
            !old.edited.is_empty()
                && bit(old.edited, source.conversions[..index].iter().filter(is_json).count())
        };
        let written = match old {
            Some(old) if is_json(&conversion) && is_edited(old) => {
                let old_wire = old_wire.ok_or_else(|| {
                    Error::stop(format!(
                        "the log has edits of the column {}, but not the value that they edit",
                        name()
                    ))
                    .with_remedy("use binlog_row_image=FULL in all sessions, and take a new snapshot")
                })?;
                json_diff::write(old_wire, wire, &mut self.data)
            }
            Some(old) if old_wire == Some(wire) => {
                self.batch.push_cell_of(old.row, index);
                return Ok(());
            }
            _ => conversion.write(wire, &mut self.data),
        };
        written.ok_or_else(|| MALFORMED.in_column(name()))?;
        self.batch.push_value(start..self.data.len());
        Ok(())
    }
}
