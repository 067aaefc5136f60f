//! The `transforms` of a pipeline: steps that edit a table's columns before any sink sees them.

mod edits;
mod fields;
mod findings;

use std::sync::Arc;

use logwake_core::config::Section;
use logwake_core::{
    Column, Error, Finding, Patterns, Result, Table, TableName, TableStep, TextKind, Type, ValueEdit,
};

use self::edits::{Algorithm, Hash, Mask, Truncate};

const MAX_LENGTH: usize = 1 << 20;

enum Step {
    Keep(Patterns),
    Drop {
        columns: Patterns,
        strict: bool,
    },
    /// Fields of documents, each with its new name.
    Rename(Vec<(String, String)>),
    Edit {
        columns: Patterns,
        edit: Edit,
        strict: bool,
    },
    Key {
        tables: Patterns,
        columns: Vec<Patterns>,
        strict: bool,
    },
    /// Writes each column's declared type into its schema.
    DescribeTypes {
        columns: Patterns,
        types: Patterns,
    },
}

enum Edit {
    Mask { length: usize },
    Truncate { length: usize },
    Hash(Hash),
}

/// Reads the pipeline's list of steps.
pub fn read(pipeline: &Section<'_>) -> Vec<Box<dyn TableStep>> {
    let mut steps: Vec<Box<dyn TableStep>> = Vec::new();
    for entry in pipeline.sections("transforms") {
        for name in ["keep", "drop", "rename", "mask", "truncate", "hash", "key", "describe_types"] {
            if entry.has(name) {
                steps.push(Box::new(read_step(name, &entry.section(name))));
            } else if entry.keys().any(|key| key.eq_ignore_ascii_case(name)) {
                entry.refuse(name, "needs its settings, such as columns");
            }
        }
    }
    steps
}

fn read_step(name: &str, step: &Section<'_>) -> Step {
    let required = |key| {
        if step.list(key).is_empty() {
            step.refuse(key, "is required");
        }
        step.patterns(key)
    };
    let strict = || !step.flag("debezium_rules").unwrap_or(false);
    let edit = |edit| Step::Edit { columns: required("columns"), edit, strict: strict() };
    match name {
        "keep" => Step::Keep(required("columns")),
        "drop" => Step::Drop { columns: required("columns"), strict: strict() },
        "rename" => {
            if !step.has("columns") {
                step.refuse("columns", "is required");
            }
            let columns = step.section("columns");
            let rename = |entry| {
                let name = columns.required(entry)?.trim().to_owned();
                if name.is_empty() || name.contains(['.', '\0']) {
                    columns.refuse(entry, "must be a name without a dot");
                }
                Some((entry.to_owned(), name))
            };
            Step::Rename(columns.keys().filter_map(rename).collect())
        }
        "mask" => edit(Edit::Mask { length: step.number("length", 0..=MAX_LENGTH).unwrap_or(8) }),
        "truncate" => {
            step.required("length");
            edit(Edit::Truncate { length: step.number("length", 0..=usize::MAX >> 1).unwrap_or(0) })
        }
        "hash" => edit(Edit::Hash(Hash {
            algorithm: step.choice("algorithm", Algorithm::NAMES).unwrap_or(Algorithm::Sha256),
            salt: step.required("salt").unwrap_or_default(),
            java_serialized: step.flag("java_serialized").unwrap_or(false),
            length: None,
        })),
        "key" => {
            required("columns");
            let each = step.list("columns").into_iter().filter_map(|column| Patterns::new([column]).ok());
            Step::Key { tables: required("tables"), columns: each.collect(), strict: strict() }
        }
        _ => Step::DescribeTypes { columns: step.patterns("columns"), types: step.patterns("types") },
    }
}

impl TableStep for Step {
    fn apply(&self, mut table: Table) -> Result<Table> {
        if table.as_collection().is_some() {
            return self.apply_to_documents(table);
        }
        let name = table.name.clone();
        match self {
            Self::Rename(_) => return Err(Error::stop("only the fields of documents can be renamed")),
            Self::Keep(columns) | Self::Drop { columns, .. } => {
                let mut kept = Vec::new();
                for column in table.columns {
                    if selects(columns, &name, &column.name)? == matches!(self, Self::Keep(_)) {
                        kept.push(column);
                    }
                }
                table.columns = kept;
            }
            Self::Edit { columns, edit, strict } => {
                for column in &mut table.columns {
                    if selects(columns, &name, &column.name)? {
                        edit.apply(column, *strict)?;
                    }
                }
                for column in table.key.iter_mut().chain(table.identity.iter_mut().flatten()) {
                    if *strict && selects(columns, &name, &column.name)? {
                        edit.apply_to_key(column)?;
                    }
                }
            }
            Self::Key { tables, columns, .. } if tables.matches(&name.to_string())? => {
                table.key = key_of(&table, columns)?;
                table.identity = None;
            }
            Self::Key { .. } => {}
            Self::DescribeTypes { columns, types } => {
                for column in table.columns.iter_mut().filter(|column| column.annotations.is_empty()) {
                    if selects(columns, &name, &column.name)? || selects(types, &name, &column.declared.name)?
                    {
                        describe_type(column);
                    }
                }
            }
        }
        Ok(table)
    }

