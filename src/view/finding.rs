//! What `why` and `doctor` answer with: a tree of symptoms, causes and next steps. Its JSON is a released format.

use serde::Serialize;

/// How serious a finding is, ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    Problem,
    Warning,
    Waiting,
    Fine,
    Note,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Level {
    /// A finding of this level, with no causes.
    pub fn says(self, message: impl Into<String>) -> Finding {
        Finding { level: self, message: message.into(), causes: Vec::new(), next: None }
    }
}

impl Finding {
    /// Sets what the user should do next.
    pub fn next(self, step: impl Into<String>) -> Self {
        Self { next: Some(step.into()), ..self }
    }

    /// Adds causes, and keeps them worst first. A finding is as bad as its worst cause.
    pub fn because(mut self, causes: impl IntoIterator<Item = Self>) -> Self {
        self.causes.extend(causes);
        self.causes.sort_by_key(|cause| cause.level);
        self.level = self.causes.first().map_or(self.level, |worst| worst.level.min(self.level));
        self
    }
}
