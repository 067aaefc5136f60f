//! Decoding pgoutput and encoding messages, in rows a second and allocations a row.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::alloc::System;
use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use logwake_core::config::{Findings, Node, Section};
use logwake_core::{HeaderForm, Messages, Plan};
use logwake_postgres::{Frames, OfflineDecoder};
use logwake_transforms::{Format, MessagePlan};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TRANSACTIONS: u32 = 10;
const ROWS: u32 = TRANSACTIONS * 100;

/// Names, types and modifiers: bigint, two ints, numeric(12,2), float8, three texts, bool,
/// timestamp, timestamptz and jsonb.
const COLUMNS: [(&str, u32, i32); 12] = [
    ("id", 20, -1),
    ("customer_id", 23, -1),
    ("quantity", 23, -1),
    ("total", 1700, (12 << 16 | 2) + 4),
    ("discount", 701, -1),
    ("status", 25, -1),
    ("email", 25, -1),
    ("address", 25, -1),
    ("paid", 16, -1),
    ("created_at", 1114, -1),
    ("updated_at", 1184, -1),
    ("attributes", 3802, -1),
];

/// A decoder that knows the table, and the frames of its inserts.
fn workload() -> (OfflineDecoder, Bytes) {
    let (mut decoder, mut frames) = (OfflineDecoder::default(), Frames::default());
    frames.relation(&COLUMNS);
    decoder.decode(frames.take()).unwrap();
    for xid in 1..=TRANSACTIONS {
        frames.begin(xid, xid.into());
        for id in (0..ROWS / TRANSACTIONS).map(|row| xid * 100_000 + row) {
            let row = format!(
                "{id}|{}|3|{}.25|0.15|new|buyer{id}@example.com|12 Rue de l'Église, 75015 Paris|t|\
                 2025-03-04 05:06:07.089|2025-03-04 05:06:07.123456+00|{{\"gift\": true, \"tags\": [\"a\"]}}",
                id % 977,
                id % 1000
            );
            frames.insert(&row.split('|').collect::<Vec<_>>());
        }
        frames.commit(None, xid.into());
    }
    (decoder, frames.take())
}

fn measure(criterion: &mut Criterion, name: &str, mut work: impl FnMut()) {
    // The first pass compiles programs and grows buffers.
    work();
    let region = Region::new(ALLOCATOR);
    work();
    let counted = region.change();
    println!(
        "{name}: {:.3} allocations a row",
        (counted.allocations + counted.reallocations) as f64 / f64::from(ROWS)
    );
    let mut group = criterion.benchmark_group("rows");
    group
        .throughput(Throughput::Elements(ROWS.into()))
        .bench_function(name, |bencher| bencher.iter(&mut work));
}

fn decode(criterion: &mut Criterion) {
    let (mut decoder, frames) = workload();
    measure(criterion, "decode", || drop(black_box(decoder.decode(frames.clone()).unwrap())));
}

fn encode(criterion: &mut Criterion) {
    let (mut decoder, frames) = workload();
    let batch = decoder.decode(frames).unwrap();
    for (name, style, schemas) in [
        ("encode native", "native", "false"),
        ("encode debezium", "debezium", "false"),
        ("encode debezium with schemas", "debezium", "true"),
    ] {
        let mut tree = Node::default();
        for (path, value) in
            [("format.style", style), ("format.key.schema", schemas), ("format.value.schema", schemas)]
        {
            *tree.at(path) = Node::text("", value);
        }
        let format = Format::read(&Section::root(&tree, &Findings::default()), "shop");
        let mut encoder =
            MessagePlan::new(format, OfflineDecoder::provenance("shop"), HeaderForm::Configured).encoder();
        let mut messages = Messages::default();
        measure(criterion, name, || {
            let mut next = 0;
            while next < batch.events.len() {
                messages.clear();
                next = encoder.encode(&batch, next, black_box(&mut messages)).unwrap();
            }
        });
    }
}

criterion_group!(benches, decode, encode);
criterion_main!(benches);
