//! Plans the writes that bring a selected member to a revision, and the inventory that must be stored before them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    objects::{self, ObjectState, OtherOwners},
    releases,
    removal::Removal,
};
use crate::{
    api::{
        condition::whole_seconds,
        delivery::{Drift, HeldDeletes, HoldCause, Reason, SUSPEND},
    },
    delivery::{
        approval::Occasion,
        desired::{DesiredState, until_still},
        findings::{Findings, POLL_INTERVAL},
        inventory::{Applied, Entry, EntryState, Inventory, ObjectId},
        observed::{Observed, ObservedObject, ObservedRevision},
        resolve::ResolvedObject,
    },
};

/// The time that the rollout half gets to read the sources again.
const SOURCES_RECHECK: Duration = Duration::from_millis(300);

/// What one reconcile is to write to one member, and what it is to prune afterwards.
pub struct ApplyPlan {
    /// The revision that the plan was made from. Recording a write updates its objects.
    pub revision: Arc<ObservedRevision>,
    /// Store this before any write, so that a crash cannot leave an object unrecorded.
    ///
    /// Its first entries are those of `objects`, in the same order.
    pub inventory: Inventory,
    /// One for each object of `revision`.
    pub objects: Vec<ObjectPlan>,
    /// What the revision has dropped. [`due_removal`](super::due_removal) says how much of it goes after the writes.
    pub removal: Removal,
    /// Whether every object of the revision is applied once the writes are done. A failed write makes it false.
    pub is_complete: bool,
    /// Each object that holds a value which a write needed, with the index of the object that was to be written.
    pub in_the_way: Vec<(ObjectId, usize)>,
    /// What to report in the Member's status, and when to requeue.
    pub findings: Findings,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ObjectPlan {
    pub state: ObjectState,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Skip,
    /// Write new content.
    Apply,
    /// Write the same content again, to undo drift.
    Repair,
    /// The object has drifted, but was repaired so often that the next repair waits.
    BackOff,
    /// Write new content once a chart's pre hooks have run.
    AwaitHooks,
}

impl ObjectPlan {
    /// Whether its write may take over an installer's fields. A repair does not, since no `diff` or rollout has shown
    /// what that would remove. An object that someone has created in place of ours is another matter.
    pub fn may_adopt(&self, found: &ObservedObject) -> bool {
        self.action != Action::Repair || found.live.as_ref().is_none_or(|live| live.marks.owner.is_none())
    }
}

impl Action {
    pub fn writes(self) -> bool {
        matches!(self, Self::Apply | Self::Repair)
    }

