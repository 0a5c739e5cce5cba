//! Decides which held deletes to approve, and what the annotation becomes. No I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use super::request::CHANGED;
use crate::{
    api::delivery::{APPROVE_PRUNE, HeldInMembers, HoldCause},
    rules::delivery::{Annotations, is_about},
    view::{held::revision_of, rollout::holds::Holds, wording::counted},
};

/// Kubernetes allows 256 KiB for all of an object's annotations. The rest is left for others to grow, and for a rollback.
const ANNOTATIONS_LIMIT: usize = 240 << 10;

#[derive(Debug)]
pub struct PruneDecision {
    /// The Delivery's UID and current revision, as they were when this was decided.
    about: (String, String),
    /// The deletes that are approved. If there are none, the approval names the current revision alone.
    pub groups: Vec<HeldInMembers>,
    pub message: String,
    pub warnings: Vec<String>,
}

impl PruneDecision {
    /// `named` is the value of `--revision`.
    pub fn of(holds: &Holds, named: Option<&str>) -> Result<Self, String> {
        let current = holds.status.revision.as_deref().ok_or("it has no revision yet")?;
        let live = || holds.groups.iter().filter(|group| holds.is_live(&group.deletes));
        let holding: BTreeSet<&str> = live().map(|group| revision_of(&group.deletes.approval)).collect();
        let revision = choose_revision(current, &holding, named)?;
        let held: Vec<_> = live().filter(|group| is_about(&group.deletes.approval, revision)).collect();
        let groups = fitting(holds, &held)?;
        let message = match groups.as_slice() {
            [] => revision_alone(holds, current)?,
            _ => format!("these deletes are approved, on revision {revision}"),
        };
        let others = holding.iter().filter(|other| **other != revision);
        let mut warnings: Vec<_> =
            others.map(|other| format!("deletes on revision {other} still wait; pass --revision {other}")).collect();
        if groups.len() < held.len() {
            let (fit, all) = (groups.len(), held.len());
            warnings.push(format!("only the first {fit} of {all} approvals fit into the annotation; {}", make_room()));
        }
        if holds.reports.is_none() && !groups.is_empty() {
            warnings.push("you may not list Members, so more may be held than the Delivery's status lists".into());
        }
        if let (late @ 1.., false) = (holds.yet_to_report_deletion(), groups.is_empty()) {
            warnings.push(format!("there is no list of deletes from {} yet", counted(late, "member")));
        }
        Ok(Self { about: (holds.delivery.metadata.uid.clone(), current.into()), groups, message, warnings })
    }

    /// The value to write. After a conflict, `holds` is newer than what the decision was made from.
    pub fn annotation(&self, holds: &Holds) -> Result<String, String> {
        let (uid, current) = &self.about;
        // A revision alone is taken for whatever is held when the service sees it, and not only for what was announced.
        let is_unannounced = |group: &HeldInMembers| {
            is_about(&group.deletes.approval, current)
                && !matches!(group.deletes.cause, HoldCause::Revision | HoldCause::Deletion)
        };
        if holds.delivery.metadata.uid != *uid
            || holds.status.revision.as_ref() != Some(current)
            || (self.groups.is_empty() && holds.groups.iter().any(is_unannounced))
        {
            return Err(CHANGED.into());
        }
        let kept = kept(holds);
        let added = self.groups.iter().map(|group| &group.deletes.approval);
        let added = added.chain(self.groups.is_empty().then_some(current));
        let mut seen = HashSet::new();
        Ok(kept.iter().chain(added).map(String::as_str).filter(|it| seen.insert(*it)).collect::<Vec<_>>().join(","))
    }
}

/// `holding` is the revisions on which deletes are held.
fn choose_revision<'a>(
    current: &'a str,
    holding: &BTreeSet<&'a str>,
    named: Option<&'a str>,
) -> Result<&'a str, String> {
    let all = Vec::from_iter(holding.iter().copied());
    match (named, all.as_slice()) {
        (Some(named), _) if named == current || holding.contains(named) => Ok(named),
        (Some(named), _) => Err(format!("its revision is {current}, not {named}, and no deletes are held on that")),
        (None, [only]) => Ok(only),
        (None, _) if all.is_empty() || holding.contains(current) => Ok(current),
        (None, _) => {
            Err(format!("deletes are held on earlier revisions; pass --revision with one of {}", all.join(", ")))
        }
    }
}

/// The values of the annotation that may still matter. A prune that is under way needs its approval until it ends.
fn kept(holds: &Holds) -> Vec<String> {
    let mut values = Annotations::of(&holds.delivery.metadata).approve_prune;
    let mut revisions: BTreeSet<String> = values.iter().map(|value| revision_of(value).into()).collect();
    revisions.retain(|revision| holds.may_be_in_use(revision));
    values.retain(|value| revisions.contains(revision_of(value)));
    values
}

/// Those of `held` that the annotation has already, and as many more as it has room for.
fn fitting(holds: &Holds, held: &[&HeldInMembers]) -> Result<Vec<HeldInMembers>, String> {
    let kept: HashSet<String> = kept(holds).into_iter().collect();
    let others = holds.delivery.metadata.annotations.iter().filter(|(key, _)| *key != APPROVE_PRUNE);
    let mut size: usize = others.map(|(key, value)| key.len() + value.len()).sum();
    size += kept.iter().map(|value| value.len() + 1).sum::<usize>();
    let mut fitting = Vec::new();
    for group in held {
        let approval = &group.deletes.approval;
        if !kept.contains(approval) {
            size += approval.len() + 1;
        }
        if size <= ANNOTATIONS_LIMIT || kept.contains(approval) {
            fitting.push((*group).clone());
        }
    }
    if fitting.len() < held.len() && fitting.iter().all(|group| kept.contains(&group.deletes.approval)) {
        return Err(format!("its annotations have no room for another approval; {}", make_room()));
    }
    Ok(fitting)
}

fn make_room() -> String {
    format!("once the approved deletes are done, remove the annotation {APPROVE_PRUNE} and run this again")
}

/// What an approval that names only the current revision would cover, or why it is of no use.
fn revision_alone(holds: &Holds, current: &str) -> Result<String, String> {
    let is_deleting = holds.delivery.metadata.is_deleting();
    if is_deleting && !holds.groups.is_empty() {
        return Err("no member has listed what its deletion would delete; try again when one has".into());
    }
    if holds.status.history.iter().any(|entry| entry.revision == current && entry.approval_spent) {
        return Err(format!(
            "no deletes are held, and the approval in advance of revision {current} is spent, so there is nothing to \
             approve; run this again once deletes are held"
        ));
    }
    Ok(match () {
        () if holds.has_unlisted() => {
            format!("revision {current} may prune; this covers what is held now, which the service has not listed")
        }
        () if is_deleting => format!(
            "no deletes are held yet, so revision {current} is approved in advance. That covers whatever the deletion \
             of the Delivery deletes"
        ),
        () => format!(
            "no deletes are held, so revision {current} is approved in advance. While it stays current, that covers \
             the first of these: its own rollout, the deletion of the Delivery, or a withdrawal after a restore. It \
             covers nothing that a Member's labels cause"
        ),
    })
}
