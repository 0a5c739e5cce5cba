//! Pausing and resuming a Delivery.

use super::request::Request;
use crate::{
    api::{Metadata, marks::PAUSED},
    rules::delivery::Annotations,
};

/// It has a warning only if another tool's pause outlasts a resume.
pub fn pause(delivery: &Metadata, pauses: bool) -> Request {
    // Any value pauses, and someone may have put their reason there.
    let present = delivery.annotation(PAUSED);
    let message = match (pauses, present.is_some()) {
        (true, false) => "paused; nothing is applied, repaired or deleted until it is resumed",
        (true, true) => "it is already paused",
        (false, true) => "resumed",
        (false, false) => "it is not paused",
    };
    let other = Annotations::PAUSES.into_iter().find(|key| *key != PAUSED && delivery.annotation(key).is_some());
    let stays =
        |other| format!("Delivery {} stays paused by the annotation {other}, which is another tool's", delivery.key());
    Request {
        annotation: PAUSED,
        value: pauses.then(|| present.unwrap_or("true").into()),
        message: message.into(),
        warning: other.filter(|_| !pauses).map(stays),
    }
}
