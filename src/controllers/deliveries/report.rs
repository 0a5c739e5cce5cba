//! Turns what a visit found into the member's report. No I/O.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{
    condition::{shortened, whole_seconds},
    delivery::{MemberDelivery, Reason, State},
};

const MESSAGE_LIMIT: usize = 1024;
const WORST_FIRST: [State; 7] = [
    State::Unreachable,
    State::Failed,
    State::Waiting,
    State::Progressing,
    State::Skipped,
    State::Healthy,
    State::Withdrawing,
];

#[derive(Default)]
pub struct Findings {
    pub revision: Option<String>,
    pub target: Option<String>,
    pub is_withdrawing: bool,
    found: Vec<(Reason, String)>,
    /// When to look again, at the latest.
    pub again: Option<Duration>,
    pub must_retry: bool,
}

impl Findings {
    pub fn add(&mut self, reason: Reason, message: impl Into<String>) {
        self.found.push((reason, message.into()));
    }

    pub fn again_in(&mut self, delay: Duration) {
        self.again = Some(self.again.map_or(delay, |again| again.min(delay)));
    }

    /// The health timeout runs from the `previous` report, and so across restarts.
    pub fn report(&mut self, previous: Option<&MemberDelivery>, timeout: Duration, now: Timestamp) -> MemberDelivery {
        let since = previous.filter(|previous| previous.revision == self.revision);
        let since = since.and_then(|previous| previous.since.as_ref()?.parse().ok()).unwrap_or(now);
        let left = timeout.saturating_sub(now.duration_since(since).try_into().unwrap_or_default());
        if self.found.iter().any(|(reason, _)| *reason == Reason::NotHealthyYet) && !left.is_zero() {
            self.again_in(left);
        }
        for (reason, message) in
            self.found.iter_mut().filter(|found| found.0 == Reason::NotHealthyYet && left.is_zero())
        {
            *reason = Reason::HealthTimeout;
            *message = format!("not healthy within {}: {message}", humantime::format_duration(timeout));
        }
        self.found.sort_by_key(|(reason, _)| (WORST_FIRST.iter().position(|state| *state == reason.state()), *reason));
        let reason = self.found.first().map(|(reason, _)| *reason);
        let state = if self.is_withdrawing { State::Withdrawing } else { reason.map_or(State::Healthy, Reason::state) };
        let word = |alike: &[(Reason, String)]| match alike.len() - 1 {
            0 => alike[0].1.clone(),
            more => format!("{} (and {more} more)", alike[0].1),
        };
        let message = self.found.chunk_by(|a, b| a.0 == b.0).map(word).collect::<Vec<_>>().join("; ");
        MemberDelivery {
            state,
            revision: self.revision.clone(),
            target: self.target.clone().filter(|_| self.target != self.revision),
            reason,
            message: reason.map(|_| shortened(&message, MESSAGE_LIMIT)),
            since: matches!(state, State::Progressing | State::Failed).then(|| whole_seconds(since)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(revision: &str, previous: Option<&MemberDelivery>, second: i64) -> MemberDelivery {
        let mut findings = Findings { revision: Some(revision.into()), ..Findings::default() };
        findings.add(Reason::PruneHeld, "held");
        findings.add(Reason::NotHealthyYet, "a");
        findings.add(Reason::NotHealthyYet, "b");
        findings.report(previous, Duration::from_secs(60), Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_note_about_pruning_does_not_hide_ill_health() {
        let report = report("one", None, 0);
        assert_eq!((report.state, report.message.unwrap().as_str()), (State::Progressing, "a (and 1 more); held"));
    }

    #[test]
    fn the_timeout_runs_from_the_first_report_on_a_revision() {
        let first = report("one", None, 0);
        assert_eq!(report("one", Some(&first), 59), first);
        let late = report("one", Some(&first), 60);
        assert_eq!((late.state, late.reason), (State::Failed, Some(Reason::HealthTimeout)));
        assert_eq!(report("two", Some(&late), 61).state, State::Progressing);
    }
}
