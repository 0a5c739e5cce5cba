//! The content of the self-signed Secret, and the step that comes next. No I/O.
//!
//! A rotation has three steps: trust a new authority beside the old, serve its pair, and stop trusting the old. The
//! last two each wait until the step before has settled, so no client ever meets a pair that it does not trust.

use std::{collections::BTreeSet, time::Duration};

use time::OffsetDateTime;

use super::pair::{Loaded, Pair, validity};

const PEM_END: &str = "-----END CERTIFICATE-----";

#[derive(Clone)]
pub struct Policy {
    pub host: String,
    pub lifetime: Duration,
    /// How long the API servers and the other replicas get to notice each step.
    pub overlap: Duration,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    /// Every authority to trust, as PEM.
    pub ca: String,
    pub current: Pair,
    /// Empty unless it waits for its authority to be trusted.
    pub next: Pair,
}

impl Bundle {
    pub fn usable(&self, host: &str, now: OffsetDateTime) -> Option<Loaded> {
        self.current.trusted(&self.ca, host, now)
    }

    /// Whether a rotation is under way.
    pub fn is_rotating(&self) -> bool {
        self.next != Pair::default() || self.ca.matches(PEM_END).count() > 1
    }

    /// What to store instead, if anything, and why. `served` is the last usable bundle that this replica saw.
    pub fn step(
        &self,
        served: &Self,
        has_settled: bool,
        policy: &Policy,
        now: OffsetDateTime,
    ) -> Result<Option<(Self, &'static str)>, rcgen::Error> {
        let host = &policy.host;
        let has_next = self.next.trusted(&self.ca, host, now).is_some();
        Ok(match self.usable(host, now) {
            // The API server trusts what is being served, so a lost Secret is replaced by rotation too.
            None if served.usable(host, now).is_some() => Some((served.staged(policy, now)?, "restored")),
            None if has_next => Some((self.clone().promoted(), "switched")),
            None => Some((self.staged(policy, now)?.promoted(), "issued")),
            Some(_) if has_next => has_settled.then(|| (self.clone().promoted(), "switched")),
            Some(loaded) if loaded.renew_at() <= now || self.next != Pair::default() => {
                Some((self.staged(policy, now)?, "renewing"))
            }
            Some(_) if has_settled => {
                let issuer = self.authorities(now).find(|ca| self.current.trusted(ca, host, now).is_some());
                let retired = issuer.map(|ca| Self { ca, ..self.clone() });
                retired.filter(|retired| retired != self).map(|retired| (retired, "retired the old CA"))
            }
            Some(_) => None,
        })
    }

    fn staged(&self, policy: &Policy, now: OffsetDateTime) -> Result<Self, rcgen::Error> {
        // Names are only ever added, or replicas with different ones would replace each other's certificate for ever.
        let hosts: BTreeSet<_> = self.current.hosts().into_iter().chain([policy.host.clone()]).collect();
        let (ca, next) = Pair::issue(&Vec::from_iter(hosts), now, policy.lifetime)?;
        Ok(Self { ca: self.authorities(now).chain([ca]).collect(), current: self.current.clone(), next })
    }

    fn promoted(self) -> Self {
        Self { ca: self.ca, current: self.next, next: Pair::default() }
    }

    /// Each ends in one newline, whatever a backup or an editor has made of it: a rotation must not lose the old one.
    fn authorities(&self, now: OffsetDateTime) -> impl Iterator<Item = String> {
        let is_in_date = move |ca: &String| validity(ca).is_some_and(|(_, not_after)| not_after > now);
        let blocks = self.ca.split_inclusive(PEM_END).filter(|ca| ca.ends_with(PEM_END));
        blocks.map(|ca| format!("{}\n", ca.trim_start())).filter(is_in_date)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn step_as(host: &str, stored: &Bundle, served: &Bundle, has_settled: bool, day: u32) -> Option<Bundle> {
        let policy = Policy { host: host.into(), lifetime: 90 * DAY, overlap: Duration::ZERO };
        stored.step(served, has_settled, &policy, on(day)).unwrap().map(|(bundle, _)| bundle)
    }

    fn step(stored: &Bundle, has_settled: bool, day: u32) -> Option<Bundle> {
        step_as("here", stored, &Bundle::default(), has_settled, day)
    }

    fn on(day: u32) -> OffsetDateTime {
        OffsetDateTime::UNIX_EPOCH + (20_000 + day) * DAY
    }

    fn first() -> Bundle {
        step(&Bundle::default(), false, 0).unwrap()
    }

    fn trusts(truster: &Bundle, server: &Bundle, day: u32) -> bool {
        server.current.trusted(&truster.ca, "here", on(day)).is_some()
    }

    #[test]
    fn each_step_of_a_rotation_waits_and_works_with_the_one_before() {
        let old = first();
        assert!(step(&old, true, 59).is_none());
        let staged = step(&old, false, 60).unwrap();
        assert!(staged.current == old.current && step(&staged, false, 60).is_none());
        let switched = step(&staged, true, 60).unwrap();
        assert!(trusts(&staged, &switched, 60) && trusts(&switched, &old, 60) && !trusts(&old, &switched, 60));
        assert!(step(&switched, false, 60).is_none());
        let retired = step(&switched, true, 60).unwrap();
        assert!(trusts(&retired, &switched, 60) && !trusts(&retired, &old, 60));
        assert!(!retired.is_rotating() && step(&retired, true, 60).is_none());
    }

    #[test]
    fn an_expired_or_corrupt_bundle_is_replaced_at_once() {
        let (good, other) = (first(), first());
        let wrong_key = Bundle { current: Pair { key: other.current.key, ..good.current.clone() }, ..good.clone() };
        let junk = Bundle { ca: "junk".into(), ..good.clone() };
        for (stored, day) in [(wrong_key, 0), (junk, 0), (Bundle { ca: other.ca, ..good.clone() }, 0), (good, 91)] {
            assert!(stored.usable("here", on(day)).is_none());
            assert!(step(&stored, false, day).unwrap().usable("here", on(day)).is_some());
        }
    }

    #[test]
    fn a_ca_with_other_line_endings_stays_trusted_during_a_rotation() {
        let good = first();
        for ca in [good.ca.trim_end().to_owned(), good.ca.replace('\n', "\r\n")] {
            let old = Bundle { ca, ..good.clone() };
            let staged = step_as("here", &old, &old, false, 60).unwrap();
            assert!(trusts(&staged, &old, 60) && step_as("here", &staged, &old, false, 60).is_none());
        }
    }

    #[test]
    fn a_waiting_pair_takes_over_from_an_expired_one() {
        let staged = step(&first(), false, 60).unwrap();
        assert!(step(&staged, false, 91).unwrap().current == staged.next);
    }

    #[test]
    fn a_lost_secret_keeps_the_served_pair_until_a_new_one_is_trusted() {
        let served = first();
        let restored = step_as("here", &Bundle::default(), &served, false, 1).unwrap();
        assert!(restored.current == served.current && restored.is_rotating());
    }

    #[test]
    fn replicas_with_different_hosts_settle_on_one_certificate() {
        let ours = first();
        let theirs = step_as("127.0.0.1", &ours, &Bundle::default(), false, 0).unwrap();
        assert!(step_as("here", &theirs, &ours, false, 0).is_none());
        assert_eq!(theirs.current.hosts(), ["127.0.0.1", "here"]);
    }
}
