//! Slows down removals from a live object whose controller keeps putting its finalizer back, so that the two do not
//! write in a tight loop. A terminating object never waits: nothing can add a finalizer to it.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::api::Metadata;

/// After this many removals from one object, the next one waits.
const UNHURRIED_FROM: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const REMEMBERED_FOR: Duration = Duration::from_mins(5);

/// For each UID, how often it has lost finalizers, and when last.
#[derive(Default)]
pub struct Pace(HashMap<String, (u32, Instant)>);

impl Pace {
    pub fn count(&mut self, object: &Metadata, now: Instant) {
        if !object.is_deleting() {
            let (count, last) = self.0.entry(object.uid.clone()).or_insert((0, now));
            (*count, *last) = (count.saturating_add(1), now);
        }
    }

    pub fn forget_quiet(&mut self, now: Instant) {
        self.0.retain(|_, (_, last)| now < *last + REMEMBERED_FOR);
    }

    /// What is left of a contested object's pause, which may be nothing. `None` for any other object.
    pub fn pause(&self, object: &Metadata, now: Instant) -> Option<Duration> {
        let (count, last) = self.0.get(&object.uid).filter(|_| !object.is_deleting())?;
        let pause = FIRST_PAUSE * (1 << count.checked_sub(UNHURRIED_FROM)?.min(10));
        Some((*last + pause.min(LONGEST_PAUSE)).saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_minute_and_end_with_deletion_or_quiet() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let live = Metadata { uid: "a".into(), ..Metadata::default() };
        let pauses = [(); 9].map(|()| {
            pace.count(&live, now);
            pace.pause(&live, now).map_or(0, |pause| pause.as_secs())
        });
        assert_eq!(pauses, [0, 0, 2, 4, 8, 16, 32, 60, 60]);
        let deleting = Metadata { deletion_timestamp: Some(jiff::Timestamp::UNIX_EPOCH), ..live.clone() };
        assert_eq!(pace.pause(&deleting, now), None);
        pace.forget_quiet(now + LONGEST_PAUSE);
        assert_eq!(pace.pause(&live, now + LONGEST_PAUSE), Some(Duration::ZERO));
        pace.forget_quiet(now + REMEMBERED_FOR);
        assert_eq!(pace.pause(&live, now), None);
    }
}
