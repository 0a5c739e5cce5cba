//! Repairs invalid YAML that Go's parser accepts and ours does not, so that a payload that kubectl applies works here.
//!
//! The cases are `"a"#note`, `"it\'s"`, a `|` or `>` on its own line with no more indentation than its key, and
//! characters that JSON allows unescaped and YAML forbids. Only what the parser rejects is changed, and no line moves.

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::{limits::Budget, parser::parser};

/// Repairs one error after another, while the budget allows parsing again. `None` if the first error has no repair.
pub(super) fn repair(text: &str, budget: &mut Budget) -> Option<String> {
    let mut repaired: Option<String> = None;
    loop {
        let current = repaired.as_deref().unwrap_or(text);
        if !budget.may_reread(current.len()) {
            return repaired;
        }
        match parser(current).find_map(Result::err).and_then(|error| repair_one(current, &error)) {
            Some(better) => repaired = Some(better),
            None => return repaired,
        }
    }
}

fn repair_one(text: &str, error: &ScanError) -> Option<String> {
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

/// Escapes the characters that YAML forbids. Valid JSON has them only inside strings, where an escape means the same.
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
    let mut repaired = String::from('"');
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => match characters.next()? {
                '\'' => repaired.push('\''),
                escaped => repaired.extend(['\\', escaped]),
            },
            character => repaired.push(character),
        }
    }
    repaired.extend(["\"", characters.as_str()]);
    (repaired.len() < text.len()).then_some(repaired)
}
