//! The decoder against a model of the server: random histories, cut and spoilt at random.

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use logwake_core::{Batch, Cell, EventKind, Result, Selection};

use super::decoder::{Decoder, Need};
use super::frames::Frames;
use super::large::next_spooled;
use super::offline::relation_without_catalog;
use crate::connect::split_frames;
use crate::position::{Lsn, Position};

/// A row as a sink gets it: its id, and its one value.
type Delivered = (String, String);

struct Committed {
    xid: u32,
    commit: u64,
    rows: Vec<String>,
}

fn history(random: &mut Rng) -> Vec<Committed> {
    let transaction = |xid: u32| Committed {
        xid,
        commit: u64::from(xid) * 10,
        rows: (0..random.usize(1..8)).map(|row| format!("{xid}-{row}")).collect(),
    };
    (1..12).map(transaction).collect()
}

/// What a server sends from `start` on. It may send any transaction in segments, among changes
/// that are rolled back.
fn sent_from(start: Lsn, history: &[Committed], random: &mut Rng) -> Bytes {
    let mut frames = Frames::default();
    frames.relation(&[("value", 25, -1)]);
    let segment = |frames: &mut Frames, (xid, subtransaction): (u32, u32), is_first: bool, row: &str| {
        frames.message(b'S', &[&xid.to_be_bytes(), &[is_first.into()]]);
        frames.segment_xid = Some(subtransaction);
        frames.insert(&[row]);
        frames.segment_xid = None;
        frames.message(b'E', &[]);
    };
    let abort =
        |frames: &mut Frames, ids: [u32; 2]| frames.message(b'A', &[&ids.map(u32::to_be_bytes).concat()]);
    for Committed { xid, commit, rows } in history.iter().filter(|committed| committed.commit >= start.0) {
        let (other, savepoint) = (xid + 1000, xid + 2000);
        if random.bool() {
            segment(&mut frames, (other, other), true, "rolled back");
        }
        let is_large = random.bool();
        if !is_large {
            frames.begin(*xid, *commit);
        }
        for (index, row) in rows.iter().enumerate() {
            match is_large {
                true => segment(&mut frames, (*xid, *xid), index == 0, row),
                false => frames.insert(&[row]),
            }
            if is_large && random.bool() {
                segment(&mut frames, (*xid, savepoint), false, "rolled back");
            }
            if random.bool() {
                frames.keepalive(commit - 1);
            }
        }
        if is_large {
            abort(&mut frames, [*xid, savepoint]);
        }
        frames.commit(is_large.then_some(*xid), *commit);
        // Perhaps of a transaction that was never sent, as version 18 does.
        abort(&mut frames, [other, other]);
        frames.keepalive(commit + random.u64(1..=10));
    }
    frames.take()
}

/// The rows delivered so far, and each position that could have been stored with their number.
#[derive(Default)]
struct Sink {
    rows: Vec<Delivered>,
    checkpoints: Vec<(Position, usize)>,
}

impl Sink {
    fn read(start: Position, bytes: &[u8], random: &mut Rng) -> Result<Self> {
        let mut decoder = Decoder::new(start, Selection::default(), std::env::temp_dir());
        let (mut sink, mut buffer) = (Self::default(), BytesMut::new());
        for piece in bytes.chunks(random.usize(1..200)) {
            buffer.extend_from_slice(piece);
            sink.decode(&mut decoder, split_frames(&mut buffer)?)?;
        }
        Ok(sink)
    }

    fn decode(&mut self, decoder: &mut Decoder, frames: Bytes) -> Result<()> {
        let mut at = 0;
        loop {
            let mut batch = Batch::new(frames.clone());
            let need = decoder.decode(&mut batch, &mut at)?;
            for event in batch.events.iter().filter(|event| !event.delivered) {
                if let (EventKind::Change { .. }, Some(row)) = (event.kind, event.after)
                    && let Cell::Value(value) = batch.row(row).cell(0)
                {
                    let id = format!("{}:{}", batch.transaction(event).id, event.ordinal);
                    self.rows.push((id, String::from_utf8_lossy(value).into_owned()));
                }
            }
            self.checkpoints.push((decoder.position(), self.rows.len()));
            match need {
                None => return Ok(()),
                Some(Need::Describe(wire)) => decoder.define(wire.oid, Some(relation_without_catalog(wire))),
                Some(Need::Replay(mut spool, commit)) => {
                    let mut buffer = BytesMut::new();
                    while let Some(frames) = next_spooled(&mut spool, &mut buffer)? {
                        self.decode(decoder, frames)?;
                    }
                    decoder.end_replay(commit, &mut batch)?;
                }
                Some(_) => {}
            }
        }
    }
}

#[test]
fn restarts_at_any_checkpoint_deliver_each_committed_row_once_under_one_id() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let history = history(&mut random);
        let with_ids = |Committed { commit, rows, .. }: &Committed| -> Vec<Delivered> {
            rows.iter()
                .zip(1..)
                .map(|(row, ordinal)| (format!("{}:{ordinal}", Lsn(*commit)), row.clone()))
                .collect()
        };
        let (mut position, mut delivered) = (Position::default(), Vec::new());
        for restarts_left in (0..4).rev() {
            let sink =
                Sink::read(position, &sent_from(position.lsn, &history, &mut random), &mut random).unwrap();
            let last = sink.checkpoints.len() - 1;
            let rows;
            (position, rows) =
                sink.checkpoints[if restarts_left == 0 { last } else { random.usize(..=last / 2) }];
            delivered.extend_from_slice(&sink.rows[..rows]);
        }
        assert_eq!(delivered, history.iter().flat_map(with_ids).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn spoilt_frames_are_read_or_refused_but_never_panic() {
    let mut random = Rng::with_seed(9);
    let spoilt = |_: &u32| {
        let mut bytes = sent_from(Lsn(80), &history(&mut random), &mut random).to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b"\0\x01\xffBCRIUDTMOSEAcKNnut").unwrap();
        }
        Sink::read(Position::default(), &bytes, &mut random).is_err()
    };
    // Most bytes of these frames are positions, clocks and values, where anything is well-formed.
    let refused = (0..3000).filter(spoilt).count();
    assert!(refused > 500, "only {refused} were refused");
}

#[test]
fn an_unknown_message_stops_the_stream() {
    let mut frames = Frames::default();
    frames.message(b'Z', &[]);
    let error = Sink::read(Position::default(), &frames.take(), &mut Rng::with_seed(0)).err().unwrap();
    assert!(error.cause().contains("unknown kind 'Z'"), "{error}");
}
