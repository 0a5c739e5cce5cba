//! Groups equal changes across members. The JSON form is a released interface.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::change::{Action, Change};
use crate::{
    cli::output::{Line, Tone},
    view::wording::{counted, some_of},
};

const NAMES_SHOWN: usize = 8;

/// What one set or Delivery would do in one member.
pub struct Visit {
    pub by: String,
    pub member: String,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Report {
    changes: Vec<Group>,
    #[serde(skip)]
    compared: usize,
}

#[derive(Serialize)]
struct Group {
    by: String,
    members: Vec<String>,
    #[serde(flatten)]
    change: Change,
}

impl Report {
    /// `compared` is the number of clusters visited.
    pub fn of(visits: Vec<Visit>, compared: usize) -> Self {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for Visit { by, member, changes } in visits {
            for change in changes {
                groups.entry((by.clone(), change)).or_default().insert(member.clone());
            }
        }
        let group = |((by, change), members): (_, BTreeSet<_>)| Group { by, change, members: Vec::from_iter(members) };
        Self { changes: groups.into_iter().map(group).collect(), compared }
    }

    pub fn has(&self, wanted: impl Fn(Action) -> bool) -> bool {
        self.changes.iter().any(|group| wanted(group.change.action))
    }

    pub fn lines(&self, is_wide: bool) -> Vec<Line> {
        let mut lines = Vec::new();
        for groups in self.changes.chunk_by(|a, b| a.by == b.by) {
            lines.push(Line::toned(Tone::Strong, &groups[0].by));
            lines.extend(groups.iter().flat_map(|group| group.lines(is_wide)));
            lines.push(Line::default());
        }
        lines.push(self.summary().into());
        lines
    }

    fn summary(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.changes.iter().for_each(|group| *counts.entry(group.change.action).or_default() += group.members.len());
        let count = |(action, count)| match action {
            Action::Fail => format!("{count} would fail"),
            Action::Unknown => format!("{count} unknown"),
            action => format!("{count} to {}", look(action).0),
        };
        let counts: Vec<_> = counts.into_iter().map(count).collect();
        let counts = if counts.is_empty() { "No changes".into() } else { counts.join(", ") };
        format!("{counts} in {}. Nothing was written.", counted(self.compared, "member"))
    }
}

fn look(action: Action) -> (&'static str, Tone) {
    match action {
        Action::Create => ("create", Tone::Good),
        Action::Change => ("change", Tone::Warn),
        Action::Recreate => ("recreate", Tone::Bad),
        Action::Prune => ("prune", Tone::Bad),
        Action::Release => ("release", Tone::Plain),
        Action::Skip => ("skip", Tone::Plain),
        Action::Fail => ("fail", Tone::Bad),
        Action::Unknown => ("unknown", Tone::Bad),
    }
}

impl Group {
    fn lines(&self, is_wide: bool) -> Vec<Line> {
        let Change { action, object, note, diff } = &self.change;
        let (word, tone) = look(*action);
        let names = some_of(&self.members, if is_wide { usize::MAX } else { NAMES_SHOWN });
        let object = object.as_ref().map(|object| format!(" {object}")).unwrap_or_default();
        let place = format!(" in {}: {names}", counted(self.members.len(), "member"));
        let heading = Line::from("  ").with(tone, word).with(Tone::Strong, object).plain(place);
        let note = note.iter().map(|note| format!("    {note}").into());
        let diff = diff.iter().flat_map(|diff| diff.split_terminator('\n')).map(|line| {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => Tone::Faint,
            };
            Line::from("    ").with(tone, line)
        });
        [heading].into_iter().chain(note).chain(diff).collect()
    }
}
