//! Checks the label keys and values in a selector, for both its JSON form and its text form.

use crate::rules::{
    cause::Cause,
    names::{check_label_key, check_label_value},
};

pub(super) fn key_cause(field: &str, key: &str) -> Option<Cause> {
    let rule = check_label_key(key).err()?;
    Some(Cause::new(field, format!("{:?} is not a label key: {rule}", shorten(key))))
}

pub(super) fn value_cause(field: &str, value: &str) -> Option<Cause> {
    let rule = check_label_value(value).err()?;
    Some(Cause::new(field, format!("{:?} is not a label value: {rule}", shorten(value))))
}

/// Keeps a huge key or value from making a huge message.
pub(super) fn shorten(text: &str) -> String {
    text.char_indices().nth(100).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
