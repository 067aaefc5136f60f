//! Turns text in a column's own charset into UTF-8 as the server would, or not at all (MY13).

use std::borrow::Cow;

use encoding_rs::Encoding;
use logwake_core::BadValue;

const UNDEFINED: BadValue = BadValue("text with bytes that logwake cannot convert from its charset");

/// Codes from the first to the second, which the server maps to the characters from the third on,
/// and the web's standard to others. [`UNCONVERTED`] stands for no character.
type Correction = (u32, u32, char);

const UNCONVERTED: char = char::MAX;
const CONTROLS: &[Correction] = &[(0x80, 0x9f, '\u{80}')];
const GREEK: &[Correction] = &[one(0xa1, '\u{2bd}'), one(0xa2, '\u{2bc}')];
const HEBREW: &[Correction] = &[one(0xaf, '‾')];
const CP866: &[Correction] = &[one(0xfc, 'ⁿ'), one(0xfd, '²')];
const KOI8U: &[Correction] = &[one(0x95, '•'), one(0xae, '╝'), one(0xbe, '╬')];
const GB2312: &[Correction] = &[one(0xa1a4, '\u{30fb}'), one(0xa1aa, '\u{2015}')];
#[rustfmt::skip]
const GB18030: &[Correction] = &[
    one(0xa3a0, '\u{e5e5}'), (0xa6d9, 0xa6df, '\u{e78d}'), (0xa6ec, 0xa6ed, '\u{e794}'), one(0xa6f3, '\u{e796}'),
    one(0xfe59, '\u{e81e}'), one(0xfe61, '\u{e826}'), (0xfe66, 0xfe67, '\u{e82b}'), one(0xfe6d, '\u{e832}'),
    one(0xfe7e, '\u{e843}'), one(0xfe90, '\u{e854}'), one(0xfea0, '\u{e864}'),
];
#[rustfmt::skip]
const BIG5: &[Correction] = &[
    one(0xa145, '•'), one(0xa14e, '､'), one(0xa1c2, '‾'), one(0xa1e3, '∼'), one(0xa1f2, '♁'), one(0xa1f3, '☉'),
    one(0xa241, '／'), one(0xa242, '＼'), one(0xa244, '¥'), (0xa246, 0xa247, '¢'), (0xc6a1, 0xc7fc, UNCONVERTED),
];
#[rustfmt::skip]
const SJIS: &[Correction] = &[
    one(0x815f, '\\'), one(0x8160, '〜'), one(0x8161, '‖'), one(0x817c, '−'), (0x8191, 0x8192, '¢'), one(0x81ca, '¬'),
];
#[rustfmt::skip]
const UJIS: &[Correction] = &[
    one(0xa1c0, '\\'), one(0xa1c1, '〜'), one(0xa1c2, '‖'), one(0xa1dd, '−'), (0xa1f1, 0xa1f2, '¢'), one(0xa2cc, '¬'),
    one(0x8f_a2b7, '~'), (0xf5a1, 0xfefe, UNCONVERTED),
];
const EUCJPMS: &[Correction] = &[one(0x8f_a2c3, '￤'), (0xf5a1, 0xfefe, UNCONVERTED)];

const fn one(code: u32, character: char) -> Correction {
    (code, code, character)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charset {
    Utf8,
    Ascii,
    Utf32,
    Standard(&'static Encoding, &'static [Correction]),
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        let (encoding, corrections): (_, &[Correction]) = match name {
            "utf8mb4" | "utf8mb3" => return Some(Self::Utf8),
            "ascii" => return Some(Self::Ascii),
            "utf32" => return Some(Self::Utf32),
            "ucs2" | "utf16" => (encoding_rs::UTF_16BE, &[]),
            "utf16le" => (encoding_rs::UTF_16LE, &[]),
            "latin1" => (encoding_rs::WINDOWS_1252, &[]),
            "latin2" => (encoding_rs::ISO_8859_2, &[]),
            "latin5" => (encoding_rs::WINDOWS_1254, CONTROLS),
            "latin7" => (encoding_rs::ISO_8859_13, &[]),
            "greek" => (encoding_rs::ISO_8859_7, GREEK),
            "hebrew" => (encoding_rs::ISO_8859_8, HEBREW),
            "cp1250" => (encoding_rs::WINDOWS_1250, &[]),
            "cp1251" => (encoding_rs::WINDOWS_1251, &[]),
            "cp1256" => (encoding_rs::WINDOWS_1256, &[]),
            "cp1257" => (encoding_rs::WINDOWS_1257, &[]),
            "cp866" => (encoding_rs::IBM866, CP866),
            "koi8r" => (encoding_rs::KOI8_R, &[]),
            "koi8u" => (encoding_rs::KOI8_U, KOI8U),
            "macroman" => (encoding_rs::MACINTOSH, &[]),
            "tis620" => (encoding_rs::WINDOWS_874, CONTROLS),
            "gbk" => (encoding_rs::GBK, &[]),
            "gb2312" => (encoding_rs::GBK, GB2312),
            "gb18030" => (encoding_rs::GB18030, GB18030),
            "big5" => (encoding_rs::BIG5, BIG5),
            "euckr" => (encoding_rs::EUC_KR, &[]),
            "cp932" => (encoding_rs::SHIFT_JIS, &[]),
            "sjis" => (encoding_rs::SHIFT_JIS, SJIS),
            "ujis" => (encoding_rs::EUC_JP, UJIS),
            "eucjpms" => (encoding_rs::EUC_JP, EUCJPMS),
            _ => return None,
        };
        Some(Self::Standard(encoding, corrections))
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
            Self::Standard(encoding, corrections) => corrected(encoding, corrections, bytes),
        };
        text.ok_or(UNDEFINED)
    }

    /// For statements, which may hold bytes of any kind in their literals and comments.
    pub fn decode_leniently(self, bytes: &[u8]) -> Cow<'_, str> {
        self.decode(bytes).unwrap_or_else(|_| match self {
            Self::Standard(encoding, _) => encoding.decode_without_bom_handling(bytes).0,
            _ => String::from_utf8_lossy(bytes),
        })
    }
}

fn corrected<'a>(
    encoding: &'static Encoding,
    corrections: &[Correction],
    bytes: &'a [u8],
) -> Option<Cow<'a, str>> {
    let standard = |bytes| encoding.decode_without_bom_handling_and_without_replacement(bytes);
    let (mut text, mut decoded, mut at) = (String::new(), 0, 0);
    while at < bytes.len() && !corrections.is_empty() {
        let end = at + code_length(encoding, &bytes[at..]);
        let code = super::big_endian(bytes.get(at..end)?)? as u32;
        if let Some((first, _, character)) =
            corrections.iter().find(|(first, last, _)| (*first..=*last).contains(&code))
        {
            text.push_str(&standard(&bytes[decoded..at])?);
            text.push(
                char::from_u32(u32::from(*character) + code - first).filter(|_| *character != UNCONVERTED)?,
            );
            decoded = end;
        }
        at = end;
    }
    let rest = standard(&bytes[decoded..])?;
    Some(if decoded == 0 { rest } else { (text + &rest).into() })
}

fn code_length(encoding: &'static Encoding, bytes: &[u8]) -> usize {
    match bytes {
        [..0x80, ..] => 1,
        _ if encoding.is_single_byte() => 1,
        [0xa1..=0xdf, ..] if encoding == encoding_rs::SHIFT_JIS => 1,
        [0x8f, ..] if encoding == encoding_rs::EUC_JP => 3,
        [_, b'0'..=b'9', ..] => 4,
        _ => 2,
    }
}
