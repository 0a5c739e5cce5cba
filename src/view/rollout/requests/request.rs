//! One annotation that a user asks for.

/// How often a request is worked out again, when the Delivery changes between the read and the write.
pub const CONFLICT_RETRIES: usize = 8;
pub const CHANGED: &str = "it changed meanwhile; look again";

/// One annotation to write, and the line that confirms it to the user.
#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub annotation: &'static str,
    /// `None` removes it.
    pub value: Option<String>,
    pub message: String,
    pub warning: Option<String>,
}
