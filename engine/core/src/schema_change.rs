//! A statement that changed the source's schema, for sources whose log holds those.

use crate::TableName;

#[derive(Clone, Debug, Default)]
pub struct SchemaChange {
    /// The database that it is about. Empty if that is the whole server.
    pub namespace: String,
    /// The tables that the whole statement names, with commas between.
    pub subject: Option<String>,
    pub statement: String,
    pub table: Option<(TableName, TableChange)>,
}

#[derive(Clone, Debug)]
pub enum TableChange {
    Created(TableDefinition),
    Altered(TableDefinition),
    Dropped,
}

/// A table in the source's own words.
#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    pub charset: String,
    pub key: Vec<String>,
    pub columns: Vec<ColumnDefinition>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnDefinition {
    pub name: String,
    pub declared: crate::DeclaredType,
    /// The type's number in `java.sql.Types`.
    pub jdbc_type: i32,
    pub charset: Option<String>,
    pub nullable: bool,
    /// The server gives it a new value by itself.
    pub is_automatic: bool,
    pub default: Option<String>,
    /// An enumeration's labels, as literals.
    pub labels: Option<Vec<String>>,
}
