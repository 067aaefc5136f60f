//! A layout compiled into runs of constant bytes, with a writer for what varies between them.

use std::cell::RefCell;
use std::sync::Arc;

use logwake_core::{BadValue, Cell, Column, CopyMark, Error, Event, Result, Row, Transaction, Value};

use super::schema::{write_placeholder, write_schema};
use super::{JsonWriter, Options};
use crate::layout::{ColumnLeaf, Content, Fallback, Lack, Meta, Node, Side, TimeUnit};
use crate::representation::Representation;
use crate::schema::{Kind, Schema};

/// The messages of the current transaction so far.
#[derive(Default)]
pub(crate) struct Counts {
    pub total: u64,
    pub by_table: Vec<(String, u64)>,
    pub of_current_table: u64,
}

/// What a program writes from.
pub(crate) struct Input<'a> {
    pub event: &'a Event,
    pub transaction: &'a Arc<Transaction>,
    pub before: Option<Row<'a>>,
    pub after: Option<Row<'a>>,
    pub clock_nanos: i64,
    pub counts: &'a Counts,
}

pub(crate) struct Program {
    steps: Vec<Step>,
    /// The constant bytes after the last step.
    end: Vec<u8>,
    options: Options,
    /// A string is written as its own text.
    is_bare: bool,
}

struct Step {
    constant: Box<[u8]>,
    action: Action,
}

enum Action {
    Column(Box<ColumnWriter>),
    Meta(Meta),
    /// Inside a string, so without quotes.
    MetaText(Meta),
    Shared(Box<SharedSteps>),
    /// Ends an object whose last field may have been left out.
    DropComma,
}

/// Steps that write the same for a transaction's events at one reading of the clock, and so run once for them.
struct SharedSteps {
    steps: Vec<Step>,
    last: RefCell<Option<Written>>,
}

struct Written {
    transaction: Arc<Transaction>,
    clock_nanos: i64,
    json: Vec<u8>,
}

struct ColumnWriter {
    side: Side,
    column: Column,
    representation: Representation,
    if_null: Substitute,
    if_unknown: Substitute,
    if_unchanged: Substitute,
    if_invalid_date: Option<Substitute>,
    /// Where the field can be left out, it writes its own comma and this is its label's length.
    omitted_label: Option<usize>,
}

enum Substitute {
    Json(Box<[u8]>),
    Omit,
    Fail(Lack),
}

impl Program {
    pub fn compile(node: &Node, with_schema: bool, options: Options) -> Result<Self, BadValue> {
        let mut program = Self::empty(options);
        if with_schema {
            program.writer().raw(b"{\"schema\":");
            write_schema(&node.schema, None, &mut program.writer())?;
            program.writer().raw(b",\"payload\":");
        }
        program.add(node, 0)?;
        program.end.extend(with_schema.then_some(b'}'));
        Ok(program)
    }

    /// For a header: a string without its quotes, and anything else as JSON.
    pub fn compile_bare(node: &Node, options: Options) -> Result<Self, BadValue> {
        let mut program = Self::empty(options);
        match &node.content {
            Content::Constant(Value::Text(text)) => program.writer().raw(text.as_bytes()),
            Content::Joined(parts) => program.add_text(parts),
            Content::Meta(_) | Content::Column(_) if matches!(node.schema.kind, Kind::Text) => {
                program.add(node, 0)?;
                program.is_bare = true;
            }
            _ => program.add(node, 0)?,
        }
        Ok(program)
    }

    pub fn of_constant(output: Vec<u8>) -> Self {
        Self { end: output, ..Self::empty(Options::default()) }
    }

    fn empty(options: Options) -> Self {
        Self { steps: Vec::new(), end: Vec::new(), options, is_bare: false }
    }

    /// The output, if it is the same for every event.
    pub fn constant(&self) -> Option<&[u8]> {
        self.steps.is_empty().then_some(&self.end)
    }

