//! Which members may move to a revision now.
//!
//! Members hold their own revision, so losing the stages' progress can only repeat a soak: it moves nobody back.
//! A member that was unreachable before the revision got to it is passed over. One that stops answering after it took
//! the revision halts the rollout, since the revision may be the cause. A stage needs at least one healthy member,
//! unless it has none or all are paused.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    api::{
        condition::whole_seconds,
        delivery::{Amount, Approval, LAST_STAGE, MemberDelivery, RESTORED, RolloutSpec, StageStatus, State},
    },
    rules::{cause::Cause, duration::duration_or, names::check_dns_label, selector::Selector},
};

/// A valid `spec.rollout`. Its last stage selects every member.
#[derive(Debug)]
pub struct Strategy {
    limit: Limit,
    pub stages: Vec<Gate>,
}

#[derive(Debug)]
enum Limit {
    Count(usize),
    Percent(usize),
}

#[derive(Debug, Default)]
pub struct Gate {
    pub name: String,
    selector: Selector,
    pub soak: Duration,
    pub manual: bool,
}

impl Strategy {
    pub(super) fn of(spec: &RolloutSpec, causes: &mut Vec<Cause>) -> Self {
        let limit = match &spec.max_unavailable {
            None => Some(Limit::Percent(100)),
            Some(Amount::Count(count)) => usize::try_from(*count).ok().filter(|count| *count > 0).map(Limit::Count),
            Some(Amount::Percent(text)) => {
                let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
                percent.filter(|percent| (1..=100).contains(percent)).map(Limit::Percent)
            }
        };
        if limit.is_none() {
            let message = "must be a number from 1, without quotes, or a percentage from 1% to 100%";
            causes.push(Cause::new("spec.rollout.maxUnavailable", message));
        }
        let (mut stages, mut taken) = (Vec::new(), HashSet::from([LAST_STAGE, RESTORED]));
        for (index, stage) in spec.stages.iter().enumerate() {
            let field = |name| format!("spec.rollout.stages[{index}].{name}");
            causes.extend(check_dns_label(&stage.name).err().map(|message| Cause::new(field("name"), message)));
            if !taken.insert(&stage.name) {
                let message = format!("must differ from the other stages, {LAST_STAGE:?} and {RESTORED:?}");
                causes.push(Cause::new(field("name"), message));
            }
            if stage.selector.is_empty() && index + 1 < spec.stages.len() {
                let message = "is empty, which leaves no member for later stages; add matchLabels or matchExpressions";
                causes.push(Cause::new(field("selector"), message));
            }
            causes.extend(stage.selector.validate(&field("selector")));
            stages.push(Gate {
                name: stage.name.clone(),
                selector: stage.selector.clone(),
                soak: duration_or(&field("soak"), stage.soak.as_deref(), Duration::ZERO, causes),
                manual: stage.approval == Some(Approval::Manual),
            });
        }
        stages.push(Gate { name: LAST_STAGE.into(), ..Gate::default() });
        Self { limit: limit.unwrap_or(Limit::Count(1)), stages }
    }

    /// The position of a member's stage.
    pub fn stage_of(&self, labels: &BTreeMap<String, String>) -> usize {
        self.stages.iter().position(|stage| stage.selector.matches(labels)).unwrap_or(0)
    }

    fn max_unavailable(&self, members: usize) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => (members * percent / 100).max(1),
        }
    }
}

/// A member that the Delivery selects.
#[derive(Clone, Copy, Debug)]
pub struct Seat<'a> {
    pub name: &'a str,
    pub stage: usize,
    pub report: Option<&'a MemberDelivery>,
    /// The report was made by this process, about the present spec.
    pub confirmed: bool,
}

impl Seat<'_> {
    pub fn is(&self, state: State) -> bool {
        self.report.is_some_and(|report| report.state == state)
    }

    fn revision(&self) -> Option<&str> {
        self.report?.revision.as_deref()
    }

    pub fn has(&self, revision: &str) -> bool {
        self.revision() == Some(revision)
    }

    /// It has the revision, or has been told to take it.
    fn attempts(&self, revision: &str) -> bool {
        self.has(revision) || self.report.is_some_and(|report| report.target.as_deref() == Some(revision))
    }

    pub fn is_healthy_on(&self, revision: &str) -> bool {
        self.has(revision) && self.is(State::Healthy)
    }

    fn is_away(&self) -> bool {
        self.is(State::Unreachable) || self.is(State::Skipped)
    }

    fn casts_doubt_on(&self, revision: &str) -> bool {
        (self.is(State::Failed) && self.attempts(revision)) || (self.is(State::Unreachable) && self.has(revision))
    }
}

