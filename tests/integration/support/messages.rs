//! Reads the file sink's lines as a consumer would.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Database;

pub type Message = Value;

/// The whole lines: a writer may be in the middle of the last.
pub fn lines_of(bytes: &[u8]) -> Vec<Message> {
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
}

/// Each change as `OP TABLE ROW`, with the new row or else the old one. Tombstones are left out.
pub fn summary(messages: &[Message]) -> Vec<String> {
    let line = |value: &Value| {
        let row = [&value["after"], &value["before"]].into_iter().find(|row| !row.is_null());
        let row = row.map(|row| format!(" {row}")).unwrap_or_default();
        Some(format!("{} {}{row}", value["op"].as_str()?, table_of(value)?))
    };
    messages.iter().filter_map(|message| line(&message["value"])).collect()
}

fn table_of(value: &Value) -> Option<&str> {
    value["source"]["table"].as_str().or(value["source"]["collection"].as_str())
}

/// Applies a table's messages in order, and fails unless that gives the table as it is now.
#[track_caller]
pub fn assert_replays_to(messages: &[Message], db: &impl Database, table: &str) {
    let mut rows = BTreeMap::<String, Value>::new();
    for (index, message) in messages.iter().enumerate() {
        let (key, value) = (&message["key"], &message["value"]);
        let key = if key.is_null() { index.to_string() } else { key.to_string() };
        match value["op"].as_str().filter(|_| table_of(value) == Some(table)) {
            None => {}
            // MongoDB looked for the document when it was gone.
            Some("u") if value["after"].is_null() => {}
            Some("t") => rows.clear(),
            Some("d") => drop(rows.remove(&key)),
            // A field that an update leaves out is unchanged.
            Some("u") if rows.contains_key(&key) => {
                let row = rows.get_mut(&key).unwrap().as_object_mut().unwrap();
                row.extend(value["after"].as_object().unwrap().clone());
            }
            Some(_) => drop(rows.insert(key, value["after"].clone())),
        }
    }
    let text = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut replayed: Vec<String> = rows.into_values().map(text).collect();
    let mut actual: Vec<String> = db.rows(table).into_iter().map(text).collect();
    replayed.sort();
    actual.sort();
    let difference = replayed.iter().zip(&actual).find(|(ours, theirs)| ours != theirs);
    let difference = difference.map(|(ours, theirs)| format!("{ours:.200} against {theirs:.200}"));
    assert_eq!((replayed.len(), difference), (actual.len(), None), "the replay against {table}");
}
