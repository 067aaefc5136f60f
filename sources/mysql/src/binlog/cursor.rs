//! Reads an event's fields, and never past its end.

use std::ops::Range;

use logwake_core::Error;

use crate::decode::little_endian;

/// An event is shorter than it says, or holds what it cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Error::stop("the binary log holds a malformed event").with_remedy(super::DAMAGE_REMEDY)
    }
}

#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at == self.bytes.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    #[inline]
    pub fn range(&mut self, length: usize) -> Result<Range<usize>, Malformed> {
        if length > self.bytes.len() - self.at {
            return Err(Malformed);
        }
        self.at += length;
        Ok(self.at - length..self.at)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        Ok(&self.bytes[self.range(length)?])
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn number(&mut self, width: usize) -> Result<u64, Malformed> {
        little_endian(self.take(width)?).ok_or(Malformed)
    }

    /// A number whose first byte says how long it is.
    pub fn packed(&mut self) -> Result<usize, Malformed> {
        Ok(match self.u8()? {
            small @ ..=250 => small.into(),
            252 => self.number(2)? as usize,
            253 => self.number(3)? as usize,
            254 => self.number(8)? as usize,
            _ => return Err(Malformed),
        })
    }

    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.packed()?;
        self.take(length)
    }

    /// Bytes behind a length of one byte.
    pub fn short(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u8()?;
        self.take(length.into())
    }

    /// Reads items until the end.
    pub fn all<T>(mut self, item: impl Fn(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        let mut items = Vec::new();
        while !self.is_done() {
            items.push(item(&mut self)?);
        }
        Ok(items)
    }
}

/// False past the end.
#[inline]
pub(crate) fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
