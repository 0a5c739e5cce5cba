//! Escapes characters in JSON that its writer may leave as they are, and that a reader would take for something else.

use std::fmt::Write;

/// The same JSON with each `special` character escaped. None of those may occur outside a string.
pub fn in_json(json: &str, special: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match special(c) {
            true => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(escaped, "\\u{unit:04x}")),
            false => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_character_of_any_plane_reads_back() {
        let escaped = in_json("\"aé\u{e0041}\"", |c| !c.is_ascii());
        assert_eq!(escaped, r#""a\u00e9\udb40\udc41""#);
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), "aé\u{e0041}");
    }
}
