//! What `why` and `doctor` answer with: a symptom, its causes and the next step. Its JSON is a released format.

use serde::Serialize;

use crate::cli::output::{Line, Tone, Tree};

/// How many causes of one finding are shown, unless the output is wide.
const CAUSES_SHOWN: usize = 12;

/// Worst first.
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
    pub fn says(self, message: impl Into<String>) -> Finding {
        Finding { level: self, message: message.into(), causes: Vec::new(), next: None }
    }

    fn mark(self) -> Line {
        match self {
            Self::Problem => Line::toned(Tone::Bad, "✗ "),
            Self::Warning => Line::toned(Tone::Warn, "! "),
            Self::Waiting => Line::toned(Tone::Warn, "… "),
            Self::Fine => Line::toned(Tone::Good, "✓ "),
            Self::Note => Line::toned(Tone::Faint, "· "),
        }
    }
}

impl Finding {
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

    pub fn lines(&self, is_wide: bool) -> Vec<Line> {
        self.tree(if is_wide { usize::MAX } else { CAUSES_SHOWN }).lines()
    }

    fn tree(&self, limit: usize) -> Tree {
        let leaf = |line| Tree { line, children: Vec::new() };
        let mut children: Vec<_> = self.causes.iter().take(limit).map(|cause| cause.tree(limit)).collect();
        if let rest @ 1.. = self.causes.len().saturating_sub(limit) {
            children.push(leaf(Line::toned(Tone::Faint, format!("and {rest} more; -o wide shows all"))));
        }
        children.extend(self.next.iter().map(|step| leaf(Line::toned(Tone::Strong, "next: ").plain(step))));
        Tree { line: self.level.mark().plain(&self.message), children }
    }
}

/// Words commands for the user to paste, aimed at the same hub as this one.
#[derive(Clone)]
pub struct Advice {
    pub program: &'static str,
    /// `--kubeconfig` and `--context`, where they were given.
    pub hub_flags: Vec<String>,
}

impl Advice {
    pub fn hubtender(&self, words: &str, namespace: &str) -> String {
        self.command(self.program, words, namespace)
    }

    pub fn kubectl(&self, words: &str, namespace: &str) -> String {
        self.command("kubectl", words, namespace)
    }

    fn command(&self, program: &str, words: &str, namespace: &str) -> String {
        let place = ["-n", namespace].into_iter().filter(|_| !namespace.is_empty());
        let words = words.split(' ').chain(place).chain(self.hub_flags.iter().map(String::as_str));
        words.fold(program.into(), |command, word| format!("{command} {}", quoted(word)))
    }
}

/// A name from a cluster must stay one word in the user's shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_names_the_same_hub_and_runs_nothing_else() {
        let advice = Advice { program: "hubtender", hub_flags: vec!["--context=my hub".into()] };
        assert_eq!(advice.kubectl("get a/$(b)'", "ns"), r"kubectl get 'a/$(b)'\''' -n ns '--context=my hub'");
    }
}
