//! Draws a finding of `why` or `doctor` as a tree.

use super::{
    line::{Line, Tone},
    tree::Tree,
};
use crate::view::finding::{Finding, Level};

/// How many causes of one finding are shown, unless the output is wide.
const CAUSES_SHOWN: usize = 12;

pub fn finding_lines(finding: &Finding, is_wide: bool) -> Vec<Line> {
    tree(finding, if is_wide { usize::MAX } else { CAUSES_SHOWN }).lines()
}

fn tree(finding: &Finding, limit: usize) -> Tree {
    let leaf = |line| Tree { line, children: Vec::new() };
    let mut children: Vec<_> = finding.causes.iter().take(limit).map(|cause| tree(cause, limit)).collect();
    if let rest @ 1.. = finding.causes.len().saturating_sub(limit) {
        children.push(leaf(Line::toned(Tone::Faint, format!("and {rest} more; -o wide shows all"))));
    }
    children.extend(finding.next.iter().map(|step| leaf(Line::toned(Tone::Strong, "next: ").plain(step))));
    Tree { line: symbol(finding.level).plain(&finding.message), children }
}

fn symbol(level: Level) -> Line {
    match level {
        Level::Problem => Line::toned(Tone::Bad, "✗ "),
        Level::Warning => Line::toned(Tone::Warn, "! "),
        Level::Waiting => Line::toned(Tone::Warn, "… "),
        Level::Fine => Line::toned(Tone::Good, "✓ "),
        Level::Note => Line::toned(Tone::Faint, "· "),
    }
}
