//! Applies an `ALTER TABLE` as the server does: all clauses at once, by the old table's names.

use super::definition::{Column, Definition, Index, IndexKind, Kind, PRIMARY, same_name};
use crate::sql::{Alteration, NewColumn, NewIndex, Place};

/// A column of the new table.
struct Slot {
    column: Column,
    old_name: Option<String>,
}

fn is_among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same_name(other, name))
}

fn paired<'a, T>(pairs: &'a [(String, T)], name: &str) -> Option<&'a T> {
    pairs.iter().rfind(|(other, _)| same_name(other, name)).map(|(_, value)| value)
}

impl Definition {
    /// Fails, with the reason, if the statement cannot have run on this definition.
    pub fn altered(&self, alteration: &Alteration, database_charset: &str) -> Result<Self, String> {
        let or_default = |charset: &Option<String>| charset.as_deref().unwrap_or(database_charset).to_owned();
        let converts_to = alteration.converts_to.as_ref().map(or_default);
        let options = &alteration.options;
        let effective = self.effective_columns(alteration);
        let slots = self.slots(alteration, &effective)?;
        let mut table = Self {
            indexes: self.kept_indexes(alteration, &slots),
            columns: slots.into_iter().map(|slot| slot.column).collect(),
            charset: (options.charset.as_ref().map(or_default))
                .or(converts_to.clone())
                .unwrap_or_else(|| self.charset.clone()),
            engine: options.engine.clone().unwrap_or_else(|| self.engine.clone()),
            is_versioned: false,
        };
        table.settle_charsets(converts_to.as_deref());
        let has_versioning = table.columns.iter().any(|column| column.is_versioning);
        table.is_versioned =
            (self.is_versioned || options.is_versioned || has_versioning) && !alteration.drops_versioning;
        table.columns.iter_mut().for_each(|column| column.is_versioning = false);
        let old_names = self.indexes.iter().map(|index| index.name.clone());
        let mut names: Vec<_> = old_names
            .filter(|name| name == PRIMARY || !is_among(&alteration.dropped_indexes, name))
            .collect();
        for NewIndex { index, unless_exists } in &alteration.indexes {
            let name = index.wanted_name();
            if !(*unless_exists && is_among(&names, name)) {
                table.add_index(index.clone())?;
                names.push(name.to_owned());
            }
        }
        table.settle_indexes();
        Ok(table)
    }

