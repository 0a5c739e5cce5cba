//! Reads a user's file. Unlike a source, it is read past its first error, and each document has a budget of its own.

use serde_json::Value;

use super::{Fault, Manifest, ParseError, limits::Budget, objects::Collector, text, tree};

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

/// Decodes a file as people save it, to text in which every line ends in `\n`.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, ParseError> {
    text::decode(bytes).map_err(|fault| located(name, fault))
}

/// Parses [`decode`]d text. With `is_mixed`, other tools' documents, such as Helm values, are skipped and no error.
pub fn parse_file(name: &str, text: &str, is_mixed: bool) -> ParsedFile {
    let mut file = ParsedFile::default();
    for section in text::sections(text) {
        let budget = &mut Budget::default();
        let read = section.and_then(|section| {
            budget
                .spend_bytes(section.text.len())
                .map_err(|fault| Fault::new(section.lines_before + 1, fault.message))?;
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
        file.errors.extend(read.err().map(|fault| located(name, fault)));
    }
    file
}

fn located(name: &str, Fault { line, message }: Fault) -> ParseError {
    ParseError { key: name.into(), line, message }
}

fn is_kustomization(document: &Value) -> bool {
    document["apiVersion"].as_str().is_some_and(|version| version.starts_with("kustomize.config.k8s.io/"))
}

/// An object that has lost one of these fields still has the other, and so is reported.
fn is_foreign(document: &Value) -> bool {
    match document {
        Value::Null => false,
        Value::Array(items) => items.iter().all(is_foreign),
        _ => document.get("kind").is_none() && document.get("metadata").is_none(),
    }
}
