//! Runs parsing off the async threads, a few pieces at a time. Each kind of work has its own queue, so that a flood
//! of costly requests delays only their like.

use tokio::sync::Semaphore;

use crate::rules::source::Source;

const SMALL_SOURCE: usize = 64 << 10;

pub struct Lane(Semaphore);

/// For specs, whose expressions are compiled.
pub static SPECS: Lane = Lane(Semaphore::const_new(2));
static SMALL_SOURCES: Lane = Lane(Semaphore::const_new(2));
static LARGE_SOURCES: Lane = Lane(Semaphore::const_new(1));

impl Lane {
    /// A packed source can be of any size.
    pub fn of(source: &Source) -> &'static Self {
        let is_packed = source.data.keys().chain(&source.ignored_keys).any(|key| key.ends_with(".gz"));
        let size: usize = source.data.values().map(Vec::len).sum();
        if is_packed || size > SMALL_SOURCE { &LARGE_SOURCES } else { &SMALL_SOURCES }
    }

    /// `None` if the work panicked. Work that has begun keeps its turn even if the request is given up.
    pub async fn run<T: Send + 'static>(&'static self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let turn = self.0.acquire().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.ok()
    }
}
