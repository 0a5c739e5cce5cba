//! Reports, in a Member's status, the inventories of this hub and namespace whose Delivery does not exist. Nothing
//! repairs or prunes their objects. A `clusterctl move` that leaves a Delivery behind has this result.
//!
//! A member's inventories are listed once: after a start, when its Member appears or changes, and when a Delivery goes.
//! Only a member that has such an inventory is watched, so that the report clears when the inventory is deleted.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::hub::Hub;
use crate::{
    api::{
        Key, Metadata, Object,
        delivery::{INVENTORY_OF, OWNER},
        member::{DEFAULT_INVENTORY_NAMESPACE, UnservedInventory},
    },
    clusters::{ConnectionState, KubeconfigRef, Member, Session},
    delivery::inventory::{self, Owner},
    rules::{delivery::platform::PlatformNamespaces, names::check_dns_subdomain, selector::Selector},
    runtime::{ApiError, Change, Outcome, Queue, Runner, Watch, WatchSpec, listeners::Subscription, write_status},
};

/// A whole fleet is listed after a start, and nothing waits for the result.
const RUNNER: Runner = Runner { concurrency: 4, ..Runner::new("deliveries/unserved") };
/// The most inventories that one Member reports. A member chooses how many it has.
const LIMIT: usize = 100;

struct Reporter {
    hub: Arc<Hub>,
    queue: Queue<Key>,
    /// The Members that are still to be listed, and those that are watched.
    followed: Mutex<BTreeMap<Key, Followed>>,
}

struct Followed {
    session: Session<Key>,
    /// Set once a list has found something. Only then does the session keep the connection open.
    has_found: bool,
    watched: Option<Watched>,
}

struct Watched {
    /// The [`Session::generation`] that the watch was started under.
    generation: u64,
    namespace: String,
    watch: Watch,
    _subscription: Subscription,
}

/// What a reconcile has learnt of a member's inventories.
enum Found {
    /// Nothing yet. The session or the watch requeues the Member.
    Unknown,
    Unserved(Vec<UnservedInventory>),
}

pub async fn run(hub: &Arc<Hub>) {
    let reporter = Arc::new(Reporter { hub: hub.clone(), queue: Queue::default(), followed: Mutex::default() });
    let on = |watch: &Watch, handler: fn(&Reporter, &Change)| {
        let reporter = reporter.clone();
        watch.on_change(move |change| handler(&reporter, change))
    };
    let _subscriptions =
        [on(&hub.member_watch, Reporter::member_changed), on(&hub.deliveries, Reporter::delivery_changed)];
    RUNNER.run(&reporter.queue, |key| reporter.clone().reconcile(key)).await;
}

impl Reporter {
    fn member_changed(&self, change: &Change) {
        #[derive(Default, Deserialize)]
        struct Status {
            identity: Option<String>,
            #[serde(default, rename = "inventoryNamespaces")]
            inventory_namespaces: BTreeMap<String, String>,
        }
        let identity = |member: &Option<Arc<Object>>| member.as_ref()?.status::<Status>().ok()?.identity;
        let is_another_cluster = || identity(&change.old).is_some_and(|old| identity(&change.new) != Some(old));
        let place = |member: &Object| member.status::<Status>().unwrap_or_default().inventory_namespaces;
        if change.affects(|member| (member.metadata.generation, place(member))) || is_another_cluster() {
            self.queue.add(change.key.clone());
        }
    }

