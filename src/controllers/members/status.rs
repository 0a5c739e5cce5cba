//! A Member's reachability, version, identity and effective labels. What cannot be read keeps its last value.

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::label_sources::{LabelSources, Reading};
use crate::{
    api::{
        Key,
        condition::{Condition, READY},
        member::{LabelSource, LabelsFrom, MemberStatus},
    },
    clusters::{ConnectionState, KubeconfigRef, Link, Member, Unreachable},
    controllers::Context,
    rules::patch::merge_patch,
    runtime::{ApiError, Outcome, Queue, Runner, Watch, listeners::Subscription},
};

const LABELS_COPIED: &str = "LabelsCopied";

struct Reporter {
    context: Arc<Context>,
    members: Watch,
    queue: Queue<Key>,
    label_sources: [LabelSources; 2],
    observed: Mutex<HashMap<Key, Observed>>,
}

struct Observed {
    kubeconfig: KubeconfigRef,
    labels_from: Option<LabelsFrom>,
    link: Link,
    _subscription: Subscription,
}

pub async fn run(context: &Arc<Context>, members: &Watch) {
    let reporter = Arc::new(Reporter {
        context: context.clone(),
        members: members.clone(),
        queue: Queue::default(),
        label_sources: [LabelSource::ManagedCluster, LabelSource::MemberCluster].map(LabelSources::new),
        observed: Mutex::default(),
    });
    let queue = reporter.queue.clone();
    let _subscription = members.on_change(move |change| queue.add(change.key.clone()));
    let following = reporter.label_sources.iter().map(|sources| {
        let (reporter, kind) = (reporter.clone(), sources.kind);
        sources.follow(context, move |name| reporter.queue_followers(kind, name))
    });
    tokio::join!(
        join_all(following),
        Runner::new("members/status").run(&reporter.queue, |key| reporter.clone().pass(key))
    );
}

impl Reporter {
    fn queue_followers(&self, kind: LabelSource, name: Option<&str>) {
        let follows = |from: &LabelsFrom| from.kind == kind && name.is_none_or(|name| name == from.name);
        for (key, _) in
            self.observed.lock().iter().filter(|(_, observed)| observed.labels_from.as_ref().is_some_and(follows))
        {
            self.queue.add(key.clone());
        }
    }

    async fn pass(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let Some(object) = self.members.get(&key) else {
            self.observed.lock().remove(&key);
            return Ok(Outcome::Done);
        };
        let member = Member::of(object).map_err(|_| ApiError::Undecodable)?;
        let link = self.observe(&member);
        let read = |from: &LabelsFrom| {
            self.label_sources.iter().find(|sources| sources.kind == from.kind).map(|sources| sources.read(from))
        };
        let status =
            next_status(&member, &link.state(), member.spec.labels_from.as_ref().and_then(read), Timestamp::now());
        if status == member.status {
            return Ok(Outcome::Done);
        }
        let patch = merge_patch(&json!(member.status), &json!(status));
        let written = self.context.hub.patch_status(self.members.kind(), member.metadata(), patch).await;
        Outcome::of_write(written.map(|written| self.members.record_write(written)))
    }

    fn observe(&self, member: &Member) -> Link {
        let (key, kubeconfig) = (member.metadata().key(), member.kubeconfig());
        let mut all = self.observed.lock();
        if let Some(observed) = all.get_mut(&key).filter(|observed| observed.kubeconfig == kubeconfig) {
            observed.labels_from.clone_from(&member.spec.labels_from);
            return observed.link.clone();
        }
        let (link, queue, queued) = (self.context.pool.observe(&kubeconfig), self.queue.clone(), key.clone());
        let subscription = link.on_change(move || queue.add(queued.clone()));
        let labels_from = member.spec.labels_from.clone();
        all.insert(key, Observed { kubeconfig, labels_from, link: link.clone(), _subscription: subscription });
        link
    }
}

fn next_status(member: &Member, link: &ConnectionState, labels: Option<Reading>, now: Timestamp) -> MemberStatus {
    let mut next = member.clone();
    let status = &mut next.status;
    let condition = |r#type, holds, reason, message: &str| {
        Condition::observed(r#type, holds, reason, message, member.metadata().generation)
    };
    match link {
        // Labels wait too, so that a new Member's status is one write.
        ConnectionState::Connecting if member.spec.labels_from.is_none() => return next.status,
        ConnectionState::Connecting => {}
        ConnectionState::Down(cause) => {
            condition(READY, false, reason(cause), &cause.to_string()).set_in(&mut status.conditions, now)
        }
        ConnectionState::Up(reached) => {
            condition(READY, true, "Reachable", "the API server answers").set_in(&mut status.conditions, now);
            status.version = reached.version.clone().or(status.version.take());
            status.identity = reached.identity.clone().or(status.identity.take());
        }
    }
    match labels {
        None => {
            status.copied_labels = None;
            status.conditions.retain(|condition| condition.r#type != LABELS_COPIED);
        }
        Some(Reading::Pending) => {}
        Some(Reading::Copied(labels)) => {
            status.copied_labels = Some(labels);
            condition(LABELS_COPIED, true, "Copied", "labelsFrom is followed").set_in(&mut status.conditions, now);
        }
        Some(Reading::Failed(cause)) => {
            let message = format!("{cause}; the labels last read are kept");
            condition(LABELS_COPIED, false, "SourceUnreadable", &message).set_in(&mut status.conditions, now);
        }
    }
    next.status.labels = next.labels().unwrap_or_else(|| member.metadata().labels.clone());
    next.status
}

fn reason(cause: &Unreachable) -> &'static str {
    match cause {
        Unreachable::SecretMissing(_) | Unreachable::SecretUnreadable(..) | Unreachable::KeyMissing(_) => {
            "NoKubeconfig"
        }
        Unreachable::BadKubeconfig(..) => "BadKubeconfig",
        Unreachable::Unauthorized => "Unauthorized",
        Unreachable::Server(_) => "Unreachable",
    }
}