    fn writer(&mut self) -> JsonWriter<'_> {
        JsonWriter::new(&mut self.end, self.options)
    }

    fn push(&mut self, action: Action) {
        let step = Step { constant: std::mem::take(&mut self.end).into(), action };
        let is_shared = matches!(
            step.action,
            Action::Meta(
                Meta::Clock(_) | Meta::CommitTime(_) | Meta::OfTransaction(_) | Meta::TransactionName
            ) | Action::MetaText(Meta::OfTransaction(_) | Meta::TransactionName)
        );
        match self.steps.last_mut() {
            _ if !is_shared => self.steps.push(step),
            Some(Step { action: Action::Shared(shared), .. }) => shared.steps.push(step),
            _ => {
                let shared = SharedSteps {
                    steps: vec![Step { constant: Box::default(), ..step }],
                    last: RefCell::default(),
                };
                self.steps.push(Step { constant: step.constant, action: Action::Shared(Box::new(shared)) });
            }
        }
    }

    fn add(&mut self, node: &Node, label_length: usize) -> Result<(), BadValue> {
        match &node.content {
            Content::Struct(fields) => self.add_struct(fields)?,
            Content::List(items) => {
                self.end.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    self.end.extend((index > 0).then_some(b','));
                    self.add(item, 0)?;
                }
                self.end.push(b']');
            }
            Content::Constant(value) => Representation::Plain.write(value, &mut self.writer())?,
            Content::Meta(meta) => self.push(Action::Meta(*meta)),
            Content::Joined(parts) => {
                self.end.push(b'"');
                self.add_text(parts);
                self.end.push(b'"');
            }
            Content::Column(leaf) => {
                let substitute = |fallback| self.substitute(fallback, leaf, &node.schema);
                let writer = ColumnWriter {
                    side: leaf.side,
                    column: leaf.column.clone(),
                    representation: leaf.representation.clone(),
                    if_null: substitute(&leaf.if_null)?,
                    if_unknown: substitute(&leaf.if_unknown)?,
                    if_unchanged: substitute(&leaf.if_unchanged)?,
                    if_invalid_date: leaf.if_invalid_date.as_ref().map(substitute).transpose()?,
                    omitted_label: may_be_omitted(node).then_some(label_length),
                };
                self.push(Action::Column(Box::new(writer)));
            }
        }
        Ok(())
    }

    fn add_struct(&mut self, fields: &[(String, Node)]) -> Result<(), BadValue> {
        self.end.push(b'{');
        for (name, node) in fields {
            let start = self.end.len();
            self.writer().text(name);
            self.end.push(b':');
            self.add(node, self.end.len() - start)?;
            self.end.extend((!may_be_omitted(node)).then_some(b','));
        }
        if self.end.is_empty() {
            self.push(Action::DropComma);
        } else {
            self.end.pop_if(|last| *last == b',');
        }
        self.end.push(b'}');
        Ok(())
    }

    fn add_text(&mut self, parts: &[Content]) {
        for part in parts {
            match part {
                Content::Constant(value) => write_as_text(value, &mut self.writer()),
                Content::Meta(meta) => self.push(Action::MetaText(*meta)),
                Content::Joined(parts) => self.add_text(parts),
                Content::Struct(_) | Content::List(_) | Content::Column(_) => {
                    unreachable!("only metadata is joined")
                }
            }
        }
    }

    fn substitute(
        &self,
        fallback: &Fallback,
        leaf: &ColumnLeaf,
        schema: &Schema,
    ) -> Result<Substitute, BadValue> {
        let mut json = Vec::new();
        let mut out = JsonWriter::new(&mut json, self.options);
        match fallback {
            Fallback::Value(value) => leaf.representation.write(value, &mut out)?,
            Fallback::Placeholder(mark) if matches!(leaf.representation, Representation::JsonText) => {
                let mark = String::from_utf8_lossy(mark).into_owned();
                leaf.representation.write(&Value::Map(vec![(mark.clone(), Some(mark))]), &mut out)?;
            }
            Fallback::Placeholder(mark) => write_placeholder(schema, mark, &mut out),
            Fallback::Omit => return Ok(Substitute::Omit),
            Fallback::Fail(lack) => return Ok(Substitute::Fail(*lack)),
        }
        Ok(Substitute::Json(json.into()))
    }

    /// Appends the JSON for one event.
    pub fn run(&self, input: &Input<'_>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        run_steps(&self.steps, input, self.options, &mut JsonWriter::new(out, self.options))?;
        out.extend_from_slice(&self.end);
        if self.is_bare
            && let Ok(text) = serde_json::from_slice::<String>(&out[start..])
        {
            out.splice(start.., text.into_bytes());
        }
        Ok(())
    }
}

fn run_steps(steps: &[Step], input: &Input<'_>, options: Options, out: &mut JsonWriter<'_>) -> Result<()> {
    for step in steps {
        out.raw(&step.constant);
        match &step.action {
            Action::Column(writer) => writer.write(input, out)?,
            Action::Shared(shared) => shared.write(input, options, out)?,
            Action::Meta(meta) => write_meta(*meta, input, out),
            Action::MetaText(Meta::TransactionName) => out.text_content(&input.transaction.id),
            Action::MetaText(Meta::OfTransaction(index)) => {
                write_as_text(&input.transaction.facts[*index], out)
            }
            Action::MetaText(number) => write_meta(*number, input, out),
            Action::DropComma => drop(out.buffer().pop_if(|last| *last == b',')),
        }
    }
    Ok(())
}

impl SharedSteps {
    #[inline]
    fn write(&self, input: &Input<'_>, options: Options, out: &mut JsonWriter<'_>) -> Result<()> {
        let mut last = self.last.borrow_mut();
        let is_current = |last: &&Written| {
            Arc::ptr_eq(&last.transaction, input.transaction) && last.clock_nanos == input.clock_nanos
        };
        if let Some(last) = last.as_ref().filter(is_current) {
            out.raw(&last.json);
            return Ok(());
        }
        let mut json = last.take().map(|last| last.json).unwrap_or_default();
        json.clear();
        run_steps(&self.steps, input, options, &mut JsonWriter::new(&mut json, options))?;
        out.raw(&json);
        *last =
            Some(Written { transaction: input.transaction.clone(), clock_nanos: input.clock_nanos, json });
        Ok(())
    }
}

