//! What an API server can make this process hold. A member may be broken or hostile, so its replies are bounded
//! together as well as singly; the hub's only singly.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::time::{Instant, timeout_at};

use super::{ApiError, client::CALL_TIMEOUT};
use crate::rules::footprint;

const MIB: usize = 1 << 20;
const REPLY_LIMIT_MIB: usize = 32;
const PARSED_LIMIT_MIB: usize = 64;
const HELD_LIMIT_MIB: usize = 128;
const PAGE_LIMIT: usize = 500;
/// Replies up to this size are never refused for the sake of others.
const SMALL_REPLY: usize = MIB;
/// More than any one object that an API server stores.
const ONE_OBJECT: usize = 4 * MIB;

type Counter = Arc<AtomicUsize>;

static ARRIVING_FROM_ALL: LazyLock<Counter> = LazyLock::new(Counter::default);

/// One cluster's bounds.
#[derive(Default)]
pub(super) struct Bounds {
    is_member: bool,
    /// What its lists and watches hold.
    held: Counter,
    /// Its large replies that are under way.
    arriving: Counter,
}

impl Bounds {
    pub fn new(is_member: bool) -> Self {
        Self { is_member, ..Self::default() }
    }

    pub fn reply(&self) -> Reply<'_> {
        Reply { bounds: self, bytes: Vec::new(), large: None }
    }

    pub fn holding(&self) -> Holding {
        Holding { total: self.is_member.then(|| self.held.clone()), own: 0 }
    }

    pub fn check_pages(&self, pages: usize) -> Result<(), ApiError> {
        if self.is_member && pages > PAGE_LIMIT { Err(ApiError::TooManyPages(PAGE_LIMIT)) } else { Ok(()) }
    }
}

/// A reply, or one event of a watch, as it arrives.
pub(super) struct Reply<'a> {
    bounds: &'a Bounds,
    bytes: Vec<u8>,
    /// Its part of the member's and of everyone's large replies, and when it must be complete.
    large: Option<([Holding; 2], Instant)>,
}

impl Reply<'_> {
    /// Refuses rather than waits for room: an unread reply would stall the others on its HTTP/2 connection.
    pub fn push(&mut self, data: &[u8]) -> Result<(), ApiError> {
        let size = self.bytes.len() + data.len();
        if size > REPLY_LIMIT_MIB * MIB {
            return Err(ApiError::TooLarge(REPLY_LIMIT_MIB));
        }
        if self.bounds.is_member && size > SMALL_REPLY {
            let begin = |total: &Counter| Holding { total: Some(total.clone()), own: 0 };
            let ([of_member, of_all], _) = self.large.get_or_insert_with(|| {
                ([&self.bounds.arriving, &ARRIVING_FROM_ALL].map(begin), Instant::now() + CALL_TIMEOUT)
            });
            // One member cannot take all the room, nor can the largest replies together.
            let for_all = if size > ONE_OBJECT { 64 } else { 96 };
            of_member.grow(size, 48).and_then(|()| of_all.grow(size, for_all)).map_err(ApiError::TooManyReplies)?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// Waits for more. A watch may be silent for minutes, but not while it keeps room from others.
    pub async fn more<T>(&self, arrival: impl Future<Output = T>) -> Result<T, ApiError> {
        let Some((_, deadline)) = self.large else { return Ok(arrival.await) };
        timeout_at(deadline, arrival).await.map_err(|_| ApiError::Timeout(CALL_TIMEOUT.as_secs()))
    }

    /// All that has arrived, if it is safe to parse.
    pub fn json(&self) -> Result<&[u8], ApiError> {
        if self.bounds.is_member && footprint::exceeds(&self.bytes, PARSED_LIMIT_MIB * MIB) {
            return Err(ApiError::TooLargeParsed(PARSED_LIMIT_MIB));
        }
        Ok(&self.bytes)
    }
}

/// A part of some total, until it is dropped.
pub(super) struct Holding {
    /// `None` where nothing is counted.
    total: Option<Counter>,
    own: usize,
}

impl Holding {
    /// For the objects of a list or watch.
    pub fn at_least(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.grow(bytes, HELD_LIMIT_MIB).map_err(ApiError::TooManyObjects)
    }

    /// Fails with the limit.
    fn grow(&mut self, bytes: usize, limit_mib: usize) -> Result<(), usize> {
        if let Some((total, more)) = self.total.as_ref().zip(bytes.checked_sub(self.own)) {
            let fits = |total: usize| Some(total + more).filter(|total| *total <= limit_mib * MIB);
            total.fetch_update(Relaxed, Relaxed, fits).map_err(|_| limit_mib)?;
            self.own = bytes;
        }
        Ok(())
    }

    pub fn at_most(&mut self, bytes: usize) {
        if let Some((total, less)) = self.total.as_ref().zip(self.own.checked_sub(bytes)) {
            total.fetch_sub(less, Relaxed);
            self.own = bytes;
        }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.at_most(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_lists_share_one_allowance_and_the_hub_has_none() {
        let member = Bounds::new(true);
        let (mut first, mut second) = (member.holding(), member.holding());
        assert_eq!(first.at_least(100 << 20).and(first.at_least(1)), Ok(()));
        assert_eq!(second.at_least(29 << 20), Err(ApiError::TooManyObjects(128)));
        drop(first);
        assert_eq!(second.at_least(128 << 20).and(Bounds::new(false).holding().at_least(1 << 30)), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn large_replies_share_their_room_and_must_not_stall() {
        let (members, large) = ([true; 3].map(Bounds::new), vec![0; 30 * MIB]);
        let mut replies = [0, 0, 1, 2].map(|at| members[at].reply());
        let outcomes = replies.each_mut().map(|reply| reply.push(&large).err());
        assert_eq!(outcomes, [None, Some(ApiError::TooManyReplies(48)), None, Some(ApiError::TooManyReplies(64))]);
        assert_eq!(members[0].reply().push(&large[..ONE_OBJECT]), Ok(()));
        assert_eq!(replies[0].more(std::future::pending::<()>()).await, Err(ApiError::Timeout(10)));
    }
}
