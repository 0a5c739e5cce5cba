//! How many reconciles a runner may have under way.
//!
//! A reconcile that waits uses no CPU, and may keep its worker until a timeout. So workers are added in place of two
//! sorts. One is *unanswered*: its call to a member takes much longer than any recent wait, and it is replaced at once.
//! In a process that is merely busy all waits are long, so none stands out. The other is *stalled* on anything, such as
//! Helm or the hub. More workers would often only lengthen that queue, so they are added slowly.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::poll_fn;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const STALLED_AFTER: Duration = Duration::from_secs(1);
const MOST_PATIENCE: Duration = Duration::from_secs(2);
const RECOUNT_INTERVAL: Duration = Duration::from_millis(50);

tokio::task_local! {
    static ACTIVITY: Arc<Mutex<Activity>>;
}

/// What one reconcile is doing.
struct Activity {
    woken_at: Instant,
    member_calls: usize,
}

/// Marks the current reconcile, if there is one, as waiting for a member.
pub(super) struct MemberCall(Arc<Mutex<Activity>>);

impl MemberCall {
    pub fn begin() -> Option<Self> {
        let activity = ACTIVITY.try_get().ok()?;
        activity.lock().member_calls += 1;
        Some(Self(activity))
    }
}

impl Drop for MemberCall {
    fn drop(&mut self) {
        self.0.lock().member_calls -= 1;
    }
}

pub(super) struct Workers {
    concurrency: usize,
    spare: usize,
    reconciles: Vec<Weak<Mutex<Activity>>>,
    /// The longest of the waits that have ended since the last recount.
    longest_wait: Arc<Mutex<Duration>>,
    /// A call to a member is unanswered after this long.
    patience: Duration,
    added: usize,
    counted_at: Instant,
}

impl Workers {
    pub fn new(concurrency: usize, spare: usize) -> Self {
        Self {
            concurrency,
            spare,
            reconciles: Vec::new(),
            longest_wait: Arc::default(),
            patience: MOST_PATIENCE,
            added: 0,
            counted_at: Instant::now(),
        }
    }

    pub fn limit(&self) -> usize {
        self.concurrency + self.added
    }

    /// Whether [`Self::recount`] could change the limit in a way that matters.
    pub fn needs_recount(&self, running: usize) -> bool {
        self.spare > 0 && (running >= self.concurrency || self.added > 0)
    }

    pub async fn recount(&mut self) {
        sleep_until(self.counted_at + RECOUNT_INTERVAL).await;
        let now = Instant::now();
        let longest_wait = std::mem::take(&mut *self.longest_wait.lock());
        // The recount's own wait counts, since a process that was kept from the CPU has woken nothing.
        let longest_wait = longest_wait.max(now - self.counted_at);
        self.counted_at = now;
        self.patience = (longest_wait * 2).max(self.patience / 2).min(MOST_PATIENCE);
        let (mut unanswered, mut stalled) = (0, 0_usize);
        for activity in self.reconciles.iter().filter_map(Weak::upgrade) {
            let Activity { woken_at, member_calls } = *activity.lock();
            unanswered += usize::from(member_calls > 0 && now - woken_at >= self.patience);
            stalled += usize::from(now - woken_at >= STALLED_AFTER);
        }
        self.added = unanswered.max(stalled.saturating_sub(self.concurrency / 2)).min(self.spare);
    }

