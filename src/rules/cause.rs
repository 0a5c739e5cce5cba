//! One broken rule, tied to the field that broke it.

use std::fmt;

/// What is wrong with one field of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The path as Kubernetes writes it, such as `spec.resources[0].name`.
    pub field: String,
    /// The rule, and how to satisfy it.
    pub message: String,
}

impl Cause {
    /// A cause at `field`.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

impl std::error::Error for Cause {}