    fn delivery_changed(&self, change: &Change) {
        let delivery = &change.key;
        if change.old.is_none() || change.new.is_none() {
            let is_in_reach = |member: &&Key| self.hub.platform().reaches(&delivery.namespace, &member.namespace);
            self.followed.lock().keys().filter(is_in_reach).for_each(|member| self.queue.add(member.clone()));
        }
        // A Delivery that abandons a member, or is moved away, leaves its inventory behind.
        if change.new.is_none() {
            for member in self.hub.members_in_reach_of(&delivery.namespace) {
                if member.member.status.deliveries.contains_key(&delivery.name_from(member.namespace())) {
                    self.queue.add(member.key());
                }
            }
        }
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Outcome, ApiError> {
        let Some(member) = self.member(&key) else {
            self.followed.lock().remove(&key);
            return Ok(Outcome::Done);
        };
        let found = self.find(&key, &member.kubeconfig(), self.hub.inventory_namespace(&member)).await;
        let is_done = matches!(&found, Ok(Found::Unserved(unserved)) if unserved.is_empty());
        let outcome = if found.is_ok() { Outcome::Done } else { Outcome::Retry };
        // Read again, since the list may have taken a while.
        let Some(member) = self.member(&key) else { return Ok(Outcome::Done) };
        let before = &member.status.unserved_inventories;
        let scope = &self.hub.context.settings.watch_scope;
        let is_own = |it: &UnservedInventory| {
            it.hub == self.hub.name()
                && scope.covers_namespace(&Key::named_from(&key.namespace, &it.delivery).namespace)
        };
        let after = next_report(before, is_own, found.unwrap_or(Found::Unknown), |name| self.exists(&key, name));
        if is_done {
            self.followed.lock().remove(&key);
        }
        let [before, after] =
            [before, &after].map(|all| if all.is_empty() { json!({}) } else { json!({"unservedInventories": all}) });
        match write_status(self.hub.client(), &self.hub.member_watch, member.metadata(), &before, &after).await {
            Ok(_) => Ok(outcome),
            Err(error) => Outcome::of_write(Err(error)),
        }
    }

    fn member(&self, key: &Key) -> Option<Member> {
        Member::of(self.hub.member_watch.get(key)?).ok()
    }

    /// Whether the hub has the Delivery that a Member calls by this name, whichever installation serves it.
    fn exists(&self, member: &Key, delivery: &str) -> bool {
        self.hub.deliveries.get(&Key::named_from(&member.namespace, delivery)).is_some()
    }

    fn unserved<'a>(&self, member: &Key, secrets: impl Iterator<Item = &'a Metadata>) -> Vec<UnservedInventory> {
        let all =
            secrets.filter_map(|secret| identify(secret, self.hub.name(), &member.namespace, self.hub.platform()));
        all.filter(|it| !self.exists(member, &it.delivery)).take(LIMIT).collect()
    }

    fn inventories(&self, namespace: &str) -> WatchSpec {
        WatchSpec { labels: Selector::with_label(INVENTORY_OF, self.hub.name()), ..inventory::all(namespace) }
            .metadata_only()
    }

    async fn find(&self, key: &Key, kubeconfig: &KubeconfigRef, namespace: &str) -> Result<Found, ApiError> {
        let (state, watch) = self.follow(key, kubeconfig, namespace, false);
        let ConnectionState::Up(connected) = state else { return Ok(Found::Unknown) };
        if let Some(watch) = watch.as_ref().filter(|watch| watch.error().is_none()) {
            let secrets = watch.is_listed().then(|| watch.all());
            let unserved = secrets.map(|secrets| self.unserved(key, secrets.iter().map(|secret| &secret.metadata)));
            return Ok(unserved.map_or(Found::Unknown, Found::Unserved));
        }
        let secrets = match connected.client.list(&self.inventories(namespace)).await {
            // No Delivery can be served with such credentials, and they need no more rights for this report.
            Err(error) if error.code() == Some(403) => Vec::new(),
            secrets => secrets?,
        };
        let unserved = self.unserved(key, secrets.iter().map(|secret| &secret.metadata));
        if unserved.is_empty() || watch.is_some() {
            return Ok(Found::Unserved(unserved));
        }
        // A Delivery may have been withdrawn and deleted since the list, so it is the watch that reports.
        self.follow(key, kubeconfig, namespace, true);
        self.queue.add(key.clone());
        Ok(Found::Unknown)
    }

