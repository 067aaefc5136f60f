//! The event that says how a table's rows are laid out, and as much of its schema as
//! `binlog_row_metadata` allows.

use logwake_core::TableName;

use super::types::*;
use super::{Cursor, Malformed, bit};
use crate::decode::decimal;
use crate::sql::Dialect;

const MAX_COLUMNS: usize = 8192;

pub(crate) struct TableMap {
    pub name: TableName,
    pub columns: Vec<MapColumn>,
    pub key: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MapColumn {
    pub code: u8,
    /// A size in bytes or bits, or a precision.
    pub length: u16,
    pub scale: u8,
    pub is_nullable: bool,
    pub is_unsigned: Option<bool>,
    pub collation: Option<u32>,
    pub is_point: bool,
    pub name: Option<String>,
    /// In the column's charset.
    pub labels: Option<Vec<Vec<u8>>>,
}

/// How far a value reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Width {
    Fixed(usize),
    /// It starts with its length, in this many bytes.
    Counted(usize),
    Unknown,
}

impl TableMap {
    /// The number by which rows name it, and the bytes that [`parse`](Self::parse) takes.
    pub fn split(body: &[u8]) -> Result<(u64, &[u8]), Malformed> {
        let mut body = Cursor::new(body);
        let (id, _flags) = (body.number(6)?, body.take(2)?);
        Ok((id, body.rest()))
    }

    pub fn parse(description: &[u8], dialect: &Dialect) -> Result<Self, Malformed> {
        let mut body = Cursor::new(description);
        let mut name = || Ok((String::from_utf8_lossy(body.short()?), body.u8()?).0);
        let name = dialect.table(&name()?, &name()?);
        let (codes, mut sizes) = (body.counted()?, Cursor::new(body.counted()?));
        if codes.is_empty() || codes.len() > MAX_COLUMNS {
            return Err(Malformed);
        }
        let nullable = body.take(codes.len().div_ceil(8))?;
        let column = |(index, code): (usize, &u8)| {
            Ok(MapColumn { is_nullable: bit(nullable, index), ..MapColumn::parse(*code, &mut sizes)? })
        };
        let columns = codes.iter().enumerate().map(column).collect::<Result<_, _>>()?;
        let mut map = Self { name, columns, key: Vec::new() };
        while !body.is_done() {
            map.read_metadata(body.u8()?, Cursor::new(body.counted()?), dialect.is_mariadb)?;
        }
        Ok(map)
    }

    fn read_metadata(&mut self, field: u8, mut value: Cursor<'_>, is_mariadb: bool) -> Result<(), Malformed> {
        let is_subject = |column: &&mut MapColumn| match (field, column.code) {
            (1, TINY | SHORT | INT24 | LONG | LONG_LONG | YEAR | FLOAT | DOUBLE | DECIMAL) => true,
            (2 | 3, STRING | VARCHAR | BLOB | VECTOR | COMPRESSED_BLOB | COMPRESSED_VARCHAR) => true,
            (2 | 3, GEOMETRY) => is_mariadb,
            (4, _) | (5, SET) | (6, ENUM) | (7, GEOMETRY) | (10 | 11, ENUM | SET) => true,
            _ => false,
        };
        let mut subjects: Vec<_> = self.columns.iter_mut().filter(is_subject).collect();
        match field {
            // One collation, then the columns that have another.
            2 | 10 => {
                let usual = value.packed()? as u32;
                subjects.iter_mut().for_each(|column| column.collation = Some(usual));
                for (index, collation) in value.all(|value| Ok((value.packed()?, value.packed()?)))? {
                    subjects.get_mut(index).ok_or(Malformed)?.collation = Some(collation as u32);
                }
            }
            8 => self.key = value.all(Cursor::packed)?,
            9 => self.key = value.all(|value| Ok((value.packed()?, value.packed()?).0))?,
            _ => {
                for (index, column) in subjects.into_iter().enumerate() {
                    match field {
                        1 => column.is_unsigned = Some(bit(value.rest(), index ^ 7)),
                        3 | 11 => column.collation = Some(value.packed()? as u32),
                        4 => column.name = Some(String::from_utf8_lossy(value.counted()?).into_owned()),
                        7 => column.is_point = value.packed()? == 1,
                        _ => {
                            let labels = (0..value.packed()?).map(|_| value.counted().map(<[u8]>::to_vec));
                            column.labels = Some(labels.collect::<Result<_, _>>()?);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl MapColumn {
    fn parse(mut code: u8, sizes: &mut Cursor<'_>) -> Result<Self, Malformed> {
        let mut scale = 0;
        let length = match code {
            FLOAT | DOUBLE | TIMESTAMP | DATETIME | TIME => sizes.u8()?.into(),
            BLOB | COMPRESSED_BLOB | GEOMETRY | JSON | VECTOR => sizes.u8()?.into(),
            VARCHAR | COMPRESSED_VARCHAR => sizes.number(2)? as u16,
            BIT => u16::from(sizes.u8()?) + 8 * u16::from(sizes.u8()?),
            DECIMAL => {
                let precision = sizes.u8()?;
                scale = sizes.u8()?;
                precision.into()
            }
            // The first byte is the true type, with two bits of a long length inverted in it.
            STRING => {
                let (mixed, low) = (sizes.u8()?, sizes.u8()?);
                code = mixed | 0x30;
                u16::from(!mixed & 0x30) << 4 | u16::from(low)
            }
            _ => 0,
        };
        Ok(Self { code, length, scale, ..Self::default() })
    }

    pub fn width(&self) -> Width {
        let length = usize::from(self.length);
        match self.code {
            TINY | YEAR => Width::Fixed(1),
            SHORT => Width::Fixed(2),
            INT24 | DATE => Width::Fixed(3),
            LONG | FLOAT => Width::Fixed(4),
            LONG_LONG | DOUBLE => Width::Fixed(8),
            DECIMAL => Width::Fixed(decimal::size(self.length as u8, self.scale)),
            BIT => Width::Fixed(length.div_ceil(8)),
            TIME => Width::Fixed(3 + length.div_ceil(2)),
            TIMESTAMP => Width::Fixed(4 + length.div_ceil(2)),
            DATETIME => Width::Fixed(5 + length.div_ceil(2)),
            ENUM | SET => Width::Fixed(length),
            STRING | VARCHAR | COMPRESSED_VARCHAR => Width::Counted(if length > 255 { 2 } else { 1 }),
            BLOB | COMPRESSED_BLOB | GEOMETRY | JSON | VECTOR => Width::Counted(length),
            _ => Width::Unknown,
        }
    }
}
