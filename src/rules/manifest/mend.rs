//! Rewrites three slips that Go's parser forgives and ours does not: `"a"#note`, `"it\'s"`, and a `|` or `>` that
//! stands on its own line with no more indentation than its key. Also escapes the characters that JSON
//! leaves bare and YAML forbids.
//!
//! Only what the parser objects to is changed, and no line moves.

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::limits::Budget;
use super::tree::parser;

/// The text without its slips, as far as the budget for rereading reaches; `None` if the first error is no such slip.
pub(super) fn mend(text: &str, budget: &mut Budget) -> Option<String> {
    let mut mended: Option<String> = None;
    loop {
        let current = mended.as_deref().unwrap_or(text);
        if !budget.may_reread(current.len()) {
            return mended;
        }
        match parser(current).find_map(Result::err).and_then(|error| mend_one(current, &error)) {
            Some(better) => mended = Some(better),
            None => return mended,
        }
    }
}

fn mend_one(text: &str, error: &ScanError) -> Option<String> {
    if matches!(error.kind(), ErrorKind::UnexpectedCharacter { .. }) {
        return escaped_json(text);
    }
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    let rest = match error.kind() {
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => format!(" {rest}"),
        ErrorKind::SimpleKeyExpected if rest.starts_with(['|', '>']) => format!(" {rest}"),
        ErrorKind::UnknownQuotedScalarEscape => without_escaped_apostrophes(rest)?,
        _ => return None,
    };
    Some(format!("{before}{rest}"))
}

/// In valid JSON they can only be inside strings, where an escape means the same.
fn escaped_json(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    (escaped.len() > text.len()).then_some(escaped)
}

/// Drops the backslash of each `\'` in the double-quoted scalar that `text` starts with.
fn without_escaped_apostrophes(text: &str) -> Option<String> {
    let mut characters = text.strip_prefix('"')?.chars();
    let mut mended = String::from('"');
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => match characters.next()? {
                '\'' => mended.push('\''),
                escaped => mended.extend(['\\', escaped]),
            },
            character => mended.push(character),
        }
    }
    mended.extend(["\"", characters.as_str()]);
    (mended.len() < text.len()).then_some(mended)
}
