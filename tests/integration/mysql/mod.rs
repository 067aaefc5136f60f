/// Runs each test on MySQL and on MariaDB.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn mysql() {
                super::$test(crate::support::Flavor::MySql);
            }

            #[test]
            fn mariadb() {
                super::$test(crate::support::Flavor::MariaDb);
            }
        }
    )*};
}

mod access;
mod charsets;
mod events;
mod failover;
mod positions;
mod random_ddl;
mod renewal;
mod schemas;
mod snapshots;
mod types;

use crate::support::{App, Database, MySql, summary};

const WITHOUT_GTIDS: &str = "--gtid-mode=OFF";

/// A pipeline that has caught up.
fn started(db: &MySql, source: &str) -> App {
    let mut app = App::new(db, source);
    app.start().catch_up(db);
    app
}

/// The summary of all that is sent, up to the log's present end.
#[track_caller]
fn changes(app: &mut App, db: &impl Database) -> Vec<String> {
    summary(&app.catch_up(db).messages())
}