    /// Requeues the Member when its connection changes. Returns that state, and the watch if it has or now gets one.
    fn follow(
        &self,
        key: &Key,
        kubeconfig: &KubeconfigRef,
        namespace: &str,
        has_found: bool,
    ) -> (ConnectionState, Option<Watch>) {
        let mut all = self.followed.lock();
        let is_usable = |it: &Followed| it.session.kubeconfig() == kubeconfig && (it.has_found || !has_found);
        let mut followed = all.remove(key).filter(is_usable).unwrap_or_else(|| {
            let pool = &self.hub.context.pool;
            let session = if has_found {
                pool.session(kubeconfig, &self.queue)
            } else {
                pool.observing_session(kubeconfig, &self.queue)
            };
            session.join(key.clone());
            Followed { session, has_found, watched: None }
        });
        let generation = followed.session.generation();
        let state = followed.session.state();
        followed.watched.take_if(|watched| watched.generation != generation || watched.namespace != namespace);
        if let (ConnectionState::Up(connected), true, None) = (&state, followed.has_found, &followed.watched) {
            let watch = connected.client.watch(self.inventories(namespace));
            let users = followed.session.users().clone();
            let subscription = watch.on_event(move |_| users.requeue_all());
            followed.watched =
                Some(Watched { generation, namespace: namespace.into(), watch, _subscription: subscription });
        }
        let watch = followed.watched.as_ref().map(|watched| watched.watch.clone());
        all.insert(key.clone(), followed);
        (state, watch)
    }
}

/// The inventory in this Secret, if a Delivery that may select the Member wrote it. A member can write anything there.
fn identify(secret: &Metadata, hub: &str, namespace: &str, platform: &PlatformNamespaces) -> Option<UnservedInventory> {
    let owner: Owner = serde_json::from_value(secret.annotation(OWNER)?.into()).ok()?;
    let is_valid = |it: &Key| platform.reaches(&it.namespace, namespace) && check_dns_subdomain(&it.name).is_ok();
    let delivery = owner.delivery_on(hub).filter(is_valid)?;
    owner.is_named_by(secret).then(|| UnservedInventory {
        hub: hub.into(),
        delivery: delivery.name_from(namespace),
        secret: secret.name.clone(),
        namespace: Some(secret.namespace.clone()).filter(|it| it != DEFAULT_INVENTORY_NAMESPACE),
    })
}

/// The Member's next report. The entries of an installation with another hub name or namespace stay as they are.
fn next_report(
    before: &[UnservedInventory],
    is_own: impl Fn(&UnservedInventory) -> bool,
    found: Found,
    exists: impl Fn(&str) -> bool,
) -> Vec<UnservedInventory> {
    let (own, mut after): (Vec<_>, Vec<_>) = before.iter().cloned().partition(is_own);
    let own = if let Found::Unserved(found) = found { found } else { own };
    after.extend(own.into_iter().filter(|it| !exists(&it.delivery)));
    after.sort();
    after
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unserved(hub: &str, delivery: &str) -> UnservedInventory {
        UnservedInventory {
            hub: hub.into(),
            delivery: delivery.into(),
            secret: format!("hubtender.{hub}.ns.{delivery}"),
            namespace: None,
        }
    }

    #[test]
    fn only_an_inventory_of_this_hub_and_namespace_counts() {
        let of = |name: &str, owner: &str| {
            let metadata = json!({"name": name, "namespace": "kube-system", "annotations": {OWNER: owner}});
            identify(&serde_json::from_value(metadata).unwrap(), "hub", "ns", &PlatformNamespaces::default())
        };
        assert_eq!(of("hubtender.hub.ns.app", "hub/ns/app"), Some(unserved("hub", "app")));
        assert_eq!(of("hubtender.hub.other.app", "hub/other/app"), None);
        assert_eq!(of("hubtender.other.ns.app", "other/ns/app"), None);
        assert_eq!(of("a-copy", "hub/ns/app"), None);
    }

    #[test]
    fn a_member_that_is_down_keeps_its_report_until_the_delivery_arrives() {
        let before = [unserved("hub", "a"), unserved("hub", "b")];
        assert_eq!(
            next_report(&before, |it| it.hub == "hub", Found::Unknown, |name| name == "a"),
            [unserved("hub", "b")]
        );
    }

    #[test]
    fn another_installations_entries_stay() {
        let before = [unserved("hub", "a"), unserved("other", "b")];
        assert_eq!(
            next_report(&before, |it| it.hub == "hub", Found::Unserved(Vec::new()), |_| false),
            [unserved("other", "b")]
        );
    }
}
