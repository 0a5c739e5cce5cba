//! Limits the memory of all requests in flight: their bodies, what is parsed from them, and unsent responses.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MIB: usize = 1 << 20;
/// Reservations grow in steps of this size. Every request takes at least one, which bounds the number of requests.
const STEP: usize = 16 << 10;

static IN_USE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the requests under way are over their limit of {} MiB together; try again", .0 / MIB)]
pub struct Busy(usize);

/// The memory that one request has reserved. It is released on drop.
pub struct Reservation {
    total: &'static AtomicUsize,
    used: usize,
    reserved: usize,
}

/// How much all requests may have reserved when one of this size grows. Large requests are refused first, so they
/// cannot crowd out ordinary ones.
fn total_limit_for(size: usize) -> usize {
    match size >> 10 {
        0..=128 => 128 * MIB,
        129..=4096 => 80 * MIB,
        _ => 64 * MIB,
    }
}

impl Reservation {
    pub fn new() -> Result<Self, Busy> {
        let mut reservation = Self { total: &IN_USE, used: 0, reserved: 0 };
        reservation.grow(1).map(|()| reservation)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Busy> {
        if self.used + bytes > self.reserved {
            let wanted = (self.used + bytes).next_multiple_of(STEP);
            let more = wanted - self.reserved;
            let limit = total_limit_for(wanted);
            let fits = |total: usize| Some(total + more).filter(|total| *total <= limit);
            self.total.fetch_update(Relaxed, Relaxed, fits).map_err(|_| Busy(limit))?;
            self.reserved = wanted;
        }
        self.used += bytes;
        Ok(())
    }

    /// Resizes the reservation to fit `response`, and keeps it until the client has read the response.
    pub fn hold_for_response(mut self, response: Vec<u8>) -> bytes::Bytes {
        struct Unsent(Vec<u8>, #[expect(dead_code, reason = "held for its drop")] Reservation);
        impl AsRef<[u8]> for Unsent {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let wanted = response.capacity().next_multiple_of(STEP);
        if wanted != self.reserved {
            self.total.fetch_add(wanted, Relaxed);
            self.total.fetch_sub(std::mem::replace(&mut self.reserved, wanted), Relaxed);
        }
        bytes::Bytes::from_owner(Unsent(response, self))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(self.reserved, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn larger_requests_are_refused_first_and_every_size_is_bounded() {
        static TOTAL: AtomicUsize = AtomicUsize::new(0);
        let fill = |size| {
            let take = || {
                Some(Reservation { total: &TOTAL, used: 0, reserved: 0 })
                    .and_then(|mut it| it.grow(size).ok().map(|()| it))
            };
            std::iter::from_fn(take).collect::<Vec<_>>()
        };
        let mut reservations = [fill(8 * MIB), fill(MIB), fill(1)];
        assert_eq!(reservations.each_ref().map(Vec::len), [8, 16, 3072]);
        let unsent = reservations[0].remove(0).hold_for_response(vec![0; MIB]);
        drop(reservations);
        assert_eq!(TOTAL.load(Relaxed), MIB);
        drop(unsent);
        assert_eq!(TOTAL.load(Relaxed), 0);
    }
}
