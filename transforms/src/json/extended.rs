//! BSON as MongoDB's Extended JSON.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use logwake_core::BadValue;
use logwake_core::Value;
use logwake_core::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND};
use logwake_core::document::{Bson, Document, MAX_DEPTH, TOO_DEEP};
use unicode_general_category::{GeneralCategory, get_general_category};

use super::JsonWriter;
use super::escape::{Contents, escape};
use crate::out::Out;
use crate::representation::{Iso, Representation};

/// The dates that the relaxed dialect writes as text, in milliseconds: the years 1970 to 9999.
const READABLE_DATES: std::ops::Range<i64> = 0..253_402_300_800_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Relaxed,
    Canonical,
    /// The one before those two, which Debezium keeps for whole documents.
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    Compact,
    /// The spaces and escapes of MongoDB's driver for Java.
    Java {
        space_after_comma: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extended {
    pub dialect: Dialect,
    pub spelling: Spelling,
}

impl Extended {
    pub const RELAXED: Self = Self { dialect: Dialect::Relaxed, spelling: Spelling::Compact };

    pub fn write(self, value: Bson<'_>, out: &mut Vec<u8>) -> Result<(), BadValue> {
        Writer::<false> { style: self, out: JsonWriter::plain(out), depth: 0 }.value(value)
    }

    /// A JSON string that holds what [`write`](Self::write) gives.
    pub(super) fn write_string(self, value: Bson<'_>, out: &mut Vec<u8>) -> Result<(), BadValue> {
        out.push(b'"');
        Writer::<true> { style: self, out: JsonWriter::plain(out), depth: 0 }.value(value)?;
        out.push(b'"');
        Ok(())
    }

    pub fn text(self, value: Bson<'_>) -> Result<String, BadValue> {
        let mut json = Vec::with_capacity(32);
        self.write(value, &mut json)?;
        String::from_utf8(json).map_err(|_| BadValue("text that is not UTF-8"))
    }
}

/// Within a string it escapes its quotes as it goes, which spares a second pass.
struct Writer<'a, const IN_STRING: bool> {
    style: Extended,
    out: JsonWriter<'a>,
    depth: usize,
}

