//! What the tests that all sources share need of a server.

use serde_json::Value;

use super::App;

/// It has the database `shop`, and the user `cdc` with [`PASSWORD`](super::PASSWORD).
pub trait Database: Sized {
    /// What a table's name starts with in messages and in the log.
    const NAMESPACE: &str;

    fn url(&self) -> String;

    /// The settings of a Debezium connector that differ between kinds of server.
    fn debezium_settings(&self) -> Value;

    /// Runs `script`, and returns the first column of its rows.
    fn sql(&self, script: &str) -> Vec<String>;

    /// A connection that runs each script as one transaction.
    fn client(&self) -> Box<dyn FnMut(&str) + Send>;

    /// What `FROM` takes for the numbers `n` of a range.
    fn numbers(&self, first: u32, last: u32) -> String;

    /// Each row as a JSON object.
    fn rows(&self, table: &str) -> Vec<Value>;

    /// Waits until `app` has delivered every commit so far.
    fn wait_for_delivery(&self, app: &mut App);

    /// Ends the connections of the user `cdc`.
    fn cut_connections(&self);

    /// Removes what a stopped pipeline keeps on the server.
    fn forget_pipeline(&self) {}

    fn launch(&mut self);

    fn stop(&mut self);

    fn crash(&mut self);

    #[track_caller]
    fn value(&self, expression: &str) -> String {
        self.sql(&format!("SELECT ({expression})")).remove(0)
    }

    #[track_caller]
    fn wait_for(&self, condition: &str) {
        super::wait_until(condition, || matches!(self.value(condition).as_str(), "t" | "1"));
    }

    /// Creates `items (id, note)` with the ids from 1 to `rows`.
    fn items(self, rows: u32) -> Self {
        self.sql("CREATE TABLE items (id int PRIMARY KEY, note text)");
        self.add_items(1, rows);
        self
    }

    fn add_items(&self, first: u32, last: u32) {
        self.sql(&format!(
            "INSERT INTO items SELECT n, lpad(concat(n), 32, 'note') FROM {}",
            self.numbers(first, last)
        ));
    }
}
