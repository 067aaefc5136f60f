//! A cursor over tokens, with the steps that all statements share.

use std::ops::Range;

use logwake_core::TableName;

use super::Dialect;
use super::lexer::{Token, tokens};

/// Where a statement left the grammar that logwake knows. It quotes no literal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unparsed(pub String);

pub(super) type Parsed<T> = Result<T, Unparsed>;

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    pub at: usize,
    pub dialect: &'a Dialect,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, dialect: &'a Dialect) -> Self {
        let mut tokens = tokens(text, dialect);
        while tokens.pop_if(|(token, _)| *token == Token::Symbol(b';')).is_some() {}
        Self { text, tokens, at: 0, dialect }
    }

    /// The statement without the comments around it.
    pub fn bare_text(&self) -> &'a str {
        let (Some((_, first)), Some((_, last))) = (self.tokens.first(), self.tokens.last()) else {
            return "";
        };
        let bare = &self.text[first.start..last.end];
        let is_cut = self.text[..first.start].contains("/*!") || bare.contains("/*!");
        if is_cut { self.text.trim() } else { bare }
    }

    pub fn peek(&self) -> Option<&Token<'a>> {
        self.peek_at(0)
    }

    pub fn peek_at(&self, ahead: usize) -> Option<&Token<'a>> {
        self.tokens.get(self.at + ahead).map(|(token, _)| token)
    }

    pub fn next(&mut self) -> Option<Token<'a>> {
        let token = self.peek().cloned();
        self.at += usize::from(token.is_some());
        token
    }

    pub fn is_done(&self) -> bool {
        self.peek().is_none()
    }

    /// Whether an entry of a list ends here.
    pub fn is_at_separator(&self) -> bool {
        matches!(self.peek(), None | Some(Token::Symbol(b',' | b')')))
    }

    pub fn unexpected<T>(&self) -> Parsed<T> {
        Err(Unparsed(match self.peek() {
            None => "it ends too early".to_owned(),
            Some(Token::Word(word)) => format!("the word {word:.64} is not understood there"),
            Some(_) => format!("its token number {} is not understood", self.at + 1),
        }))
    }

    pub fn require(&self, holds: bool) -> Parsed<()> {
        if holds { Ok(()) } else { self.unexpected() }
    }

    /// Whether these keywords, which have spaces between them, come next.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(
            |(ahead, keyword)| matches!(self.peek_at(ahead), Some(Token::Word(word)) if word.eq_ignore_ascii_case(keyword)),
        )
    }

    pub fn sees_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.sees(phrase))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_next = self.sees(phrase);
        self.at += if is_next { phrase.split(' ').count() } else { 0 };
        is_next
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed<()> {
        if self.eat(phrase) { Ok(()) } else { self.unexpected() }
    }

    pub fn sees_symbol(&self, symbol: u8) -> bool {
        self.peek() == Some(&Token::Symbol(symbol))
    }

    pub fn eat_symbol(&mut self, symbol: u8) -> bool {
        let is_next = self.sees_symbol(symbol);
        self.at += usize::from(is_next);
        is_next
    }

    pub fn expect_symbol(&mut self, symbol: u8) -> Parsed<()> {
        if self.eat_symbol(symbol) { Ok(()) } else { self.unexpected() }
    }

    pub fn name(&mut self) -> Parsed<String> {
        let name = match self.peek() {
            Some(Token::Word(word)) => (*word).to_owned(),
            Some(Token::Quoted(name)) => name.clone(),
            _ => return self.unexpected(),
        };
        self.at += 1;
        Ok(name)
    }

    /// A name, which here may also be written as a string, in lower case.
    pub fn setting(&mut self) -> Parsed<String> {
        self.eat_symbol(b'=');
        if let Some(Token::Text(text)) = self.peek() {
            let setting = text.to_ascii_lowercase();
            self.at += 1;
            return Ok(setting);
        }
        Ok(self.name()?.to_ascii_lowercase())
    }

    /// MariaDB lets a column's name have its table in front.
    pub fn column_name(&mut self) -> Parsed<String> {
        self.eat_symbol(b'.');
        let mut name = self.name()?;
        while self.eat_symbol(b'.') {
            name = self.name()?;
        }
        Ok(name)
    }

    pub fn table_name(&mut self) -> Parsed<TableName> {
        self.eat_symbol(b'.');
        let first = self.name()?;
        let is_qualified = self.sees_symbol(b'.') && self.peek_at(1) != Some(&Token::Symbol(b'*'));
        if !is_qualified {
            return Ok(self.dialect.table(&self.dialect.database, &first));
        }
        self.at += 1;
        let name = self.name()?;
        Ok(self.dialect.table(&first, &name))
    }

    pub fn number(&mut self) -> Parsed<u32> {
        let Some(Token::Number(digits)) = self.peek() else { return self.unexpected() };
        // The server cuts off a fraction.
        let Some(Ok(number)) = digits.split('.').next().map(str::parse) else { return self.unexpected() };
        self.at += 1;
        Ok(number)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn list_in_parentheses<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect_symbol(b'(')?;
        let items = self.list(item)?;
        self.expect_symbol(b')').map(|()| items)
    }

    /// Skips one token, or all that is in the parentheses that it opens.
    pub fn skip(&mut self) {
        let mut depth = 0_usize;
        while let Some((token, _)) = self.tokens.get(self.at) {
            match token {
                Token::Symbol(b'(') => depth += 1,
                Token::Symbol(b')') => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return;
            }
        }
    }

    pub fn skip_parentheses(&mut self) -> Parsed<()> {
        self.require(self.sees_symbol(b'(')).map(|()| self.skip())
    }

    pub fn skip_until(&mut self, phrases: &[&str]) {
        while !self.is_done() && !self.sees_any(phrases) {
            self.skip();
        }
    }

    pub fn skip_rest(&mut self) {
        self.at = self.tokens.len();
    }

    /// MariaDB's limit on the wait for a lock.
    pub fn skip_wait(&mut self) {
        if self.sees("WAIT") && matches!(self.peek_at(1), Some(Token::Number(_))) {
            self.at += 2;
        }
        self.eat("NOWAIT");
    }
}
