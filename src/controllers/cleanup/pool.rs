//! The blocking pool of the cleanup controller.

use std::sync::LazyLock;

use crate::runtime::blocking::BlockingPool;

/// Compiles and evaluates policies. A cleanup's deadline must not wait behind a large rollout's templates.
pub static EXPRESSIONS: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(2));
