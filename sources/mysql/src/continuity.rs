//! Proves that the server's log goes on from the stored position (MY3, MY7).

use std::time::Duration;

use logwake_core::{Error, Result};

use crate::connect::Session;
use crate::position::{Domains, GtidSet, Gtids, Lineage, Mark, Place, Position};
use crate::run::Run;

/// The log is sent before its commits are complete, and a replica lags, so this is waited out.
const CATCH_UP: (usize, Duration) = (25, Duration::from_millis(200));
pub(crate) const OTHER_SERVER: &str =
    "this is another server than before, and without GTIDs its log cannot be matched";

pub(crate) fn gap_error(why: &str) -> Error {
    Error::stop(format!("changes are missing from the binary log: {why}")).with_remedy(
        "remove the cause and start with the snapshot mode when_needed, which copies the tables again; \
         or, if another server's log has the changes, connect to that",
    )
}

/// Fails unless a new connection could go on from `position` now.
pub(crate) async fn rehearse(run: &Run<'_>, position: Position) -> Result<()> {
    let mut session = Session::connect_to_same_server(run.target).await?;
    resume(run, &mut session, (position, &run.lineage())).await?.map(drop).map_err(Error::retry)
}

/// The position as it applies to this server, or why it cannot be had there.
pub(crate) async fn resume(
    run: &Run<'_>,
    session: &mut Session,
    (mut position, lineage): (Position, &Lineage),
) -> Result<Result<Position, String>> {
    let server = run.server;
    let is_same_server = lineage.server == server.identity();
    if is_same_server && !position.done.place.file.is_empty() {
        // After a reset the server gives out the same names and GTIDs again.
        let (done, end) = (&position.done.place, server.log_status(session).await?.end.place);
        let created = run.creation_of(&done.file).await?;
        if end.is_before(done) || created != 0 && done.created != 0 && created != done.created {
            return Ok(Err(format!("the log was reset, and no longer goes on from {done}")));
        }
        if created != 0 && position.restart.is_none() {
            forget_deleted_domains(session, &mut position.done).await?;
        }
    }
    let is_of_mariadb = |mark: &Mark| matches!(mark.gtids, Some(Gtids::MariaDb(_)));
    let has_gtids =
        position.marks().all(|mark| mark.gtids.is_some() && is_of_mariadb(mark) == server.is_mariadb);
    if !has_gtids || !server.has_gtids() {
        if !is_same_server {
            return Ok(Err(OTHER_SERVER.to_owned()));
        }
        position.marks().for_each(|mark| mark.gtids = None);
        return Ok(missing_file(session, &position).await?.map_or(Ok(position), Err));
    }
    if let Some(why) = missing_gtids(session, &position).await? {
        return Ok(Err(why));
    }
    if !is_same_server {
        // Its files are its own, and it may have logged a transaction's rows in another order.
        position.marks().for_each(|mark| mark.place = Place::default());
        position.is_copying |= position.uneven_until.take().is_some();
        (position.partial, position.xa_settled) = (None, None);
    }
    Ok(Ok(position))
}

/// MariaDB deletes a domain only when no file has it, so none that is still to be read has.
async fn forget_deleted_domains(session: &mut Session, mark: &mut Mark) -> Result<()> {
    if let Some(Gtids::MariaDb(domains)) = &mut mark.gtids {
        let logged: Domains = session.value::<String>("@@global.gtid_binlog_pos").await?.parse()?;
        domains.0.retain(|domain, _| logged.0.contains_key(domain));
    }
    Ok(())
}

async fn missing_file(session: &mut Session, position: &Position) -> Result<Option<String>> {
    let files = session.texts("SHOW BINARY LOGS").await?;
    let problem = |Place { file, offset, .. }: &Place| {
        let size =
            files.iter().find(|row| row.first() == Some(file)).map(|row| row.get(1)?.parse::<u64>().ok());
        match size {
            None => Some(format!("the file {file} has been purged")),
            Some(size) if size < Some(*offset) => {
                Some(format!("the file {file} is shorter than what was read of it"))
            }
            Some(_) => None,
        }
    };
    Ok(problem(&position.start().place).or_else(|| problem(&position.done.place)))
}

pub(crate) async fn purged_gtids(session: &mut Session, start: &Mark) -> Result<Option<String>> {
    let Some(Gtids::MySql(start)) = &start.gtids else { return Ok(None) };
    let needed = session.value::<String>("@@global.gtid_purged").await?.parse::<GtidSet>()?.without(start);
    Ok((!needed.is_empty()).then(|| format!("the transactions {:.300} have been purged", needed.to_string())))
}

async fn missing_gtids(session: &mut Session, position: &Position) -> Result<Option<String>> {
    if let Some(why) = purged_gtids(session, position.start()).await? {
        return Ok(Some(why));
    }
    let mut lacking = String::new();
    for _ in 0..CATCH_UP.0 {
        lacking = lacking_gtids(session, &position.done).await?;
        if lacking.is_empty() {
            return Ok(None);
        }
        tokio::time::sleep(CATCH_UP.1).await;
    }
    Ok(Some(format!("the server lacks the transactions {lacking:.300}, which were delivered")))
}

async fn lacking_gtids(session: &mut Session, done: &Mark) -> Result<String> {
    Ok(match &done.gtids {
        Some(Gtids::MySql(done)) => {
            done.without(&session.value::<String>("@@global.gtid_executed").await?.parse()?).to_string()
        }
        Some(Gtids::MariaDb(done)) => {
            let logged = Domains::parse_list(&session.value::<String>("@@global.gtid_binlog_state").await?)?;
            let mut lacking = done.clone();
            lacking.0.retain(|domain, (server, sequence)| {
                !logged.iter().any(|(other, (by, last))| other == domain && by == server && last >= sequence)
            });
            lacking.to_string()
        }
        None => String::new(),
    })
}
