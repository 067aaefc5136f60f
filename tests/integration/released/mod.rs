//! What each release in `tests/released` has promised. A release's files never change once it is out.

mod cluster;
mod data;
mod interface;
mod recording;

use std::path::{Path, PathBuf};

use serde_json::Value;

fn home() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty(), "{} is empty", directory.display());
    paths.sort();
    paths
}

fn releases() -> Vec<PathBuf> {
    entries(&home())
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The paths of what `old` has and `new` lacks. Fields and items may have been added.
fn losses(old: &Value, new: &Value, path: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let of_field = |(key, old): (&String, _)| match new.get(key) {
                Some(new) => losses(old, new, &format!("{path}/{key}")),
                None => vec![format!("{path}/{key} is gone")],
            };
            old.iter().flat_map(of_field).collect()
        }
        (Value::Array(old), Value::Array(new)) => {
            let nearest =
                |old| new.iter().map(|new| losses(old, new, &format!("{path}/*"))).min_by_key(Vec::len);
            old.iter().flat_map(|old| nearest(old).unwrap_or(vec![format!("{path} is empty")])).collect()
        }
        _ => Vec::from_iter((old != new).then(|| format!("{path} was {old}, and is {new}"))),
    }
}

#[track_caller]
fn assert_keeps(recorded: &Path, new: &Value) {
    let lost = losses(&read(recorded).parse().unwrap(), new, "");
    assert!(lost.is_empty(), "of {}:\n{}", recorded.display(), lost.join("\n"));
}

#[test]
fn a_loss_is_noticed_and_an_addition_is_not() {
    let old = serde_json::json!({ "a": [{ "b": 1 }, "c"], "d": null });
    let lost = |new: &str| losses(&old, &new.parse().unwrap(), "");
    assert_eq!(lost(r#"{ "a": ["c", 2, { "b": 1, "e": 2 }], "d": null, "f": 3 }"#), [""; 0]);
    assert_eq!(lost(r#"{ "a": [{ "b": 2 }, "c"] }"#), ["/a/*/b was 1, and is 2", "/d is gone"]);
}
