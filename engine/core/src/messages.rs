//! Encoded messages, for sinks that take bytes.

use std::ops::Range;
use std::sync::Arc;

use crate::{Batch, Finding, Result, Table};

/// How a sink wants the values of headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderForm {
    /// JSON without a schema, to be set into a larger document.
    Json,
    /// As the pipeline's format settings say.
    Configured,
}

/// What all messages of one kind and table share.
#[derive(Debug, Default)]
pub struct Route {
    pub topic: String,
    /// The table that the messages are about, or else what they are.
    pub subject: String,
    pub keyed: bool,
    /// The names of the headers that each message has its own value for.
    pub header_names: Vec<String>,
    pub constant_headers: Vec<(String, Vec<u8>)>,
}

/// Makes an encoder for each run of a sink.
pub trait Plan: Send + Sync {
    fn encoder(&self) -> Box<dyn Encoder>;

    /// The route of a table's rows, for checks before any row is read.
    fn route(&self, table: &Arc<Table>) -> Result<Arc<Route>>;

    /// What of a table the messages would lack.
    fn findings(&self, table: &Table) -> Vec<Finding>;
}

/// Turns batches into messages. It sees every batch once, in order.
pub trait Encoder: Send {
    /// Encodes events from `start` until `messages` is full, and returns the index of the next.
    fn encode(&mut self, batch: &Batch, start: usize, messages: &mut Messages) -> Result<usize>;
}

struct Entry {
    route: usize,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    first_header: usize,
}

/// Messages in source order, in one buffer that is used again and again.
#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    headers: Vec<Range<usize>>,
    routes: Vec<Arc<Route>>,
}

pub struct Message<'a> {
    /// An index of [`Messages::routes`].
    pub route_slot: usize,
    pub route: &'a Route,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    bytes: &'a [u8],
    headers: &'a [Range<usize>],
}

impl Messages {
    /// Small enough to stay in the processor's cache between encoding and writing.
    const FULL: usize = 256 << 10;

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= Self::FULL
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        // One huge row must not set the memory use for good.
        self.bytes.shrink_to(4 * Self::FULL);
        self.entries.clear();
        self.headers.clear();
        self.routes.clear();
    }

    pub fn routes(&self) -> &[Arc<Route>] {
        &self.routes
    }

    /// Where an encoder appends keys, values and headers before it calls [`Self::push`].
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Adds a value for the next of the route's `header_names`, for the message pushed next.
    #[inline]
    pub fn push_header(&mut self, value: Range<usize>) {
        self.headers.push(value);
    }

    #[inline]
    pub fn push(&mut self, route: &Arc<Route>, key: Option<Range<usize>>, value: Option<Range<usize>>) {
        let known = self.routes.iter().rposition(|known| Arc::ptr_eq(known, route));
        let slot = known.unwrap_or_else(|| {
            self.routes.push(route.clone());
            self.routes.len() - 1
        });
        let first_header = self.headers.len() - route.header_names.len();
        self.entries.push(Entry { route: slot, key, value, first_header });
    }

    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        self.entries.iter().map(|entry| Message {
            route_slot: entry.route,
            route: &self.routes[entry.route],
            key: entry.key.clone().map(|range| &self.bytes[range]),
            value: entry.value.clone().map(|range| &self.bytes[range]),
            bytes: &self.bytes,
            headers: &self.headers[entry.first_header..],
        })
    }
}

impl<'a> Message<'a> {
    /// The headers that are not among the route's constant ones.
    pub fn own_headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let bytes = self.bytes;
        let values = self.headers.iter().map(move |range| &bytes[range.clone()]);
        self.route.header_names.iter().map(String::as_str).zip(values)
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let constant = self.route.constant_headers.iter();
        self.own_headers().chain(constant.map(|(name, value)| (name.as_str(), value.as_slice())))
    }
}
