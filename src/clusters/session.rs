//! One controller's use of one member cluster.
//!
//! A reconcile never waits for a member. It reads the session's state and returns if the member is down or busy, and
//! the session requeues it when that changes. All sessions for one kubeconfig share one connection.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    connection::{Connection, ConnectionState},
    reference::KubeconfigRef,
};
use crate::{
    rules::access::expiry::Expiry,
    runtime::{Queue, listeners::Subscription, queue::WorkKey},
};

/// When the keys that wait for a permit ask again, in case those that were offered one no longer want it.
const ASK_AGAIN: Duration = Duration::from_millis(500);

/// One controller's handle on one member. `K` is the key of the controller's work queue. [`Pool`](super::Pool) opens
/// sessions.
pub struct Session<K> {
    connection: Connection,
    users: Users<K>,
    _subscription: Subscription,
}

/// The keys that use a session. Watches on the member hold a clone, to requeue them without keeping the session open.
pub struct Users<K>(Arc<Shared<K>>);

struct Shared<K> {
    queue: Queue<K>,
    generation: AtomicU64,
    /// With whether each is urgent.
    keys: Mutex<BTreeMap<K, bool>>,
    permits: Mutex<Permits<K>>,
}

struct Permits<K> {
    taken: usize,
    /// How many may be taken, as of the last time that a key had to wait.
    limit: usize,
    /// The keys that wait for a permit, oldest first.
    waiting: VecDeque<K>,
    is_waiting: HashSet<K>,
}

/// The right to make calls to the member. Dropping it requeues a key that had to wait.
pub struct Permit<K: WorkKey>(Users<K>);

impl<K: WorkKey> Session<K> {
    pub(super) fn new(connection: Connection, queue: &Queue<K>) -> Self {
        let users = Users::new(queue);
        let notified = users.clone();
        let subscription = connection.on_change(move || {
            notified.0.generation.fetch_add(1, Ordering::AcqRel);
            notified.requeue_all();
        });
        Self { connection, users, _subscription: subscription }
    }

    pub fn kubeconfig(&self) -> &KubeconfigRef {
        self.connection.kubeconfig()
    }

    /// The state of the connection. Call [`Self::join`] first, or a change between the two calls requeues nothing.
    pub fn state(&self) -> ConnectionState {
        self.connection.state()
    }

    /// Counts the changes of [`Self::state`]. Watches that were started under another count must be started again.
    pub fn generation(&self) -> u64 {
        self.users.0.generation.load(Ordering::Acquire)
    }

    /// Requeues `key` on every change of [`Self::state`], until it leaves.
    pub fn join(&self, key: K) {
        self.users.join(key, false);
    }

    /// As [`Self::join`], for a key that has something to write. It is requeued ahead of the others, and so is a
    /// connection that still waits for its kubeconfig.
    pub fn join_urgently(&self, key: K) {
        self.users.join(key, true);
        self.connection.hurry();
    }

    /// Undoes [`Self::join`]. Returns whether no key uses the session any more.
    pub fn leave(&self, key: &K) -> bool {
        self.users.leave(key)
    }

    pub fn users(&self) -> &Users<K> {
        &self.users
    }

    /// Calls back on every change of [`Self::state`], for work that is under way.
    pub fn on_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.connection.on_change(callback)
    }

    /// When the credential expires, if it says so. A plugin's token counts only while it cannot be renewed.
    pub fn expiry(&self) -> Option<Expiry> {
        self.connection.expiry()
    }

    /// Calls back on every change of [`Self::expiry`], which is no change of [`Self::state`].
    pub fn on_expiry_change(&self, callback: impl Fn() + Send + Sync + 'static) -> Subscription {
        self.connection.on_expiry_change(callback)
    }

    /// Asks for a probe soon, after a call has failed or has shown another identity.
    pub fn request_probe(&self) {
        self.connection.request_probe();
    }

    /// Takes one of `limit` permits, so that a silent member cannot hold all of a controller's workers.
    ///
    /// `None` if all are taken. `key` is then requeued when one is free.
    pub fn acquire(&self, key: &K, limit: usize) -> Option<Permit<K>> {
        self.users.acquire(key, limit)
    }

    /// How many keys have a permit, and how many wait for one.
    pub fn load(&self) -> (usize, usize) {
        let permits = self.users.0.permits.lock();
        (permits.taken, permits.waiting.len())
    }
}

impl<K> Clone for Users<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: WorkKey> Users<K> {
    fn new(queue: &Queue<K>) -> Self {
        Self(Arc::new(Shared {
            queue: queue.clone(),
            generation: AtomicU64::default(),
            keys: Mutex::default(),
            permits: Mutex::new(Permits { taken: 0, limit: 0, waiting: VecDeque::new(), is_waiting: HashSet::new() }),
        }))
    }

    pub fn requeue(&self, key: K) {
        let is_urgent = self.0.keys.lock().get(&key) == Some(&true);
        self.add(key, is_urgent);
    }

