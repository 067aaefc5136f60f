use logwake_core::config::Node;
use logwake_core::{Error, Result};
use serde_json::Value;

pub(super) fn parse(text: &str) -> Result<Node> {
    let document =
        serde_json::from_str(text).map_err(|error| Error::config(format!("is not JSON: {error}")))?;
    Ok(node_of(&document))
}

fn node_of(value: &Value) -> Node {
    match value {
        Value::Null => Node::default(),
        Value::String(text) => Node::text("", text),
        Value::Bool(_) | Value::Number(_) => Node::text("", value.to_string()),
        Value::Array(items) => Node::list("", items.iter().map(node_of)),
        Value::Object(entries) => {
            Node::map("", entries.iter().map(|(key, value)| (key.as_str(), node_of(value))))
        }
    }
}
