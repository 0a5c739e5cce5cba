//! Parses all the values of a source within one budget.
//!
//! A large source is read twice. The first read only counts, so a source that is over a limit is refused before it has
//! taken much memory. The caller decides when the second read builds the objects.

use std::collections::BTreeMap;

use super::{
    decode::decode,
    error::{LineError, ParseError},
    limits::Budget,
    objects::{Collector, Manifest},
    sections::sections,
    tree,
};

const MAX_ERRORS: usize = 100;

type Data = BTreeMap<String, Vec<u8>>;

/// A source that is within the limits.
pub enum ScannedSource<'a> {
    /// Its objects, in order of key and then of document, with lists expanded.
    Small(Vec<Manifest>),
    Large(LargeSource<'a>),
}

/// A source whose objects can take up to [`MAX_PARSED`](super::MAX_PARSED) bytes, and have not been built yet.
pub struct LargeSource<'a>(&'a Data);

impl LargeSource<'_> {
    pub fn build(self) -> Result<Vec<Manifest>, Vec<ParseError>> {
        parse_values(self.0, &mut Budget::default())
    }
}

/// Checks a source against the limits, and builds its objects if it is small. `sources::parse_source` does the rest.
///
/// Fails with one error for each broken key. The limits apply to the source as a whole, so exceeding one ends the scan.
pub fn scan_source(data: &Data) -> Result<ScannedSource<'_>, Vec<ParseError>> {
    let mut budget = Budget::for_scan();
    let manifests = parse_values(data, &mut budget)?;
    Ok(if budget.only_counts() { ScannedSource::Large(LargeSource(data)) } else { ScannedSource::Small(manifests) })
}

pub(super) fn parse_values(data: &Data, budget: &mut Budget) -> Result<Vec<Manifest>, Vec<ParseError>> {
    for (key, bytes) in data {
        budget.spend_bytes(bytes.len()).map_err(|error| vec![error.with_key(key)])?;
    }
    let mut manifests = Vec::new();
    let mut errors = Vec::new();
    for (key, bytes) in data {
        if let Err(error) = parse_value(key, bytes, budget, &mut manifests) {
            errors.push(error.with_key(key));
            if budget.is_exceeded() || errors.len() == MAX_ERRORS {
                break;
            }
        }
    }
    if errors.is_empty() { Ok(manifests) } else { Err(errors) }
}

fn parse_value(key: &str, bytes: &[u8], budget: &mut Budget, manifests: &mut Vec<Manifest>) -> Result<(), LineError> {
    let text = decode(bytes)?;
    let is_array = text.trim_start().starts_with('[');
    for section in sections(&text) {
        for document in tree::documents(section?, budget)? {
            Collector { key, budget, manifests }.document(document, is_array)?;
        }
    }
    Ok(())
}
