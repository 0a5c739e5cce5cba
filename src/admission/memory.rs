//! The memory of all requests under way: their bodies, what is parsed from them, and answers not yet sent.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MIB: usize = 1 << 20;
/// Also the least that a request counts for, which bounds their number.
const STEP: usize = 16 << 10;

static IN_USE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the requests under way are over their limit of {} MiB together; try again", .0 / MIB)]
pub struct Busy(usize);

/// One request's part, which is given back when dropped.
pub struct Share {
    pool: &'static AtomicUsize,
    used: usize,
    held: usize,
}

/// How full the pool may get for a request of this size. Large ones stop first, so they cannot keep ordinary ones out.
fn ceiling(size: usize) -> usize {
    match size >> 10 {
        0..=128 => 128 * MIB,
        129..=4096 => 80 * MIB,
        _ => 64 * MIB,
    }
}

impl Share {
    pub fn new() -> Result<Self, Busy> {
        let mut share = Self { pool: &IN_USE, used: 0, held: 0 };
        share.grow(1).map(|()| share)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Busy> {
        if self.used + bytes > self.held {
            let wanted = (self.used + bytes).next_multiple_of(STEP);
            let (more, limit) = (wanted - self.held, ceiling(wanted));
            let fits = |total: usize| Some(total + more).filter(|total| *total <= limit);
            self.pool.fetch_update(Relaxed, Relaxed, fits).map_err(|_| Busy(limit))?;
            self.held = wanted;
        }
        self.used += bytes;
        Ok(())
    }

    /// Trades the share for one that lasts until a client has read `answer`.
    pub fn for_answer(mut self, answer: Vec<u8>) -> bytes::Bytes {
        struct Unsent(Vec<u8>, #[expect(dead_code, reason = "held for its drop")] Share);
        impl AsRef<[u8]> for Unsent {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let wanted = answer.capacity().next_multiple_of(STEP);
        if wanted != self.held {
            self.pool.fetch_add(wanted, Relaxed);
            self.pool.fetch_sub(std::mem::replace(&mut self.held, wanted), Relaxed);
        }
        bytes::Bytes::from_owner(Unsent(answer, self))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.pool.fetch_sub(self.held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn larger_requests_are_refused_first_and_every_size_is_bounded() {
        static POOL: AtomicUsize = AtomicUsize::new(0);
        let fill = |size| {
            let take =
                || Some(Share { pool: &POOL, used: 0, held: 0 }).and_then(|mut it| it.grow(size).ok().map(|()| it));
            std::iter::from_fn(take).collect::<Vec<_>>()
        };
        let mut shares = [fill(8 * MIB), fill(MIB), fill(1)];
        assert_eq!(shares.each_ref().map(Vec::len), [8, 16, 3072]);
        let unsent = shares[0].remove(0).for_answer(vec![0; MIB]);
        drop(shares);
        assert_eq!(POOL.load(Relaxed), MIB);
        drop(unsent);
        assert_eq!(POOL.load(Relaxed), 0);
    }
}
