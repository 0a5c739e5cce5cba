//! Parse errors. None quotes the payload, which may be a Secret's.

/// The first error in one value of a source, or in one document of a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("key {key:?}, line {line}: {message}")]
pub struct ParseError {
    /// The key of that value, or the file's name.
    pub key: String,
    /// The line within the whole value or file, counted from 1.
    pub line: usize,
    /// The rule that was broken, and how to fix it.
    pub message: String,
}

/// A [`ParseError`] before its key is known.
pub(super) struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    pub fn with_key(self, key: &str) -> ParseError {
        ParseError { key: key.into(), line: self.line, message: self.message }
    }
}
