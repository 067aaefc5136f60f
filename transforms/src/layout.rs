//! A message as a tree of named fields, before any format writes it.

use logwake_core::{Column, Value};

use crate::representation::Representation;
use crate::schema::{Kind, Schema};

#[derive(Clone)]
pub(crate) struct Layout {
    pub topic: String,
    /// What the message is about, for errors.
    pub subject: String,
    pub key: Option<Node>,
    /// `None` for a tombstone.
    pub value: Option<Node>,
    pub headers: Vec<(String, Node)>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub schema: Schema,
    pub content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    Struct(Vec<(String, Node)>),
    List(Vec<Node>),
    Constant(Value<'static>),
    Column(Box<ColumnLeaf>),
    Meta(Meta),
    /// One string, of the text of constants and metadata.
    Joined(Vec<Content>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Before,
    After,
}

#[derive(Clone)]
pub(crate) struct ColumnLeaf {
    pub side: Side,
    pub column: Column,
    pub representation: Representation,
    pub if_null: Fallback,
    pub if_unknown: Fallback,
    pub if_unchanged: Fallback,
    /// For a [`Value::InvalidDate`], unless that is written as text.
    pub if_invalid_date: Option<Fallback>,
}

/// What is written for a cell without a value.
#[derive(Clone)]
pub(crate) enum Fallback {
    Value(Value<'static>),
    /// These bytes, in the shape of the field's schema.
    Placeholder(Vec<u8>),
    Omit,
    Fail(Lack),
}

/// What a message cannot do without.
#[derive(Clone, Copy)]
pub(crate) enum Lack {
    Key,
    NewValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

/// What is known of an event beside its rows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Meta {
    /// When logwake encoded it.
    Clock(TimeUnit),
    CommitTime(TimeUnit),
    CopyMark,
    /// It tells only the last row of a snapshot from the others.
    LastCopyMark,
    Position,
    Row,
    Ordinal,
    TransactionName,
    OfTransaction(usize),
    /// The messages of the transaction so far: in all, of this one's table, and of each table.
    MessageCount,
    TableMessageCount,
    MessageCountsByTable,
}

impl Node {
    pub fn new(schema: Schema, content: Content) -> Self {
        Self { schema, content }
    }

    pub fn text(text: &str) -> Self {
        Self::new(Schema::of(Kind::Text), Content::Constant(Value::text(text)))
    }

    pub fn meta(kind: Kind, meta: Meta) -> Self {
        Self::new(Schema::of(kind), Content::Meta(meta))
    }

    pub fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, Node)>) -> Self {
        let fields: Vec<(String, Node)> =
            fields.into_iter().map(|(name, node)| (name.into(), node)).collect();
        let schemas = fields.iter().map(|(name, node)| (name.clone(), node.schema.clone())).collect();
        Self::new(Schema::of(Kind::Struct(schemas)), Content::Struct(fields))
    }

    pub fn optional(self) -> Self {
        Self { schema: self.schema.optional(), ..self }
    }

    pub fn named(mut self, name: impl Into<String>, version: Option<u32>) -> Self {
        self.schema.name = Some(name.into());
        self.schema.version = version;
        self
    }

    /// A field of a struct. That of a null struct is null.
    pub fn field(&self, name: &str) -> Option<Self> {
        match (&self.content, &self.schema.kind) {
            (Content::Struct(fields), _) => {
                fields.iter().find(|(own, _)| own == name).map(|(_, node)| node.clone())
            }
            (_, Kind::Struct(schemas)) => {
                let (_, schema) = schemas.iter().find(|(own, _)| own == name)?;
                Some(Self::new(schema.clone(), Content::Constant(Value::Null)))
            }
            _ => None,
        }
    }

    /// Keeps the schema, and makes the value null unless `present`.
    pub fn only_if(self, present: bool) -> Self {
        if present { self } else { Self::new(self.schema, Content::Constant(Value::Null)) }
    }
}
