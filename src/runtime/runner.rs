//! Reconciles the keys in a [`Queue`]. Concurrency, deadlines, backoff, panics, metrics and failure logs are all here.

use std::{collections::HashMap, convert::Infallible, fmt::Display, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::{task::JoinSet, time::Instant};

use super::{
    ApiError, metrics,
    queue::{Queue, WorkKey},
    workers::Workers,
};

/// How a reconcile ended. An `Err` from the reconcile is logged and retried with backoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing more to do until something changes.
    Done,
    /// Requeue after this long, or sooner if something changes.
    After(Duration),
    /// Retry with backoff and log nothing. The reconcile has reported the cause itself, or lost a routine race.
    Retry,
}

impl Outcome {
    /// The outcome of a reconcile that ends with a write. A conflict, or an object that was deleted meanwhile, is
    /// retried without a log line.
    pub fn of_write(result: Result<(), ApiError>) -> Result<Self, ApiError> {
        match result {
            Ok(()) => Ok(Self::Done),
            Err(error) if error.is_conflict() || (error.code() == Some(404) && !error.is_unknown_kind()) => {
                Ok(Self::Retry)
            }
            Err(error) => Err(error),
        }
    }
}

/// A delay that doubles up to a cap, with jitter.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub cap: Duration,
}

impl Backoff {
    /// The delay after a failure that follows `earlier_failures` others in a row.
    pub fn delay(&self, earlier_failures: u32) -> Duration {
        let full = self.first.saturating_mul(1 << earlier_failures.min(20)).min(self.cap);
        full.mul_f64(1.0 - fastrand::f64() / 5.0)
    }
}

#[derive(Clone, Copy)]
pub struct Runner {
    /// Names the work in logs and metrics.
    pub name: &'static str,
    pub concurrency: usize,
    /// How many more reconciles may start in place of those that wait for silent members.
    pub spare_workers: usize,
    pub deadline: Duration,
    pub backoff: Backoff,
}

