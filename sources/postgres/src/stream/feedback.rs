//! Tells the server how far it may release its log.

use std::convert::Infallible;
use std::time::Duration;

use logwake_core::calendar::now_micros;
use logwake_core::{Result, State};
use tokio::sync::{Notify, watch};

use super::protocol::SERVER_EPOCH_MICROS;
use crate::connect::FeedbackWriter;
use crate::position::Position;

pub(super) struct Feedback {
    pub writer: FeedbackWriter,
    pub stored: watch::Receiver<State>,
    pub interval: Duration,
}

impl Feedback {
    /// Invariant 1: only a position that is on our disk is ever confirmed.
    pub async fn confirm(&mut self, wants_reply: bool) -> Result<()> {
        let position = Position::load(&self.stored.borrow_and_update())?.unwrap_or_default();
        self.writer.confirm(position.lsn, now_micros() - SERVER_EPOCH_MICROS, wants_reply).await
    }

    /// PG7: this runs beside the reading, and on a timer, since the server's requests for an update
    /// are stuck behind unread data while a sink is slow. The replies that the timer asks for keep
    /// a healthy, idle connection from looking dead (PG17).
    pub async fn run(&mut self, asked: &Notify) -> Result<Infallible> {
        let mut timer = tokio::time::interval(self.interval);
        timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // The first tick is at once, and the server may not yet take anything but a command.
        timer.tick().await;
        loop {
            let wants_reply = tokio::select! {
                _ = timer.tick() => true,
                Ok(()) = self.stored.changed() => false,
                () = asked.notified() => false,
            };
            self.confirm(wants_reply).await?;
        }
    }
}
