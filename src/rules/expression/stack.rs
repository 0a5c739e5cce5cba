//! Gives the CEL crate enough stack to recurse, and catches its panics.
//!
//! In a debug build its parser takes about 150 KiB of stack for each level of nesting, and its interpreter about 90
//! KiB. An overflow would abort the process, so deep expressions do not run on the caller's stack.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

/// Over twice what the deepest expression needs. Only the pages that are touched take memory.
const LARGE_STACK: usize = 16 << 20;
const PANICKED: &str = "the interpreter failed on it; write it another way";

/// Runs `work` on a thread with a large stack, and waits for it.
pub(super) fn large<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("expression".into()).stack_size(LARGE_STACK);
        let thread = builder.spawn_scoped(scope, work).map_err(|error| format!("no thread could start: {error}"))?;
        thread.join().map_err(|_| PANICKED.into())
    })
}

/// Runs `work` on the caller's stack. After a failure, the caller must drop whatever `work` touched.
pub(super) fn current<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| PANICKED.into())
}
