//! The blocking pool of the cleanup controller.

use std::sync::LazyLock;

use crate::runtime::blocking::BlockingPool;

/// Compiles and evaluates policies, with a thread for every worker of the cleanup runners.
///
/// An evaluation comes between the live reads and the removal that they confirm, so it must never wait in a queue.
pub static EXPRESSIONS: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new(48));
