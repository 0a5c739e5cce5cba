//! Backs off from a live object whose controller keeps putting its finalizer back, so that the two do not write in a
//! tight loop. A terminating object never waits: nothing can add a finalizer to it.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::api::Metadata;

/// After this many removals from one object, the next one waits.
const FREE_REMOVALS: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_DELAY: Duration = Duration::from_mins(1);
const REMEMBERED_FOR: Duration = Duration::from_mins(5);

/// For each object's UID, how often its finalizers were removed, and when that last happened.
#[derive(Default)]
pub struct RemovalBackoff(HashMap<String, (u32, Instant)>);

impl RemovalBackoff {
    pub fn record_removal(&mut self, object: &Metadata, now: Instant) {
        if !object.is_deleting() {
            let (count, last) = self.0.entry(object.uid.clone()).or_insert((0, now));
            *count = count.saturating_add(1);
            *last = now;
        }
    }

    pub fn forget_expired(&mut self, now: Instant) {
        self.0.retain(|_, (_, last)| now < *last + REMEMBERED_FOR);
    }

    /// What is left of the object's delay, which may be zero. `None` if its finalizers do not keep coming back.
    pub fn remaining(&self, object: &Metadata, now: Instant) -> Option<Duration> {
        let (count, last) = self.0.get(&object.uid).filter(|_| !object.is_deleting())?;
        let delay = FIRST_DELAY * (1 << count.checked_sub(FREE_REMOVALS)?.min(10));
        Some((*last + delay.min(LONGEST_DELAY)).saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remainings_grow_to_a_minute_and_end_with_deletion_or_expiry() {
        let mut backoff = RemovalBackoff::default();
        let now = Instant::now();
        let live = Metadata { uid: "a".into(), ..Metadata::default() };
        let delays = [(); 9].map(|()| {
            backoff.record_removal(&live, now);
            backoff.remaining(&live, now).map_or(0, |delay| delay.as_secs())
        });
        assert_eq!(delays, [0, 0, 2, 4, 8, 16, 32, 60, 60]);
        let deleting = Metadata { deletion_timestamp: Some(jiff::Timestamp::UNIX_EPOCH), ..live.clone() };
        assert_eq!(backoff.remaining(&deleting, now), None);
        backoff.forget_expired(now + LONGEST_DELAY);
        assert_eq!(backoff.remaining(&live, now + LONGEST_DELAY), Some(Duration::ZERO));
        backoff.forget_expired(now + REMEMBERED_FOR);
        assert_eq!(backoff.remaining(&live, now), None);
    }
}