    pub fn requeue_all(&self) {
        self.0.keys.lock().iter().for_each(|(key, is_urgent)| self.add(key.clone(), *is_urgent));
    }

    fn add(&self, key: K, is_urgent: bool) {
        if is_urgent { self.0.queue.add_first(key) } else { self.0.queue.add(key) }
    }

    fn join(&self, key: K, is_urgent: bool) {
        let mut keys = self.0.keys.lock();
        // An insert alone would keep the old key, and with it a second allocation.
        keys.remove(&key);
        keys.insert(key, is_urgent);
    }

    fn leave(&self, key: &K) -> bool {
        // The key may have been requeued for a free permit, which it will not take now.
        self.requeue_waiting(self.0.permits.lock().without(key));
        let mut keys = self.0.keys.lock();
        keys.remove(key);
        keys.is_empty()
    }

    /// Requeues one waiting key for each free permit. It has had its turn in the queue, so it goes first.
    fn requeue_waiting(&self, Permits { taken, limit, waiting, is_waiting }: &mut Permits<K>) {
        for key in waiting.drain(..waiting.len().min(limit.saturating_sub(*taken))) {
            is_waiting.remove(&key);
            self.0.queue.add_first(key);
        }
        // A requeued key may no longer need the member, and then releases no permit.
        if *taken == 0 {
            waiting.iter().for_each(|key| self.0.queue.add_after(key.clone(), ASK_AGAIN));
        }
        if waiting.is_empty() {
            (*waiting, *is_waiting) = Default::default();
        }
    }

    fn acquire(&self, key: &K, limit: usize) -> Option<Permit<K>> {
        let mut permits = self.0.permits.lock();
        if permits.taken < limit {
            permits.taken += 1;
            permits.without(key);
            return Some(Permit(self.clone()));
        }
        permits.limit = limit;
        permits.add_waiting(key);
        None
    }
}

impl<K: WorkKey> Permit<K> {
    /// Lets those of `keys` that are in the queue's backlog follow this one, as if they had asked for a permit.
    pub fn line_up(&self, keys: impl Iterator<Item = K>) {
        let Self(Users(shared)) = self;
        let mut permits = shared.permits.lock();
        // If no key has been refused yet, the limit is not known. It is at least this permit.
        permits.limit = permits.limit.max(1);
        keys.filter(|key| shared.queue.is_due(key)).for_each(|key| permits.add_waiting(&key));
    }
}

impl<K: WorkKey> Permits<K> {
    fn add_waiting(&mut self, key: &K) {
        if self.is_waiting.insert(key.clone()) {
            self.waiting.push_back(key.clone());
        }
    }

    fn without(&mut self, key: &K) -> &mut Self {
        if self.is_waiting.remove(key) {
            self.waiting.retain(|waiting| waiting != key);
        }
        self
    }
}

impl<K: WorkKey> Drop for Permit<K> {
    fn drop(&mut self) {
        let Self(users) = self;
        let mut permits = users.0.permits.lock();
        permits.taken -= 1;
        users.requeue_waiting(&mut permits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(users: &Users<u8>) -> Vec<u8> {
        users.0.permits.lock().waiting.iter().copied().collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_released_permit_requeues_the_oldest_waiter_and_no_waiter_is_forgotten() {
        let queue = Queue::default();
        let users = Users::new(&queue);
        let permit = users.acquire(&1, 1).unwrap();
        assert!([3, 4, 3, 5].iter().all(|key| users.acquire(key, 1).is_none()));
        assert_eq!(waiting(&users), [3, 4, 5]);
        queue.add(2);
        drop(permit);
        assert_eq!(waiting(&users), [4, 5]);
        // Key 3 never comes back for its permit.
        assert_eq!([queue.next().await, queue.next().await, queue.next().await, queue.next().await], [3, 2, 4, 5]);
        let _permit = users.acquire(&5, 1).unwrap();
        assert_eq!(waiting(&users), [4]);
    }

    #[tokio::test(start_paused = true)]
    async fn keys_that_are_lined_up_pass_the_backlog_one_after_the_other() {
        let queue = Queue::default();
        let users = Users::new(&queue);
        [2, 3, 4].into_iter().for_each(|key| queue.add(key));
        queue.add_after(5, Duration::from_secs(60));
        users.acquire(&1, 1).unwrap().line_up([3, 4, 5, 6].into_iter());
        for expected in [3, 4] {
            assert_eq!(queue.next().await, expected);
            assert!(users.acquire(&expected, 1).is_some());
        }
        assert_eq!(queue.next().await, 2);
        assert!(waiting(&users).is_empty() && !queue.is_due(&5));
    }

    #[test]
    fn a_key_that_leaves_without_taking_its_permit_passes_it_on() {
        let users = Users::new(&Queue::default());
        let _slow = users.acquire(&1, 2).unwrap();
        let quick = users.acquire(&2, 2).unwrap();
        assert!([3, 4].iter().all(|key| users.acquire(key, 2).is_none()));
        drop(quick);
        users.leave(&3);
        assert!(waiting(&users).is_empty());
    }
}
