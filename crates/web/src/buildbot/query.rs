//! Buildbot's query parameters: filters, `field`, `order`, `limit`, `offset` and `property`.

use std::cmp::Ordering;

use serde_json::Value;
use whobroke_store::{Comparison, Filter, Selection};

use crate::problem::{Problem, Result};

/// A longer list must be paged.
pub(super) const MAX_ITEMS: u64 = 10_000;
const MAX_PARAMETERS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    Number,
    Flag,
    Text,
    /// A list of strings.
    Texts,
    /// It can be selected, but not compared.
    Other,
}

pub(super) type Fields = &'static [(&'static str, Type)];

#[derive(Default)]
pub(super) struct Query {
    filters: Vec<(&'static str, Type, Comparison, Vec<Value>)>,
    fields: Vec<&'static str>,
    order: Vec<(&'static str, bool)>,
    pub limit: Option<u64>,
    pub offset: u64,
    pub properties: Vec<String>,
}

fn comparison(name: &str) -> Option<Comparison> {
    Some(match name {
        "eq" | "in" => Comparison::Equal,
        "ne" | "notin" => Comparison::Unequal,
        "lt" => Comparison::Less,
        "le" => Comparison::AtMost,
        "gt" => Comparison::Greater,
        "ge" => Comparison::AtLeast,
        "contains" => Comparison::Contains,
        _ => return None,
    })
}

fn typed(text: &str, kind: Type, comparison: Comparison) -> Option<Value> {
    match (kind, comparison == Comparison::Contains) {
        (Type::Number, false) => text.parse::<i64>().ok().map(Value::from),
        (Type::Flag, false) => match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true.into()),
            "false" | "no" | "off" | "0" => Some(false.into()),
            _ => None,
        },
        (Type::Text, _) | (Type::Texts, true) => Some(text.into()),
        _ => None,
    }
}

/// Nulls come first.
fn compare(one: &Value, other: &Value) -> Ordering {
    (one.as_i64(), one.as_bool(), one.as_str()).cmp(&(other.as_i64(), other.as_bool(), other.as_str()))
}

impl Query {
    pub fn parse(text: &str, fields: Fields) -> Result<Self> {
        let find = |name: &str| fields.iter().copied().find(|(known, _)| *known == name);
        let field =
            |name: &str| find(name).ok_or_else(|| Problem::invalid(format!("no such field '{name}'")));
        let mut query = Self::default();
        for (count, (key, value)) in url::form_urlencoded::parse(text.as_bytes()).enumerate() {
            if count == MAX_PARAMETERS {
                return Err(Problem::invalid(format!("more than {MAX_PARAMETERS} query parameters")));
            }
            let number = || {
                value.parse::<u32>().map(u64::from).map_err(|_| Problem::invalid(format!("invalid {key}")))
            };
            match &*key {
                "limit" => query.limit = Some(number()?),
                "offset" => query.offset = number()?,
                "property" => query.properties.push(value.into_owned()),
                "field" => query.fields.push(field(&value)?.0),
                "order" => query
                    .order
                    .push((field(value.strip_prefix('-').unwrap_or(&value))?.0, value.starts_with('-'))),
                _ => {
                    let (name, how) = key.rsplit_once("__").unwrap_or((&key, "eq"));
                    let unknown = || Problem::invalid(format!("unrecognized query parameter '{key}'"));
                    let ((name, kind), how) = find(name).zip(comparison(how)).ok_or_else(unknown)?;
                    let value = typed(&value, kind, how)
                        .ok_or_else(|| Problem::invalid(format!("invalid filter value for {key}")))?;
                    match query.filters.iter_mut().find(|known| known.0 == name && known.2 == how) {
                        Some(known) => known.3.push(value),
                        None => query.filters.push((name, kind, how, vec![value])),
                    }
                }
            }
        }
        Ok(query)
    }

    /// One page of the items, and how many match in all.
    pub fn apply(&self, mut items: Vec<Value>) -> (Vec<Value>, u64) {
        let passes = |item: &Value| {
            self.filters.iter().all(|(name, _, how, values)| {
                let own = &item[name];
                let each = |test: fn(Ordering) -> bool| {
                    !own.is_null() && values.iter().all(|value| test(compare(own, value)))
                };
                let holds = |value: &Value| match own {
                    Value::Array(list) => list.contains(value),
                    _ => own.as_str().zip(value.as_str()).is_some_and(|(own, part)| own.contains(part)),
                };
                match how {
                    Comparison::Equal => values.contains(own),
                    Comparison::Unequal => !values.contains(own),
                    Comparison::Less => each(Ordering::is_lt),
                    Comparison::AtMost => each(Ordering::is_le),
                    Comparison::Greater => each(Ordering::is_gt),
                    Comparison::AtLeast => each(Ordering::is_ge),
                    Comparison::Contains => values.iter().any(holds),
                }
            })
        };
        items.retain(passes);
        for &(name, descends) in self.order.iter().rev() {
            items.sort_by(
                |a, b| if descends { compare(&b[name], &a[name]) } else { compare(&a[name], &b[name]) },
            );
        }
        let total = items.len() as u64;
        (
            items
                .into_iter()
                .skip(self.offset as usize)
                .take(self.limit.map_or(usize::MAX, |limit| limit as usize))
                .collect(),
            total,
        )
    }

    /// The same question for the database, within a scope that the path gives.
    pub fn selection(&self, mut filters: Vec<Filter>) -> Selection {
        for (name, kind, comparison, values) in &self.filters {
            let stored = |value: &Value| match value {
                // A list is stored as JSON, where each of its strings stands in quotes.
                _ if *kind == Type::Texts => (&value.to_string()).into(),
                Value::String(text) => text.into(),
                other => other.as_i64().or(other.as_bool().map(i64::from)).into(),
            };
            filters.push(Filter {
                field: (*name).to_owned(),
                comparison: *comparison,
                values: values.iter().map(stored).collect(),
            });
        }
        let order = self.order.iter().map(|&(name, descends)| (name.to_owned(), descends)).collect();
        Selection {
            filters,
            order,
            offset: self.offset,
            limit: self.limit.unwrap_or(u64::MAX).min(MAX_ITEMS + 1),
        }
    }

    pub fn project(&self, item: &mut Value) {
        if let Some(object) = item.as_object_mut().filter(|_| !self.fields.is_empty()) {
            object.retain(|name, _| self.fields.contains(&name.as_str()));
        }
    }
}