impl Runner {
    /// Settings for reconciles that make a few calls to the hub.
    pub const fn new(name: &'static str) -> Self {
        let backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(30) };
        Self { name, concurrency: 16, spare_workers: 0, deadline: Duration::from_secs(60), backoff }
    }

    /// Runs `reconcile` for each key that comes due. Dropping the future aborts the reconciles under way.
    pub async fn run<K, F, E>(self, queue: &Queue<K>, reconcile: impl Fn(K) -> F) -> Infallible
    where
        K: WorkKey,
        F: Future<Output = Result<Outcome, E>> + Send + 'static,
        E: Display + 'static,
    {
        let mut reconciles = JoinSet::new();
        let mut failures = HashMap::<K, u32>::new();
        let mut workers = Workers::new(self.concurrency, self.spare_workers);
        let measured = queue.clone();
        let _depth = metrics::track_queue(self.name, move || measured.depth());
        loop {
            tokio::select! {
                key = queue.next(), if reconciles.len() < workers.limit() => {
                    reconciles.spawn(workers.track(self.supervise(key.clone(), reconcile(key))));
                }
                () = workers.recount(), if workers.needs_recount(reconciles.len()) => {}
                Some(Ok((key, outcome))) = reconciles.join_next() => {
                    queue.finish(&key);
                    let earlier = failures.remove(&key).unwrap_or(0);
                    match outcome {
                        Outcome::Done => {}
                        Outcome::After(delay) => queue.add_after(key, delay),
                        Outcome::Retry => {
                            failures.insert(key.clone(), earlier.saturating_add(1));
                            queue.add_after(key, self.backoff.delay(earlier));
                        }
                    }
                }
            }
        }
    }

    /// Runs one reconcile within the deadline, catches a panic, and records the result.
    async fn supervise<K: WorkKey, E: Display>(
        self,
        key: K,
        reconcile: impl Future<Output = Result<Outcome, E>>,
    ) -> (K, Outcome) {
        let started = Instant::now();
        let failed = |result, error: &dyn Display| {
            tracing::warn!(runner = self.name, %key, error = error.to_string(), "pass failed; retrying");
            (result, Outcome::Retry)
        };
        let (result, outcome) =
            match tokio::time::timeout(self.deadline, AssertUnwindSafe(reconcile).catch_unwind()).await {
                Ok(Ok(Ok(Outcome::Retry))) => ("retry", Outcome::Retry),
                Ok(Ok(Ok(outcome))) => ("success", outcome),
                Ok(Ok(Err(error))) => failed("error", &error),
                Ok(Err(_)) => failed("panic", &"it panicked"),
                Err(_) => failed("timeout", &"it ran past its deadline"),
            };
        metrics::RECONCILES.get_or_create(&[("runner", self.name), ("result", result)]).inc();
        metrics::RECONCILE_SECONDS.get_or_create(&[("runner", self.name)]).observe(started.elapsed().as_secs_f64());
        (key, outcome)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const RUNNER: Runner = Runner {
        name: "test",
        concurrency: 2,
        spare_workers: 0,
        deadline: Duration::from_secs(10),
        backoff: Backoff { first: SECOND, cap: Duration::from_secs(8) },
    };

    /// Runs for a simulated minute, and returns each reconcile's key and start.
    async fn starts<F>(
        queue: &Queue<&'static str>,
        reconcile: impl Fn(&'static str) -> F,
    ) -> Vec<(&'static str, Duration)>
    where
        F: Future<Output = Result<Outcome, &'static str>> + Send + 'static,
    {
        let log = Arc::new(Mutex::new(Vec::new()));
        let zero = Instant::now();
        let running = RUNNER.run(queue, |key| {
            log.lock().push((key, zero.elapsed()));
            reconcile(key)
        });
        let _ = tokio::time::timeout(60 * SECOND, running).await;
        log.lock().clone()
    }

    fn queue_of(keys: &[&'static str]) -> Queue<&'static str> {
        let queue = Queue::default();
        keys.iter().for_each(|key| queue.add(*key));
        queue
    }

    #[tokio::test(start_paused = true)]
    async fn concurrency_is_bounded_and_a_key_is_queued_once() {
        let reconciles = starts(&queue_of(&["a", "b", "c", "a"]), |_| sleep(SECOND).map(|()| Ok(Outcome::Done))).await;
        assert_eq!(reconciles, [("a", Duration::ZERO), ("b", Duration::ZERO), ("c", SECOND)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_during_its_reconcile_runs_again_after_it() {
        let queue = queue_of(&["a"]);
        let zero = Instant::now();
        let reconciles = starts(&queue, |key| {
            if zero.elapsed().is_zero() {
                queue.add(key);
            }
            sleep(SECOND).map(|()| Ok(Outcome::Done))
        });
        assert_eq!(reconciles.await, [("a", Duration::ZERO), ("a", SECOND)]);
    }

    /// Starts a runner whose reconciles never end.
    fn stuck(name: &'static str, queue: &Queue<&'static str>) -> tokio::task::JoinHandle<Infallible> {
        let queue = queue.clone();
        let runner = Runner { name, deadline: Duration::from_hours(1), ..RUNNER };
        tokio::spawn(async move { runner.run(&queue, |_| std::future::pending::<Result<Outcome, &str>>()).await })
    }

    async fn depth_after(wait: Duration, name: &str) -> usize {
        sleep(wait).await;
        let series = format!("hubtender_queue_depth{{runner=\"{name}\"}} ");
        metrics::render().lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn the_depth_counts_a_key_once_it_is_due_even_with_no_worker_free() {
        let queue = queue_of(&["a", "b"]);
        queue.add_after("later", 60 * SECOND);
        let _runner = stuck("saturated", &queue);
        assert_eq!(depth_after(SECOND, "saturated").await, 0);
        queue.add("c");
        assert_eq!(depth_after(SECOND, "saturated").await, 1);
        assert_eq!(depth_after(60 * SECOND, "saturated").await, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn the_depth_is_the_sum_over_the_runners_of_one_name_that_still_run() {
        let first = stuck("shared", &queue_of(&["a", "b", "c"]));
        let second = stuck("shared", &queue_of(&["a", "b", "c", "d"]));
        assert_eq!(depth_after(SECOND, "shared").await, 3);
        first.abort();
        assert_eq!(depth_after(SECOND, "shared").await, 2);
        second.abort();
        assert_eq!(depth_after(SECOND, "shared").await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_slow_down_to_the_cap() {
        let reconciles = starts(&queue_of(&["a"]), |_| async { Err("refused") }).await;
        let gaps: Vec<f64> = reconciles.windows(2).map(|pair| (pair[1].1 - pair[0].1).as_secs_f64()).collect();
        assert!(gaps.len() >= 6, "{gaps:?}");
        for (gap, full) in gaps.iter().zip([1.0, 2.0, 4.0, 8.0, 8.0, 8.0]) {
            assert!((0.8 * full..=full + 0.01).contains(gap), "{gaps:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_a_hang_is_retried_and_stops_no_other_key() {
        let queue = queue_of(&["hangs", "panics", "works"]);
        let reconciles = starts(&queue, |key| async move {
            match key {
                "hangs" => std::future::pending().await,
                "panics" => panic!("on purpose"),
                _ => Ok(Outcome::Done),
            }
        });
        let reconciles = reconciles.await;
        let count = |key| reconciles.iter().filter(|reconcile| reconcile.0 == key).count();
        assert!(count("hangs") > 1 && count("panics") > 1, "{reconciles:?}");
        assert_eq!(count("works"), 1);
    }
}
