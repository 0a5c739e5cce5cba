//! Parses a user's file. Unlike a source, it is read past its first error, and each document has its own budget.

use serde_json::Value;

use super::{
    error::{LineError, ParseError},
    limits::Budget,
    objects::{Collector, Manifest},
    sections::sections,
    tree,
};

/// What a file holds.
#[derive(Default)]
pub struct ParsedFile {
    /// Its objects, each with the file's name as its key.
    pub manifests: Vec<Manifest>,
    /// The first error of each document.
    pub errors: Vec<ParseError>,
    /// How many documents were left out as not meant for an API server.
    pub skipped: usize,
}

/// Parses text from [`decode`](super::decode). With `is_mixed`, documents for other tools, such as Helm values, are
/// skipped and not reported.
pub fn parse_file(name: &str, text: &str, is_mixed: bool) -> ParsedFile {
    let mut file = ParsedFile::default();
    for section in sections(text) {
        let budget = &mut Budget::default();
        let read = section.and_then(|section| {
            budget
                .spend_bytes(section.text.len())
                .map_err(|error| LineError::new(section.lines_before + 1, error.message))?;
            let is_array = section.text.trim_start().starts_with('[');
            for document in tree::documents(section, budget)? {
                if is_kustomization(&document.value) || (is_mixed && is_foreign(&document.value)) {
                    file.skipped += 1;
                } else {
                    Collector { key: name, budget, manifests: &mut file.manifests }.document(document, is_array)?;
                }
            }
            Ok(())
        });
        file.errors.extend(read.err().map(|error| error.with_key(name)));
    }
    file
}

fn is_kustomization(document: &Value) -> bool {
    document["apiVersion"].as_str().is_some_and(|version| version.starts_with("kustomize.config.k8s.io/"))
}

/// Whether a document has neither `kind` nor `metadata`. An object that lacks only one of them is reported as broken.
fn is_foreign(document: &Value) -> bool {
    match document {
        Value::Null => false,
        Value::Array(items) => items.iter().all(is_foreign),
        _ => document.get("kind").is_none() && document.get("metadata").is_none(),
    }
}