    /// The new columns whose `IF [NOT] EXISTS` holds.
    fn effective_columns<'a>(&self, alteration: &'a Alteration) -> Vec<&'a NewColumn> {
        let mut effective: Vec<&NewColumn> = Vec::new();
        for new in &alteration.columns {
            let name = new.replaces.as_ref().unwrap_or(&new.column.name);
            let is_added = effective.iter().any(|earlier| same_name(&earlier.column.name, name));
            let exists = self.position(name).is_some() || is_added && new.replaces.is_none();
            if !new.is_conditional || exists == new.replaces.is_some() {
                effective.push(new);
            }
        }
        effective
    }

    fn slots(&self, alteration: &Alteration, new_columns: &[&NewColumn]) -> Result<Vec<Slot>, String> {
        let kept = self.columns.iter().filter(|column| !is_among(&alteration.dropped_columns, &column.name));
        let slot = |old: &Column| {
            let replaces_it =
                |new: &&&NewColumn| new.replaces.as_ref().is_some_and(|name| same_name(name, &old.name));
            let mut column = new_columns.iter().find(replaces_it).map_or(old, |new| &new.column).clone();
            if let Some(name) = paired(&alteration.renamed_columns, &old.name) {
                column.name.clone_from(name);
            }
            Slot { column, old_name: Some(old.name.clone()) }
        };
        let mut slots: Vec<Slot> = kept.map(slot).collect();
        let mut replaced = Vec::new();
        for new in new_columns {
            let (at, slot) = match &new.replaces {
                None => (slots.len(), Slot { column: new.column.clone(), old_name: None }),
                Some(name) => {
                    let was_named =
                        |slot: &Slot| slot.old_name.as_ref().is_some_and(|old| same_name(old, name));
                    // MariaDB also changes a column that the same statement adds, and puts it last.
                    let is_added = |slot: &Slot| {
                        slot.old_name.is_none() && same_name(&slot.column.name, &new.column.name)
                    };
                    let at = slots.iter().position(was_named).filter(|_| !is_among(&replaced, name));
                    replaced.push(name.clone());
                    let at = at.or_else(|| slots.iter().position(is_added));
                    let at = at.ok_or_else(|| missing(name))?;
                    let Slot { column, old_name } = slots.remove(at);
                    match old_name {
                        Some(_) => (at, Slot { column, old_name }),
                        None => (slots.len(), Slot { column: new.column.clone(), old_name }),
                    }
                }
            };
            let at = match &new.place {
                None => at,
                Some(Place::First) => 0,
                Some(Place::After(name)) => {
                    1 + slots
                        .iter()
                        .position(|slot| same_name(&slot.column.name, name))
                        .ok_or_else(|| missing(name))?
                }
            };
            slots.insert(at, slot);
        }
        for Slot { column, old_name } in &mut slots {
            if let Some(default) = paired(&alteration.defaults, old_name.as_ref().unwrap_or(&column.name)) {
                column.default.clone_from(default);
            }
        }
        let mut names: Vec<String> = slots.iter().map(|slot| slot.column.name.to_lowercase()).collect();
        names.sort();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("it would have the column {} twice", pair[0])),
            None => Ok(slots),
        }
    }

    fn kept_indexes(&self, alteration: &Alteration, slots: &[Slot]) -> Vec<Index> {
        let new_name = |name: &String| {
            let is_it = |slot: &&Slot| same_name(slot.old_name.as_ref().unwrap_or(&slot.column.name), name);
            slots.iter().find(is_it).map(|slot| slot.column.name.clone())
        };
        let renamed = |index: &Index| Index {
            name: paired(&alteration.renamed_indexes, &index.name).unwrap_or(&index.name).clone(),
            columns: index.columns.iter().filter_map(new_name).collect(),
            prefixed: index.prefixed.iter().filter_map(new_name).collect(),
            descending: index.descending.iter().filter_map(new_name).collect(),
            ..*index
        };
        let kept = self.indexes.iter().filter(|index| !is_among(&alteration.dropped_indexes, &index.name));
        kept.map(renamed).filter(|index| !index.columns.is_empty() || index.has_expression).collect()
    }

    fn settle_charsets(&mut self, converts_to: Option<&str>) {
        for ty in self.columns.iter_mut().map(|column| &mut column.ty) {
            if !ty.kind.has_charset() {
                ty.charset = None;
                continue;
            }
            let charset = ty.charset.get_or_insert_with(|| self.charset.clone());
            if let Some(converted) = converts_to.filter(|_| charset != super::BINARY) {
                converted.clone_into(charset);
            }
            if !ty.is_binary() {
                ty.labels.iter_mut().for_each(|label| label.truncate(label.trim_end_matches(' ').len()));
            }
        }
    }

    fn add_index(&mut self, mut index: Index) -> Result<(), String> {
        for name in &mut index.columns {
            match self.position(name) {
                Some(at) => name.clone_from(&self.columns[at].name),
                None if index.has_expression => {}
                None => return Err(missing(name)),
            }
        }
        let is_taken = |name: &str| self.indexes.iter().any(|other| same_name(&other.name, name));
        let stem = index.wanted_name();
        let mut numbered = (2..).map(|number| format!("{stem}_{number}"));
        let is_automatic = index.name.is_empty() && index.kind != IndexKind::Primary;
        index.name = match is_automatic && (is_taken(stem) || same_name(stem, PRIMARY)) {
            true => numbered.find(|name| !is_taken(name)).unwrap_or_default(),
            false => stem.to_owned(),
        };
        self.indexes.push(index);
        Ok(())
    }

    fn settle_indexes(&mut self) {
        let mut indexes = std::mem::take(&mut self.indexes);
        for index in indexes.iter().filter(|index| index.kind == IndexKind::Primary) {
            for column in self.columns.iter_mut().filter(|column| is_among(&index.columns, &column.name)) {
                column.is_nullable = false;
            }
        }
        // MariaDB makes a blob unique by its hash.
        let is_hashed = |index: &Index| {
            let is_blob =
                |at: usize| matches!(self.columns[at].ty.kind, Kind::Text | Kind::Point | Kind::Geometry);
            let whole = index.columns.iter().filter(|name| !is_among(&index.prefixed, name));
            whole.filter_map(|name| self.position(name)).any(is_blob)
        };
        indexes.sort_by_key(|index| match index.kind {
            IndexKind::Unique => {
                (index.kind, is_hashed(index), self.allows_null(index), !index.prefixed.is_empty())
            }
            other => (other, false, false, false),
        });
        self.indexes = indexes;
    }
}

impl Index {
    /// Its name, or the one that the server starts from.
    fn wanted_name(&self) -> &str {
        match self.columns.first() {
            _ if self.kind == IndexKind::Primary => PRIMARY,
            _ if !self.name.is_empty() => &self.name,
            Some(column) if !self.has_expression => column,
            _ => "functional_index",
        }
    }
}

fn missing(column: &str) -> String {
    format!("it names the column {column}, which the known schema lacks")
}
