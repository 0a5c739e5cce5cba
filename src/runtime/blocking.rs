//! Runs CPU-bound work, such as parsing and evaluating expressions, off the async threads.

use std::{
    any::Any,
    sync::{Arc, LazyLock},
};

use tokio::sync::Semaphore;

/// The pool of Deliveries and of the commands. Work that must not wait behind theirs has a pool of its own.
pub static BLOCKING: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(4));

/// Limits how many pieces of work run at once, and with that the memory that outside data can take.
pub struct BlockingPool(Arc<Semaphore>);

/// The work panicked.
pub struct Panicked(Box<dyn Any + Send>);

impl BlockingPool {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    /// Runs `work` when a thread is free. A panic in it reaches the caller.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.try_run(work).await.unwrap_or_else(|Panicked(panic)| std::panic::resume_unwind(panic))
    }

    /// As [`Self::run`], for a caller that reports a panic itself.
    pub async fn try_run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Panicked> {
        let permit = self.0.clone().acquire_owned().await;
        // A thread cannot be cancelled, so it keeps its permit even if the caller stops waiting.
        let thread = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        match thread.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => Ok(value),
            Err(Ok(panic)) => Err(Panicked(panic)),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn abandoned_work_keeps_its_permit_until_it_ends() {
        let pool = BlockingPool::new(1);
        let (finish, finished) = mpsc::channel::<()>();
        assert!(pool.run(move || finished.recv()).now_or_never().is_none());
        assert_eq!(pool.0.available_permits(), 0);
        drop(finish);
        assert_eq!(pool.run(|| 7).await, 7);
    }

    #[tokio::test]
    async fn a_panic_is_reported_and_frees_its_permit() {
        let pool = BlockingPool::new(1);
        assert!(pool.try_run(|| panic!("on purpose")).await.is_err());
        assert_eq!(pool.run(|| 7).await, 7);
    }
}
