//! The work queue. A key is queued at most once, and is never given to two reconciles at the same time.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt::Display,
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

/// Delays are capped at this, so that a distant deadline cannot overflow the clock. The reconcile then requeues its
/// key.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

pub trait WorkKey: Clone + Ord + Hash + Display + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + Display + Send + Sync + 'static> WorkKey for K {}

pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<State<K>>,
    wake: Notify,
}

struct State<K> {
    /// A key is shared with `waiting`, since a fleet's queue holds one for each Delivery in each member.
    due: HashMap<Arc<K>, Turn>,
    /// The keys in `due` that are not running, earliest first.
    waiting: BTreeSet<(Turn, Arc<K>)>,
    running: HashSet<Arc<K>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// Before all that are merely due, in the order of asking.
    First(Instant),
    At(Instant),
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State { due: HashMap::new(), waiting: BTreeSet::new(), running: HashSet::new() };
        Self(Arc::new(Shared { state: Mutex::new(state), wake: Notify::new() }))
    }
}

impl<K: WorkKey> Queue<K> {
    pub fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    /// Queues a key for no later than `delay` from now. The earliest request wins, so a burst of changes causes one
    /// reconcile and cannot postpone it for ever.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.schedule(key, Turn::At(Instant::now() + delay.min(LONGEST_DELAY)));
    }

    /// Queues a key as if it had been waiting for `head_start`. It passes a recent backlog, and cannot starve an old one.
    pub fn add_ahead(&self, key: K, head_start: Duration) {
        let now = Instant::now();
        self.schedule(key, Turn::At(now.checked_sub(head_start).unwrap_or(now)));
    }

    /// Queues a key ahead of the backlog. It is for work that has already had its turn, or that must not wait for mere
    /// checks.
    pub fn add_first(&self, key: K) {
        self.schedule(key, Turn::First(Instant::now()));
    }

    /// Whether a key is part of the backlog.
    pub fn is_due(&self, key: &K) -> bool {
        self.0.state.lock().due.get(key).is_some_and(|turn| *turn <= Turn::At(Instant::now()))
    }

    fn schedule(&self, key: K, turn: Turn) {
        let mut guard = self.0.state.lock();
        let state = &mut *guard;
        let key = match state.due.get_key_value(&key) {
            Some((_, earlier)) if *earlier <= turn => return,
            Some((key, later)) => {
                state.waiting.remove(&(*later, key.clone()));
                key.clone()
            }
            None => Arc::new(key),
        };
        state.due.insert(key.clone(), turn);
        if !state.running.contains(&key) {
            state.waiting.insert((turn, key));
            self.0.wake.notify_one();
        }
    }

    /// Waits for a key that is due, and marks it as running. Safe to cancel.
    pub(crate) async fn next(&self) -> K {
        loop {
            match self.take_due() {
                Ok(key) => return key,
                Err(Some(at)) => drop(tokio::time::timeout_at(at, self.0.wake.notified()).await),
                Err(None) => self.0.wake.notified().await,
            }
        }
    }

    /// Takes a key that is due. Otherwise the error is when the next one will be, if any is waiting.
    fn take_due(&self) -> Result<K, Option<Instant>> {
        let mut state = self.0.state.lock();
        if let Turn::At(at) = state.waiting.first().ok_or(None)?.0
            && at > Instant::now()
        {
            return Err(Some(at));
        }
        let (_, key) = state.waiting.pop_first().ok_or(None)?;
        state.due.remove(&key);
        state.running.insert(key.clone());
        Ok(K::clone(&key))
    }

    pub(super) fn finish(&self, key: &K) {
        let mut state = self.0.state.lock();
        state.running.remove(key);
        let again = state.due.get_key_value(key).map(|(key, turn)| (*turn, key.clone()));
        state.waiting.extend(again);
    }

    /// How many keys are being reconciled.
    pub fn running(&self) -> usize {
        self.0.state.lock().running.len()
    }

    /// How many keys are due and have not been taken. A key that is queued for later is not a backlog.
    pub(super) fn depth(&self) -> usize {
        let now = Instant::now();
        self.0.state.lock().due.values().filter(|turn| **turn <= Turn::At(now)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_key_for_later_is_not_due_until_then() {
        let queue = Queue::default();
        queue.add(1_u8);
        queue.add_after(2, Duration::from_secs(1));
        assert_eq!([1, 2, 3].map(|key| queue.is_due(&key)), [true, false, false]);
        assert_eq!([queue.take_due().ok(), queue.take_due().ok()], [Some(1), None]);
        assert_eq!(queue.next().await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_head_start_passes_only_the_keys_that_have_waited_less() {
        let queue = Queue::default();
        queue.add(1_u8);
        tokio::time::sleep(Duration::from_secs(10)).await;
        [2, 3].into_iter().for_each(|key| queue.add(key));
        queue.add_ahead(3, Duration::from_secs(5));
        queue.add_first(4);
        assert_eq!(std::iter::from_fn(|| queue.take_due().ok()).collect::<Vec<_>>(), [4, 1, 3, 2]);
    }
}
