//! One member's link and watches, shared by all the Deliveries that attend it.
//!
//! There is one watch for the inventories and one for each delivered kind, whatever the number of Deliveries.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Fleet, Pair};
use crate::{
    api::{Key, Kind, Object},
    clusters::{ConnectionState, KubeconfigRef, Link, Unreachable},
    delivery::{
        inventory::{self, Owner, Packed},
        live::{self, Marks},
    },
    runtime::{Change, Client, Queue, Watch, WatchEvent, listeners::Subscription},
};

/// So that members which have gone silent cannot fill the runner.
const VISITS_AT_ONCE: usize = 3;

pub struct Site {
    pub link: Link,
    kubeconfig: KubeconfigRef,
    roster: Arc<Roster>,
    connection: Mutex<Option<Arc<Connection>>>,
    _subscription: Subscription,
}

/// Who attends the member, and how to call them back.
struct Roster {
    hub: String,
    member: Key,
    queue: Queue<Pair>,
    link_changes: AtomicU64,
    state: Mutex<Attendance>,
}

#[derive(Default)]
struct Attendance {
    deliveries: BTreeSet<String>,
    visiting: usize,
    waiting: BTreeSet<String>,
}

/// The right to make calls to the member. Dropping it calls back a Delivery that had to wait.
pub struct Turn(Arc<Roster>);

pub struct Connection {
    pub client: Client,
    pub identity: Option<String>,
    pub inventories: Watch,
    /// Held from reading the others' inventories to writing one's own, so that one Delivery is first.
    pub claims: tokio::sync::Mutex<()>,
    link_changes: u64,
    roster: Arc<Roster>,
    kinds: Mutex<HashMap<Kind, Followed>>,
    _subscription: Subscription,
}

struct Followed {
    watch: Watch,
    users: Vec<String>,
    _subscription: Subscription,
}

impl Fleet {
    pub(super) fn attend(&self, pair: &Pair, kubeconfig: KubeconfigRef) -> Arc<Site> {
        let mut sites = self.sites.lock();
        let site = sites.get(&pair.member).filter(|site| site.kubeconfig == kubeconfig).cloned().unwrap_or_else(|| {
            let roster = Arc::new(Roster {
                hub: self.hub_name().into(),
                member: pair.member.clone(),
                queue: self.pair_queue.clone(),
                link_changes: AtomicU64::default(),
                state: Mutex::default(),
            });
            let (link, for_link) = (self.context.pool.link(&kubeconfig), roster.clone());
            let _subscription = link.on_change(move || {
                for_link.link_changes.fetch_add(1, Ordering::AcqRel);
                for_link.call_all();
            });
            let site = Arc::new(Site { link, kubeconfig, roster, connection: Mutex::default(), _subscription });
            sites.insert(pair.member.clone(), site.clone());
            site
        });
        site.roster.state.lock().deliveries.insert(pair.delivery.clone());
        site
    }

    /// Ends the watches that only this Delivery needed, and the link with the last Delivery.
    pub(super) fn leave(&self, pair: &Pair) {
        let mut sites = self.sites.lock();
        let Some(site) = sites.get(&pair.member).cloned() else { return };
        if let Some(connection) = &*site.connection.lock() {
            connection.follow(&pair.delivery, &[]);
        }
        let mut state = site.roster.state.lock();
        state.deliveries.remove(&pair.delivery);
        if state.deliveries.is_empty() {
            sites.remove(&pair.member);
        }
    }
}

impl Roster {
    fn call(&self, delivery: &str) {
        self.queue.add(Pair { member: self.member.clone(), delivery: delivery.into() });
    }

    fn call_all(&self) {
        self.state.lock().deliveries.iter().for_each(|delivery| self.call(delivery));
    }

    fn call_owner(&self, owner: &Owner) {
        owner.name_in(&self.hub, &self.member.namespace).into_iter().for_each(|delivery| self.call(delivery));
    }

    fn on_event(&self, event: &WatchEvent, on_change: impl Fn(&Change)) {
        match event {
            WatchEvent::Changed(change) => on_change(change),
            WatchEvent::Listed | WatchEvent::Failed => self.call_all(),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.visiting -= 1;
        std::mem::take(&mut state.waiting).iter().for_each(|delivery| self.0.call(delivery));
    }
}

pub fn has_claims(inventory: &Object) -> bool {
    inventory.decode::<Packed>().is_ok_and(|packed| packed.has_claims)
}

impl Site {
    /// `None` if the member is busy, in which case the Delivery is called back.
    pub fn turn(&self, delivery: &str) -> Option<Turn> {
        let mut state = self.roster.state.lock();
        if state.visiting == VISITS_AT_ONCE {
            state.waiting.insert(delivery.into());
            return None;
        }
        state.visiting += 1;
        Some(Turn(self.roster.clone()))
    }

    /// `None` while the link is connecting. It calls everyone back when that changes.
    pub fn connection(&self) -> Result<Option<Arc<Connection>>, Unreachable> {
        let mut current = self.connection.lock();
        let link_changes = self.roster.link_changes.load(Ordering::Acquire);
        let reached = match self.link.state() {
            ConnectionState::Up(reached) => reached,
            other => {
                *current = None;
                return if let ConnectionState::Down(cause) = other { Err(cause) } else { Ok(None) };
            }
        };
        if current.as_ref().is_none_or(|current| current.link_changes != link_changes) {
            let inventories = reached.client.watch(inventory::all());
            let (roster, all) = (self.roster.clone(), inventories.clone());
            let _subscription = inventories.on_event(move |event| {
                roster.on_event(event, |change| {
                    // While an object is contested, what one Delivery does concerns the others.
                    if change.states().chain(&all.all()).any(|inventory| has_claims(inventory)) {
                        return roster.call_all();
                    }
                    change.states().flat_map(|it| it.decode::<Packed>()).for_each(|it| roster.call_owner(&it.owner));
                });
            });
            *current = Some(Arc::new(Connection {
                client: reached.client,
                identity: reached.identity,
                inventories,
                claims: tokio::sync::Mutex::default(),
                link_changes,
                roster: self.roster.clone(),
                kinds: Mutex::default(),
                _subscription,
            }));
        }
        Ok(current.clone())
    }
}

impl Connection {
    /// Makes `kinds` the ones that are watched for this Delivery, and returns their watches.
    pub fn follow(&self, delivery: &str, kinds: &[Kind]) -> Vec<Watch> {
        let mut followed = self.kinds.lock();
        followed.values_mut().for_each(|followed| followed.users.retain(|user| user != delivery));
        let mut join = |kind: &Kind| {
            let followed = followed.entry(kind.clone()).or_insert_with(|| self.start(kind));
            followed.users.push(delivery.into());
            followed.watch.clone()
        };
        let watches = kinds.iter().map(&mut join).collect();
        followed.retain(|_, followed| !followed.users.is_empty());
        watches
    }

    fn start(&self, kind: &Kind) -> Followed {
        let (watch, roster) = (self.client.watch(live::delivered(kind, &self.roster.hub)), self.roster.clone());
        let _subscription = watch.on_event(move |event| {
            roster.on_event(event, |change| {
                let owners = change.states().filter_map(|object| object.decode::<Marks>().ok()?.owner);
                owners.for_each(|owner| roster.call_owner(&owner));
            });
        });
        Followed { watch, users: Vec::new(), _subscription }
    }
}
