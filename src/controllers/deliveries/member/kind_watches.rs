//! The watches on the delivered kinds in one member, and the Deliveries that need each.
//!
//! A kind has one watch, however many Deliveries have it. A kind that the kubeconfig may not watch in all namespaces is
//! watched in each one that is delivered to.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Weak},
};

use smol_str::SmolStr;

use crate::{
    api::Kind,
    runtime::{Watch, listeners::Subscription},
};

#[derive(Default)]
pub struct KindWatches {
    /// A watch ends with the last Delivery that has it here.
    by_delivery: BTreeMap<SmolStr, Box<[Arc<KindWatch>]>>,
    running: Vec<Weak<KindWatch>>,
    /// The kinds that may not be watched in all namespaces.
    confined: HashSet<Kind>,
}

pub struct KindWatch {
    pub watch: Watch,
    pub _subscription: Subscription,
}

impl KindWatches {
    pub fn of(&self, delivery: &str) -> impl Iterator<Item = &Watch> {
        self.by_delivery.get(delivery).into_iter().flatten().map(|it| &it.watch)
    }

    /// Makes `kinds` the ones that are watched for this Delivery. Each comes with a namespace that it is needed in.
    pub fn set<'a>(
        &mut self,
        delivery: &str,
        kinds: impl IntoIterator<Item = (&'a Kind, &'a str)>,
        start: impl Fn(&Kind, Option<&str>) -> KindWatch,
    ) {
        let running: Vec<_> = self.running.iter().filter_map(Weak::upgrade).collect();
        let refused = running.iter().filter(|it| it.watch.error().is_some_and(|error| error.code() == Some(403)));
        self.confined.extend(refused.map(|it| it.watch.kind()).filter(|kind| kind.namespaced).cloned());
        self.running.retain(|it| it.strong_count() > 0);
        let by_place: HashMap<_, _> = running.iter().map(|it| ((it.watch.kind(), it.watch.namespace()), it)).collect();
        let mut seen = HashSet::new();
        let places =
            kinds.into_iter().map(|(kind, namespace)| (kind, self.confined.contains(kind).then_some(namespace)));
        let find_or_start = |(kind, within)| match by_place.get(&(kind, within)) {
            Some(&found) => found.clone(),
            None => {
                let started = Arc::new(start(kind, within));
                self.running.push(Arc::downgrade(&started));
                started
            }
        };
        let needed: Box<[_]> = places.filter(|place| seen.insert(*place)).map(find_or_start).collect();
        match needed.is_empty() {
            true => self.by_delivery.remove(delivery),
            false => self.by_delivery.insert(delivery.into(), needed),
        };
    }
}
