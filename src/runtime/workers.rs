//! How many reconciles a runner may have under way.
//!
//! A reconcile that waits for a silent server uses no CPU, and would keep its worker until a timeout. So such a reconcile
//! is replaced. It is told by how much longer it waits than the others do: in a process that is merely busy, all wait
//! long, and it takes on no more.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::poll_fn;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const MOST_PATIENCE: Duration = Duration::from_secs(1);
const RECOUNT_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Workers {
    concurrency: usize,
    spare: usize,
    /// When each reconcile was last woken.
    woken: Vec<Weak<Mutex<Instant>>>,
    /// The longest of the waits that have ended since the last recount.
    longest_wait: Arc<Mutex<Duration>>,
    /// A reconcile that nothing has woken for this long is stalled.
    patience: Duration,
    stalled: usize,
    counted_at: Instant,
}

impl Workers {
    pub fn new(concurrency: usize, spare: usize) -> Self {
        Self {
            concurrency,
            spare,
            woken: Vec::new(),
            longest_wait: Arc::default(),
            patience: MOST_PATIENCE,
            stalled: 0,
            counted_at: Instant::now(),
        }
    }

    pub fn limit(&self) -> usize {
        self.concurrency + self.stalled.min(self.spare)
    }

    /// Whether [`Self::recount`] could change the limit in a way that matters.
    pub fn needs_recount(&self, running: usize) -> bool {
        self.spare > 0 && (running >= self.concurrency || self.stalled > 0)
    }

    pub async fn recount(&mut self) {
        sleep_until(self.counted_at + RECOUNT_INTERVAL).await;
        let now = Instant::now();
        // The recount's own wait counts, since a process that was kept from the CPU has woken nothing.
        let longest_wait = std::mem::take(&mut *self.longest_wait.lock()).max(now - self.counted_at);
        self.counted_at = now;
        self.patience = (longest_wait * 2).max(self.patience / 2).min(MOST_PATIENCE);
        let woken = self.woken.iter().filter_map(Weak::upgrade);
        self.stalled = woken.filter(|at| now - *at.lock() >= self.patience).count();
    }

    /// Notes each time that `reconcile` is woken.
    pub fn track<F: Future>(&mut self, reconcile: F) -> impl Future<Output = F::Output> + use<F> {
        if self.woken.len() >= 2 * (self.concurrency + self.spare) {
            self.woken.retain(|woken| woken.strong_count() > 0);
        }
        let woken = Arc::new(Mutex::new(Instant::now()));
        self.woken.push(Arc::downgrade(&woken));
        let longest_wait = self.longest_wait.clone();
        let mut reconcile = Box::pin(reconcile);
        poll_fn(move |context| {
            let now = Instant::now();
            let wait = now - std::mem::replace(&mut *woken.lock(), now);
            let mut longest = longest_wait.lock();
            *longest = wait.max(*longest);
            drop(longest);
            reconcile.as_mut().poll(context)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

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
    async fn reconciles_that_take_turns_on_the_cpu_are_not_replaced() {
        let work = |key| async move {
            sleep(ROUND_TRIP * key).await;
            call(1000, 8 * ROUND_TRIP).await;
        };
        assert_eq!(run(RUNNER, Duration::from_secs(9), work).await.0, 8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_of_the_whole_process_stalls_nothing() {
        let mut workers = Workers::new(1, 1);
        for _ in 0..10 {
            workers.recount().await;
        }
        let _reconcile = workers.track(std::future::pending::<()>());
        advance(10 * RECOUNT_INTERVAL).await;
        workers.recount().await;
        assert_eq!(workers.limit(), 1);
        workers.recount().await;
        assert_eq!(workers.limit(), 2);
    }
}
