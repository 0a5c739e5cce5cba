//! Values that are planted in Secrets, and must show nowhere else.

use base64::prelude::{BASE64_STANDARD, Engine};

/// Starts the value of every delivered Secret, parent and child, and of the payloads that members reject.
pub const IN_PAYLOADS: &str = "planted-swordfish";
/// Starts every token that the service is given.
pub const IN_TOKENS: &str = "planted-marlinspike";

/// The planted values: plain, in base64 wherever they start in the encoded text, and in base64 of that.
fn forms() -> Vec<String> {
    let encodings = |value: &String| {
        let whole_groups = |bytes: &[u8]| BASE64_STANDARD.encode(&bytes[..bytes.len() / 3 * 3]);
        [0, 1, 2].map(|skipped| whole_groups(&value.as_bytes()[skipped..]))
    };
    let plain = [IN_PAYLOADS, IN_TOKENS].map(String::from);
    let once: Vec<_> = plain.iter().flat_map(encodings).collect();
    let twice: Vec<_> = once.iter().flat_map(encodings).collect();
    [plain.into(), once, twice].concat()
}

fn leak(text: &str) -> Option<&str> {
    let at = forms().iter().find_map(|form| text.find(form))?;
    text[text[..at].rfind('\n').map_or(0, |end| end + 1)..].lines().next()
}

#[track_caller]
pub fn assert_no_secret(place: &str, text: &str) {
    if let Some(line) = leak(text) {
        panic!("a planted Secret value shows in {place}: {line}");
    }
}

#[test]
fn a_planted_value_is_found_in_any_encoding_and_position() {
    for lead in ["", "a", "ab"] {
        let mut text = format!("{lead}{IN_PAYLOADS}-7");
        for _ in 0..3 {
            assert_eq!(leak(&format!("before\n{text}\nafter")), Some(text.as_str()));
            text = BASE64_STANDARD.encode(format!("{lead}{text}"));
        }
    }
    assert_eq!(leak("planted nothing"), None);
}
