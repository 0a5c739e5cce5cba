//! From bytes to the stretches of text between `---` lines, with line numbers kept.

use super::Fault;

const BOM: char = '\u{feff}';

/// The text between two separators.
#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub text: &'a str,
    /// How many lines of the value come before it.
    pub lines_before: usize,
}

/// Decodes UTF-8 or UTF-16 to text with no byte order mark, in which every line ends in `\n`.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let mut text = match bytes {
        [0x1f, 0x8b, ..] => return Err(Fault::new(1, "the value is compressed with gzip; store it unpacked")),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec())
            .map_err(|error| badly_encoded(&bytes[..error.utf8_error().valid_up_to()]))?,
    };
    text.drain(..text.len() - text.trim_start_matches(BOM).len());
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
        text = text.replace('\r', "\n");
    }
    // Kubernetes' reader ends the last line too, which shows in a final block scalar.
    if !text.ends_with('\n') {
        text.push('\n');
    }
    // YAML forbids these, and its scanner would take a NUL for the end of the input.
    match text.bytes().position(|byte| byte < b' ' && byte != b'\n' && byte != b'\t') {
        Some(at) => Err(Fault::new(
            line_after(&text.as_bytes()[..at]),
            "the line holds a control character; remove it, or escape it inside double quotes",
        )),
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| badly_encoded(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(badly_encoded(text.as_bytes())) }
}

fn badly_encoded(before: &[u8]) -> Fault {
    Fault::new(line_after(before), "the text is not valid UTF-8 or UTF-16; save it as UTF-8")
}

fn line_after(before: &[u8]) -> usize {
    1 + before.iter().filter(|&&byte| byte == b'\n').count()
}

/// Splits as Kubernetes does: by lines, before any YAML is read, so `---#note` separates too.
pub(super) fn sections(text: &str) -> impl Iterator<Item = Result<Section<'_>, Fault>> {
    let mut lines = text.split_inclusive('\n').zip(1..);
    let (mut offset, mut lines_read) = (0, 0);
    std::iter::from_fn(move || {
        let (mut start, mut lines_before) = (offset, lines_read);
        for (line, number) in lines.by_ref() {
            let end = offset;
            (offset, lines_read) = (offset + line.len(), number);
            // Files joined with `cat` keep their byte order marks.
            let line = line.trim_start_matches(BOM);
            match line.strip_prefix("---") {
                Some(rest) if !is_blank(rest.trim_start()) => {
                    let message = "only a comment may follow `---`; move the rest to the next line, or indent it";
                    return Some(Err(Fault::new(number, message)));
                }
                Some(_) if start < end => return Some(Ok(Section { text: &text[start..end], lines_before })),
                None if start < end || !is_blank(line.trim_start_matches([' ', '\t', '\n'])) => {}
                // Nothing has begun yet. Skipping here spares a parser for each empty document.
                _ => (start, lines_before) = (offset, number),
            }
        }
        (start < offset).then(|| Ok(Section { text: &text[start..offset], lines_before }))
    })
}

fn is_blank(trimmed: &str) -> bool {
    trimmed.is_empty() || trimmed.starts_with('#')
}
