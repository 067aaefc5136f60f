mod access;
mod deployments;
mod documents;
mod events;
mod positions;

use crate::support::{App, Mongo, summary};

/// A pipeline that has caught up.
fn started(db: &Mongo, source: &str) -> App {
    let mut app = App::new(db, source);
    app.start().catch_up(db);
    app
}

/// The summary of all that is sent, up to the oplog's present end.
#[track_caller]
fn changes(app: &mut App, db: &Mongo) -> Vec<String> {
    summary(&app.catch_up(db).messages())
}