pub struct Situation<'a> {
    pub strategy: &'a Strategy,
    pub target: &'a str,
    /// A rollback skips soaks and approvals.
    pub is_rollback: bool,
    /// Approving a stage approves those before it.
    pub approved_stages: &'a [&'a str],
    pub seats: &'a [Seat<'a>],
    /// From the last plan. For another target, `passed` and `soaking_since` must have been cleared.
    pub stages: &'a [StageStatus],
    /// From the last plan for this target.
    pub admitted: &'a BTreeSet<String>,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Rolling,
    Soaking(Timestamp),
    AwaitingApproval,
    /// By this member.
    Halted(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The first stage that has not passed, and what it is doing.
    pub at: Option<(usize, Phase)>,
    pub stages: Vec<StageStatus>,
    /// Members that may move to the target.
    pub admitted: BTreeSet<String>,
    /// For each stage, what a member with no revision gets without being admitted.
    pub for_joiners: Vec<Option<String>>,
}

pub fn plan(situation: &Situation<'_>) -> Plan {
    let mut stages: Vec<StageStatus> = (0..situation.strategy.stages.len()).map(|at| situation.tally(at)).collect();
    let mut at = None;
    for (index, stage) in stages.iter_mut().enumerate().filter(|(_, stage)| !stage.passed) {
        if let Some(phase) = situation.obstacle(index, stage) {
            at = Some((index, phase));
            break;
        }
        (stage.passed, stage.soaking_since, stage.revision) = (true, None, Some(situation.target.into()));
    }
    let open = |index| at.as_ref().is_some_and(|at| *at == (index, Phase::Rolling));
    let joiners = |(index, stage): (usize, &StageStatus)| match open(index) {
        true => None,
        false => stage.revision.clone().or_else(|| situation.commonest_revision(index)),
    };
    let for_joiners = stages.iter().enumerate().map(joiners).collect();
    Plan { admitted: situation.admit(at.as_ref()), at, stages, for_joiners }
}

