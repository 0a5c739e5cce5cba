//! Groups equal changes across members. The JSON form is a released interface.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::change::{Action, Change};

/// What one set or Delivery would do in one member.
pub struct MemberChanges {
    pub by: String,
    pub member: String,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Report {
    /// Sorted by set or Delivery.
    pub changes: Vec<Group>,
    /// How many clusters were compared.
    #[serde(skip)]
    pub compared: usize,
}

/// One change, and the members in which it would happen.
#[derive(Serialize)]
pub struct Group {
    /// The kind and name of the set or Delivery.
    pub by: String,
    pub members: Vec<String>,
    #[serde(flatten)]
    pub change: Change,
}

impl Report {
    pub(super) fn of(entries: Vec<MemberChanges>, compared: usize) -> Self {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for MemberChanges { by, member, changes } in entries {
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
}
