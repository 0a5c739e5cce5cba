//! Status conditions, in the standard shape and in Cluster API's older one.

use std::fmt::Display;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The condition that each of our own resources has.
pub const READY: &str = "Ready";
const MESSAGE_LIMIT: usize = 4096;

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, as one word from a fixed list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Only in Cluster API's older shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub severity: Option<String>,
    /// The `metadata.generation` that the condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
}

impl Condition {
    pub fn new(r#type: &str, holds: bool) -> Self {
        Self { r#type: r#type.into(), status: if holds { "True" } else { "False" }.into(), ..Self::default() }
    }

    /// A condition in the standard shape, about one generation of its object.
    pub fn observed(r#type: &str, holds: bool, reason: impl Display, message: &str, generation: i64) -> Self {
        Self {
            reason: Some(reason.to_string()),
            message: Some(shortened(message, MESSAGE_LIMIT)),
            observed_generation: Some(generation),
            ..Self::new(r#type, holds)
        }
    }

    pub fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Adds this condition to the list, or replaces the one of its type. The transition time changes only with the
    /// status.
    pub fn set_in(mut self, conditions: &mut Vec<Self>, now: Timestamp) {
        let present = conditions.iter_mut().find(|present| present.r#type == self.r#type);
        let since = present.as_ref().filter(|present| present.status == self.status);
        self.last_transition_time =
            since.and_then(|present| present.last_transition_time.clone()).or_else(|| Some(whole_seconds(now)));
        match present {
            Some(present) => *present = self,
            None => conditions.push(self),
        }
    }
}

/// A time as Kubernetes writes it.
pub fn whole_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Truncates text to at most `limit` bytes, with `...` at the end if anything was cut.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_follows_the_status_alone() {
        let at = |second| Timestamp::new(second, 500).unwrap();
        let mut conditions = Vec::new();
        Condition::new("Ready", false).set_in(&mut conditions, at(0));
        Condition { message: Some("new".into()), ..Condition::new("Ready", false) }.set_in(&mut conditions, at(1));
        assert_eq!(conditions[0].last_transition_time.as_deref(), Some("1970-01-01T00:00:00Z"));
        Condition::new("Ready", true).set_in(&mut conditions, at(2));
        assert_eq!(conditions[0].last_transition_time.as_deref(), Some("1970-01-01T00:00:02Z"));
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 8), "éé...");
        assert_eq!(shortened("short", 8), "short");
    }
}
