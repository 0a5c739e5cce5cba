//! The members that count for one Delivery, each with its latest report. No I/O.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    api::delivery::{MemberDelivery, State},
    controllers::deliveries::exchange::Report,
    delivery::{desired::DesiredState, members::LabeledMember, windows::ClosedWindow},
    rules::delivery::rollout::{StagedMember, Strategy},
};

/// A member that is selected, has a status, or may have an inventory.
pub struct MemberRow {
    pub member: Arc<LabeledMember>,
    /// What the Delivery calls it.
    pub name: String,
    /// `None` while its labels are unknown.
    pub is_selected: Option<bool>,
    pub status: Option<Arc<MemberDelivery>>,
    /// This process has reconciled the member under the present spec.
    pub is_confirmed: bool,
    pub may_have_inventory: bool,
}

pub fn rows(
    desired: &DesiredState,
    members: Vec<Arc<LabeledMember>>,
    reports: &HashMap<String, Report>,
) -> Vec<MemberRow> {
    let row = |member: Arc<LabeledMember>| {
        let name = desired.name_of(&member);
        let report = reports.get(name).cloned().unwrap_or_default();
        MemberRow {
            name: name.into(),
            is_selected: desired.selects(&member),
            status: report.status,
            is_confirmed: report.epoch == Some(desired.epoch),
            may_have_inventory: report.may_have_inventory,
            member,
        }
    };
    let counts = |row: &MemberRow| row.is_selected == Some(true) || row.status.is_some() || row.may_have_inventory;
    members.into_iter().map(row).filter(counts).collect()
}

/// The selected members, as the rollout's planner sees them at `now`.
pub fn staged<'a>(desired: &DesiredState, rows: &'a [MemberRow], now: Timestamp) -> Vec<StagedMember<'a>> {
    let staged = |row: &'a MemberRow| {
        let member = row.staged(desired.policy.rollout.as_ref()?)?;
        Some(StagedMember { awaits_window: row.closed_window(desired, now).is_some(), ..member })
    };
    rows.iter().filter_map(staged).collect()
}

impl MemberRow {
    /// `None` unless it is selected. Its windows are left out.
    pub fn staged(&self, strategy: &Strategy) -> Option<StagedMember<'_>> {
        self.in_stage(self.member.stage_in(strategy)?)
    }

    pub fn in_stage(&self, stage: usize) -> Option<StagedMember<'_>> {
        (self.is_selected == Some(true)).then(|| StagedMember {
            name: &self.name,
            stage,
            report: self.status.as_deref(),
            confirmed: self.is_confirmed,
            awaits_window: false,
        })
    }

    /// What keeps the target from it now. `None` if it has the target, or could not take it anyway.
    pub fn closed_window(&self, desired: &DesiredState, now: Timestamp) -> Option<ClosedWindow> {
        if self.revision() == Some(&desired.target()?.name) || self.is_out_of_reach() {
            return None;
        }
        ClosedWindow::of(desired, &self.member, self.revision().is_none(), now)
    }

    /// Whether it has a revision to take, and nothing is known to keep it from that.
    pub fn has_work(&self, desired: &DesiredState, now: Timestamp) -> bool {
        desired.is_due_in(&self.member, self.status.as_deref())
            && !self.is_out_of_reach()
            && self.closed_window(desired, now).is_none()
    }

    fn is_out_of_reach(&self) -> bool {
        self.is(State::Unreachable) || self.is(State::Skipped)
    }

    pub fn is(&self, state: State) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == state)
    }

    /// Whether it is known to have `target`, and nothing left to prune.
    pub fn is_settled_on(&self, target: &str) -> bool {
        let has_nothing_to_report = self.status.as_ref().is_some_and(|status| status.reason.is_none());
        self.is_confirmed && self.revision() == Some(target) && has_nothing_to_report
    }

    pub fn revision(&self) -> Option<&str> {
        self.status.as_ref()?.revision.as_deref()
    }
}

/// A selected and confirmed member with this status.
#[cfg(test)]
pub fn row(name: &str, status: serde_json::Value) -> MemberRow {
    MemberRow {
        member: crate::delivery::fixtures::member(name, true),
        name: name.into(),
        is_selected: Some(true),
        status: serde_json::from_value(status).unwrap(),
        is_confirmed: true,
        may_have_inventory: false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::fixtures::{at, desired};

    #[test]
    fn only_a_member_that_can_take_a_new_revision_has_work() {
        let desired = desired(&json!({}), &["new"]);
        let has_work = |state: &str, revision: &str| {
            let status = json!({"state": state, "revision": revision, "target": "new", "since": at(0)});
            row("one", status).has_work(&desired, at(0))
        };
        assert!(has_work("Healthy", "old") && row("one", json!(null)).has_work(&desired, at(0)));
        assert!(!has_work("Healthy", "new"));
        assert_eq!(["Failed", "Unreachable", "Skipped"].map(|state| has_work(state, "old")), [false; 3]);
    }
}