impl<const IN_STRING: bool> Writer<'_, IN_STRING> {
    #[inline]
    fn value(&mut self, value: Bson<'_>) -> Result<(), BadValue> {
        match value {
            Bson::Document(document) => return self.fields(document, *b"{}"),
            Bson::Array(items) => return self.fields(items, *b"[]"),
            Bson::ScopedCode { code, scope } => {
                self.open("$code").text(code);
                self.next("$scope").fields(scope, *b"{}")?;
                self.out.raw(b"}");
            }
            scalar => self.scalar(scalar)?,
        }
        Ok(())
    }

    fn fields(&mut self, document: Document<'_>, [open, close]: [u8; 2]) -> Result<(), BadValue> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.out.buffer().push(open);
        for (index, field) in document.fields().enumerate() {
            let field = field?;
            if index > 0 {
                self.comma();
            }
            if open == b'{' {
                self.name(field.name);
                self.colon();
            }
            self.value(field.value()?)?;
        }
        self.out.buffer().push(close);
        self.depth -= 1;
        Ok(())
    }

    /// Apart from the recursion, whose frames must stay small.
    #[inline(never)]
    fn scalar(&mut self, value: Bson<'_>) -> Result<(), BadValue> {
        let dialect = self.style.dialect;
        match value {
            Bson::Text(text) => self.text(text),
            Bson::Bool(flag) => self.out.boolean(flag),
            Bson::Null => self.out.null(),
            Bson::Int32(number) if dialect != Dialect::Canonical => self.out.integer(number.into()),
            Bson::Int64(number) if dialect == Dialect::Relaxed => self.out.integer(number),
            Bson::Double(number) if dialect != Dialect::Canonical && number.is_finite() => {
                self.double(number)
            }
            wrapped => {
                self.wrapped(wrapped)?;
                self.out.buffer().push(b'}');
            }
        }
        Ok(())
    }

    /// An object that names the type, without its closing brace.
    #[inline]
    fn wrapped(&mut self, value: Bson<'_>) -> Result<(), BadValue> {
        let dialect = self.style.dialect;
        match value {
            Bson::Int32(number) => self.open("$numberInt").quoted(|this| this.out.integer(number.into())),
            Bson::Int64(number) => self.open("$numberLong").quoted(|this| this.out.integer(number)),
            Bson::Double(number) if number.is_finite() => {
                self.open("$numberDouble").quoted(|this| this.double(number));
            }
            Bson::Double(number) => self.open("$numberDouble").escaped(|this| this.out.float(number)),
            Bson::Decimal(bits) => {
                self.open("$numberDecimal").quoted(|this| write_decimal(bits, this.out.buffer()))
            }
            Bson::ObjectId(id) => {
                self.open("$oid").quoted(|this| id.iter().for_each(|byte| this.hex(*byte, false)))
            }
            Bson::Date(millis) if dialect == Dialect::Strict => self.open("$date").out.integer(millis),
            Bson::Date(millis) if dialect == Dialect::Relaxed && READABLE_DATES.contains(&millis) => {
                self.open("$date").escaped(|this| this.date(millis * 1000))?;
            }
            Bson::Date(millis) => {
                self.open("$date").wrapped(Bson::Int64(millis))?;
                self.out.raw(b"}");
            }
            Bson::Binary { subtype, bytes } if dialect == Dialect::Strict => {
                self.open("$binary").escaped(|this| this.out.bytes(bytes));
                self.next("$type").quoted(|this| this.hex(subtype, true));
            }
            Bson::Binary { subtype, bytes } => {
                let is_upper = self.style.spelling != Spelling::Compact;
                self.open("$binary").open("base64").escaped(|this| this.out.bytes(bytes));
                self.next("subType").quoted(|this| this.hex(subtype, is_upper));
                self.out.raw(b"}");
            }
            Bson::Regex { pattern, options } if dialect == Dialect::Strict => {
                self.open("$regex").text(pattern);
                self.next("$options").text(options);
            }
            Bson::Regex { pattern, options } => {
                self.open("$regularExpression").open("pattern").text(pattern);
                self.next("options").text(options);
                self.out.raw(b"}");
            }
            Bson::Pointer { namespace, id } => {
                let inner = if dialect == Dialect::Strict { &mut *self } else { self.open("$dbPointer") };
                inner.open("$ref").text(namespace);
                self.next("$id").scalar(Bson::ObjectId(id))?;
                self.out.buffer().extend((dialect != Dialect::Strict).then_some(b'}'));
            }
            Bson::Timestamp { seconds, increment } => {
                self.open("$timestamp").open("t").out.integer(seconds.into());
                self.next("i").out.integer(increment.into());
                self.out.raw(b"}");
            }
            Bson::Code(code) => self.open("$code").text(code),
            Bson::Symbol(symbol) => self.open("$symbol").text(symbol),
            Bson::Undefined => self.open("$undefined").out.boolean(true),
            Bson::MinKey => self.open("$minKey").out.integer(1),
            Bson::MaxKey => self.open("$maxKey").out.integer(1),
            _ => unreachable!("the other types are not wrapped"),
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, name: &str) -> &mut Self {
        self.out.buffer().push(b'{');
        self.label(name)
    }

    fn next(&mut self, name: &str) -> &mut Self {
        self.comma();
        self.label(name)
    }

    #[inline]
    fn label(&mut self, name: &str) -> &mut Self {
        self.quoted(|this| this.out.raw(name.as_bytes()));
        self.colon();
        self
    }

    #[inline]
    fn colon(&mut self) {
        if self.style.spelling == Spelling::Compact { self.out.raw(b":") } else { self.out.raw(b": ") }
    }

    #[inline]
    fn comma(&mut self) {
        match self.style.spelling {
            Spelling::Java { space_after_comma: true } => self.out.raw(b", "),
            _ => self.out.raw(b","),
        }
    }

    #[inline(always)]
    fn quoted(&mut self, write: impl FnOnce(&mut Self)) {
        let quote: &[u8] = if IN_STRING { b"\\\"" } else { b"\"" };
        self.out.raw(quote);
        write(self);
        self.out.raw(quote);
    }

    /// For a part that has quotes or backslashes of its own.
    fn escaped<T>(&mut self, write: impl FnOnce(&mut Writer<'_, false>) -> T) -> T {
        let (style, depth, out) = (self.style, self.depth, self.out.buffer());
        let start = out.len();
        let outcome = write(&mut Writer { style, out: JsonWriter::plain(out), depth });
        if IN_STRING {
            escape(&out.split_off(start), out);
        }
        outcome
    }

    fn hex(&mut self, byte: u8, is_upper: bool) {
        let digits = if is_upper { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
        self.out.raw(&[digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]]);
    }

    fn double(&mut self, number: f64) {
        let start = self.out.buffer().len();
        self.out.float(number);
        let out = self.out.buffer();
        if let Some(at) = out[start..].windows(2).position(|pair| pair[0] == b'E' && pair[1] != b'-') {
            out.insert(start + at + 1, b'+');
        }
    }

    fn date(&mut self, micros: i64) -> Result<(), BadValue> {
        let is_padded = self.style.spelling == Spelling::Compact && micros % MICROS_PER_SECOND != 0;
        let form =
            Representation::Iso(Iso { ends_in_z: true, fraction_digits: if is_padded { 3 } else { 0 } });
        let (days, micros) = ((micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY);
        form.write(&Value::Timestamp { days, micros }, &mut self.out)
    }

    #[inline]
    fn name(&mut self, bytes: &[u8]) {
        if self.style.spelling == Spelling::Compact && !bytes.is_ascii() && str::from_utf8(bytes).is_err() {
            return self.text(format!("$invalidUtf8:{}", STANDARD.encode(bytes)).as_bytes());
        }
        self.text(bytes);
    }

    #[inline(always)]
    fn text(&mut self, bytes: &[u8]) {
        let contents = Contents::of(bytes);
        if !contents.has_escapes() && (contents.is_ascii() || self.is_kept(bytes)) {
            self.quoted(|this| this.out.raw(bytes));
        } else {
            self.changed_text(bytes);
        }
    }

    /// Whether the characters beyond ASCII are written as they are.
    fn is_kept(&self, bytes: &[u8]) -> bool {
        let is_compact = self.style.spelling == Spelling::Compact;
        str::from_utf8(bytes).is_ok_and(|text| is_compact || !text.chars().any(is_escaped_by_java))
    }

    #[inline(never)]
    fn changed_text(&mut self, bytes: &[u8]) {
        self.escaped(|this| match (this.style.spelling, str::from_utf8(bytes)) {
            (Spelling::Compact, Ok(text)) => this.out.text(text),
            (Spelling::Compact, Err(_)) => this.out.object().field("$invalidUtf8").bytes(bytes),
            _ => this.quoted(|this| this.java_text(&String::from_utf8_lossy(bytes))),
        });
    }

    fn java_text(&mut self, text: &str) {
        let mut start = 0;
        for (index, character) in text.char_indices().filter(|(_, character)| is_escaped_by_java(*character))
        {
            self.out.text_content(&text[start..index]);
            start = index + character.len_utf8();
            for unit in character.encode_utf16(&mut [0; 2]) {
                self.out.raw(b"\\u");
                unit.to_be_bytes().into_iter().for_each(|byte| self.hex(byte, false));
            }
        }
        self.out.text_content(&text[start..]);
    }
}

/// With `\u`, that is.
#[inline]
fn is_escaped_by_java(character: char) -> bool {
    use GeneralCategory::*;
    match character {
        ' '..='~' | '\u{8}' | '\t' | '\n' | '\u{c}' | '\r' => false,
        '\u{10000}'.. => true,
        _ => matches!(
            get_general_category(character),
            Control
                | Format
                | PrivateUse
                | Unassigned
                | LineSeparator
                | ParagraphSeparator
                | ModifierLetter
                | NonspacingMark
                | SpacingMark
                | EnclosingMark
        ),
    }
}

/// The text of an IEEE 754 decimal, which keeps its exponent.
pub(crate) fn write_decimal(bits: u128, out: &mut Vec<u8>) {
    let combination = (bits >> 122) & 0b11111;
    if combination == 0b11111 {
        return out.extend_from_slice(b"NaN");
    }
    out.extend((bits >> 127 == 1).then_some(b'-'));
    if combination == 0b11110 {
        return out.extend_from_slice(b"Infinity");
    }
    // A coefficient of more than 34 digits counts as zero.
    let (biased, coefficient) =
        if combination >> 3 == 0b11 { (bits >> 111, 0) } else { (bits >> 113, bits & ((1 << 113) - 1)) };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(if coefficient < 10_u128.pow(34) { coefficient } else { 0 });
    let exponent = (biased & 0x3fff) as i32 - 6176;
    let point = digits.len() as i32 + exponent;
    let is_scientific = exponent > 0 || point < -5;
    let (whole, fraction) = digits.split_at(if is_scientific { 1 } else { point.max(0) as usize });
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
    out.extend((!fraction.is_empty()).then_some(b'.'));
    if is_scientific {
        let _ = write!(out, "{fraction}E{:+}", point - 1);
    } else {
        out.extend(std::iter::repeat_n(b'0', (-point).max(0) as usize));
        out.extend_from_slice(fraction.as_bytes());
    }
}
