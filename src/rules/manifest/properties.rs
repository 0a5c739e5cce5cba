//! Properties of the parser, over generated payloads.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::tests::{parse, yaml};

const FRAGMENTS: &[&str] = &[
    "a",
    ": ",
    ":",
    "- ",
    "? ",
    "\n",
    "\n  ",
    "\t",
    " ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "<<",
    "!!int ",
    "!",
    "|",
    ">-",
    "'",
    "\"",
    "\\",
    "#",
    "---",
    "...",
    "%",
    "0x",
    "1",
    "_",
    ".",
    "é",
    "\u{feff}",
    "\r",
    "kind: List",
    "items",
];

fn objects() -> impl Strategy<Value = Vec<Value>> {
    let text = prop_oneof![
        "\\PC{0,8}",
        "[ -~\n\t]{0,12}",
        select(vec!["yes", "0644", "<<", "~", "\n---\n"]).prop_map(String::from)
    ];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<i32>().prop_map(|whole| json!(f64::from(whole) + 0.25)),
        text.clone().prop_map(Value::from),
    ];
    let spec = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text.clone(), inner, 0..4).prop_map(|map| json!(map))
        ]
    });
    vec(spec.prop_map(|spec| json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec})), 1..4)
}

/// Block-style YAML with every scalar written as JSON.
fn block(value: &Value, indent: usize) -> String {
    let entry = |head: String, value| format!("\n{:indent$}{head} {}", "", block(value, indent + 2));
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().map(|item| entry("-".into(), item)).collect(),
        Value::Object(map) if !map.is_empty() => {
            map.iter().map(|(key, it)| entry(format!("{}:", json!(key)), it)).collect()
        }
        scalar => scalar.to_string(),
    }
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---{}\n", block(object, 0))).collect()
}

proptest! {
    #![proptest_config(crate::rules::seeded())]

    #[test]
    fn every_layout_gives_the_objects_back(objects in objects()) {
        let list = json!({"kind": "List", "items": objects});
        for text in [stream(&objects), json!(objects).to_string(), format!("{:#}", json!(objects)), block(&list, 0)] {
            let parsed: Vec<_> = parse(text).unwrap().into_iter().map(|manifest| manifest.object).collect();
            prop_assert_eq!(&parsed, &objects);
        }
    }

    #[test]
    fn encodings_and_line_endings_change_nothing(objects in objects()) {
        let read = |bytes: &[u8]| parse(bytes).unwrap().into_iter().map(|it| (it.line, it.object)).collect::<Vec<_>>();
        let clean = stream(&objects);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for bytes in [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            clean.replace('\n', "\r").into_bytes(),
            windows.into_bytes(),
        ] {
            prop_assert_eq!(read(&bytes), read(clean.as_bytes()));
        }
    }

    #[test]
    fn utf16_without_a_byte_order_mark_is_refused_with_the_fix(objects in objects()) {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let errors = parse(stream(&objects).encode_utf16().flat_map(unit).collect::<Vec<_>>()).unwrap_err();
            prop_assert!(errors[0].message.ends_with("without a byte order mark does; save it as UTF-8"));
        }
    }

    #[test]
    fn any_text_gives_objects_or_an_error_on_one_of_its_lines(fragments in vec(select(FRAGMENTS), 0..24)) {
        let text = format!("{}spec: {}", yaml("a"), fragments.concat());
        match parse(&text) {
            Ok(manifests) => prop_assert_eq!(manifests[0].name.as_deref(), Some("a")),
            Err(errors) => prop_assert!((1..=text.split(['\n', '\r']).count()).contains(&errors[0].line)),
        }
    }

    #[test]
    fn arbitrary_bytes_are_never_an_object(bytes in vec(any::<u8>(), 0..64)) {
        prop_assert!(parse(bytes).unwrap_or_default().is_empty());
    }
}
