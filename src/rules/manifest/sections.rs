//! Splits text into the sections between `---` lines, and keeps their line numbers.

use super::{decode::BOM, error::LineError};

/// The text between two separators.
#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub text: &'a str,
    /// How many lines of the value come before it.
    pub lines_before: usize,
}

/// Splits as Kubernetes does: by lines, before any YAML is read, so `---#note` separates too.
pub(super) fn sections(text: &str) -> impl Iterator<Item = Result<Section<'_>, LineError>> {
    let mut lines = text.split_inclusive('\n').zip(1..);
    let mut offset = 0;
    let mut lines_read = 0;
    std::iter::from_fn(move || {
        let mut start = offset;
        let mut lines_before = lines_read;
        for (line, number) in lines.by_ref() {
            let end = offset;
            offset += line.len();
            lines_read = number;
            // Files joined with `cat` keep their byte order marks.
            let line = line.trim_start_matches(BOM);
            match line.strip_prefix("---") {
                Some(rest) if !is_blank(rest.trim_start()) => {
                    let message = "only a comment may follow `---`; move the rest to the next line, or indent it";
                    return Some(Err(LineError::new(number, message)));
                }
                Some(_) if start < end => return Some(Ok(Section { text: &text[start..end], lines_before })),
                None if start < end || !is_blank(line.trim_start_matches([' ', '\t', '\n'])) => {}
                // The section is empty so far. Skipping the line here avoids starting a parser for each empty document.
                _ => {
                    start = offset;
                    lines_before = number;
                }
            }
        }
        (start < offset).then(|| Ok(Section { text: &text[start..offset], lines_before }))
    })
}

fn is_blank(trimmed: &str) -> bool {
    trimmed.is_empty() || trimmed.starts_with('#')
}
