//! Adds up the states of a ChildSync's clusters and parents into its status. No I/O.

use std::{collections::BTreeSet, fmt::Display};

use jiff::Timestamp;

use super::{connection::Unavailable, state::ParentStatus};
use crate::{
    api::{
        Metadata,
        child_sync::{ChildSyncStatus, ClusterRef, ReadyReason},
        condition::{Condition, READY, shortened},
    },
    rules::child_sync::marks::ObjectRef,
};

const PROBLEMS_LIMIT: usize = 10;
const PROBLEM_LENGTH_LIMIT: usize = 512;
const PERMISSIONS_LIMIT: usize = 20;

#[derive(Default)]
pub struct Summary {
    /// Whether a cluster is still connecting, or a parent has not been reconciled yet.
    pub is_incomplete: bool,
    /// Only the counts are filled in.
    counts: ChildSyncStatus,
    cluster_problems: Vec<String>,
    failing: Vec<String>,
    pending: Vec<String>,
    orphans: Vec<String>,
    missing_permissions: BTreeSet<String>,
}

impl Summary {
    /// Adds a cluster that cannot be used. It is listed as a problem only if it `is_required`.
    pub fn add_cluster(&mut self, cluster: &ClusterRef, cause: &Unavailable, is_required: bool) {
        if let Unavailable::Refused { missing_permissions, .. } = cause {
            self.missing_permissions.extend(missing_permissions.iter().cloned());
        }
        self.is_incomplete |= *cause == Unavailable::Connecting;
        if is_required {
            add_problem(&mut self.cluster_problems, cluster, cause);
        }
    }

    pub fn add_parent(&mut self, parent: &ObjectRef, status: &ParentStatus) {
        match status {
            ParentStatus::Synced => self.counts.synced += 1,
            ParentStatus::Unknown => {
                self.counts.pending += 1;
                self.is_incomplete = true;
            }
            ParentStatus::Pending(cause) => {
                self.counts.pending += 1;
                add_problem(&mut self.pending, parent, cause);
            }
            ParentStatus::Failing(problem) => {
                self.counts.failing += 1;
                self.missing_permissions.extend(problem.permission.clone());
                add_problem(&mut self.failing, parent, &problem.message);
            }
            ParentStatus::Orphaned(children) => {
                for child in children {
                    self.counts.orphans += 1;
                    add_problem(&mut self.orphans, parent, format_args!("it is gone, and its child {child} is not"));
                }
            }
        }
    }

    /// The counts, the problems with the gravest first, and `conditions` with `Ready` set.
    pub fn into_status(self, mut conditions: Vec<Condition>, sync: &Metadata, now: Timestamp) -> ChildSyncStatus {
        let reason = if sync.is_deleting() { ReadyReason::Releasing } else { self.reason() };
        let problems = [self.cluster_problems, self.failing, self.pending, self.orphans].into_iter().flatten();
        let problems: Vec<_> =
            problems.take(PROBLEMS_LIMIT).map(|problem| shortened(&problem, PROBLEM_LENGTH_LIMIT)).collect();
        let first = problems.first().map(|problem| format!("; {problem}")).unwrap_or_default();
        let ChildSyncStatus { synced, pending, failing, .. } = self.counts;
        let message = format!("{synced} of {} parents are synced{first}", synced + pending + failing);
        Condition::observed(READY, reason == ReadyReason::Synced, reason, &message, sync.generation)
            .set_in(&mut conditions, now);
        let missing_permissions = self.missing_permissions.into_iter().take(PERMISSIONS_LIMIT).collect();
        ChildSyncStatus { conditions, problems, missing_permissions, ..self.counts }
    }

    fn reason(&self) -> ReadyReason {
        if self.counts.failing == 0 && self.counts.pending == 0 && self.cluster_problems.is_empty() {
            ReadyReason::Synced
        } else if !self.missing_permissions.is_empty() {
            ReadyReason::MissingPermissions
        } else if self.counts.failing > 0 {
            ReadyReason::ParentsFailing
        } else if self.cluster_problems.is_empty() {
            ReadyReason::ParentsPending
        } else {
            ReadyReason::ClusterUnavailable
        }
    }
}

fn add_problem(problems: &mut Vec<String>, subject: impl Display, cause: impl Display) {
    if problems.len() < PROBLEMS_LIMIT {
        problems.push(format!("{subject}: {cause}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Key, child_sync::EventReason},
        controllers::child_sync::state::Problem,
    };

    fn status(parents: &[ParentStatus], required_cluster: Option<Unavailable>) -> ChildSyncStatus {
        let mut summary = Summary::default();
        for status in parents {
            summary.add_parent(&ObjectRef::new(ClusterRef::Hub, Key::new("team", "p")), status);
        }
        if let Some(cause) = required_cluster {
            summary.add_cluster(&ClusterRef::Member("edge".into()), &cause, true);
        }
        summary.into_status(Vec::new(), &Metadata::default(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn the_gravest_cause_gives_the_reason_and_is_listed_first() {
        let reason = |parents: &[_], cluster| status(parents, cluster).conditions[0].reason.clone().unwrap();
        let pending = ParentStatus::Pending("waits".into());
        let failing = ParentStatus::Failing(Problem::new(EventReason::NameClash, "clashes"));
        let refused = Unavailable::Refused { cause: "403".into(), missing_permissions: vec!["watch".into()] };
        assert_eq!(reason(&[ParentStatus::Synced, ParentStatus::Orphaned(vec![ObjectRef::default()])], None), "Synced");
        let both = [pending, failing];
        assert_eq!(reason(&both[..1], None), "ParentsPending");
        assert_eq!(reason(&both[..1], Some(Unavailable::Paused)), "ClusterUnavailable");
        assert_eq!(reason(&both, Some(Unavailable::Paused)), "ParentsFailing");
        assert_eq!(reason(&both, Some(refused)), "MissingPermissions");
        assert_eq!(
            status(&both, Some(Unavailable::Paused)).problems,
            ["member edge: it is paused", "team/p in the hub: clashes", "team/p in the hub: waits"]
        );
    }
}
