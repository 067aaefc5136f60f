//! A column's type, in any of its spellings.

use super::lexer::Token;
use super::parser::{Parsed, Parser};
use crate::schema::{BINARY, DataType, Kind};

const NATIONAL: &str = "utf8mb3";

/// Spellings with one meaning, and the charset that they imply. A longer one precedes its start.
const SPELLINGS: &[(&[&str], Kind, Option<&str>)] = &[
    (&["TINYINT", "INT1", "BOOLEAN", "BOOL"], Kind::TinyInt, None),
    (&["SMALLINT", "INT2"], Kind::SmallInt, None),
    (&["MEDIUMINT", "MIDDLEINT", "INT3"], Kind::MediumInt, None),
    (&["INT", "INTEGER", "INT4"], Kind::Int, None),
    (&["BIGINT", "INT8", "SERIAL"], Kind::BigInt, None),
    (&["FLOAT", "FLOAT4"], Kind::Float, None),
    (&["DOUBLE PRECISION", "DOUBLE", "FLOAT8", "REAL"], Kind::Double, None),
    (&["DECIMAL", "DEC", "FIXED", "NUMERIC"], Kind::Decimal, None),
    (&["BIT"], Kind::Bit, None),
    (&["YEAR", "SQL_TSI_YEAR"], Kind::Year, None),
    (&["DATE"], Kind::Date, None),
    (&["TIME"], Kind::Time, None),
    (&["DATETIME"], Kind::DateTime, None),
    (&["TIMESTAMP"], Kind::Timestamp, None),
    (
        &["NATIONAL VARCHAR", "NATIONAL CHARACTER VARYING", "NATIONAL CHAR VARYING"],
        Kind::VarChar,
        Some(NATIONAL),
    ),
    (&["NVARCHAR", "NCHAR VARCHAR", "NCHAR VARYING"], Kind::VarChar, Some(NATIONAL)),
    (&["NATIONAL CHARACTER", "NATIONAL CHAR", "NCHAR"], Kind::Char, Some(NATIONAL)),
    (&["VARCHAR", "VARCHARACTER", "CHARACTER VARYING", "CHAR VARYING"], Kind::VarChar, None),
    (&["CHARACTER", "CHAR"], Kind::Char, None),
    (&["BINARY"], Kind::Char, Some(BINARY)),
    (&["VARBINARY"], Kind::VarChar, Some(BINARY)),
    (&["TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "LONG VARBINARY"], Kind::Text, Some(BINARY)),
    (&["TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT"], Kind::Text, None),
    (&["LONG VARCHAR", "LONG CHARACTER VARYING", "LONG CHAR VARYING", "LONG"], Kind::Text, None),
    (&["ENUM"], Kind::Enum, None),
    (&["SET"], Kind::Set, None),
    (&["JSON"], Kind::Json, None),
    (&["POINT"], Kind::Point, None),
    (&["GEOMETRY", "LINESTRING", "POLYGON", "GEOMETRYCOLLECTION", "GEOMCOLLECTION"], Kind::Geometry, None),
    (&["MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON"], Kind::Geometry, None),
    (&["VECTOR"], Kind::Vector, None),
    (&["UUID"], Kind::Uuid, None),
    (&["INET4"], Kind::Inet4, None),
    (&["INET6"], Kind::Inet6, None),
];

impl Parser<'_> {
    pub(super) fn data_type(&mut self) -> Parsed<DataType> {
        let found = SPELLINGS.iter().find_map(|(spellings, kind, charset)| {
            Some((spellings.iter().find(|spelling| self.sees(spelling))?, *kind, *charset))
        });
        // Oracle's mode gives the same words other meanings.
        let Some((spelling, kind, charset)) = found.filter(|_| !self.dialect.is_oracle) else {
            return self.unexpected();
        };
        self.eat(spelling);
        let mut ty = DataType { charset: charset.map(str::to_owned), ..DataType::new(kind, spelling) };
        if matches!(kind, Kind::Enum | Kind::Set) {
            ty.labels = self.list_in_parentheses(Self::label)?;
        } else if self.sees_symbol(b'(') {
            let numbers = self.list_in_parentheses(Self::number)?;
            (ty.length, ty.scale) = (numbers.first().copied(), numbers.get(1).copied());
        }
        match *spelling {
            "SERIAL" => (ty.is_unsigned, ty.name) = (true, "BIGINT UNSIGNED".to_owned()),
            "REAL" if self.dialect.is_real_float => ty.kind = Kind::Float,
            "FLOAT" | "FLOAT4" if ty.scale.is_none() && ty.length > Some(24) => ty.kind = Kind::Double,
            "JSON" if self.dialect.is_mariadb => {
                ty =
                    DataType { charset: Some("utf8mb4".to_owned()), ..DataType::new(Kind::Text, "LONGTEXT") };
            }
            _ => {}
        }
        while self.type_modifier(&mut ty)? {}
        Ok(ty)
    }

    fn label(&mut self) -> Parsed<String> {
        let label = match self.peek() {
            Some(Token::Text(text)) => text.clone(),
            Some(Token::Bytes(bytes)) => String::from_utf8(bytes.clone()).or_else(|_| self.unexpected())?,
            _ => return self.unexpected(),
        };
        self.at += 1;
        Ok(label)
    }

    fn type_modifier(&mut self, ty: &mut DataType) -> Parsed<bool> {
        if self.eat("UNSIGNED") {
            ty.make_unsigned();
        } else if self.eat("ZEROFILL") {
            ty.make_unsigned();
            ty.name.push_str(" ZEROFILL");
        } else if self.eat("BINARY") {
            ty.name.push_str(" BINARY");
        } else if self.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]) {
            ty.charset = self.charset()?;
        } else if self.eat("COMPRESSED") {
            ty.is_compressed = true;
            if self.sees_symbol(b'=') {
                self.setting()?;
            }
        } else {
            let shorthands = [("ASCII", "latin1"), ("UNICODE", "ucs2"), ("BYTE", BINARY)];
            let Some((_, charset)) = shorthands.iter().find(|(word, _)| self.eat(word)) else {
                return Ok(self.eat("SIGNED"));
            };
            ty.charset = Some((*charset).to_owned());
        }
        Ok(true)
    }

    /// `None` for `DEFAULT`.
    pub(super) fn charset(&mut self) -> Parsed<Option<String>> {
        let name = self.setting()?;
        Ok((name != "default").then(|| canonical_charset(&name)))
    }

    /// The charset of a collation. `None` for those of MariaDB's that suit several.
    pub(super) fn charset_of_collation(&mut self) -> Parsed<Option<String>> {
        let name = self.setting()?;
        let charset = name.split('_').next().filter(|start| *start != "default" && !start.starts_with("uca"));
        Ok(charset.map(canonical_charset))
    }
}

pub(crate) fn canonical_charset(name: &str) -> String {
    if name == "utf8" { NATIONAL } else { name }.to_owned()
}
