//! Waiting on conditions, with failures that show what was seen instead.

use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use crate::process::tail;

thread_local! {
    /// The log, and the text that picks its lines, to show when a wait on this thread fails.
    static LOG: RefCell<Option<(PathBuf, String)>> = const { RefCell::new(None) };
}

pub(crate) fn show_on_failure(log: PathBuf, needle: &str) {
    LOG.set(Some((log, needle.to_owned())));
}

/// How long any wait lasts. Generous, since only a failing test pays for it.
pub fn timeout() -> Duration {
    Duration::from_secs(std::env::var("TESTBED_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok()).unwrap_or(90))
}

/// Repeats `attempt` until it succeeds, or returns its last error at the deadline.
///
/// A slow attempt is followed by a pause as long, up to a second, so that polling leaves a busy machine to the servers.
pub(crate) fn poll<T, E>(mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let deadline = Instant::now() + timeout();
    let mut pause = Duration::from_millis(20);
    loop {
        let started = Instant::now();
        match attempt() {
            Err(_) if Instant::now() < deadline => {
                thread::sleep(started.elapsed().clamp(pause, Duration::from_secs(1)))
            }
            outcome => return outcome,
        }
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
}

/// Repeats `attempt` until it succeeds. At the deadline, panics with the last error and the service's log.
#[track_caller]
pub fn retry<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    match poll(attempt) {
        Ok(value) => value,
        Err(last) => {
            let log = LOG.with_borrow(|log| log.as_ref().map(|(path, needle)| tail(path, needle)));
            panic!("waited {:?} until {what}; last seen: {last:#}\n{}", timeout(), log.unwrap_or_default())
        }
    }
}

/// Observes a value until `holds` accepts it, and returns it. At the deadline, panics with the last one.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut observe: impl FnMut() -> T, holds: impl Fn(&T) -> bool) -> T {
    retry(what, || {
        let value = observe();
        if holds(&value) { Ok(value) } else { Err(format!("{value:#?}")) }
    })
}

/// Runs `work` on each item, a thread each, and returns the results in order.
pub fn in_parallel<I: Send, T: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|done| done.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