fn may_be_omitted(node: &Node) -> bool {
    let Content::Column(leaf) = &node.content else { return false };
    [&leaf.if_unknown, &leaf.if_unchanged].into_iter().any(|fallback| matches!(fallback, Fallback::Omit))
}

impl ColumnWriter {
    #[inline]
    fn write(&self, input: &Input<'_>, out: &mut JsonWriter<'_>) -> Result<()> {
        let row = if self.side == Side::After { &input.after } else { &input.before };
        let substitute = match row.map_or(Cell::Unknown, |row| row.cell(self.column.cell)) {
            Cell::Value(wire) => {
                let named = |bad: BadValue| bad.in_column(&self.column.name);
                // By reference: moving a value that was just written stalls the processor.
                match &self.column.read(wire) {
                    Ok(Value::InvalidDate(_)) if self.if_invalid_date.is_some() => {
                        self.if_invalid_date.as_ref()
                    }
                    Ok(value) => self.representation.write(value, out).map(|()| None).map_err(named)?,
                    Err(bad) => return Err(named(*bad)),
                }
            }
            Cell::Null => Some(&self.if_null),
            Cell::Unknown => Some(&self.if_unknown),
            Cell::Unchanged => Some(&self.if_unchanged),
        };
        match substitute {
            None => {}
            Some(Substitute::Json(json)) => out.raw(json),
            Some(Substitute::Omit) => {
                let buffer = out.buffer();
                buffer.truncate(buffer.len() - self.omitted_label.unwrap_or(0));
                return Ok(());
            }
            Some(Substitute::Fail(lack)) => return Err(self.missing(*lack)),
        }
        if self.omitted_label.is_some() {
            out.buffer().push(b',');
        }
        Ok(())
    }

    #[cold]
    fn missing(&self, lack: Lack) -> Error {
        let name = &self.column.name;
        match lack {
            Lack::Key => Error::stop(format!("the log does not hold the key column {name} of a changed row"))
                .with_remedy("run without the custom key until past this change; to keep that key, the source must log whole old rows"),
            Lack::NewValue => Error::stop(format!(
                "the log does not hold the column {name} of a new row, and these messages cannot leave a field out"
            ))
            .with_remedy("have the source log whole rows (binlog_row_image = FULL in every session), then start with a new data directory"),
        }
    }
}

fn write_as_text(value: &Value<'_>, out: &mut JsonWriter<'_>) {
    match value {
        Value::Text(text) => out.text_content(text),
        Value::Int(number) => out.integer(*number),
        _ => out.null(),
    }
}

#[inline]
fn write_meta(meta: Meta, input: &Input<'_>, out: &mut JsonWriter<'_>) {
    let in_unit = |nanos: i64, unit| match unit {
        TimeUnit::Millis => nanos / 1_000_000,
        TimeUnit::Micros => nanos / 1000,
        TimeUnit::Nanos => nanos,
    };
    let number = match meta {
        Meta::Clock(unit) => in_unit(input.clock_nanos, unit),
        Meta::CommitTime(unit) => in_unit(input.transaction.time.saturating_mul(1000), unit),
        Meta::Position => input.event.position.cast_signed(),
        Meta::Row => input.event.row.into(),
        Meta::Ordinal => input.event.ordinal.cast_signed(),
        Meta::MessageCount => input.counts.total.cast_signed(),
        Meta::TableMessageCount => input.counts.of_current_table.cast_signed(),
        Meta::TransactionName => return out.text(&input.transaction.id),
        Meta::OfTransaction(index) => match &input.transaction.facts[index] {
            Value::Int(number) => *number,
            Value::Text(text) => return out.text(text),
            _ => return out.null(),
        },
        Meta::LastCopyMark => {
            return out.text(if input.event.copy_mark == CopyMark::Last { "last" } else { "true" });
        }
        Meta::CopyMark => {
            return out.raw(match input.event.copy_mark {
                CopyMark::NotCopied => b"\"false\"",
                CopyMark::First => b"\"first\"",
                CopyMark::FirstOfTable => b"\"first_in_data_collection\"",
                CopyMark::Middle => b"\"true\"",
                CopyMark::LastOfTable => b"\"last_in_data_collection\"",
                CopyMark::Last => b"\"last\"",
            });
        }
        Meta::MessageCountsByTable => {
            let mut list = out.list();
            for (table, count) in &input.counts.by_table {
                let mut object = list.item().object();
                object.field("data_collection").text(table);
                object.field("event_count").integer(count.cast_signed());
            }
            return;
        }
    };
    out.integer(number);
}
