//! Turns text in a column's own charset into UTF-8, exactly or not at all (MY13).

use std::borrow::Cow;

use encoding_rs::Encoding;
use logwake_core::BadValue;

const UNDEFINED: BadValue = BadValue("text with bytes that its charset does not define");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charset {
    Utf8,
    Ascii,
    Utf32,
    /// With the characters that the web's standard and the server map differently.
    Standard(&'static Encoding, &'static [(char, char)]),
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        let (encoding, differences): (_, &[(char, char)]) = match name {
            "utf8mb4" | "utf8mb3" => return Some(Self::Utf8),
            "ascii" => return Some(Self::Ascii),
            "utf32" => return Some(Self::Utf32),
            "ucs2" | "utf16" => (encoding_rs::UTF_16BE, &[]),
            "utf16le" => (encoding_rs::UTF_16LE, &[]),
            "latin1" => (encoding_rs::WINDOWS_1252, &[]),
            "latin2" => (encoding_rs::ISO_8859_2, &[]),
            "latin5" => (encoding_rs::WINDOWS_1254, &[]),
            "latin7" => (encoding_rs::ISO_8859_13, &[]),
            "greek" => (encoding_rs::ISO_8859_7, &[]),
            "hebrew" => (encoding_rs::ISO_8859_8, &[]),
            "cp1250" => (encoding_rs::WINDOWS_1250, &[]),
            "cp1251" => (encoding_rs::WINDOWS_1251, &[]),
            "cp1256" => (encoding_rs::WINDOWS_1256, &[]),
            "cp1257" => (encoding_rs::WINDOWS_1257, &[]),
            "cp866" => (encoding_rs::IBM866, &[]),
            "koi8r" => (encoding_rs::KOI8_R, &[]),
            "koi8u" => (encoding_rs::KOI8_U, &[]),
            "macroman" => (encoding_rs::MACINTOSH, &[]),
            "tis620" => (encoding_rs::WINDOWS_874, &[]),
            "gbk" => (encoding_rs::GBK, &[]),
            "gb2312" => (encoding_rs::GBK, &[]),
            "gb18030" => (encoding_rs::GB18030, &[]),
            "big5" => (encoding_rs::BIG5, &[]),
            "euckr" => (encoding_rs::EUC_KR, &[]),
            "cp932" => (encoding_rs::SHIFT_JIS, &[]),
            "sjis" => (encoding_rs::SHIFT_JIS, &[]),
            "ujis" => (encoding_rs::EUC_JP, &[]),
            "eucjpms" => (encoding_rs::EUC_JP, &[]),
            _ => return None,
        };
        Some(Self::Standard(encoding, differences))
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, BadValue> {
        let text = match self {
            Self::Ascii if !bytes.is_ascii() => None,
            Self::Utf8 | Self::Ascii => simdutf8::basic::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Utf32 => bytes
                .chunks(4)
                .map(|unit| char::from_u32(u32::from_be_bytes(unit.try_into().ok()?)))
                .collect(),
            Self::Standard(encoding, differences) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .map(|text| corrected(text, differences)),
        };
        text.ok_or(UNDEFINED)
    }

    /// For statements, which may hold bytes of any kind in their literals and comments.
    pub fn decode_leniently(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Standard(encoding, differences) => {
                corrected(encoding.decode_without_bom_handling(bytes).0, differences)
            }
            _ => String::from_utf8_lossy(bytes),
        }
    }
}

fn corrected<'a>(text: Cow<'a, str>, differences: &[(char, char)]) -> Cow<'a, str> {
    if differences.is_empty() || text.is_ascii() {
        return text;
    }
    let servers =
        |standard| differences.iter().find(|(from, _)| *from == standard).map_or(standard, |(_, to)| *to);
    text.chars().map(servers).collect()
}
