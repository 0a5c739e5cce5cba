//! Estimates the cost of a regular expression from its text. `matches` compiles its pattern on every call.

/// The steps for case-folding one class, which visits each of up to a million characters.
const FOLD_STEPS: usize = 40_000;

/// The steps that compiling `pattern` may take. `states` is its [`unrolled_length`].
pub(super) fn compile_steps(pattern: &str, states: usize) -> usize {
    let count = |parts: &[&str]| parts.iter().map(|part| pattern.matches(part).count()).sum::<usize>();
    let ignores_case = has_flag(pattern, 'i');
    // A Unicode class compiles to hundreds of states.
    let is_unicode = ignores_case || count(&["\\w", "\\W", "\\d", "\\D", "\\p", "\\P"]) > 0;
    let folds = if ignores_case && may_be_wide(pattern) { count(&["[", "\\p", "\\P", "&&", "--", "~~"]) } else { 0 };
    states.saturating_mul(if is_unicode { 50 } else { 1 }).saturating_add(folds.saturating_mul(FOLD_STEPS) + 200)
}

fn has_flag(pattern: &str, flag: char) -> bool {
    pattern.split("(?").skip(1).any(|group| group.chars().take_while(char::is_ascii_alphabetic).any(|it| it == flag))
}

/// Whether a class can hold much of Unicode when it is folded. A plain `[^a]` is folded before it is negated.
fn may_be_wide(pattern: &str) -> bool {
    // `has_members` is `None` outside a class. A `]` that comes first in a class is a member of it.
    let mut characters = pattern.chars();
    let mut has_members = None;
    while let Some(character) = characters.next() {
        has_members = match (character, has_members) {
            ('\\', _) => match (characters.next(), has_members) {
                (Some('p' | 'P'), _) | (Some('W' | 'S' | 'D' | 'x' | 'u' | 'U'), Some(_)) => return true,
                _ => has_members.map(|_| true),
            },
            ('[', None) => Some(false),
            ('^', Some(false)) => has_members,
            (']', Some(true)) | (_, None) => None,
            ('[' | '\u{800}'.., Some(_)) => return true,
            (_, Some(_)) => Some(true),
        };
    }
    // Spaces and comments could hide where a class ends.
    has_flag(pattern, 'x')
}

/// An upper bound on a pattern's length with every `{n}` and `{m,n}` written out.
pub(super) fn unrolled_length(pattern: &str) -> usize {
    let mut flat = 1;
    let mut nested = 1_usize;
    let commented = pattern.contains('#') && pattern.contains("(?");
    for (at, _) in pattern.match_indices('{') {
        let bounds = pattern[at + 1..].split(['{', '}']).next().unwrap_or_default().split(',');
        let count = bounds.filter_map(|bound| bound.trim().parse().ok()).fold(1, usize::max);
        // Repeats of one character cannot contain each other, so only the largest counts.
        if !commented && pattern[..at].ends_with(|c: char| c.is_alphanumeric() || c == ']' || c == '.') {
            flat = flat.max(count);
        } else {
            nested = nested.saturating_mul(count);
        }
    }
    pattern.len().saturating_mul(flat).saturating_mul(nested)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wide_class_that_ignores_case_is_charged_for_folding() {
        let is_charged = |pattern| compile_steps(pattern, 1) > FOLD_STEPS;
        for pattern in [r"(?i)[\x00-\x{10FFFF}]", r"(?si:[\s\S])", r"(?i)\p{Any}", "(?i)[]a[^b]]", "(?i)[ -\u{10ffff}]"]
        {
            assert!(is_charged(pattern), "{pattern}");
        }
        for pattern in [r"[\s\S]", r"(?i)^[^/]+/[\w.-]+\S$", r"(?i)\[[a-zé]\]"] {
            assert!(!is_charged(pattern), "{pattern}");
        }
    }
}
