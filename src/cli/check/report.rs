//! What `check` found, each finding at a line of the user's file. The JSON form is a released interface.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use crate::{
    cli::output::{Line, Tone},
    rules::cause::Cause,
    view::{
        files::{Document, Files},
        wording::counted,
    },
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    file: String,
    line: usize,
    severity: Severity,
    /// Absent if the document did not parse.
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    message: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    /// A `BTreeSet` drops the duplicates that come from checking a source once for each object that lists it.
    findings: BTreeSet<Diagnostic>,
    /// The location and title of each object that some rule applies to.
    #[serde(skip)]
    checked: HashSet<(String, String)>,
    /// How many documents the files hold.
    #[serde(skip)]
    read: usize,
}

impl Report {
    pub(super) fn of(files: &Files) -> Self {
        let findings = files.errors.iter().cloned().map(|error| Diagnostic {
            file: error.key,
            line: error.line,
            severity: Severity::Error,
            object: None,
            message: error.message,
        });
        Self { findings: findings.collect(), read: files.documents.len() + files.skipped, ..Self::default() }
    }

    /// Counts an object as one that some rule applies to.
    pub(super) fn count(&mut self, document: &Document) {
        self.checked.insert((document.location(), document.title()));
    }

    pub(super) fn add(&mut self, severity: Severity, document: &Document, causes: impl IntoIterator<Item = Cause>) {
        let mut outline = None;
        for cause in causes {
            let outline = outline.get_or_insert_with(|| document.outline());
            let line = outline.as_ref().map(|outline| outline.line_of(&cause.field));
            self.add_at(severity, document, line, cause.to_string());
        }
    }

    /// With no line, the finding points at the object's first line.
    pub(super) fn add_at(&mut self, severity: Severity, document: &Document, line: Option<usize>, message: String) {
        let file = document.manifest.key.clone();
        let line = line.unwrap_or(document.manifest.line);
        self.findings.insert(Diagnostic { file, line, severity, object: Some(document.title()), message });
    }

    /// Two different definitions of one object are only a warning, since kustomize overlays do that on purpose.
    pub(super) fn warn_if_redefined(&mut self, first: &Document, document: &Document) {
        if first.object() != document.object() {
            let message = format!("{} defines it differently; whichever is applied last wins", first.location());
            self.add_at(Severity::Warning, document, None, message);
        }
    }

    pub(super) fn finished(mut self) -> Self {
        self.errors = self.findings.iter().filter(|finding| finding.severity == Severity::Error).count();
        self.warnings = self.findings.len() - self.errors;
        self
    }

    pub fn error_lines(&self) -> impl Iterator<Item = Line> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error).map(Diagnostic::line)
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let mut summary = format!(
            "{} checked: {}, {}",
            counted(self.checked.len(), "object"),
            counted(self.errors, "error"),
            counted(self.warnings, "warning")
        );
        if let others @ 1.. = self.read.saturating_sub(self.checked.len()) {
            summary += &format!("; no rule applies to {}", counted(others, "other"));
        }
        let tone = if self.errors > 0 { Tone::Bad } else { Tone::Good };
        self.findings.iter().map(Diagnostic::line).chain([Line::toned(tone, summary)]).collect()
    }
}

impl Diagnostic {
    /// `file:line: severity: message`, which editors and CI systems turn into a link.
    fn line(&self) -> Line {
        let (tone, word) = match self.severity {
            Severity::Error => (Tone::Bad, "error:"),
            Severity::Warning => (Tone::Warn, "warning:"),
        };
        let object = self.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
        let location = Line::toned(Tone::Strong, format!("{}:{}:", self.file, self.line));
        location.plain(" ").with(tone, word).plain(format!(" {object}{}", self.message))
    }
}
