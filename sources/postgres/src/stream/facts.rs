//! The metadata that PostgreSQL's changes carry.

use logwake_core::{Fact, Provenance, ProvenanceField, Value};

use crate::position::Lsn;

const XID: Fact = Fact::OfTransaction(0);
const LAST_COMMIT: Fact = Fact::OfTransaction(1);
const ORIGIN: Fact = Fact::OfTransaction(2);
const ORIGIN_LSN: Fact = Fact::OfTransaction(3);
/// `"` around the last commit in a sequence, unless that is null.
const QUOTE: Fact = Fact::OfTransaction(4);

/// What the facts above stand for, in one transaction.
#[derive(Default)]
pub(crate) struct Facts {
    pub xid: Option<i64>,
    pub last_commit: Option<Lsn>,
    pub origin: Option<(String, Lsn)>,
}

impl Facts {
    pub fn of_copy(xid: i64) -> Vec<Value<'static>> {
        Self { xid: Some(xid), ..Self::default() }.into_values()
    }

    pub fn into_values(self) -> Vec<Value<'static>> {
        let lsn = |lsn: Option<Lsn>| lsn.map_or(Value::Null, |lsn| Value::Int(lsn.0.cast_signed()));
        let (origin, origin_lsn) = self.origin.unzip();
        vec![
            self.xid.map_or(Value::Null, Value::Int),
            lsn(self.last_commit),
            origin.map_or(Value::Null, Value::text),
            lsn(origin_lsn),
            Value::Text(if self.last_commit.is_some() { "\"" } else { "" }.into()),
        ]
    }

    pub fn provenance(database: String) -> Provenance {
        let text = |text: &str| Fact::Text(text.to_owned());
        let field = |name, is_integer, optional, fact| ProvenanceField { name, is_integer, optional, fact };
        Provenance {
            connector: "postgresql",
            database: Fact::Text(database),
            sequence: Fact::Joined(vec![
                text("["),
                QUOTE,
                LAST_COMMIT,
                QUOTE,
                text(",\""),
                Fact::Position,
                text("\"]"),
            ]),
            transaction_id: Fact::Joined(vec![XID, text(":"), Fact::Position]),
            fields: vec![
                field("schema", false, false, Fact::Namespace),
                field("table", false, false, Fact::TableName),
                field("txId", true, true, XID),
                field("lsn", true, true, Fact::Position),
                field("xmin", true, true, Fact::Null),
                field("origin", false, true, ORIGIN),
                field("origin_lsn", true, true, ORIGIN_LSN),
            ],
        }
    }
}
