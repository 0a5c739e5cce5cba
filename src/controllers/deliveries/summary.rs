//! A Delivery's status, from its members' reports. No I/O.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Known, board::Orders};
use crate::{
    api::{
        condition::{Condition, READY, shortened, whole_seconds},
        delivery::{APPROVE_STAGE, Counts, DeliveryStatus, HistoryEntry, MemberDelivery, Problem, Reason, State},
    },
    delivery::history::Stored,
    rules::delivery::rollout::{Phase, Plan, Seat, Strategy},
    runtime::events::Severity,
};

const PROBLEM_LIMIT: usize = 5;
const PROBLEM_MESSAGE_LIMIT: usize = 512;
const HISTORY_LIMIT: usize = 64;
const ROLLING_OUT: &str = "RollingOut";

/// A reason and a message that concern the Delivery as a whole.
pub type Trouble = (&'static str, String);

/// A member that is selected, has a report, or may hold an inventory.
pub struct Row {
    pub known: Arc<Known>,
    /// `None` while its labels are unknown.
    pub selected: Option<bool>,
    pub report: Option<Arc<MemberDelivery>>,
    pub confirmed: bool,
    pub may_hold: bool,
}

impl Row {
    pub fn seat(&self, strategy: &Strategy) -> Option<Seat<'_>> {
        let stage = strategy.stage_of(self.known.labels.as_ref().filter(|_| self.selected == Some(true))?);
        Some(Seat { name: self.known.name(), stage, report: self.report.as_deref(), confirmed: self.confirmed })
    }

    fn is(&self, state: State) -> bool {
        self.report.as_ref().is_some_and(|report| report.state == state)
    }

    fn problem(&self) -> Option<(Reason, &str, &str)> {
        let report = self.report.as_ref()?;
        let reason = report.reason.filter(|reason| *reason != Reason::NotReached)?;
        Some((reason, self.known.name(), report.message.as_deref().unwrap_or_default()))
    }
}

pub struct Summary<'a> {
    pub orders: &'a Orders,
    pub rows: &'a [Row],
    pub plan: &'a Plan,
    pub source: Option<String>,
    pub trouble: Option<Trouble>,
}