impl Situation<'_> {
    fn in_stage(&self, index: usize) -> impl Iterator<Item = &Seat<'_>> {
        self.seats.iter().filter(move |seat| seat.stage == index)
    }

    fn tally(&self, index: usize) -> StageStatus {
        let name = self.strategy.stages[index].name.clone();
        let count = |counts: &dyn Fn(&Seat<'_>) -> bool| self.in_stage(index).map(|seat| i32::from(counts(seat))).sum();
        StageStatus {
            members: count(&|_| true),
            updated: count(&|seat| seat.has(self.target)),
            healthy: count(&|seat| seat.is_healthy_on(self.target)),
            ..self
                .stages
                .iter()
                .find(|stage| stage.name == name)
                .cloned()
                .unwrap_or(StageStatus { name, ..StageStatus::default() })
        }
    }

    /// After a restart, nothing moves on old reports. Waiting for a member that was away would only slow the rest.
    fn is_confirmed_through(&self, index: usize) -> bool {
        self.seats.iter().filter(|seat| seat.stage <= index).all(|seat| self.is_confirmed(seat))
    }

    /// Whether a member halts the stage at `index`. On a return to an earlier revision, members that never left it
    /// have that revision too, and their troubles must not keep the others on a bad one.
    fn halts(&self, seat: &Seat<'_>, index: usize) -> bool {
        let is_return = |index: usize| {
            let last = self.stages.iter().find(|stage| stage.name == self.strategy.stages[index].name);
            self.is_rollback || last.is_some_and(|stage| stage.revision.as_deref() == Some(self.target))
        };
        seat.casts_doubt_on(self.target)
            && if seat.stage > index { !is_return(seat.stage) } else { seat.is(State::Failed) || !is_return(index) }
    }

    /// What keeps a stage from passing.
    fn obstacle(&self, index: usize, stage: &mut StageStatus) -> Option<Phase> {
        let gate = &self.strategy.stages[index];
        let soaking_since = stage.soaking_since.take().and_then(|since| since.parse::<Timestamp>().ok());
        let has_work = self.seats.iter().any(|seat| seat.stage >= index);
        if let Some(seat) = self.seats.iter().find(|seat| has_work && self.halts(seat, index)) {
            return Some(Phase::Halted(seat.name.into()));
        }
        let is_approved = self.strategy.stages[index..].iter().any(|gate| self.approved_stages.contains(&&*gate.name));
        if gate.manual && !is_approved && !self.is_rollback {
            return Some(Phase::AwaitingApproval);
        }
        let expected = || self.in_stage(index).filter(|seat| !seat.is(State::Skipped));
        let is_done = |seat: &Seat<'_>| seat.is_healthy_on(self.target) || seat.is(State::Unreachable);
        let has_witness = stage.healthy > 0 || expected().next().is_none() || self.is_rollback;
        // With no members at all, as early in a restore, passing would open every stage to those who come.
        if self.seats.is_empty() || !has_witness || !expected().all(is_done) {
            return Some(Phase::Rolling);
        }
        if !gate.soak.is_zero() && stage.healthy > 0 && !self.is_rollback {
            // Rounded up, since status keeps whole seconds.
            let next_second = Timestamp::from_second(self.now.as_second() + 1).unwrap_or(self.now);
            let since = soaking_since.unwrap_or(next_second);
            let until = since.saturating_add(gate.soak).unwrap_or(Timestamp::MAX);
            if self.now < until || !self.is_confirmed_through(index) {
                stage.soaking_since = Some(whole_seconds(since));
                return Some(Phase::Soaking(until));
            }
        }
        (!self.is_confirmed_through(index)).then_some(Phase::Rolling)
    }

    fn admit(&self, at: Option<&(usize, Phase)>) -> BTreeSet<String> {
        let target = self.target;
        let end = match at {
            None => self.strategy.stages.len(),
            Some((index, Phase::Rolling | Phase::Soaking(_))) => index + 1,
            Some((index, Phase::AwaitingApproval)) => *index,
            Some((_, Phase::Halted(_))) => 0,
        };
        let lacking = || self.seats.iter().filter(|seat| !seat.has(target) && !seat.is_away());
        let is_retrying = |seat: &Seat<'_>| seat.is(State::Failed) && seat.attempts(target);
        let is_under_way = |seat: &Seat<'_>| self.admitted.contains(seat.name) || seat.attempts(target);
        let (kept, mut waiting): (Vec<&Seat<'_>>, Vec<_>) =
            lacking().partition(|seat| is_retrying(seat) || (seat.stage < end && is_under_way(seat)));
        waiting.retain(|seat| seat.stage < end && self.is_confirmed(seat));
        // One that is unhealthy already has the least to lose.
        waiting.sort_by_key(|seat| (seat.stage, seat.is(State::Healthy), seat.name));

        // Nothing halts once every stage has passed, so those who catch up must not fail one after another.
        let is_down = |seat: &Seat<'_>| seat.is(State::Progressing) || (seat.is(State::Failed) && seat.stage < end);
        let updating = self.seats.iter().filter(|seat| seat.has(target) && is_down(seat)).count();
        // Any of those whose report is old may be updating too.
        let unknown = self.seats.iter().filter(|seat| seat.stage < end && !self.is_confirmed(seat));
        let unknown = unknown.filter(|seat| !is_under_way(seat) || seat.is_healthy_on(target)).count();
        let busy = updating + unknown + kept.iter().filter(|seat| !is_retrying(seat)).count();
        let room = self.strategy.max_unavailable(self.seats.len()).saturating_sub(busy);
        kept.into_iter().chain(waiting.into_iter().take(room)).map(|seat| seat.name.into()).collect()
    }

    fn is_confirmed(&self, seat: &Seat<'_>) -> bool {
        seat.confirmed || seat.is_away()
    }

    /// Stands in for a stage's revision when status has been lost.
    fn commonest_revision(&self, index: usize) -> Option<String> {
        let mut counts = BTreeMap::<&str, usize>::new();
        for seat in self.in_stage(index).filter(|seat| seat.is(State::Healthy) && !seat.has(self.target)) {
            *counts.entry(seat.revision()?).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(revision, _)| revision.into())
    }
}

#[cfg(test)]
mod tests;
