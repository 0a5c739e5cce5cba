//! The threads on which admission parses sources and compiles expressions.
//!
//! Each kind of work has its own pool, so a flood of costly requests delays only requests of the same kind.

use std::sync::LazyLock;

use crate::{rules::source::Source, runtime::blocking::BlockingPool};

const SMALL_SOURCE_BYTES: usize = 64 << 10;

/// For checking specs, which compiles their expressions.
pub static SPECS: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(2));
static SMALL_SOURCES: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(2));
static LARGE_SOURCES: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(1));

/// The pool on which to parse `source`. A compressed source counts as large, because it can unpack to any size.
pub fn for_source(source: &Source) -> &'static BlockingPool {
    let is_compressed = source.data.keys().chain(&source.ignored_keys).any(|key| key.ends_with(".gz"));
    let size: usize = source.data.values().map(Vec::len).sum();
    if is_compressed || size > SMALL_SOURCE_BYTES { &LARGE_SOURCES } else { &SMALL_SOURCES }
}
