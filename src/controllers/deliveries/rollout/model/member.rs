//! The model's clusters, and its member half: the real planners, with a map in place of an API server.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};

use super::{
    WrongRule,
    content::{Content, Manifest, TEMPLATED, ZONED, render, resolved},
    spec,
};
use crate::{
    api::{Metadata, delivery::Reason},
    delivery::{
        dependents::Dependent,
        desired::{DesiredState, RollbackState},
        findings::Findings,
        fixtures::owner,
        history::StoredRevision,
        inventory::{Entry, Inventory, ObjectId},
        live::{LiveObject, Marks},
        observed::{Observed, ObservedObject, ObservedRevision, OtherInventories},
        plan::{self, ApplyPlan, Next, Plan, Read, Removal, WithdrawPlan, WriteResult},
        prune::{
            self, Candidate, Disposition, Neighbours,
            past::{self, Past},
        },
        revision::ManifestFacts,
        windows::ClosedWindow,
    },
    rules::delivery::{health::Health, is_about},
};

/// What a backup of a member holds.
#[derive(Clone, Default)]
pub struct Cluster {
    pub objects: BTreeMap<&'static str, Live>,
    pub inventory: Option<Inventory>,
    /// The Delivery that depends on this one has not been withdrawn from it.
    pub has_dependent: bool,
    /// [`Manifest::Changed`] fails here, though it works elsewhere.
    pub is_incompatible: bool,
    /// The object `a` is changing its size.
    pub is_scaling: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Live {
    /// When it was created, and its name.
    pub uid: (Timestamp, &'static str),
    /// What was last applied to it.
    pub manifest: Manifest,
    pub is_suspended: bool,
    pub is_edited: bool,
}

/// One reconcile.
pub struct Visit<'a> {
    pub desired: &'a DesiredState,
    pub contents: &'a HashMap<String, Content>,
    pub zone: usize,
    pub dependent_stays: bool,
    pub cluster: &'a mut Cluster,
    pub wrong_rule: Option<WrongRule>,
    pub now: Timestamp,
    /// The process crashes in place of the write after these.
    pub writes_left: usize,
    pub findings: Findings,
    pub deleted: Vec<(&'static str, Live)>,
}

pub struct Crash;

impl Live {
    fn observe(&self) -> ObservedObject {
        let marks = Marks {
            owner: Some(owner("us")),
            fields: format!("{:?} {}", self.manifest, self.is_edited).into(),
            suspended: self.is_suspended,
            keep: self.manifest == Manifest::Kept,
            ..Marks::default()
        };
        let metadata = Metadata { uid: format!("{} {}", self.uid.0.as_second(), self.uid.1), ..Metadata::default() };
        let health = if self.manifest == Manifest::Broken { Health::Failed("broken".into()) } else { Health::Healthy };
        ObservedObject { live: Some(LiveObject { metadata, marks }), health, ..ObservedObject::ABSENT }
    }
}

impl Visit<'_> {
    /// Returns whether the Delivery is now withdrawn.
    pub fn run(&mut self, mut observed: Observed) -> Result<bool, Crash> {
        observed.other_inventories = OtherInventories::Live(Vec::new());
        observed.dependents = Vec::from_iter(self.dependent(&observed));
        observed.closed_window = self.closed_window(&observed);
        if self.wrong_rule == Some(WrongRule::WindowsHoldEverything) && observed.closed_window.is_some() {
            self.findings.add(Reason::OutsideWindow, "");
            return Ok(false);
        }
        loop {
            match plan::plan(self.desired, self.cluster.inventory.as_ref(), &observed) {
                Plan::Read(Read::Revision(stored, why)) => {
                    self.findings.merge(why);
                    observed.revision = Some(self.observe(stored).into());
                }
                Plan::Read(read) => panic!("{read:?} has been answered"),
                Plan::Blocked(why) => {
                    self.findings.merge(why);
                    return Ok(false);
                }
                Plan::Withdrawn => return Ok(true),
                Plan::Withdraw(plan) => return self.withdraw(plan),
                Plan::Apply(plan) => return self.apply(plan).map(|()| false),
            }
        }
    }

    fn dependent(&self, observed: &Observed) -> Option<Dependent> {
        let is_seen = self.cluster.has_dependent && self.wrong_rule != Some(WrongRule::IgnoreDependents);
        let stays = self.dependent_stays && self.wrong_rule != Some(WrongRule::WaitForEveryDependent);
        (is_seen && self.desired.withdraws_from(&observed.member)).then(|| {
            let metadata = Metadata { namespace: "ns".into(), ..Metadata::default() };
            Dependent::of(&metadata, &spec::dependent(stays), std::slice::from_ref(&observed.member))
        })
    }

    fn closed_window(&self, observed: &Observed) -> Option<ClosedWindow> {
        let is_new = self.cluster.inventory.as_ref().is_none_or(|inventory| inventory.revision.is_none());
        let at = |is_new, now| ClosedWindow::of(self.desired, &observed.member, is_new, now);
        match self.wrong_rule {
            Some(WrongRule::MemberIgnoresWindows) => None,
            Some(WrongRule::WindowsHoldEverything) => {
                at(is_new || self.desired.rollback == RollbackState::InForce, self.now)
            }
            Some(WrongRule::WrongZone) => at(is_new, self.now - SignedDuration::from_hours(1)),
            _ => at(is_new, self.now),
        }
    }

    /// An object, with the health that it has in this cluster.
    fn assess(&self, name: &str, live: &Live) -> ObservedObject {
        let found = live.observe();
        let health = match found.health {
            _ if self.cluster.is_incompatible && live.manifest == Manifest::Changed => Health::Failed("no".into()),
            Health::Healthy if self.cluster.is_scaling && name == "a" => match self.wrong_rule {
                Some(WrongRule::ScalingIsUnhealthy) => Health::Pending("resized".into()),
                _ => Health::Scaling("resized".into()),
            },
            health => health,
        };
        ObservedObject { health, ..found }
    }

    fn wanted(&self, revision: &str) -> Content {
        render(&self.contents[revision], self.zone)
    }

    fn observe(&self, stored: StoredRevision) -> ObservedRevision {
        let observe = |(name, manifest)| {
            let found = self.cluster.objects.get(name).map_or(ObservedObject::ABSENT, |live| self.assess(name, live));
            (resolved(name, manifest).clone(), found)
        };
        ObservedRevision {
            forbidden: Vec::new(),
            unmatched: Vec::new(),
            releases: Vec::new(),
            is_templated: self.contents[&stored.name].contains_key(TEMPLATED),
            objects: self.wanted(&stored.name).into_iter().map(observe).collect(),
            faults: Vec::new(),
            stored,
        }
    }

    fn write(&mut self) -> Result<(), Crash> {
        self.writes_left = self.writes_left.checked_sub(1).ok_or(Crash)?;
        Ok(())
    }

    fn save(&mut self, inventory: &Inventory) -> Result<(), Crash> {
        if self.cluster.inventory.as_ref() != Some(inventory) {
            self.write()?;
            self.cluster.inventory = Some(inventory.clone());
        }
        Ok(())
    }

    fn apply(&mut self, mut plan: ApplyPlan) -> Result<(), Crash> {
        self.save(&plan.inventory)?;
        for (index, (name, manifest)) in self.wanted(&plan.revision.stored.name).into_iter().enumerate() {
            if plan.objects[index].action.writes() {
                self.write()?;
                let uid = self.cluster.objects.get(name).map_or((self.now, name), |live| live.uid);
                let live = Live { uid, manifest, is_suspended: manifest == Manifest::Suspended, is_edited: false };
                self.cluster.objects.insert(name, live);
                plan::record_write(&mut plan, index, WriteResult::Applied(Box::new(self.assess(name, &live))));
            }
        }
        plan::assess_health(&mut plan);
        if let Some(removal) = plan::due_removal(&mut plan) {
            self.save(&plan.inventory)?;
            self.prune(&removal, &mut plan.inventory)?;
        }
        plan::finish_prune(&mut plan.inventory);
        self.findings.merge(plan.findings);
        self.save(&plan.inventory)
    }

    fn withdraw(&mut self, WithdrawPlan { mut inventory, next }: WithdrawPlan) -> Result<bool, Crash> {
        self.save(&inventory)?;
        match next {
            Next::WaitUntil(_, why) | Next::Blocked(why) => {
                self.findings.merge(why);
                return Ok(false);
            }
            Next::Remove(removal) => self.prune(&removal, &mut inventory)?,
        }
        if !inventory.objects.is_empty() {
            return self.save(&inventory).map(|()| false);
        }
        self.write()?;
        self.cluster.inventory = None;
        Ok(true)
    }

    fn prune(&mut self, removal: &Removal, inventory: &mut Inventory) -> Result<(), Crash> {
        let candidates = self.candidates(removal, inventory);
        let decide = |approvals| prune::plan(inventory, &candidates, &Neighbours::default(), removal, approvals);
        let mut plan = decide(&self.desired.approvals);
        if let Some((_, held)) = plan.hold.as_ref().filter(|_| self.wrong_rule == Some(WrongRule::ApproveRevision))
            && self.desired.annotations.approve_prune.iter().any(|it| is_about(it, &removal.occasion.revision))
        {
            plan = decide(&BTreeSet::from([held.approval.clone()]));
        }
        if plan.hold.is_none() {
            prune::record_approval(inventory, &candidates, &plan);
            self.save(inventory)?;
            for (candidate, disposition) in candidates.iter().zip(&mut plan.dispositions) {
                if *disposition == Disposition::Delete {
                    self.write()?;
                    self.deleted.extend(self.cluster.objects.remove_entry(&*candidate.entry.id.name));
                    *disposition = Disposition::Gone;
                }
            }
        }
        self.findings.merge(prune::record(inventory, &candidates, &plan));
        Ok(())
    }

    fn candidates(&self, removal: &Removal, inventory: &Inventory) -> Vec<Candidate> {
        let read = |revision: String, ids: Vec<ObjectId>| {
            let wanted = self.wanted(&revision);
            let facts = |manifest: &Manifest| ManifestFacts {
                is_from_chart: false,
                is_renamed: false,
                is_omitted: false,
                digest: Some(manifest.digest()),
                keeps: *manifest == Manifest::Kept,
                suspends: *manifest == Manifest::Suspended,
                is_confidential: false,
            };
            let template = self.contents[&revision].get(TEMPLATED);
            let renamed = |name: &str| {
                template.filter(|_| ZONED.contains(&name)).map(|it| ManifestFacts { is_renamed: true, ..facts(it) })
            };
            let find = |name: &str| wanted.get(name).map(facts).or_else(|| renamed(name));
            let found = ids.iter().filter_map(|id| Some((id.clone(), find(&id.name)?)));
            std::future::ready(Ok(found.collect()))
        };
        let pasts = past::search(self.desired, inventory, &removal.entries, read).now_or_never().unwrap().unwrap();
        let candidate = |(entry, past): (Entry, Past)| {
            let live = self.cluster.objects.get(&*entry.id.name).and_then(|live| live.observe().live);
            let past = if self.wrong_rule == Some(WrongRule::IgnoreHistory) { Past::default() } else { past };
            Candidate { entry, live, past }
        };
        removal.entries.iter().cloned().zip(pasts).map(candidate).collect()
    }
}
