//! Turns the bytes of a manifest, a kubeconfig or another user's file into text.

use super::error::LineError;

pub(super) const BOM: char = '\u{feff}';
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why bytes are not usable text. It quotes none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}")]
pub struct DecodeError {
    /// Counted from 1.
    pub line: usize,
    pub kind: DecodeErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeErrorKind {
    #[error("the value is compressed with gzip; store it unpacked")]
    Gzip,
    #[error("the text holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8")]
    Nul,
    #[error("the text is not valid UTF-8 or UTF-16; save it as UTF-8")]
    InvalidBytes,
    #[error("the line holds a control character; remove it, or escape it inside double quotes")]
    ControlCharacter,
}

impl From<DecodeError> for LineError {
    fn from(error: DecodeError) -> Self {
        Self::new(error.line, error.to_string())
    }
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. Every line of the result ends in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    if bytes.starts_with(&GZIP_MAGIC) {
        return Err(DecodeError { line: 1, kind: DecodeErrorKind::Gzip });
    }
    let (text, _, has_invalid_bytes) = encoding_rs::UTF_8.decode(bytes);
    // A file that was converted twice starts with a second mark.
    let text = with_unix_line_endings(text.trim_start_matches(BOM));
    let error_at = |offset: usize, kind| DecodeError { line: 1 + text[..offset].matches('\n').count(), kind };
    if let Some(offset) = text.find('\0') {
        return Err(error_at(offset, DecodeErrorKind::Nul));
    }
    if has_invalid_bytes {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(error_at(offset, DecodeErrorKind::InvalidBytes));
    }
    // YAML forbids these characters.
    if let Some(offset) = text.bytes().position(|byte| byte < b' ' && byte != b'\n' && byte != b'\t') {
        return Err(error_at(offset, DecodeErrorKind::ControlCharacter));
    }
    Ok(text)
}

fn with_unix_line_endings(text: &str) -> String {
    let mut text = text.replace("\r\n", "\n");
    if text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    // Kubernetes' reader also ends the last line, which changes the value of a final block scalar.
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn utf16_needs_its_byte_order_mark() {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(decode(&utf16("\u{feff}a: é\r\n", unit)).unwrap(), "a: é\n");
            for text in ["a: e\n", "a: é\n"] {
                assert_eq!(decode(&utf16(text, unit)), Err(DecodeError { line: 1, kind: DecodeErrorKind::Nul }));
            }
        }
    }

    #[test]
    fn invalid_bytes_are_an_error_and_a_real_replacement_character_is_not() {
        for bytes in [&b"a: 1\nb: \xe9\n"[..], b"\xef\xbb\xbfa: 1\r\nb: \xc3", b"\xff\xfea\0\n\0b"] {
            assert_eq!(decode(bytes), Err(DecodeError { line: 2, kind: DecodeErrorKind::InvalidBytes }));
        }
        assert_eq!(decode("a: \u{fffd}".as_bytes()).unwrap(), "a: \u{fffd}\n");
    }
}
