//! A sink given as a URL.

use logwake_core::config::Node;
use logwake_core::{Error, Result};

use crate::connectors::SINKS;

const ORIGIN: &str = "the sink's URL";

/// The sink's settings, laid over those that `by_type` has for its type. Errors do not quote the
/// URL, which may hold a password.
pub(super) fn parse(url: &str, by_type: &Node) -> Result<Node> {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or((url.trim(), ""));
    let kind = SINKS.iter().find(|kind| kind.name.eq_ignore_ascii_case(scheme)).ok_or_else(|| {
        Error::config(format!("there is no sink of the type \"{scheme:.20}\""))
            .with_remedy("write stdout, file:PATH or kafka://HOST:PORT")
    })?;
    let mut sink = by_type.get(kind.name).cloned().unwrap_or_default();
    *sink.entry("type") = Node::text(ORIGIN, kind.name);

    let mut place = rest.strip_prefix("//").unwrap_or(rest);
    if let Some(map) = kind.url_settings.1 {
        let (address, query) = place.split_once('?').unwrap_or((place, ""));
        if address.contains('@') {
            return Err(Error::config(format!("a {} URL takes no login before its host", kind.name))
                .with_remedy("give it in the query, or in the file's settings for the sink"));
        }
        place = address.trim_end_matches('/');
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            *sink.entry(map).entry(&name) = Node::text(ORIGIN, value);
        }
    }
    match kind.url_settings.0 {
        _ if place.is_empty() => {}
        Some(setting) => *sink.entry(setting) = Node::text(ORIGIN, place),
        None => return Err(Error::config(format!("the sink {} takes nothing after its name", kind.name))),
    }
    Ok(sink)
}
