//! Events of rows, and where each value of a row is.

use std::borrow::Cow;
use std::ops::Range;

use logwake_core::Operation;

use super::{Cursor, Malformed, Width, bit, inflate};

#[derive(Clone, Copy)]
pub(crate) struct RowsForm {
    pub operation: Operation,
    has_extra_data: bool,
    is_compressed: bool,
    /// Its new rows may hold edits of JSON values.
    pub is_partial: bool,
}

pub(crate) struct RowsEvent<'a> {
    pub form: RowsForm,
    pub table_id: u64,
    column_count: usize,
    /// The columns that a row's first image holds, and those of an update's second.
    present: [&'a [u8]; 2],
    pub rows: Cow<'a, [u8]>,
}

/// A column of one image, as a range of [`RowsEvent::rows`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Raw {
    Absent,
    Null,
    Value(Range<usize>),
}

impl RowsForm {
    pub fn of(kind: u8) -> Option<Self> {
        let (first, has_extra_data, is_compressed) = match kind {
            23..=25 => (23, false, false),
            30..=32 => (30, true, false),
            39 => (38, true, false),
            166..=168 => (166, false, true),
            169..=171 => (169, true, true),
            _ => return None,
        };
        let operation = [Operation::Create, Operation::Update, Operation::Delete][usize::from(kind - first)];
        Some(Self { operation, has_extra_data, is_compressed, is_partial: kind == 39 })
    }
}

impl<'a> RowsEvent<'a> {
    pub fn parse(form: RowsForm, body: &'a [u8]) -> Result<Self, Malformed> {
        let mut body = Cursor::new(body);
        let (table_id, _flags) = (body.number(6)?, body.take(2)?);
        if form.has_extra_data {
            let length = body.number(2)?.checked_sub(2).ok_or(Malformed)?;
            body.take(length as usize)?;
        }
        let column_count = body.packed()?;
        let first = body.take(column_count.div_ceil(8))?;
        let second = if form.operation == Operation::Update { body.take(first.len())? } else { first };
        let rows = if form.is_compressed { inflate(body.rest())?.into() } else { body.rest().into() };
        Ok(Self { form, table_id, column_count, present: [first, second], rows })
    }

    /// How many columns each of a row's images holds, for a table of these `widths`.
    pub fn present_counts(&self, widths: &[Width]) -> Result<[usize; 2], Malformed> {
        if widths.len() != self.column_count {
            return Err(Malformed);
        }
        Ok(self.present.map(|present| (0..widths.len()).filter(|index| bit(present, *index)).count()))
    }

    /// Finds the values of the image at `cursor`, which is a row's `image`th and holds `count` columns.
    #[inline]
    pub fn split(
        &self,
        cursor: &mut Cursor<'_>,
        (image, count): (usize, usize),
        widths: &[Width],
        raws: &mut Vec<Raw>,
    ) -> Result<(), Malformed> {
        let (nulls, mut held) = (cursor.take(count.div_ceil(8))?, 0);
        raws.clear();
        for (index, width) in widths.iter().enumerate() {
            if count < widths.len() && !bit(self.present[image], index) {
                raws.push(Raw::Absent);
                continue;
            }
            raws.push(match *width {
                _ if bit(nulls, held) => Raw::Null,
                Width::Fixed(length) => Raw::Value(cursor.range(length)?),
                Width::Counted(prefix) => {
                    let length = cursor.number(prefix)?;
                    Raw::Value(cursor.range(length as usize)?)
                }
                Width::Unknown => return Err(Malformed),
            });
            held += 1;
        }
        Ok(())
    }

    /// What precedes an update's new image: a bit for each JSON column that holds edits.
    pub fn edit_marks<'c>(
        &self,
        cursor: &mut Cursor<'c>,
        json_columns: usize,
    ) -> Result<&'c [u8], Malformed> {
        match if self.form.is_partial { cursor.packed()? } else { 0 } {
            0 => Ok(&[]),
            1 => cursor.take(json_columns.div_ceil(8)),
            _ => Err(Malformed),
        }
    }
}
