//! Reads each source as its readers will, and moves a fault from its line in the payload to its line in the file.

use std::collections::HashSet;

use super::{
    report::{
        Report,
        Severity::{self, Error, Warning},
    },
    shapes,
};
use crate::{
    admission::examine,
    api::{
        capi::{RESOURCE_SET, SourceKind, SourceRef},
        delivery::DeliverySource,
    },
    rules::{
        cause::Cause,
        manifest::{Outline, decode},
        source::{SECRET_TYPE, SourceError},
    },
    sources::{ParsedSource, content_of},
    view::files::{Document, Files},
};

/// One entry in a spec's list of sources.
pub struct Use<'a> {
    pub by: &'a Document,
    pub field: String,
    pub source: SourceRef,
    pub reader: Reader,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reader {
    Set,
    Delivery { template: bool },
}

pub async fn check(files: &Files, uses: &[Use<'_>], report: &mut Report) {
    let mut parsed = HashSet::new();
    for Use { by, field, source, reader } in uses {
        let about = |message: &dyn std::fmt::Display| [Cause::new(field, format!("{source}: {message}"))];
        let definitions: Vec<_> = files.sources(&by.key.namespace, source).collect();
        let Some(first) = definitions.first() else {
            report.add(Warning, by, about(&format!("not checked, as {}", absence(files, by, source))));
            continue;
        };
        let is_new = parsed.insert((&by.key.namespace, source, reader));
        for document in &definitions {
            report.warn_if_rival(first, document);
            match content_of(document.object(), source.kind) {
                Err(error @ SourceError::WrongType { .. }) => report.add(Error, by, about(&error)),
                _ if is_new => check_source(document, source.kind, *reader, report).await,
                _ => {}
            }
        }
    }
    // The webhook sees these whether or not anything lists them.
    for document in &files.documents {
        match document.source_kind() {
            Some(kind @ SourceKind::Secret) if document.object()["type"] == SECRET_TYPE => {
                check_source(document, kind, Reader::Delivery { template: false }, report).await;
            }
            Some(kind @ SourceKind::ConfigMap)
                if document.metadata().owner_references.iter().any(|owner| owner.is(&RESOURCE_SET)) =>
            {
                check_source(document, kind, Reader::Set, report).await;
            }
            _ => {}
        }
    }
}

fn absence(files: &Files, by: &Document, source: &SourceRef) -> String {
    let is_namesake = |other: &&Document| other.source_kind() == Some(source.kind) && other.key.name == source.name;
    match files.documents.iter().find(is_namesake) {
        Some(other) => {
            format!("the one at {} is in namespace {}, not {}", other.place(), other.key.namespace, by.key.namespace)
        }
        None => "it is not in these files".into(),
    }
}

async fn check_source(document: &Document, kind: SourceKind, reader: Reader, report: &mut Report) {
    report.count(document);
    if document.object().get("sops").is_some() {
        return report.add_at(Warning, document, None, "not checked, as it is encrypted with SOPS".into());
    }
    let misshapen = shapes::check(document);
    if !misshapen.is_empty() {
        return report.add(Error, document, misshapen);
    }
    let (faults, warnings) = match (reader, content_of(document.object(), kind)) {
        (_, Err(error)) => (vec![error.to_string()], Vec::new()),
        (Reader::Set, Ok(content)) => {
            let findings = examine(content).await;
            (findings.faults, findings.warnings)
        }
        (Reader::Delivery { template }, Ok(_)) => {
            match ParsedSource::read(
                &DeliverySource { kind: kind.into(), name: document.key.name.clone(), template },
                document.object(),
            ) {
                Ok(contents) => (Vec::new(), Vec::from_iter(contents.incomplete)),
                Err(faults) => (faults, Vec::new()),
            }
        }
    };
    let own_name = SourceRef { kind, name: document.key.name.clone() }.to_string();
    let mut add = |severity: Severity, message: &String| {
        let message =
            message.strip_prefix(&own_name).map_or(&**message, |rest| rest.trim_start_matches([':', ',', ' ']));
        report.add_at(severity, document, line_in_file(document, message), message.into());
    };
    faults.iter().for_each(|fault| add(Error, fault));
    warnings.iter().for_each(|warning| add(Warning, warning));
}

/// The line for a message that starts `key "a"` or `key "a", line 3: `. In base64, that is the line of the key.
fn line_in_file(document: &Document, message: &str) -> Option<usize> {
    let (key, rest) = message.strip_prefix("key \"")?.split_once('"')?;
    let (outline, object) = (document.outline()?, document.object());
    let field = ["stringData", "data", "binaryData"].into_iter().find(|field| object[field].get(key).is_some())?;
    let path = format!("{field}[{key}]");
    let is_text = field == "stringData" || (field == "data" && document.source_kind() == Some(SourceKind::ConfigMap));
    let within = || {
        let (line, fault) = rest.strip_prefix(", line ").filter(|_| is_text)?.split_once(": ")?;
        let line = line.parse().ok()?;
        outline.line_within(&path, line_of_expression(object[field][key].as_str()?, line, fault).unwrap_or(line))
    };
    within().or(Some(outline.line_of(&path)))
}

/// A template's fault gives its object's line, and then `Kind name: field: cause`.
fn line_of_expression(payload: &str, object_line: usize, fault: &str) -> Option<usize> {
    let field = fault.split(": ").nth(1)?;
    Some(Outline::of(&decode(payload.as_bytes()).ok()?, object_line, None)?.line_of(field))
}
