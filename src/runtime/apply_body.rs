//! The body of a server-side apply.

use serde_json::{Value, json};

use crate::{api::Metadata, rules::escape};

/// The text of an apply, which lacks only the version that it is conditional on.
pub struct ConditionalApply {
    /// It ends inside `metadata`, after the last field.
    unfinished: String,
}

impl ConditionalApply {
    pub fn of(mut body: Value) -> Self {
        let mut metadata = body.as_object_mut().and_then(|body| body.remove("metadata")).unwrap_or_default();
        if let Some(metadata) = metadata.as_object_mut() {
            metadata.retain(|field, _| !matches!(field.as_str(), "uid" | "resourceVersion"));
        }
        Self { unfinished: format!(r#"{}"metadata":{}"#, left_open(&body), left_open(&metadata)) }
    }

    /// The apply that conflicts unless the object is still the one that was `seen`.
    pub(super) fn text_for(&self, seen: &Metadata) -> String {
        let [uid, version] = [&seen.uid, &seen.resource_version].map(|text| json_that_is_yaml(&json!(text)));
        [&self.unfinished, r#""resourceVersion":"#, &version, r#","uid":"#, &uid, "}}"].concat()
    }
}

/// The text of a map, ready for another field.
fn left_open(map: &Value) -> String {
    if map.as_object().is_none_or(serde_json::Map::is_empty) {
        return "{".into();
    }
    let mut text = json_that_is_yaml(map);
    text.pop();
    text + ","
}

/// JSON for a reader of YAML, such as an API server in an apply. YAML rejects or folds some characters that JSON leaves
/// unescaped.
pub fn json_that_is_yaml(value: &Value) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    let is_special =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if text.bytes().fold(0, u8::max) < 0x7f { text } else { escape::in_json(&text, is_special) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conditional_apply_is_the_manifest_with_the_version_that_was_seen() {
        let seen = Metadata { uid: "a\"}\u{85}".into(), resource_version: "7".into(), ..Metadata::default() };
        let full = json!({"kind": "A", "metadata": {"name": "}", "uid": "other"}, "spec": {"metadata": {}}});
        for mut body in [full, json!({"metadata": {}}), json!({})] {
            let text = ConditionalApply::of(body.clone()).text_for(&seen);
            json_patch::merge(&mut body, &json!({"metadata": {"uid": seen.uid, "resourceVersion": "7"}}));
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), body);
            assert!(text.is_ascii() && !text.contains("other"), "{text}");
        }
    }

    #[test]
    fn characters_that_yaml_would_change_are_escaped() {
        assert_eq!(json_that_is_yaml(&json!("é\u{85}\u{2028}\u{7f}")), r#""é\u0085\u2028\u007f""#);
    }
}
