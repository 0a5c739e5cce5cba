//! The planner's cases. Each changes one thing in a member that has revision `old` and is in sync.

mod applying;
mod guards;
mod withdrawing;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{
        delivery::Reason,
        source::{DeliverySourceKind, SourceName},
    },
    delivery::{
        fixtures::{at, desired, entry, live, member, owner},
        inventory::{Entry, EntryState},
        live::LiveObject,
        observed::{ObservedObject, ObservedRevision},
        resolve::ResolvedObject,
    },
    rules::delivery::StageApproval,
    sources::{Origin, RenderedObject},
};

const NOW: i64 = 1000;

struct Case {
    desired: DesiredState,
    stored: Option<Inventory>,
    observed: Observed,
    /// What a read of any revision finds.
    objects: Vec<(ResolvedObject, ObservedObject)>,
    faults: Vec<String>,
    is_templated: bool,
    /// What a read of the other inventories finds.
    others: Vec<Inventory>,
    /// What the planner has asked for, in order.
    reads: Vec<String>,
}

/// The member `edge` with the ConfigMaps `a` and `b`, under a Delivery whose history is `history`.
fn case(spec: &Value, history: &[&str]) -> Case {
    let entries = vec![entry("ConfigMap ns/a", EntryState::Owned), entry("ConfigMap ns/b", EntryState::Owned)];
    let in_sync = |entry: &Entry| {
        (
            resolved(entry, "content", &json!({})),
            ObservedObject { live: Some(live(entry, "us")), ..ObservedObject::ABSENT },
        )
    };
    Case {
        desired: desired(spec, history),
        objects: entries.iter().map(in_sync).collect(),
        stored: Some(Inventory {
            member: Some("edge".into()),
            identity: Some("cluster".into()),
            revision: Some("old".into()),
            since: at(1),
            objects: entries,
            ..Inventory::empty(&owner("us"))
        }),
        observed: Observed::new(member("edge", true), Some("cluster".into()), at(NOW)),
        faults: Vec::new(),
        is_templated: false,
        others: Vec::new(),
        reads: Vec::new(),
    }
}

/// A case whose target is the revision that the member has.
fn settled() -> Case {
    case(&json!({}), &["old"])
}

/// A case whose target is `new`.
fn updating(spec: &Value) -> Case {
    case(spec, &["new", "old"])
}

/// The object of `entry`, with `extra` merged into its manifest.
fn resolved(entry: &Entry, digest: &str, extra: &Value) -> ResolvedObject {
    let mut manifest = json!({"apiVersion": "v1", "kind": entry.id.kind, "metadata": {"name": entry.id.name}});
    json_patch::merge(&mut manifest, extra);
    let source = SourceName { kind: DeliverySourceKind::ConfigMap, name: "src".into() };
    let rendered = RenderedObject {
        update: Default::default(),
        desired: crate::apply::desired(&manifest),
        origin: Origin::new(source, "a", 1, false),
        digest: digest.into(),
    };
    ResolvedObject {
        rendered: Arc::new(rendered),
        id: entry.id.clone(),
        kind: Arc::new(entry.kind()),
        is_served: true,
        inventory_namespace: None,
        ignored: Vec::new(),
    }
}

fn reasons(findings: &Findings) -> Vec<Reason> {
    findings.problems.iter().map(|(reason, _)| *reason).collect()
}

impl Case {
    fn inventory(&mut self) -> &mut Inventory {
        self.stored.as_mut().unwrap()
    }

    /// The live state of `a`.
    fn live(&mut self) -> &mut LiveObject {
        self.objects[0].1.live.as_mut().unwrap()
    }

    /// Gives `a` another manifest.
    fn set_manifest(&mut self, digest: &str, extra: &Value) {
        self.objects[0].0 = resolved(&self.inventory().objects[0].clone(), digest, extra);
    }

    fn approve_restore(&mut self, revision: &str) {
        self.desired.annotations.approve_stage =
            Some(StageApproval { revision: revision.into(), stages: "restored".into() });
    }

    /// Plans as a caller does, answering each read from this case.
    fn plan(&mut self) -> Plan {
        self.observed.revision = None;
        self.observed.other_inventories = OtherInventories::Unread;
        self.reads.clear();
        loop {
            match plan(&self.desired, self.stored.as_ref(), &self.observed) {
                Plan::Read(Read::Revision(stored, findings)) => {
                    self.reads.push([stored.name.clone(), findings.message()].join(" ").trim_end().into());
                    let Self { objects, faults, is_templated, .. } = self;
                    let revision = ObservedRevision {
                        forbidden: Vec::new(),
                        unmatched: Vec::new(),
                        releases: Vec::new(),
                        stored,
                        is_templated: *is_templated,
                        objects: objects.clone(),
                        faults: faults.clone(),
                    };
                    self.observed.revision = Some(revision.into());
                }
                Plan::Read(Read::CachedInventories) => {
                    self.reads.push("cached".into());
                    self.observed.other_inventories = OtherInventories::Cached(self.others.clone());
                }
                Plan::Read(Read::LiveInventories) => {
                    self.reads.push("live".into());
                    self.observed.other_inventories = OtherInventories::Live(self.others.clone());
                }
                plan => return plan,
            }
        }
    }

    #[track_caller]
    fn apply(&mut self) -> ApplyPlan {
        let Plan::Apply(plan) = self.plan() else { panic!("expected a plan to apply") };
        plan
    }

    #[track_caller]
    fn blocked(&mut self) -> Findings {
        match self.plan() {
            Plan::Blocked(findings) | Plan::Withdraw(WithdrawPlan { next: Next::Blocked(findings), .. }) => findings,
            _ => panic!("expected it to be blocked"),
        }
    }

    #[track_caller]
    fn withdraw(&mut self) -> WithdrawPlan {
        let Plan::Withdraw(plan) = self.plan() else { panic!("expected a plan to withdraw") };
        plan
    }
}
