//! Applies the edits of `binlog_row_value_options=PARTIAL_JSON` to the old document.

use super::json::{Binary, MAX_DEPTH, write_text};
use crate::binlog::Cursor;

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// A document, opened only along the paths that are edited. An array's keys are empty.
enum Node<'a> {
    Closed(Binary<'a>),
    Open { is_object: bool, members: Vec<(Vec<u8>, Node<'a>)> },
}

enum Step {
    Key(Vec<u8>),
    Index(usize),
    FromEnd(usize),
}

/// Appends the text of `old` after `edits`. `None` if they are malformed or do not fit it.
pub(crate) fn write<'a>(old: &'a [u8], edits: &'a [u8], out: &mut Vec<u8>) -> Option<()> {
    let (mut root, mut edits) = (Node::Closed(Binary::of(old)), Cursor::new(edits));
    while !edits.is_done() {
        let (operation, path) = (edits.u8().ok()?, steps(str::from_utf8(edits.counted().ok()?).ok()?)?);
        let value = if operation == REMOVE { None } else { Some(Binary::of(edits.counted().ok()?)) };
        root.edit(&path, operation, value.map(Node::Closed))?;
    }
    root.write(out)
}

fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && steps.len() < MAX_DEPTH {
        let (step, length) = if rest.starts_with(".\"") {
            let mut keys = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            (Step::Key(keys.next()?.ok()?.into()), 1 + keys.byte_offset())
        } else if let Some(after) = rest.strip_prefix('.') {
            let key = after.split(['.', '[']).next()?;
            (Step::Key(key.into()), 1 + key.len())
        } else {
            let (index, _) = rest.strip_prefix('[')?.split_once(']')?;
            let step = match index.strip_prefix("last") {
                None => Step::Index(index.parse().ok()?),
                Some("") => Step::FromEnd(0),
                Some(back) => Step::FromEnd(back.strip_prefix('-')?.parse().ok()?),
            };
            (step, index.len() + 2)
        };
        steps.push(step);
        rest = &rest[length..];
    }
    rest.is_empty().then_some(steps)
}

impl Node<'_> {
    fn edit(&mut self, path: &[Step], operation: u8, value: Option<Self>) -> Option<()> {
        let Some((step, rest)) = path.split_first() else {
            return value.filter(|_| operation == REPLACE).map(|value| *self = value);
        };
        self.open()?;
        let (members, found) = match (&mut *self, step) {
            // Keys are sorted by length first.
            (Self::Open { is_object: true, members }, Step::Key(key)) => {
                let found =
                    members.binary_search_by(|(other, _)| (other.len(), other).cmp(&(key.len(), key)));
                (members, found)
            }
            (Self::Open { is_object: false, members }, Step::Index(index)) => {
                let found = if *index < members.len() { Ok(*index) } else { Err(members.len()) };
                (members, found)
            }
            (Self::Open { is_object: false, members }, Step::FromEnd(back)) => {
                let found = members.len().checked_sub(back.saturating_add(1)).ok_or(0);
                (members, found)
            }
            // To a path, any other value is an array of itself.
            (_, Step::Index(0) | Step::FromEnd(0)) => return self.edit(rest, operation, value),
            _ => return None,
        };
        match (operation, step, found) {
            (_, _, Ok(at)) if operation == REPLACE || !rest.is_empty() => {
                members[at].1.edit(rest, operation, value)?
            }
            _ if !rest.is_empty() => return None,
            (REMOVE, _, Ok(at)) => drop(members.remove(at)),
            (INSERT, Step::Key(key), Err(at)) => members.insert(at, (key.clone(), value?)),
            (INSERT, Step::Index(_) | Step::FromEnd(_), Ok(at) | Err(at)) => {
                members.insert(at, (Vec::new(), value?))
            }
            _ => return None,
        }
        Some(())
    }

    fn open(&mut self) -> Option<()> {
        if let Self::Closed(binary) = *self
            && let Some(container) = binary.container()
        {
            let key = |index| if container.is_object { container.key(index) } else { Some(&[][..]) };
            let member = |index| Some((key(index)?.to_vec(), Self::Closed(container.value(index)?)));
            let members = (0..container.count).map(member).collect::<Option<_>>()?;
            *self = Self::Open { is_object: container.is_object, members };
        }
        Some(())
    }

    fn write(&self, out: &mut Vec<u8>) -> Option<()> {
        let (is_object, members) = match self {
            Self::Closed(binary) => return binary.write(out),
            Self::Open { is_object, members } => (*is_object, members),
        };
        out.push(if is_object { b'{' } else { b'[' });
        for (index, (key, value)) in members.iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            if is_object {
                write_text(key, out);
                out.push(b':');
            }
            value.write(out)?;
        }
        out.push(if is_object { b'}' } else { b']' });
        Some(())
    }
}
