use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::{Finding, Result, Route};

/// Resolves once a write is durable at the destination. Only `Ok` confirms (invariant 2).
///
/// The engine awaits confirmations one by one, in the order of their writes. After an error of
/// the kind `Retry` it drops the writer and starts again from the checkpoint, since later writes
/// may have overtaken this one (invariant 4).
pub type Confirmation = BoxFuture<'static, Result<()>>;

/// A destination of `T`: encoded [`Messages`](crate::Messages) or typed batches.
#[async_trait]
pub trait Sink<T>: Send + Sync {
    /// Reports every problem at once, and changes nothing at the destination.
    async fn check(&self, routes: &[Arc<Route>]) -> Vec<Finding>;

    /// Connects, reading secrets anew. The source is not read until every sink has opened.
    async fn open(&self) -> Result<Box<dyn SinkWriter<T>>>;
}

#[async_trait]
pub trait SinkWriter<T>: Send {
    /// Hands `item` to the destination, behind all earlier ones.
    ///
    /// - Changes to one key must arrive in the order written (invariant 4).
    /// - It waits while the writer's own buffer is full (invariant 5).
    /// - After an error of the kind `Retry` it is called again with the same item. A message that
    ///   can never be written is an error of the kind `Stop`, never dropped (invariant 6).
    /// - It has a thread of its own, so it may block. It may be dropped at any `await`.
    async fn write(&mut self, item: &T) -> Result<Confirmation>;
}
