//! Turns the values of a source into Kubernetes objects.
//!
//! A payload that Cluster API applies parses to the same values here. What it drops without a word is either returned
//! or an error. Time, memory and stack are bounded for any input, and no error quotes the payload, which may be a
//! Secret's.
//!
//! `text` decodes and splits, `tree` builds values with the help of `scalar` and `mend`, and `objects` checks them.

mod file;
mod limits;
mod mend;
mod objects;
mod outline;
mod scalar;
mod text;
mod tree;

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;
use serde_json::Value;

pub use file::{decode, parse_file};
use limits::Budget;
pub use limits::MAX_PARSED;
pub use outline::Outline;

const MAX_ERRORS: usize = 100;

/// Large sources are built one at a time, as each can take a good part of the process's memory.
static LARGE: Mutex<()> = Mutex::new(());

/// One object of a payload.
#[derive(Clone)]
pub struct Manifest {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its `kind`.
    pub kind: String,
    /// Its `metadata.namespace`, unless that is absent or empty.
    pub namespace: Option<String>,
    /// Its `metadata.name`; `None` only with `generateName`.
    pub name: Option<String>,
    /// The key of the source that holds it.
    pub key: String,
    /// Where it starts in that key's value, counted from 1.
    pub line: usize,
    /// The whole object.
    pub object: Value,
}

/// The first thing wrong with one value of a source.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("key {key:?}, line {line}: {message}")]
pub struct ParseError {
    /// The key of that value.
    pub key: String,
    /// The line within the whole value, counted from 1.
    pub line: usize,
    /// The rule and the fix, with none of the payload's text.
    pub message: String,
}

/// A [`ParseError`] that does not know its key yet.
struct Fault {
    line: usize,
    message: String,
}

impl Fault {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Parses every value, and returns the objects in order of key and then of document, with lists expanded.
///
/// Fails with one error for each broken key. The limits hold for the source as a whole, so passing one ends the
/// parse. Can block.
pub fn parse_source(data: &BTreeMap<String, Vec<u8>>) -> Result<Vec<Manifest>, Vec<ParseError>> {
    let mut budget = Budget::wary();
    let manifests = parse_within(data, &mut budget)?;
    if !budget.only_counts() {
        return Ok(manifests);
    }
    drop(manifests);
    let _turn = LARGE.lock();
    parse_within(data, &mut Budget::default())
}

fn parse_within(data: &BTreeMap<String, Vec<u8>>, budget: &mut Budget) -> Result<Vec<Manifest>, Vec<ParseError>> {
    let located = |key: &String, Fault { line, message }| ParseError { key: key.clone(), line, message };
    for (key, bytes) in data {
        budget.spend_bytes(bytes.len()).map_err(|fault| vec![located(key, fault)])?;
    }
    let (mut manifests, mut errors) = (Vec::new(), Vec::new());
    for (key, bytes) in data {
        if let Err(fault) = parse_value(key, bytes, budget, &mut manifests) {
            errors.push(located(key, fault));
            if budget.is_exceeded() || errors.len() == MAX_ERRORS {
                break;
            }
        }
    }
    if errors.is_empty() { Ok(manifests) } else { Err(errors) }
}

fn parse_value(key: &str, bytes: &[u8], budget: &mut Budget, manifests: &mut Vec<Manifest>) -> Result<(), Fault> {
    let text = text::decode(bytes)?;
    let is_array = text.trim_start().starts_with('[');
    for section in text::sections(&text) {
        for document in tree::documents(section?, budget)? {
            objects::Collector { key, budget, manifests }.document(document, is_array)?;
        }
    }
    Ok(())
}

impl fmt::Debug for Manifest {
    /// Leaves out the body, which may be a Secret's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, key, line, .. } = self;
        f.debug_struct("Manifest").field("kind", kind).field("key", key).field("line", line).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