impl Summary<'_> {
    pub fn status(&self, before: DeliveryStatus, now: Timestamp) -> DeliveryStatus {
        let mut problems: Vec<_> = self.rows.iter().filter_map(Row::problem).collect();
        problems.sort_unstable();
        let problem = |(reason, member, message): &(Reason, &str, &str)| Problem {
            member: (*member).into(),
            reason: *reason,
            message: shortened(message, PROBLEM_MESSAGE_LIMIT),
        };
        let entry = |it: &Stored| HistoryEntry { revision: it.name.clone(), since: whole_seconds(it.since) };
        let (counts, generation) = (self.counts(), self.orders.metadata.generation);
        let at = self.plan.at.as_ref().filter(|_| counts.healthy + counts.skipped < counts.matched);
        let mut status = DeliveryStatus {
            observed_generation: Some(generation),
            revision: self.orders.target().map(|target| target.name.clone()),
            source_revision: self.source.clone().or(before.source_revision.clone()),
            members: Some(counts),
            stage: at.and_then(|(index, _)| Some(self.plan.stages.get(*index)?.name.clone())),
            stages: self.plan.stages.clone(),
            problems: problems.iter().take(PROBLEM_LIMIT).map(problem).collect(),
            history: self.orders.history.iter().take(HISTORY_LIMIT).map(entry).collect(),
            conditions: before.conditions.clone(),
        };
        // Old reports may stand after a restart, but not for a new spec.
        let was_ready = Condition::find(&before.conditions, READY).is_some_and(|ready| ready.status == "True");
        let is_vouched = (was_ready && before.observed_generation == Some(generation))
            || self.rows.iter().all(|row| row.confirmed || row.selected != Some(true));
        let (is_ready, reason, message) = match self.obstacle(&status, at.map(|(_, phase)| phase), is_vouched) {
            Some((reason, message)) => (false, reason, message),
            None if self.rows.iter().all(|row| row.selected == Some(false)) => {
                (true, "NoMembers".into(), "spec.memberSelector selects no Member".into())
            }
            None => (true, "Delivered".into(), progress(&status)),
        };
        Condition::observed(READY, is_ready, &reason, &message, generation).set_in(&mut status.conditions, now);
        status
    }

    fn counts(&self) -> Counts {
        let (mut counts, target) = (Counts::default(), self.orders.target().map(|target| &target.name));
        for row in self.rows {
            if row.selected == Some(false) || self.orders.metadata.is_deleting() {
                counts.withdrawing += i32::from(row.report.is_some());
                continue;
            }
            let is_updated = target.is_some() && row.report.as_ref().and_then(|it| it.revision.as_ref()) == target;
            counts.matched += 1;
            counts.updated += i32::from(is_updated);
            counts.healthy += i32::from(is_updated && row.is(State::Healthy));
            counts.failed += i32::from(row.is(State::Failed));
            counts.unreachable += i32::from(row.is(State::Unreachable));
            counts.skipped += i32::from(row.is(State::Skipped));
        }
        counts
    }

    /// Why the Delivery is not ready.
    fn obstacle(&self, status: &DeliveryStatus, phase: Option<&Phase>, is_vouched: bool) -> Option<(String, String)> {
        let because = |reason: &str, message: String| Some((reason.into(), message));
        let about = |it: &Problem| format!("Member {}: {}", it.member, it.message);
        let worst = status.problems.first();
        let aside = worst.map(|worst| format!("; {}", about(worst))).unwrap_or_default();
        let (stage, revision) =
            (status.stage.as_deref().unwrap_or_default(), status.revision.as_deref().unwrap_or_default());
        if self.orders.requests.paused {
            return because("Paused", "it has a pause annotation, so nothing is applied, repaired or deleted".into());
        }
        if self.orders.metadata.is_deleting() {
            return because("Withdrawing", format!("it is being deleted{aside}"));
        }
        if let Some((reason, message)) = &self.trouble {
            return because(reason, message.clone());
        }
        let counts = status.members.clone().unwrap_or_default();
        let blocking = worst.filter(|worst| worst.reason <= Reason::Dependency);
        match (phase, blocking) {
            (Some(Phase::Halted(member)), _) => {
                let row = self.rows.iter().find(|row| row.known.name() == member);
                let why = row.and_then(Row::problem).map_or("", |(.., message)| message);
                because("Halted", format!("revision {revision} is halted in stage {stage} by Member {member}: {why}"))
            }
            (Some(Phase::AwaitingApproval), _) => because(
                "AwaitingApproval",
                format!("stage {stage} waits for the annotation {APPROVE_STAGE}={revision}/{stage}{aside}"),
            ),
            (Some(Phase::Soaking(until)), _) => {
                because("Soaking", format!("stage {stage} soaks until {}{aside}", whole_seconds(*until)))
            }
            (_, Some(worst)) => because(&format!("{:?}", worst.reason), format!("{}{aside}", progress(status))),
            _ if counts.healthy + counts.skipped < counts.matched || !is_vouched => {
                because(ROLLING_OUT, format!("{}{aside}", progress(status)))
            }
            _ => worst.filter(|worst| worst.reason == Reason::Pruning).and_then(|it| because("Pruning", about(it))),
        }
    }
}

fn progress(status: &DeliveryStatus) -> String {
    let Counts { healthy, matched, .. } = status.members.clone().unwrap_or_default();
    format!("{healthy} of {matched} members are healthy on revision {}", status.revision.as_deref().unwrap_or("none"))
}

/// The status of a Delivery whose spec got past admission with a fault.
pub fn invalid(mut status: DeliveryStatus, generation: i64, message: &str, now: Timestamp) -> DeliveryStatus {
    status.observed_generation = Some(generation);
    Condition::observed(READY, false, "InvalidSpec", message, generation).set_in(&mut status.conditions, now);
    status
}

/// The Event for a change of status, if it deserves one.
pub fn news<'a>(before: &DeliveryStatus, after: &'a DeliveryStatus) -> Option<(Severity, &'a str, &'a str)> {
    let ready = Condition::find(&after.conditions, READY)?;
    let reason = ready.reason.as_deref().filter(|reason| ![ROLLING_OUT, "Pruning"].contains(reason))?;
    let was = Condition::find(&before.conditions, READY).and_then(|ready| ready.reason.as_deref());
    let is_routine = ready.status == "True"
        || ["Soaking", "AwaitingApproval", "Paused", "Withdrawing", "Dependency"].contains(&reason);
    let severity = if is_routine { Severity::Normal } else { Severity::Warning };
    (was != Some(reason) || before.revision != after.revision).then_some((severity, reason, ready.message.as_deref()?))
}
