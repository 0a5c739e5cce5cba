//! Which change on the hub queues what. Changes in a member come through its [`super::site`].

use std::{sync::Arc, time::Duration};

use super::{Fleet, Known, Pair};
use crate::{
    api::{
        Key, Object,
        capi::SourceKind,
        delivery::{DeliverySource, DeliverySpec},
    },
    clusters::Member,
    delivery::history,
    runtime::{Change, Watch, WatchEvent, listeners::Subscription},
};

/// Sources that are applied together become one revision.
const SOURCES_SETTLE: Duration = Duration::from_millis(500);
/// A fleet's reports are planned on together. A plan reads every member, so this is for each thousand of them.
const REPORTS_SETTLE: Duration = Duration::from_millis(100);
/// A state that lasts less than this is never written.
const STATUS_SETTLE: Duration = Duration::from_secs(1);

pub fn subscribe(fleet: &Arc<Fleet>, sources: &[(SourceKind, Watch)]) -> Vec<Subscription> {
    let on = |watch: &Watch, handler: fn(&Fleet, &Change)| {
        let fleet = fleet.clone();
        watch.on_change(move |change| handler(&fleet, change))
    };
    let on_source = |(kind, watch): &(SourceKind, Watch)| {
        let (fleet, kind) = (fleet.clone(), *kind);
        watch.on_event(move |event| source_changed(&fleet, kind, event))
    };
    let own = [
        on(&fleet.members, member_changed),
        on(&fleet.deliveries, delivery_changed),
        on(&fleet.revisions, revision_changed),
    ];
    let clusters = fleet.clusters.iter().map(|clusters| on(clusters, cluster_changed));
    own.into_iter().chain(clusters).chain(sources.iter().map(on_source)).collect()
}

impl Fleet {
    pub(super) fn plan_soon(&self, delivery: Key) {
        let thousands = u32::try_from(self.known.read().len().div_ceil(1000)).unwrap_or(u32::MAX);
        self.delivery_queue.add_after(delivery, REPORTS_SETTLE * thousands.max(1));
    }

    pub(super) fn write_status_soon(&self, member: Key) {
        self.member_queue.add_after(member, STATUS_SETTLE);
    }

    fn visit_with_all(&self, member: &Key) {
        if self.surveys.is_due(member) {
            self.pair_queue.add(Pair::survey(member));
        }
        for delivery in self.board.each(&member.namespace, |key, _| Some(key.clone())) {
            self.pair_queue.add(Pair::of(&delivery, &member.name));
            self.plan_soon(delivery);
        }
    }
}

fn delivery_changed(fleet: &Fleet, change: &Change) {
    let key = &change.key;
    let mut books = fleet.board.0.lock();
    // Read again under the lock, since our own writes are announced from other tasks.
    let delivery = fleet.delivery(key);
    let closed = books.extract_if(key..=key, |_, _| delivery.is_none() || change.deleted().is_some()).next();
    if let Some(delivery) = delivery {
        let is_new = !books.contains_key(key);
        let book = books.entry(key.clone()).or_default();
        if is_new || change.affects(|delivery| delivery.metadata.generation) {
            let sources = delivery.spec::<DeliverySpec>().unwrap_or_default().sources;
            book.sources = sources.iter().map(DeliverySource::reference).collect();
            book.changes += 1;
        }
        fleet.delivery_queue.add(key.clone());
    }
    drop(books);
    for member in closed.iter().flat_map(|(_, book)| book.places.keys()) {
        fleet.pair_queue.add(Pair::of(key, member));
        fleet.write_status_soon(Key::new(&key.namespace, member));
    }
}

fn source_changed(fleet: &Fleet, kind: SourceKind, event: &WatchEvent) {
    let mark = |key: &Key, book: &mut super::board::Book, name: Option<&str>| {
        if book.sources.iter().any(|source| source.kind == kind && name.is_none_or(|name| name == source.name)) {
            book.changes += 1;
            fleet.delivery_queue.add_after(key.clone(), SOURCES_SETTLE);
        }
        None::<()>
    };
    match event {
        WatchEvent::Changed(Change { key: source, .. }) => {
            fleet.board.each(&source.namespace, |key, book| mark(key, book, Some(&source.name)));
        }
        WatchEvent::Listed => fleet.board.0.lock().iter_mut().for_each(|(key, book)| _ = mark(key, book, None)),
        WatchEvent::Failed => {}
    }
}

fn revision_changed(fleet: &Fleet, change: &Change) {
    let owns = |key: &Key| change.states().any(|secret| history::belongs_to(&secret.metadata, &key.name));
    for delivery in fleet.board.each(&change.key.namespace, |key, _| owns(key).then(|| key.clone())) {
        fleet.plan_soon(delivery);
    }
}

fn member_changed(fleet: &Fleet, change: &Change) {
    let key = &change.key;
    let mut known = fleet.known.write();
    let member = fleet.members.get(key).filter(|member| !member.metadata.is_deleting());
    let member = member.and_then(|member| Member::of(member).ok());
    let new = member.map(|member| Arc::new(Known { labels: member.labels(), member }));
    let old = match &new {
        Some(new) => known.insert(key.clone(), new.clone()),
        None => known.remove(key),
    };
    drop(known);
    let is_same = old.zip(new).is_some_and(|(old, new)| {
        let (before, after) = (old.member.metadata(), new.member.metadata());
        (&old.labels, &old.member.spec, &before.annotations, &before.owner_references)
            == (&new.labels, &new.member.spec, &after.annotations, &after.owner_references)
    });
    if !is_same {
        fleet.visit_with_all(key);
    }
    fleet.write_status_soon(key.clone());
}

fn cluster_changed(fleet: &Fleet, change: &Change) {
    let seen = |cluster: &Object| {
        let body = cluster.decode::<serde_json::Value>().ok();
        (cluster.metadata.labels.clone(), cluster.metadata.annotations.clone(), body)
    };
    if change.affects(seen) {
        fleet.visit_with_all(&change.key);
    }
}
