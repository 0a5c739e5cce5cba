//! Ends an apply that is under way once it is no longer wanted, since a large one can run for minutes.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{Delivering, set::Set};
use crate::{
    api::{Metadata, capi::cluster_is_paused},
    clusters::{ConnectionState, Link},
    runtime::{Watch, WatchEvent},
};

/// Returns when the set or the Cluster is paused or deleted, they stop matching, or the link is no longer up.
///
/// Each of these queues the Cluster again, and so does its reversal.
pub async fn wait(shared: &Delivering, set: &Metadata, cluster: &Metadata, link: &Link) {
    let changed = Arc::new(Notify::new());
    let follow = |watch: &Watch, object: &Metadata| {
        let (changed, key) = (changed.clone(), object.key());
        watch.on_event(move |event| {
            if matches!(event, WatchEvent::Changed(change) if change.key == key) {
                changed.notify_one();
            }
        })
    };
    let for_link = changed.clone();
    let _subscriptions =
        [follow(&shared.sets, set), follow(&shared.clusters, cluster), link.on_change(move || for_link.notify_one())];
    while is_wanted(shared, set, cluster) && matches!(link.state(), ConnectionState::Up(_)) {
        changed.notified().await;
    }
}

fn is_wanted(shared: &Delivering, set: &Metadata, cluster: &Metadata) -> bool {
    let current = |watch: &Watch, seen: &Metadata| watch.get(&seen.key()).filter(|now| now.metadata.uid == seen.uid);
    let set = current(&shared.sets, set).and_then(|set| Set::active(set, &shared.context.settings.sets));
    let cluster = current(&shared.clusters, cluster).filter(|cluster| !cluster_is_paused(cluster));
    set.zip(cluster).is_some_and(|(set, cluster)| set.matches(&cluster.metadata))
}
