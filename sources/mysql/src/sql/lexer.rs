//! Cuts a statement into tokens. The server has accepted it, so nothing here is an error.

use std::ops::Range;

use super::Dialect;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword, or a name without quotes.
    Word(&'a str),
    Quoted(String),
    Text(String),
    Number(&'a str),
    /// A hexadecimal or a bit literal.
    Bytes(Vec<u8>),
    Symbol(u8),
}

struct Lexer<'a, 'd> {
    text: &'a str,
    at: usize,
    dialect: &'d Dialect,
    is_in_versioned_comment: bool,
}

pub(super) fn tokens<'a>(text: &'a str, dialect: &Dialect) -> Vec<(Token<'a>, Range<usize>)> {
    let mut lexer = Lexer { text, at: 0, dialect, is_in_versioned_comment: false };
    let mut tokens: Vec<(Token<'a>, Range<usize>)> = Vec::new();
    loop {
        while lexer.skip_blank() {}
        let start = lexer.at;
        let is_qualified =
            matches!(tokens[..], [.., (Token::Word(_) | Token::Quoted(_), _), (Token::Symbol(b'.'), _)]);
        let follows_name =
            matches!(tokens.last(), Some((Token::Word(_) | Token::Quoted(_), span)) if span.end == start);
        let Some(token) = lexer.token(is_qualified, follows_name) else { return tokens };
        tokens.push((token, start..lexer.at));
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

impl<'a> Lexer<'a, '_> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn count(&self, from: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
        self.rest().iter().skip(from).take_while(|byte| is_wanted(**byte)).count()
    }

    fn skip_past(&mut self, from: usize, end: &str) {
        let found = self.text[self.at + from..].find(end);
        self.at = found.map_or(self.text.len(), |index| self.at + from + index + end.len());
    }

    fn skip_blank(&mut self) -> bool {
        match self.rest() {
            [..=b' ', ..] => self.at += 1,
            [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] => self.skip_past(1, "\n"),
            // The server logs a versioned comment that it did not run as a plain one.
            [b'/', b'*', b'!', ..] => self.enter_versioned_comment(3),
            [b'/', b'*', b'M', b'!', ..] if self.dialect.is_mariadb => self.enter_versioned_comment(4),
            [b'/', b'*', ..] => self.skip_past(2, "*/"),
            [b'*', b'/', ..] if self.is_in_versioned_comment => {
                self.is_in_versioned_comment = false;
                self.at += 2;
            }
            _ => return false,
        }
        true
    }

    fn enter_versioned_comment(&mut self, mark: usize) {
        let digits = self.count(mark, |byte| byte.is_ascii_digit());
        self.at += mark + if digits >= 5 { digits.min(6) } else { 0 };
        self.is_in_versioned_comment = true;
    }

    fn token(&mut self, is_qualified: bool, follows_name: bool) -> Option<Token<'a>> {
        Some(match *self.rest() {
            [] => return None,
            [b'`', ..] => Token::Quoted(self.quoted(false)),
            [b'"', ..] if self.dialect.has_ansi_quotes => Token::Quoted(self.quoted(false)),
            [b'\'' | b'"', ..] => Token::Text(self.quoted(self.dialect.has_backslash_escapes)),
            [prefix @ (b'x' | b'X' | b'b' | b'B'), b'\'', ..] => {
                self.at += 1;
                let digits = self.quoted(false);
                bytes_of(prefix.to_ascii_lowercase(), &digits).map_or(Token::Text(digits), Token::Bytes)
            }
            [b'.', b'0'..=b'9', ..] if !follows_name => self.number_or_word(),
            [b'0'..=b'9', ..] if !is_qualified => self.number_or_word(),
            [byte, ..] if is_name_byte(byte) => Token::Word(self.take(self.count(0, is_name_byte))),
            [byte, ..] => {
                self.at += 1;
                Token::Symbol(byte)
            }
        })
    }

    fn take(&mut self, length: usize) -> &'a str {
        self.at += length;
        &self.text[self.at - length..self.at]
    }

    /// A name may start with digits.
    fn number_or_word(&mut self) -> Token<'a> {
        let (rest, digits) = (self.rest(), |from| self.count(from, |byte| byte.is_ascii_digit()));
        let mut length = digits(0);
        if rest.get(length) == Some(&b'.') {
            length += 1 + digits(length + 1);
        }
        if let [b'e' | b'E', after @ ..] = &rest[length..] {
            let mark = 1 + usize::from(matches!(after.first(), Some(b'+' | b'-')));
            length += Some(digits(length + mark)).filter(|count| *count > 0).map_or(0, |count| mark + count);
        }
        let word_length = self.count(0, is_name_byte);
        if word_length <= length {
            return Token::Number(self.take(length));
        }
        let word = self.take(word_length);
        let literal = match word.as_bytes() {
            [b'0', prefix @ (b'x' | b'b'), _, ..] => bytes_of(*prefix, &word[2..]),
            _ => None,
        };
        literal.map_or(Token::Word(word), Token::Bytes)
    }

    fn quoted(&mut self, has_escapes: bool) -> String {
        let mut characters = self.text[self.at..].chars();
        let (quote, mut content) = (characters.next(), String::new());
        while let Some(character) = characters.next() {
            if Some(character) == quote {
                if characters.clone().next() != quote {
                    break;
                }
                content.extend(characters.next());
            } else if character == '\\' && has_escapes {
                match characters.next() {
                    Some('0') => content.push('\0'),
                    Some('b') => content.push('\x08'),
                    Some('n') => content.push('\n'),
                    Some('r') => content.push('\r'),
                    Some('t') => content.push('\t'),
                    Some('Z') => content.push('\x1a'),
                    Some(wildcard @ ('%' | '_')) => content.extend(['\\', wildcard]),
                    other => content.extend(other),
                }
            } else {
                content.push(character);
            }
        }
        self.at = self.text.len() - characters.as_str().len();
        content
    }
}

fn bytes_of(prefix: u8, digits: &str) -> Option<Vec<u8>> {
    let (radix, per_byte) = if prefix == b'x' { (16, 2) } else { (2, 8) };
    let byte = |chunk: &[u8]| u8::from_str_radix(str::from_utf8(chunk).ok()?, radix).ok();
    digits.as_bytes().rchunks(per_byte).rev().map(byte).collect()
}
