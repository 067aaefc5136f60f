//! Follows the binary log.

mod cells;
mod decoder;
mod facts;
mod groups;
mod held;
mod layouts;
mod matching;
mod notices;
#[cfg(any(test, fuzzing))]
pub(crate) mod offline;
mod scan;
mod skipping;
mod statements;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use logwake_core::{Batch, Error, Output, Status};
use tokio::time::{Instant, sleep_until};

use self::decoder::Decoder;
pub(crate) use self::facts::Facts;
pub(crate) use self::scan::{border_before, statements_between};
use crate::binlog::{LogConnection, MAX_HEARTBEAT_PERIOD, open_log};
use crate::config::Config;
use crate::connect::Failure;
use crate::continuity;
use crate::halt::Halt;
use crate::position::{Mark, Position};
use crate::run::Run;
use crate::server::Language;

/// How often a position is stored that only events without a message have moved.
const IDLE_CHECKPOINT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Context<'a> {
    config: &'a Config,
    language: &'a Language,
    status: &'a Status,
    spool_directory: &'a Path,
}

pub(crate) struct Stream<'a> {
    run: &'a Run<'a>,
    log: LogConnection,
    decoder: Decoder<'a>,
    /// The position of the last batch that was sent, and when that was.
    sent: (Position, Instant),
    next_heartbeat: Instant,
    /// How long the server may be silent. It sends nothing while it looks for the first GTID.
    patience: Duration,
}

impl<'a> Stream<'a> {
    /// Goes on from `position`, with the schemas that are stored.
    pub async fn open(run: &'a Run<'a>, position: Position, output: &Output) -> Result<Self, Halt> {
        let (config, target, now) = (run.config, run.target, Instant::now());
        let log = open_log(target, position.start(), (config.server_id, &config.replica_name)).await?;
        let context = Context {
            config,
            language: &run.server.language,
            status: run.status,
            spool_directory: run.spool_directory,
        };
        let mut decoder = Decoder::new(context, position.clone(), &output.stored().borrow())?;
        decoder.skipped = output.skipped();
        let patience = target.read_timeout.max(target.query_timeout);
        Ok(Self { run, log, decoder, sent: (position, now), next_heartbeat: now, patience })
    }

    pub fn position(&self) -> Position {
        self.decoder.position()
    }

    /// Sends changes until the stream covers `until`, or without that until a copy or a new
    /// connection is due. A stop ends it too. However it ends, all that was read is stored.
    pub async fn follow(&mut self, until: Option<&Mark>, output: &mut Output) -> Result<(), Halt> {
        let outcome = self.pump(until, output).await;
        self.flush(output).await?;
        output.wind_up().await;
        outcome
    }

    async fn pump(&mut self, until: Option<&Mark>, output: &mut Output) -> Result<(), Halt> {
        loop {
            let is_at_border =
                self.decoder.is_at_statement() || output.awaits_commit() && !self.decoder.is_sending();
            if self.decoder.is_full() || is_at_border && self.decoder.has_news() {
                self.flush(output).await?;
                if self.run.stop.is_cancelled() {
                    return Ok(());
                }
            }
            if self.decoder.is_sending() {
                self.decoder.send()?;
                if until.is_none() && self.is_due_for_renewal() && self.can_renew(output).await? {
                    return Ok(());
                }
                continue;
            }
            if until.map_or(self.decoder.has_deferred, |until| {
                self.decoder.groups.tracker.position.done.covers(until)
            }) {
                return Ok(());
            }
            match self.log.receive().now_or_never() {
                Some(received) => received?,
                None if self.wait(output).await? => {}
                None => return Ok(()),
            }
            let event = self.log.event().map_err(|error| Halt::from(error).at(&self.decoder.groups.place))?;
            self.decoder.accept(&event)?;
            self.patience = self.run.target.read_timeout;
        }
    }

    /// Not where the next connection would read some of the log again: it could be due before it is back here.
    fn is_due_for_renewal(&mut self) -> bool {
        !self.decoder.is_sending()
            && self.decoder.groups.tracker.restart().is_none()
            && self.log.has_bloated()
    }

    /// This connection may have received what the server has purged since, or not yet committed. Then it is kept.
    async fn can_renew(&mut self, output: &mut Output) -> Result<bool, Error> {
        self.flush(output).await?;
        output.settle().await;
        let outcome = self.run.unless_stopped(continuity::rehearse(self.run, self.position())).await;
        let what = match &outcome {
            Ok(()) => "reading on with a new connection".to_owned(),
            Err(error) => format!("a new connection is put off: {}", error.cause()),
        };
        tracing::info!(pipeline = %self.run.status.pipeline(), "the server has reopened many tables; {what}");
        Ok(outcome.is_ok())
    }

    /// Waits for an event. False if a stop comes first.
    async fn wait(&mut self, output: &mut Output) -> Result<bool, Halt> {
        let (mut waited, status) = (Duration::ZERO, self.run.status);
        status.expect_source(MAX_HEARTBEAT_PERIOD);
        loop {
            if self.decoder.has_news() || output.is_copying() || self.sent.1.elapsed() >= IDLE_CHECKPOINT {
                self.flush(output).await?;
            }
            // Time spent on a sink says nothing of the server.
            let start = Instant::now();
            let next_heartbeat = self.run.config.capture.heartbeat_interval.map(|_| self.next_heartbeat);
            let wake = next_heartbeat.into_iter().fold(start + IDLE_CHECKPOINT, Instant::min);
            tokio::select! {
                biased;
                () = self.run.stop.cancelled() => return Ok(false),
                received = self.log.receive() => {
                    status.heard_source();
                    return received.map(|()| true);
                }
                () = sleep_until(wake) => waited += start.elapsed(),
            }
            if waited >= self.patience {
                return Err(Error::from(Failure::Silent(self.patience)).into());
            }
            self.flush(output).await?;
        }
    }

    async fn flush(&mut self, output: &mut Output) -> Result<(), Error> {
        let (position, now) = (self.decoder.position(), Instant::now());
        if self.decoder.has_news() || self.decoder.is_full() || position != self.sent.0 {
            output.send(self.decoder.take_batch()).await?;
        }
        if let Some(interval) =
            self.run.config.capture.heartbeat_interval.filter(|_| now >= self.next_heartbeat)
        {
            self.next_heartbeat = now + interval;
            output.send(Batch::of_heartbeat(position.done.place.offset)).await?;
        }
        self.sent = (position, now);
        Ok(())
    }
}