    /// Notes each time that `reconcile` is woken.
    pub fn track<F: Future>(&mut self, reconcile: F) -> impl Future<Output = F::Output> + use<F> {
        if self.reconciles.len() >= 2 * (self.concurrency + self.spare) {
            self.reconciles.retain(|activity| activity.strong_count() > 0);
        }
        let activity = Arc::new(Mutex::new(Activity { woken_at: Instant::now(), member_calls: 0 }));
        self.reconciles.push(Arc::downgrade(&activity));
        let longest_wait = self.longest_wait.clone();
        let mut reconcile = Box::pin(ACTIVITY.scope(activity.clone(), reconcile));
        poll_fn(move |context| {
            let now = Instant::now();
            let wait = now - std::mem::replace(&mut activity.lock().woken_at, now);
            let mut longest = longest_wait.lock();
            *longest = wait.max(*longest);
            drop(longest);
            reconcile.as_mut().poll(context)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, pin::pin};

    use futures::FutureExt;
    use tokio::time::{advance, sleep, timeout};

    use super::*;
    use crate::runtime::{Outcome, Queue, Runner};

    const ROUND_TRIP: Duration = Duration::from_millis(50);
    const RUNNER: Runner = Runner { concurrency: 8, spare_workers: 24, ..Runner::new("workers") };

    /// Runs 32 reconciles for `length`. Returns how many have started, and when the last one ended.
    async fn run<F: Future<Output = ()> + Send + 'static>(
        runner: Runner,
        length: Duration,
        work: impl Fn(u32) -> F,
    ) -> (usize, Duration) {
        let queue = Queue::default();
        (0..32).for_each(|key| queue.add(key));
        let (zero, seen) = (Instant::now(), Arc::new(Mutex::new((0, Duration::ZERO))));
        let running = runner.run(&queue, |key| {
            seen.lock().0 += 1;
            let (seen, work) = (seen.clone(), work(key));
            async move {
                work.await;
                seen.lock().1 = zero.elapsed();
                Ok::<_, Infallible>(Outcome::Done)
            }
        });
        let _ = timeout(length, running).await;
        *seen.lock()
    }

    async fn call(times: usize, round_trip: Duration) {
        for _ in 0..times {
            let _call = MemberCall::begin();
            sleep(round_trip).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silent_members_do_not_make_the_others_later() {
        let time = async |is_silent: fn(u32) -> bool| {
            let work = |key| call(5, if is_silent(key) { Duration::from_secs(10) } else { ROUND_TRIP });
            let (started, last) = run(RUNNER, Duration::from_secs(9), work).await;
            assert_eq!(started, 32);
            last
        };
        let usual = time(|_| false).await;
        assert_eq!(usual, 4 * 5 * ROUND_TRIP);
        assert!(time(|key| key % 2 == 0).await <= usual);
        assert!(time(|key| key < 16).await <= usual);
    }

    #[tokio::test(start_paused = true)]
    async fn no_more_than_the_spare_workers_are_added() {
        let runner = Runner { spare_workers: 10, ..RUNNER };
        assert_eq!(run(runner, Duration::from_secs(9), |_| std::future::pending()).await.0, 18);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_for_anything_else_adds_half_of_the_workers_each_second() {
        let work = |_| async {
            call(1, ROUND_TRIP).await;
            std::future::pending().await
        };
        for (millis, started) in [(1000, 8), (2000, 12), (3000, 16)] {
            assert_eq!(run(RUNNER, Duration::from_millis(millis), work).await.0, started);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn reconciles_that_take_turns_on_the_cpu_are_not_replaced() {
        // With 24, each waits for more than a second.
        for concurrency in [8, 24] {
            let work = |key| async move {
                sleep(ROUND_TRIP * key).await;
                call(1000, ROUND_TRIP * concurrency).await;
            };
            let runner = Runner { concurrency: concurrency as usize, ..RUNNER };
            assert_eq!(run(runner, Duration::from_secs(9), work).await.0, runner.concurrency);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_of_the_whole_process_stalls_nothing() {
        let mut workers = Workers::new(1, 1);
        for _ in 0..10 {
            workers.recount().await;
        }
        let mut reconcile = pin!(workers.track(call(1, Duration::from_secs(10))));
        assert!(reconcile.as_mut().now_or_never().is_none());
        advance(10 * RECOUNT_INTERVAL).await;
        workers.recount().await;
        assert_eq!(workers.limit(), 1);
        workers.recount().await;
        assert_eq!(workers.limit(), 2);
    }
}
