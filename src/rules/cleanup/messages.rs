//! The messages of the Events on an owner. The commands read the deadline back from them, so both sides are here.

use jiff::Timestamp;

use crate::api::condition::whole_seconds;

/// The message of a `CleanupScheduled` Event. The deadline is its last word.
pub fn scheduled(is_dry_run: bool, deadline: Timestamp) -> String {
    let action = if is_dry_run { "A dry run starts" } else { "Finalizers will be removed" };
    format!("{action} at {}", whole_seconds(deadline))
}

/// A message as it is published on an owner, which several policies may act on.
pub fn with_policy(policy: &str, message: &str) -> String {
    format!("Policy {policy}: {message}")
}

/// The deadline in a `CleanupScheduled` Event on an owner, if the Event is from this policy.
pub fn announced_deadline(policy: &str, message: &str) -> Option<Timestamp> {
    message.strip_prefix(&with_policy(policy, ""))?.rsplit(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_read_back_only_for_its_own_policy() {
        let message = with_policy("fleet", &scheduled(false, Timestamp::UNIX_EPOCH));
        assert_eq!(message, "Policy fleet: Finalizers will be removed at 1970-01-01T00:00:00Z");
        assert_eq!(announced_deadline("fleet", &message), Some(Timestamp::UNIX_EPOCH));
        assert_eq!(announced_deadline("other", &message), None);
    }
}
