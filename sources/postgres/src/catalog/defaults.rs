//! A column's default, from the expression that the catalog prints.

use logwake_core::{ColumnDefault, Type, Value, ValueReader};

use super::types::Resolved;

/// `None` for an expression that is neither a constant nor a function's result.
pub(super) fn parse(expression: &str, column: &Resolved) -> Option<ColumnDefault> {
    // Debezium's messages show none for `bytea`.
    if column.ty == Type::Bytes {
        return None;
    }
    if is_computed(expression) {
        return Some(ColumnDefault::Computed);
    }
    let text = match expression {
        "true" => "t".to_owned(),
        "false" => "f".to_owned(),
        number if number.starts_with(|first: char| first.is_ascii_digit()) => number.to_owned(),
        other => string_literal(other)?,
    };
    let value = match (column.reader.read(text.as_bytes()).ok()?, &column.ty) {
        (Value::Decimal(digits), Type::Decimal { scale: Some(scale @ 1..), .. }) => {
            let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
            Value::Decimal(format!("{whole}.{fraction:0<width$}", width = *scale as usize).into())
        }
        (value, _) => value.into_owned(),
    };
    Some(ColumnDefault::Constant(value))
}

fn is_computed(expression: &str) -> bool {
    let inner = expression.trim_start_matches('(');
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    inner.split_once('(').is_some_and(|(name, _)| is_name(name))
        || ["CURRENT_", "LOCALTIME"].iter().any(|keyword| inner.starts_with(keyword))
}

/// The text of `'it''s'::text`.
fn string_literal(expression: &str) -> Option<String> {
    let (quoted, cast) = expression.strip_prefix('\'')?.rsplit_once('\'')?;
    let is_one_literal =
        !quoted.replace("''", "").contains('\'') && (cast.is_empty() || cast.starts_with("::"));
    is_one_literal.then(|| quoted.replace("''", "'"))
}