    fn findings(&self, tables: &[Arc<Table>]) -> Vec<Finding> {
        let has_documents = tables.iter().any(|table| table.as_collection().is_some());
        match self {
            Self::Drop { columns, strict } if has_documents => {
                findings::without_collection(columns.entries(), tables, *strict)
            }
            Self::Rename(names) => {
                findings::without_collection(names.iter().map(|(entry, _)| entry.as_str()), tables, false)
            }
            _ if has_documents => Vec::new(),
            Self::Keep(columns) | Self::Drop { columns, .. } | Self::Edit { columns, .. } => {
                findings::unmatched(columns, tables)
            }
            Self::Key { strict, .. } => {
                let rekeyed =
                    tables.iter().filter_map(|table| Some((table, self.apply(Table::clone(table)).ok()?)));
                rekeyed
                    .filter_map(|(table, rekeyed)| findings::unlogged_key(table, &rekeyed, *strict))
                    .collect()
            }
            Self::DescribeTypes { .. } => Vec::new(),
        }
    }
}

impl Step {
    fn apply_to_documents(&self, mut table: Table) -> Result<Table> {
        match self {
            Self::Drop { columns, .. } => {
                columns.entries().try_for_each(|entry| fields::edit(&mut table, entry, None))?
            }
            Self::Rename(names) => {
                names.iter().try_for_each(|(entry, name)| fields::edit(&mut table, entry, Some(name)))?
            }
            _ => {
                return Err(Error::stop("its documents take only the steps drop and rename").with_remedy(
                    "remove the others; in a Debezium config, the settings for columns and keys",
                ));
            }
        }
        Ok(table)
    }
}

fn selects(patterns: &Patterns, table: &TableName, part: &str) -> Result<bool> {
    patterns.matches(&format!("{table}.{part}"))
}

fn key_of(table: &Table, wanted: &[Patterns]) -> Result<Vec<Column>> {
    let mut key: Vec<Column> = Vec::new();
    for (index, patterns) in wanted.iter().enumerate() {
        let mut is_found = false;
        for column in &table.columns {
            if patterns.matches(&column.name)? {
                is_found = true;
                if key.iter().all(|known| known.name != column.name) {
                    key.push(column.clone());
                }
            }
        }
        if !is_found {
            return Err(Error::stop(format!(
                "entry {} of its custom key matches none of its columns",
                index + 1
            ))
            .with_remedy("correct the key step (message.key.columns)"));
        }
    }
    Ok(key)
}

fn describe_type(column: &mut Column) {
    let declared = &column.declared;
    let facts = [
        ("type", Some(declared.name.to_uppercase())),
        ("length", declared.length.map(|length| length.to_string())),
        ("scale", declared.scale.map(|scale| scale.to_string())),
        ("name", Some(column.name.clone())),
    ];
    let annotation =
        |(name, value): (&str, Option<String>)| Some((format!("__debezium.source.column.{name}"), value?));
    column.annotations.extend(facts.into_iter().filter_map(annotation));
}

impl Edit {
    /// Without `strict` these are Debezium's rules: a column takes its first edit only, and one that
    /// holds no text is left alone.
    fn apply(&self, column: &mut Column, strict: bool) -> Result<()> {
        if column.edit.is_some() {
            let twice = Error::stop(format!("column {} is in two mask, hash or truncate steps", column.name));
            return if strict { Err(twice.with_remedy("keep one of them")) } else { Ok(()) };
        }
        let length = match &column.ty {
            Type::Text(TextKind::Characters { length }) => length.map(|length| length as usize),
            _ => None,
        };
        let is_text = matches!(
            column.ty,
            Type::Text(TextKind::Characters { .. } | TextKind::Enum(_) | TextKind::Set(_))
        );
        let (edit, annotation): (Arc<dyn ValueEdit>, _) = match self {
            Self::Truncate { length: wanted } if length.is_some_and(|length| length <= *wanted) => {
                return Ok(());
            }
            Self::Truncate { length } => {
                (Arc::new(Truncate(*length)), ("truncateLength", length.to_string()))
            }
            _ if !is_text && !strict => return Ok(()),
            Self::Mask { length } => (Arc::new(Mask("*".repeat(*length))), ("masked", "true".to_owned())),
            Self::Hash(_)
                if !matches!(
                    column.ty,
                    Type::Text(_) | Type::Flag | Type::Int16 | Type::Int32 | Type::Int64 | Type::UInt64
                ) =>
            {
                return Err(Error::stop(format!(
                    "column {} cannot be hashed, as it is no text or integer",
                    column.name
                ))
                .with_remedy("mask or drop it instead"));
            }
            Self::Hash(hash) => {
                let length = length.filter(|_| !strict);
                (Arc::new(Hash { length, ..hash.clone() }), ("masked", "true".to_owned()))
            }
        };
        if strict && !matches!(self, Self::Truncate { .. }) {
            column.ty = Type::Text(TextKind::Characters { length: None });
            column.default = None;
        }
        column.edit = Some(edit);
        column.annotations.push((annotation.0.to_owned(), annotation.1));
        Ok(())
    }

    /// A hashed key still tells rows apart. A masked or cut one would merge them.
    fn apply_to_key(&self, column: &mut Column) -> Result<()> {
        match self {
            Self::Hash(_) => self.apply(column, true),
            _ => Err(Error::stop(format!(
                "column {} is part of the key, so it cannot be masked or cut",
                column.name
            ))
            .with_remedy("hash it instead, or set debezium_rules: true to leave it readable in keys")),
        }
    }
}
