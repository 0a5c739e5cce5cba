//! Finds out from the hub's revisions what protects an object that is about to be pruned.
//!
//! A member's inventory knows only the revisions that the member took. Say that revision B marks a Secret `keep` and C
//! drops it. A member that went from A straight to C must keep it too, so the history decides and not the inventory.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::{
    delivery::{
        desired::DesiredState,
        history::{ReadError, StoredRevision},
        inventory::{Entry, EntryState, Inventory, ObjectId},
        revision::ManifestFacts,
    },
    runtime::ApiError,
};

/// For the sake of members that lag, the hub keeps this many revisions in a row at most.
pub const MISSED_LIMIT: usize = 50;

/// What the history says about one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Past {
    /// A member that had taken every revision would have left it in the cluster.
    pub is_protected: bool,
    /// A revision that may have protected it is gone.
    pub is_unknown: bool,
    /// The target revision has it, and the member has not got that yet.
    pub is_in_target: bool,
    /// The Member's values gave it its name, and now give another.
    pub is_renamed: bool,
    /// It is a Secret, or may have come from one.
    pub is_confidential: bool,
}

/// The search for one entry.
struct Search<'a> {
    entry: &'a Entry,
    past: Past,
    /// When the newest revision that has the object became current.
    last_wanted: Option<Timestamp>,
    /// The newest template that may have named it under other values, and when its revision became current.
    renamed: Option<(Timestamp, ManifestFacts)>,
    /// A revision since `last_wanted` both omits it and marks it `keep`.
    is_kept_as_omitted: bool,
    is_over: bool,
}

/// One [`Past`] for each of `entries`. `read` returns what a revision has for those objects in this member.
///
/// Revisions are read newest first, back to the manifest that the member applied. That is usually one or two.
pub async fn search<F>(
    desired: &DesiredState,
    inventory: &Inventory,
    entries: &[Entry],
    read: impl Fn(String, Vec<ObjectId>) -> F,
) -> Result<Vec<Past>, ApiError>
where
    F: Future<Output = Result<HashMap<ObjectId, ManifestFacts>, ReadError>>,
{
    let mut searches: Vec<Search> = Vec::new();
    for entry in entries {
        searches.push(Search {
            entry,
            past: Past::default(),
            last_wanted: None,
            renamed: None,
            is_kept_as_omitted: false,
            is_over: false,
        });
    }
    for (age, stored) in desired.history.iter().enumerate() {
        let ids: Vec<ObjectId> = searches.iter().filter(|it| !it.is_over).map(|it| it.entry.id.clone()).collect();
        if ids.is_empty() {
            break;
        }
        let found = match read(stored.name.clone(), ids).await {
            Ok(found) => Some(found),
            Err(ReadError::Unreadable(error)) => return Err(error),
            Err(_) => None,
        };
        for search in searches.iter_mut().filter(|search| !search.is_over) {
            search.past.is_unknown |= search.last_wanted.is_none() && (found.is_none() || age >= MISSED_LIMIT);
            match found.as_ref().and_then(|found| found.get(&search.entry.id)) {
                Some(manifest) if manifest.is_renamed => {
                    search.is_kept_as_omitted |= manifest.is_omitted && manifest.keeps && search.last_wanted.is_none();
                    search.renamed.get_or_insert((stored.since, manifest.clone()));
                }
                Some(manifest) => {
                    search.past.is_in_target |= age == 0 && inventory.revision.as_ref() != Some(&stored.name);
                    search.record(stored.since, manifest);
                }
                None => {}
            }
        }
    }
    Ok(searches.iter().map(|search| search.conclude(desired, inventory)).collect())
}

impl Search<'_> {
    fn record(&mut self, since: Timestamp, manifest: &ManifestFacts) {
        // The last manifest decides on `keep`, since a later one can take it back.
        if self.last_wanted.is_none() {
            self.last_wanted = Some(since);
            self.past.is_protected = manifest.keeps;
        }
        self.past.is_confidential |= manifest.is_confidential;
        self.is_over = self.entry.applied.as_ref().is_some_and(|it| Some(&*it.content) == manifest.digest.as_deref());
        // No later manifest is applied to a suspended object. If the member has this one, the live annotation decides.
        self.past.is_protected |= manifest.suspends && !self.is_over;
        // Each older revision would take a run of Helm, and random values may never give the applied digest.
        self.is_over |= manifest.is_from_chart;
    }

    fn conclude(&self, desired: &DesiredState, inventory: &Inventory) -> Past {
        let renamed = self.renamed.as_ref().filter(|_| self.last_wanted.is_none());
        let last_wanted = self.last_wanted.or(renamed.map(|(since, _)| *since));
        // If no stored revision has it, its last one has been deleted.
        let otherwise = if self.entry.state == EntryState::Dropped { Timestamp::MIN } else { Timestamp::MAX };
        let was_left =
            |stored: &StoredRevision| stored.notes.unpruned.is_some_and(|at| at > last_wanted.unwrap_or(otherwise));
        let has_secret_source = desired.policy.spec.secrets().next().is_some();
        Past {
            is_protected: self.past.is_protected
                || self.is_kept_as_omitted
                || renamed.is_some_and(|(_, manifest)| manifest.keeps)
                || desired.history.iter().any(was_left),
            is_unknown: self.past.is_unknown || desired.history.is_empty(),
            is_in_target: self.past.is_in_target,
            is_renamed: renamed.is_some() && inventory.leaving_since.is_none(),
            is_confidential: self.past.is_confidential
                || self.entry.id.kind == "Secret"
                || self.last_wanted.is_none()
                || (!self.is_over && has_secret_source),
        }
    }
}
