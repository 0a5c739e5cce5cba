//! Limits the memory that an API server can make this process use.
//!
//! Each reply has a limit. A member may be broken or hostile, so its replies and caches also have a limit together.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, timeout_at};

use super::error::ApiError;
use crate::rules::footprint;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// An API server gives a write 34 s, which its webhooks may use up.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

const MIB: usize = 1 << 20;
const REPLY_LIMIT_MIB: usize = 32;
const PARSED_LIMIT_MIB: usize = 64;
const CACHED_LIMIT_MIB: usize = 128;
const PAGE_LIMIT: usize = 500;
/// A reply up to this size does not count against the shared limits.
const SMALL_REPLY: usize = MIB;
/// More than any one object that an API server stores.
const ONE_OBJECT: usize = 4 * MIB;

/// The limit on one member's large replies in flight, so that it cannot use all the room.
const MEMBER_IN_FLIGHT_MIB: usize = 48;
/// The limit on the large replies in flight from all members.
const ALL_IN_FLIGHT_MIB: usize = 96;
/// The lower limit that applies to a reply over [`ONE_OBJECT`], so that lists leave room for single objects.
const ALL_HUGE_IN_FLIGHT_MIB: usize = 64;

type Counter = Arc<AtomicUsize>;

static IN_FLIGHT_FROM_ALL_MEMBERS: LazyLock<Counter> = LazyLock::new(Counter::default);

/// The limits of one cluster.
#[derive(Default)]
pub(super) struct Limits {
    is_member: bool,
    /// The bytes that this cluster's lists and watches hold.
    cached: Counter,
    /// The bytes of this cluster's large replies in flight.
    in_flight: Counter,
}

impl Limits {
    pub fn new(is_member: bool) -> Self {
        Self { is_member, ..Self::default() }
    }

    pub fn reply(&self) -> Reply<'_> {
        Reply { limits: self, bytes: Vec::new(), large: None }
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { total: self.is_member.then(|| self.cached.clone()), reserved: 0 }
    }

    pub fn check_pages(&self, pages: usize) -> Result<(), ApiError> {
        if self.is_member && pages > PAGE_LIMIT { Err(ApiError::TooManyPages(PAGE_LIMIT)) } else { Ok(()) }
    }
}

/// A reply, or one event of a watch, as it arrives.
pub(super) struct Reply<'a> {
    limits: &'a Limits,
    bytes: Vec<u8>,
    /// For a large reply: its reservations in the member's total and in that of all members, and its deadline.
    large: Option<([Reservation; 2], Instant)>,
}

impl Reply<'_> {
    /// Appends data. At a limit it fails and does not wait, because an unread reply stalls its whole HTTP/2 connection.
    pub fn push(&mut self, data: &[u8]) -> Result<(), ApiError> {
        let size = self.bytes.len() + data.len();
        if size > REPLY_LIMIT_MIB * MIB {
            return Err(ApiError::TooLarge(REPLY_LIMIT_MIB));
        }
        if self.limits.is_member && size > SMALL_REPLY {
            let begin = |total: &Counter| Reservation { total: Some(total.clone()), reserved: 0 };
            let ([of_member, of_all], _) = self.large.get_or_insert_with(|| {
                ([&self.limits.in_flight, &IN_FLIGHT_FROM_ALL_MEMBERS].map(begin), Instant::now() + CALL_TIMEOUT)
            });
            let for_all = if size > ONE_OBJECT { ALL_HUGE_IN_FLIGHT_MIB } else { ALL_IN_FLIGHT_MIB };
            of_member
                .grow(size, MEMBER_IN_FLIGHT_MIB)
                .and_then(|()| of_all.grow(size, for_all))
                .map_err(ApiError::TooManyReplies)?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// Waits for more data. A watch may be silent for minutes, but not in the middle of a large event.
    pub async fn wait_for_more<T>(&self, arrival: impl Future<Output = T>) -> Result<T, ApiError> {
        let Some((_, deadline)) = self.large else { return Ok(arrival.await) };
        // Boxed, or every silent watch would hold room for the timer.
        Box::pin(timeout_at(deadline, arrival)).await.map_err(|_| ApiError::Timeout(CALL_TIMEOUT.as_secs()))
    }

    /// All that has arrived, if it is safe to parse.
    pub fn json(&self) -> Result<&[u8], ApiError> {
        if self.limits.is_member && footprint::exceeds(&self.bytes, PARSED_LIMIT_MIB * MIB) {
            return Err(ApiError::TooLargeParsed(PARSED_LIMIT_MIB));
        }
        Ok(&self.bytes)
    }

    /// As [`Self::json`].
    pub fn into_text(self) -> Result<String, ApiError> {
        self.json()?;
        String::from_utf8(self.bytes).map_err(|_| ApiError::Undecodable)
    }
}

/// Bytes that count against a shared total until this is dropped.
pub(super) struct Reservation {
    /// `None` for the hub, which has no shared limit.
    total: Option<Counter>,
    reserved: usize,
}

impl Reservation {
    /// Reserves at least `bytes` for the objects of a list or a watch.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.grow(bytes, CACHED_LIMIT_MIB).map_err(ApiError::TooManyObjects)
    }

    /// Grows the reservation to `bytes`. The error is the limit that was exceeded, in MiB.
    fn grow(&mut self, bytes: usize, limit_mib: usize) -> Result<(), usize> {
        if let Some((total, more)) = self.total.as_ref().zip(bytes.checked_sub(self.reserved)) {
            let fits = |total: usize| Some(total + more).filter(|total| *total <= limit_mib * MIB);
            total.fetch_update(Relaxed, Relaxed, fits).map_err(|_| limit_mib)?;
            self.reserved = bytes;
        }
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if let Some((total, less)) = self.total.as_ref().zip(self.reserved.checked_sub(bytes)) {
            total.fetch_sub(less, Relaxed);
            self.reserved = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_lists_share_one_limit_and_the_hub_has_none() {
        let member = Limits::new(true);
        let mut first = member.reservation();
        let mut second = member.reservation();
        assert_eq!(first.grow_to(100 << 20).and(first.grow_to(1)), Ok(()));
        assert_eq!(second.grow_to(29 << 20), Err(ApiError::TooManyObjects(128)));
        drop(first);
        assert_eq!(second.grow_to(128 << 20).and(Limits::new(false).reservation().grow_to(1 << 30)), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn large_replies_share_a_limit_and_must_not_stall() {
        let members = [true; 3].map(Limits::new);
        let large = vec![0; 30 * MIB];
        let mut replies = [0, 0, 1, 2].map(|at| members[at].reply());
        let outcomes = replies.each_mut().map(|reply| reply.push(&large).err());
        assert_eq!(outcomes, [None, Some(ApiError::TooManyReplies(48)), None, Some(ApiError::TooManyReplies(64))]);
        assert_eq!(members[0].reply().push(&large[..ONE_OBJECT]), Ok(()));
        assert_eq!(replies[0].wait_for_more(std::future::pending::<()>()).await, Err(ApiError::Timeout(10)));
    }
}