    /// Whether it writes, now or after hooks.
    pub fn is_due(self) -> bool {
        self.writes() || self == Self::AwaitHooks
    }
}

/// Plans the move to `revision`. `before` is the Delivery's inventory in the member, as it is stored now.
pub fn plan(
    desired: &DesiredState,
    before: &Inventory,
    observed: &Observed,
    revision: &Arc<ObservedRevision>,
) -> ApplyPlan {
    let other_owners = OtherOwners::of(observed.other_inventories.all());
    let known = before.by_id();
    let is_rejected = desired.rejects(&revision.stored.name);
    let mut findings = Findings::default();
    revision.unmatched.iter().for_each(|why| findings.add(Reason::Unmatched, why));
    let mut plans = Vec::new();
    let mut entries = Vec::new();
    let mut releases = releases::next(before, revision);
    for (object, found) in &revision.objects {
        let known = known.get(&object.id).copied();
        let state = objects::state(&desired.owner, object, known, found.live.as_ref(), &other_owners);
        let action = if is_rejected && state == ObjectState::Outdated {
            findings
                .add(Reason::NotReached, object.describe("its update is called off, and the rollback is on its way"));
            Action::Skip
        } else if state == ObjectState::Outdated && releases::awaits_hooks(revision, &object.rendered.origin) {
            Action::AwaitHooks
        } else {
            choose_action(&state, desired.policy.drift, object, found, &mut findings)
        };
        if action.writes() && found.live.is_none() {
            releases.iter_mut().for_each(|release| release.record_loss(&object.id.to_string()));
        }
        let plan = ObjectPlan { state, action };
        let is_revised = is_revised_now(&plan.state, known, before.revision.as_ref() != Some(&revision.stored.name));
        entries.push(Entry {
            revised: is_revised && object.id.holds_other_data(),
            ..next_entry(object, found, known, &plan)
        });
        plans.push(plan);
    }
    entries.extend(unwanted_entries(before, revision));
    let inventory = Inventory { releases, ..next_inventory(desired, before, observed, revision, entries) };
    let cannot_be_applied_now = |plan: &ObjectPlan| {
        matches!(
            plan.state,
            ObjectState::Suspended { is_outdated: true } | ObjectState::Terminating | ObjectState::OwnedBy(_)
        )
    };
    ApplyPlan {
        revision: revision.clone(),
        removal: Removal {
            entries: inventory.objects.iter().filter(|entry| entry.state == EntryState::Dropped).cloned().collect(),
            deletes: desired.policy.prunes,
            occasion: occasion(&inventory),
            postponed: postponement(desired, &inventory, revision.stored.since, observed.now),
            makes_way: None,
        },
        is_complete: !is_rejected && revision.faults.is_empty() && !plans.iter().any(cannot_be_applied_now),
        in_the_way: Vec::new(),
        inventory,
        objects: plans,
        findings,
    }
}

impl ApplyPlan {
    /// The delete that it would take to recreate the object at `index`, if that needs an approval.
    ///
    /// What a new revision asks for is the same in every member. Otherwise the approval is for this one object.
    pub fn recreation(&self, index: usize) -> Option<HeldDeletes> {
        let (object, found) = self.revision.objects.get(index).filter(|(object, _)| object.id.holds_other_data())?;
        let (cause, only_for) = match self.inventory.objects[index].revised {
            true => (HoldCause::Revision, None),
            false => (HoldCause::Recreate, Some(found.live.as_ref()?.metadata.uid.clone())),
        };
        let occasion =
            Occasion { revision: self.revision.stored.name.clone(), cause, at: self.inventory.since, only_for };
        Some(occasion.hold(&[&object.id], &[&object.id]))
    }
}

/// Whether an object's pending write comes from a new revision. `known` is its entry in the stored inventory.
fn is_revised_now(state: &ObjectState, known: Option<&Entry>, is_new_revision: bool) -> bool {
    *state == ObjectState::Outdated && (is_new_revision || known.is_some_and(|known| known.revised))
}

/// Whether the plan takes over an object whose label and annotation name another Delivery as its owner.
pub fn takes_over(desired: &DesiredState, plan: &ApplyPlan) -> bool {
    plan.objects.iter().zip(&plan.revision.objects).any(|(plan, (_, found))| {
        !matches!(plan.state, ObjectState::OwnedBy(_))
            && found.live.as_ref().is_some_and(|live| live.is_marked_by_another(&desired.owner))
    })
}

fn choose_action(
    state: &ObjectState,
    drift: Drift,
    object: &ResolvedObject,
    found: &ObservedObject,
    findings: &mut Findings,
) -> Action {
    let mut skip = |reason, why: &str| {
        findings.add(reason, object.describe(why));
        Action::Skip
    };
    let action = match (state, drift) {
        (ObjectState::InSync, _) | (ObjectState::Drifted, Drift::Ignore) => Action::Skip,
        (ObjectState::Outdated, _) => Action::Apply,
        (ObjectState::Drifted, Drift::Report) => skip(Reason::Drifted, &format!("it was {}", found.describe_drift())),
        (ObjectState::Drifted, Drift::Repair) => match found.repair_backoff {
            None => Action::Repair,
            Some(wait) => {
                findings.requeue_in(wait);
                Action::BackOff
            }
        },
        (ObjectState::Suspended { is_outdated: false }, _) => skip(Reason::Suspended, &format!("it has {SUSPEND}")),
        (ObjectState::Suspended { .. }, _) => skip(Reason::NotHealthyYet, &format!("its update waits on {SUSPEND}")),
        (ObjectState::Terminating, _) => skip(Reason::NotHealthyYet, "it is being deleted"),
        (ObjectState::OwnedBy(owner), _) => {
            skip(Reason::Conflict, &format!("it belongs to Delivery {owner}; remove it from one of the two Deliveries"))
        }
    };
    // Our watches select by our label, so they do not see an object that lacks it.
    if !action.writes() && found.live.as_ref().is_some_and(|live| live.marks.owner.is_none()) {
        findings.requeue_in(POLL_INTERVAL);
    }
    action
}

/// The object's inventory entry, to be stored before the write. `known` is its entry in the stored inventory.
fn next_entry(object: &ResolvedObject, found: &ObservedObject, known: Option<&Entry>, plan: &ObjectPlan) -> Entry {
    let entry = Entry {
        id: object.id.clone(),
        api_version: object.kind.api_version.as_str().into(),
        plural: object.kind.plural.as_str().into(),
        keep: object.rendered.is_kept(),
        chart: object.rendered.origin.in_chart.is_some(),
        ..Entry::default()
    };
    if matches!(plan.state, ObjectState::OwnedBy(_)) {
        return Entry { state: EntryState::OwnedByOther, ..entry };
    }
    let known = known.filter(|known| known.state != EntryState::OwnedByOther);
    let entry_for_same_content = known.filter(|_| plan.state != ObjectState::Outdated);
    // A write that creates the object gives it a new UID. If the reply were lost, the old UID in the inventory would
    // make the new object look like someone else's, so it is cleared first.
    let may_get_new_uid = plan.action.writes() && (found.live.is_none() || object.rendered.may_recreate());
    // An `apply-once` object counts as applied, whatever it holds. Without our mark it is still never pruned.
    let existing =
        found.live.as_ref().filter(|_| object.rendered.is_applied_once() && plan.state == ObjectState::InSync);
    let as_found = existing.map(|live| Applied {
        // A copy that someone has put in place of ours must not become ours.
        uid: known.and_then(|it| it.applied.as_ref()).map_or(&*live.metadata.uid, |it| &it.uid).into(),
        content: object.rendered.digest.as_str().into(),
        ..Applied::default()
    });
    Entry {
        state: EntryState::Owned,
        applied: as_found.or_else(|| entry_for_same_content.filter(|_| !may_get_new_uid)?.applied.clone()),
        added_since_prune: known.is_none_or(|known| known.added_since_prune),
        unknown: known.and_then(|known| known.unknown.clone()).filter(|it| it.content == object.rendered.digest),
        failed: entry_for_same_content.is_some_and(|known| known.failed),
        ..entry
    }
}

/// The entries of `before` whose objects the revision does not have.
fn unwanted_entries(before: &Inventory, revision: &ObservedRevision) -> Vec<Entry> {
    let wanted: HashSet<&ObjectId> =
        revision.objects.iter().map(|(object, _)| &object.id).chain(&revision.forbidden).collect();
    let is_unwanted = |entry: &&Entry| !wanted.contains(&entry.id) && entry.state != EntryState::OwnedByOther;
    let mut entries: Vec<Entry> = before.objects.iter().filter(is_unwanted).cloned().collect();
    // An object that could not be resolved or read is missing from `revision.objects`, and so looks unwanted. No entry
    // is dropped while there is such an object.
    if revision.faults.is_empty() {
        for entry in entries.iter_mut().filter(|entry| entry.state == EntryState::Owned) {
            entry.state = EntryState::Dropped;
        }
    }
    entries
}

fn next_inventory(
    desired: &DesiredState,
    before: &Inventory,
    observed: &Observed,
    revision: &ObservedRevision,
    mut entries: Vec<Entry>,
) -> Inventory {
    let keeps_revision = before.revision.as_ref() == Some(&revision.stored.name);
    // An approval ends with its revision, and with a withdrawal that is called off.
    if !keeps_revision || before.leaving_since.is_some() {
        entries.iter_mut().for_each(|entry| entry.approved = None);
    }
    let known = before.by_id();
    let is_newly_dropped = |entry: &Entry| {
        entry.state == EntryState::Dropped && known.get(&entry.id).is_some_and(|known| known.state == EntryState::Owned)
    };
    // With the revision unchanged, a newly dropped object is taken to mean that a template now renders another name.
    let has_renamed_object = keeps_revision && revision.is_templated && entries.iter().any(is_newly_dropped);
    let leaves_unknown_revision = before.revision.as_ref().is_some_and(|name| desired.stored(name).is_none());
    Inventory {
        owner: before.owner.clone(),
        member: Some(desired.name_of(&observed.member).into()),
        identity: observed.identity.clone().or_else(|| before.identity.clone()),
        revision: Some(revision.stored.name.clone()),
        since: if keeps_revision { before.since } else { revision.stored.since },
        leaving_since: None,
        renamed_at: if has_renamed_object { Some(observed.now) } else { before.renamed_at },
        unrecognised: before.unrecognised || leaves_unknown_revision,
        unreported: false,
        kept: still_kept(before, &entries),
        objects: entries,
        releases: Vec::new(),
    }
}

/// An object that the Delivery wants again is no longer one that it has left behind.
fn still_kept(before: &Inventory, entries: &[Entry]) -> Vec<Entry> {
    if before.kept.is_empty() {
        return Vec::new();
    }
    let listed: HashSet<&ObjectId> = entries.iter().map(|entry| &entry.id).collect();
    before.kept.iter().filter(|kept| !listed.contains(&kept.id)).cloned().collect()
}

/// A new revision drops the same objects in every member. A rename comes from one Member's own labels.
fn occasion(inventory: &Inventory) -> Occasion {
    let revision = inventory.revision.clone().unwrap_or_default();
    match inventory.renamed_at {
        None => Occasion { revision, cause: HoldCause::Revision, at: inventory.since, only_for: None },
        Some(at) => Occasion { revision, cause: HoldCause::Rename, at, only_for: inventory.member.clone() },
    }
}

/// Why dropped objects must not be pruned yet. `None` if nothing postpones the prune.
fn postponement(desired: &DesiredState, inventory: &Inventory, since: Timestamp, now: Timestamp) -> Option<Findings> {
    if !desired.sources_are_usable || inventory.revision.as_ref().is_some_and(|it| desired.rejects(it)) {
        // The Delivery's status reports the broken source or the rollback, so the member needs no finding.
        return Some(Findings::default());
    }
    if until_still(since, desired.sources_read_at).is_some() {
        let requeue_after = Some(until_still(since, now).unwrap_or_default() + SOURCES_RECHECK);
        return Some(Findings {
            requeue_after,
            ..Findings::of(Reason::Pruning, "pruning waits for the sources to be still")
        });
    }
    // A Member label that a template uses in a name may flap. So the old object stays for `withdrawAfter`, as it would
    // in a member that is no longer selected.
    let until = inventory.renamed_at?.saturating_add(desired.policy.withdraw_after).unwrap_or(Timestamp::MAX);
    (now < until).then(|| {
        let message = format!(
            "its labels or values have renamed or omitted an object, which is pruned at {}",
            whole_seconds(until)
        );
        Findings {
            requeue_after: Some(until.duration_since(now).unsigned_abs()),
            ..Findings::of(Reason::Pruning, message)
        }
    })
}
