//! Which changes requeue which policies and owners.

use std::{sync::Arc, time::Duration};

use super::{
    policy::ActivePolicy,
    state::{CleanupState, DEBOUNCE},
};
use crate::{
    api::{Key, Object},
    runtime::{Change, Watch, WatchEvent, listeners::Subscription},
};

/// The delay after a change to another owner's status or annotations. Expressions can read those, but they change often
/// and seldom matter.
const MINOR_CHANGE_DELAY: Duration = Duration::from_secs(5);

/// Reloads a policy when its spec changes, and every policy when a CRD does.
pub fn subscribe(state: &Arc<CleanupState>) -> Vec<Subscription> {
    let for_policies = state.clone();
    let on_policy = state.policies.as_ref().map(|policies| {
        policies.on_change(move |change| {
            if change.affects(|policy| (policy.metadata.generation, policy.metadata.is_deleting())) {
                for_policies.policy_queue.add(change.key.name.clone());
            }
            for_policies.requeue_status(&change.key.name);
        })
    });
    let for_crds = state.clone();
    let on_crd = state.context.catalog.on_change(move || {
        for_crds.loaded.lock().keys().for_each(|name| for_crds.policy_queue.add_after(name.clone(), 5 * DEBOUNCE));
    });
    on_policy.into_iter().chain([on_crd]).collect()
}

/// Follows a policy's owners and their namespaces for as long as the policy lives. A second call does nothing.
pub fn subscribe_to_owners(state: &Arc<CleanupState>, policy: &Arc<ActivePolicy>) {
    let mut subscriptions = policy.subscriptions.lock();
    if !subscriptions.is_empty() {
        return;
    }
    let follow = |watch: &Watch, changed: fn(&CleanupState, &ActivePolicy, &Change)| {
        // The policy holds these subscriptions, so strong references would keep it alive for ever.
        let state = Arc::downgrade(state);
        let policy = Arc::downgrade(policy);
        watch.on_event(move |event| {
            let Some((policy, state)) = policy.upgrade().zip(state.upgrade()) else { return };
            match event {
                WatchEvent::Listed => requeue(&state, &policy, policy.candidates()),
                WatchEvent::Failed => state.policy_queue.add(policy.name.clone()),
                WatchEvent::Changed(change) => changed(&state, &policy, change),
            }
        })
    };
    subscriptions.push(follow(&policy.owners, owner_changed));
    subscriptions.extend(policy.namespaces.as_ref().map(|namespaces| follow(namespaces, namespace_changed)));
    requeue(state, policy, policy.candidates());
}

fn owner_changed(state: &CleanupState, policy: &ActivePolicy, change: &Change) {
    let is_leaving = change.states().any(|owner| owner.metadata.is_deleting());
    let is_major = change.affects(|Object { metadata, .. }| (metadata.generation, &metadata.labels));
    requeue_overdue_owners(state, policy, is_major);
    if is_leaving || is_major {
        requeue(state, policy, [change.key.clone()]);
    }
}

fn namespace_changed(state: &CleanupState, policy: &ActivePolicy, change: &Change) {
    requeue(state, policy, policy.owner_of_namespace(&change.key.name));
}

/// A change to one owner may free objects that other owners' cleanups skipped because they were shared with it.
fn requeue_overdue_owners(state: &CleanupState, policy: &ActivePolicy, is_major: bool) {
    if policy.planner.has_private_namespaces() {
        return;
    }
    let delay = if is_major { Duration::ZERO } else { MINOR_CHANGE_DELAY };
    for (owner, _) in policy.overdue.lock().iter().filter(|(_, overdue)| is_major || !overdue.shares_nothing) {
        state.owner_queue.add_after(policy.owner_key(owner.clone()), delay);
    }
}

fn requeue(state: &CleanupState, policy: &ActivePolicy, owners: impl IntoIterator<Item = Key>) {
    owners.into_iter().for_each(|owner| state.owner_queue.add(policy.owner_key(owner)));
    state.requeue_status(&policy.name);
}
