//! Passes changes on the hub to the half that they concern. Changes in a member come through its session instead.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    hub::Hub,
    member::{MemberHalf, scan_in_reach_of},
    rollout::RolloutHalf,
};
use crate::{
    api::{
        Key, Object,
        capi::{SourceKind, cluster_is_paused},
        delivery::{RENDER_AGAIN, VERSION},
    },
    runtime::{Change, Watch, WatchEvent, listeners::Subscription},
};

struct Triggers {
    hub: Arc<Hub>,
    rollout: Arc<RolloutHalf>,
    member: Arc<MemberHalf>,
    /// Our own writes are announced from other tasks than the watch's, so two changes of a Delivery can arrive at once.
    one_delivery_at_a_time: Mutex<()>,
}

pub fn subscribe(
    hub: &Arc<Hub>,
    rollout: &Arc<RolloutHalf>,
    member: &Arc<MemberHalf>,
    sources: &[(SourceKind, Watch)],
) -> Vec<Subscription> {
    let triggers = Arc::new(Triggers {
        hub: hub.clone(),
        rollout: rollout.clone(),
        member: member.clone(),
        one_delivery_at_a_time: Mutex::default(),
    });
    let on = |watch: &Watch, handler: fn(&Triggers, &Change)| {
        let triggers = triggers.clone();
        watch.on_change(move |change| handler(&triggers, change))
    };
    // Members come first, since a Delivery's reports are restored from their status.
    let mut subscriptions = vec![
        on(&hub.member_watch, Triggers::member_changed),
        on(&hub.deliveries, Triggers::delivery_changed),
        on(&hub.revisions, |triggers, change| triggers.rollout.revision_changed(change)),
    ];
    subscriptions.extend(hub.namespaces.iter().map(|namespaces| on(namespaces, Triggers::namespace_changed)));
    subscriptions.extend(hub.clusters.iter().map(|clusters| on(clusters, Triggers::cluster_changed)));
    subscriptions.extend(hub.namespaces.iter().map(|namespaces| {
        let triggers = triggers.clone();
        namespaces.on_event(move |event| {
            if !matches!(event, WatchEvent::Changed(_)) {
                triggers.hub.platform().0.iter().for_each(|namespace| triggers.rollout.requeue_namespace(namespace));
            }
        })
    }));
    for &(kind, ref watch) in sources {
        let rollout = rollout.clone();
        subscriptions.push(watch.on_event(move |event| match event {
            WatchEvent::Changed(change) => rollout.source_changed(kind, Some(&change.key)),
            WatchEvent::Listed => rollout.source_changed(kind, None),
            WatchEvent::Failed => {}
        }));
    }
    subscriptions
}

impl Triggers {
    fn delivery_changed(&self, change: &Change) {
        let _serialised = self.one_delivery_at_a_time.lock();
        let key = &change.key;
        let Some(delivery) = self.hub.delivery(key) else {
            self.rollout.forget(key);
            self.member.forget(key);
            return;
        };
        // A Delivery that was deleted and created again under the same name starts afresh.
        let is_replaced = change.deleted().is_some();
        if is_replaced {
            self.rollout.reset(key);
            self.member.forget(key);
        }
        // The reports must be restored before the rollout half can read them.
        self.member.track(key);
        // The installation that had it may have ended between a write to a member and its report.
        if change.old.as_ref().is_some_and(|old| !self.hub.context.settings.watch_scope.covers(&old.metadata)) {
            scan_in_reach_of(&self.member, &key.namespace);
        }
        if change.affects(|it| it.metadata.annotation(VERSION)) {
            self.rollout.version_changed(key);
        }
        let inputs = |it: &Object| (it.metadata.generation, it.metadata.annotation(RENDER_AGAIN).map(str::to_owned));
        self.rollout.track(&delivery, is_replaced || change.affects(inputs));
    }

    fn member_changed(&self, change: &Change) {
        if self.hub.refresh_member(&change.key) {
            self.requeue_all_for(&change.key);
        }
        self.member.write_status_soon(change.key.clone());
    }

    fn namespace_changed(&self, change: &Change) {
        let members: Vec<Key> = self.hub.members().in_namespace(&change.key.name).map(|member| member.key()).collect();
        members.iter().filter(|key| self.hub.refresh_member(key)).for_each(|key| self.requeue_all_for(key));
    }

    fn cluster_changed(&self, change: &Change) {
        if change.affects(|it| (&it.metadata.labels, &it.metadata.annotations, cluster_is_paused(it))) {
            self.requeue_all_for(&change.key);
        } else if change.affects(Object::body) {
            self.member.requeue_readers_of_cluster(&change.key);
        }
    }

    fn requeue_all_for(&self, member: &Key) {
        self.member.requeue_all_in(member);
        self.hub.platform().reaching(&member.namespace).for_each(|namespace| self.rollout.requeue_namespace(namespace));
    }
}
