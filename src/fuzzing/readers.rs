//! Lets one target serve several related readers. The first line of its input names the reader.

use serde_json::Value;

use super::choices::edited_json;

/// A name, and a check that says whether the reader accepted the input.
pub type Reader = (&'static str, fn(&[u8]) -> bool);

/// Gives the rest of the input to the reader that its first line names.
pub fn dispatch(input: &[u8], readers: &[Reader]) -> bool {
    let rest = |name: &str| input.strip_prefix(name.as_bytes())?.strip_prefix(b"\n");
    readers.iter().any(|(name, check)| rest(name).is_some_and(check))
}

/// The input as JSON, after its [edits](edited_json). Null if it is not JSON.
pub fn json(input: &[u8]) -> Value {
    serde_json::from_slice(&edited_json(input)).unwrap_or_default()
}

/// The first line, and the rest.
pub fn split_line(input: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(input).ok()?.split_once('\n')
}
