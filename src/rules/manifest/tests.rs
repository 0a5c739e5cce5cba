//! Tests of the parser as a whole, from the bytes of a source to its objects or errors.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{limits::Budget, source::parse_values, *};

fn parse_source(data: &BTreeMap<String, Vec<u8>>) -> Result<Vec<Manifest>, Vec<ParseError>> {
    match scan_source(data)? {
        ScannedSource::Small(manifests) => Ok(manifests),
        ScannedSource::Large(source) => source.build(),
    }
}

pub(super) fn parse(value: impl AsRef<[u8]>) -> Result<Vec<Manifest>, Vec<ParseError>> {
    parse_source(&[("a.yaml".to_owned(), value.as_ref().to_vec())].into())
}

/// Three lines of YAML.
pub(super) fn yaml(name: &str) -> String {
    format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n")
}

fn json(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).to_string()
}

/// The value of `spec: <text>`, which starts on line 4.
fn spec(text: &str) -> Value {
    parse(format!("{}spec: {text}", yaml("a"))).unwrap()[0].object["spec"].clone()
}

/// Each object as `name:line`.
fn found(value: impl AsRef<[u8]>) -> Vec<String> {
    parse(value).unwrap().into_iter().map(|it| format!("{}:{}", it.name.unwrap(), it.line)).collect()
}

#[track_caller]
fn refused(value: impl AsRef<[u8]>, line: usize, rule: &str) {
    let errors = parse(value).unwrap_err();
    assert!(errors.len() == 1 && errors[0].line == line && errors[0].message.contains(rule), "{errors:?}");
}

#[test]
fn objects_come_in_key_order_then_document_order() {
    let data = [("b", yaml("d")), ("Z", format!("{}---\n{}", yaml("c"), yaml("b"))), ("10", yaml("e"))];
    let manifests = parse_source(&data.map(|(key, text)| (key.to_owned(), text.into_bytes())).into()).unwrap();
    let order: Vec<_> = manifests.iter().map(|it| (it.key.as_str(), it.name.as_deref().unwrap())).collect();
    assert_eq!(order, [("10", "e"), ("Z", "c"), ("Z", "b"), ("b", "d")]);
}

#[test]
fn each_key_reports_its_first_error() {
    let data = [("a", "{}\n---\n{}".to_owned()), ("b", yaml("b")), ("c", format!("{}---\n\nword", yaml("c")))];
    let errors = parse_source(&data.map(|(key, text)| (key.to_owned(), text.into_bytes())).into()).unwrap_err();
    assert_eq!(
        errors.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "key \"a\", line 1: the object has no apiVersion; add one",
            "key \"c\", line 6: expected a Kubernetes object, with apiVersion, kind and metadata"
        ]
    );
}

#[test]
fn empty_values_and_documents_hold_no_objects() {
    for value in ["", " \n", "[]", "# note", "---\n---\nnull\n--- # note\n~", "kind: List\nitems:"] {
        assert!(found(value).is_empty(), "{value}");
    }
    assert_eq!(found(format!("---\n# note\n{}---#x\n\n--- \n{}", yaml("a"), yaml("b"))), ["a:3", "b:9"]);
}

#[test]
fn scalars_mean_what_they_mean_to_go() {
    assert_eq!(spec("[y, Yes, ON, n, NO, off, ~, Null]"), json!([true, true, true, false, false, false, null, null]));
    assert_eq!(spec("[0644, 0o17, 0X1F, -0x1f, 0b11, 1_000, +5, 089]"), json!([420, 15, 31, -31, 3, 1000, 5, 89]));
    assert_eq!(spec("[1e3, 3.0, 1., 1_0.5, .5, -0.0, 1e30]"), json!([1000, 3, 1, 10.5, 0.5, 0, 1e30]));
    assert_eq!(spec("9007199254740993"), json!(9_007_199_254_740_992_i64));
    for text in ["yEs", "nULL", "2001-01-02", "1:30", "1.2.3", "0x", "_1", "._5", "1e999", "-inf", "<<", "${X}"] {
        assert_eq!(spec(text), text);
    }
    assert_eq!(spec("['yes', \"1\"]"), json!(["yes", "1"]));
}

#[test]
fn tags_override_the_look_of_a_scalar() {
    let tagged = "[!!str 1, !!int '2', !!float 3, !!bool 'on', !!binary aGk=, !custom 4, ! 5, !!str ]";
    assert_eq!(spec(tagged), json!(["1", 2, 3, true, "hi", "4", "5", ""]));
}

#[test]
fn keys_become_strings_as_in_go() {
    assert_eq!(
        spec("{on: a, N: b, 0x10: c, 1.50: d, 1e6: e, 'on': f, .inf: g}"),
        json!({"true": "a", "false": "b", "16": "c", "1.5": "d", "1e+06": "e", "on": "f", ".inf": "g"})
    );
}

#[test]
fn later_entries_win_even_when_they_are_merged() {
    assert_eq!(spec("{a: 1, a: 2}"), json!({"a": 2}));
    assert_eq!(spec("[&m {a: 1, b: 1}, {a: 2, <<: *m, b: 2}]")[1], json!({"a": 1, "b": 2}));
    assert_eq!(spec("{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}"), json!({"a": 1, "b": 2, "<<": 3}));
}

#[test]
fn invalid_yaml_that_go_accepts_is_accepted() {
    assert_eq!(spec("['é'#note\n, \"it\\'s \\\\'\", 'a\\''b#c']"), json!(["é", "it's \\'", "a\\'b#c"]));
    assert_eq!(spec("\n|#note\n  text"), "text\n");
    refused("a: 'b'#note\nc: \"\\q\"", 2, "unknown escape");
}

#[test]
fn json_may_hold_characters_that_yaml_forbids() {
    let object =
        json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "\u{7f}": "â\u{80}\u{99} \u{85} \u{ffff}"});
    assert_eq!(parse(format!("{object:#}")).unwrap()[0].object, object);
    refused("a: \u{80}", 1, "a character is not allowed");
}

#[test]
fn a_final_block_scalar_ends_in_a_line_break() {
    assert_eq!(spec("|\n  text"), "text\n");
}

#[test]
fn arrays_and_lists_expand_with_each_items_line() {
    let a = json("a");
    let b = json("b");
    assert_eq!(found(format!(" [\n\t{a},\n\t{b},\n]")), ["a:2", "b:3"]);
    assert_eq!(found(format!("kind: List\nitems:\n- {a}\n- {{kind: List, items: [{b}]}}")), ["a:3", "b:4"]);
    let typed = &parse("apiVersion: apps/v1\nkind: DeploymentList\nitems:\n- metadata: {name: a}").unwrap()[0];
    assert_eq!(typed.object, json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}}));
}

#[test]
fn a_named_object_whose_kind_ends_in_list_stays_whole() {
    assert_eq!(found("{apiVersion: x.io/v1, kind: AllowList, metadata: {name: a}, items: [1]}"), ["a:1"]);
}

#[test]
fn nothing_is_dropped_silently() {
    assert_eq!(found(format!("{}...\n{}", yaml("a"), yaml("b"))), ["a:1", "b:5"]);
    refused(format!("{}\n{}", json("a"), json("b")), 2, "put a `---` line");
    refused("[section]\nkey = value", 2, "not valid YAML or JSON");
    refused(format!("[{},\nnull]", json("a")), 2, "expected a Kubernetes object");
    refused(
        format!("{}\0{}", yaml("a"), yaml("b")),
        4,
        "NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8",
    );
    refused(format!("{}\x1b{}", yaml("a"), yaml("b")), 4, "control character");
}

#[test]
fn a_refusal_names_the_rule_and_the_line_in_the_whole_value() {
    for (text, line, rule) in [
        ("--- text", 1, "only a comment may follow"),
        ("%YAML 1.1\n---", 1, "directives"),
        ("- a", 1, "is a sequence"),
        ("apiVersion: v1", 1, "no kind"),
        ("apiVersion: v1\nkind: A\nmetadata: 1", 1, "no metadata.name"),
        ("apiVersion: a/b/c\nkind: A", 1, "group/version"),
        (&yaml("no"), 1, "metadata.name must be a string"),
        (&yaml("a, namespace: ../b"), 1, "metadata.namespace may not"),
        ("kind: List", 1, "under items"),
        ("a: 1\nb: .inf", 2, "infinity"),
        ("a: 1\n~: 2", 2, "key is empty or null"),
        ("a: 1\n?", 2, "key is empty or null"),
        ("a: {{ b }}", 1, "a key must be"),
        ("a: 1\n<<: 2", 2, "merges a mapping"),
        ("a: &a [*a]", 1, "inside the value"),
        ("a: !!int b", 1, "tag's type"),
        ("a: 1\nb: c: d", 2, "not valid YAML"),
    ] {
        refused(format!("{}---\n{text}", yaml("first")), 4 + line, rule);
    }
}

#[test]
fn generate_name_stands_in_for_a_name() {
    let manifest = &parse("{apiVersion: v1, kind: Pod, metadata: {generateName: a-, namespace: ''}}").unwrap()[0];
    assert_eq!((&manifest.name, &manifest.namespace), (&None, &None));
}

#[test]
fn no_error_quotes_the_payload() {
    for text in ["a: *hunter2", "a: @hunter2", "a: !!int hunter2", "a: !!binary hunter2", "--- hunter2", "a: \"hunter2"]
    {
        let message = parse(text).unwrap_err()[0].to_string();
        assert!(!message.contains("hunter") && !message.contains('@'), "{message}");
    }
}

#[test]
fn bad_encodings_are_refused_at_their_line() {
    refused(b"a: 1\nb: \xe9", 2, "save it as UTF-8");
    refused(b"\xff\xfea\0\n\0\0\xd8", 2, "save it as UTF-8");
    refused(b"\x1f\x8b\x08", 1, "gzip");
}

#[test]
fn nesting_stops_at_128_levels_however_it_is_written() {
    let nested = |levels: usize, inner: &str| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
    assert_eq!(spec(&nested(127, "")).to_string(), nested(127, ""));
    refused(format!("a: {}", nested(128, "")), 1, "128 levels");
    refused("{a: ".repeat(100_000), 1, "128 levels");
    refused("- ".repeat(100_000), 1, "128 levels");
    refused(format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a")), 2, "128 levels");
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let levels = (1..30).map(|level| format!("&a{level} [{}], ", format!("*a{}, ", level - 1).repeat(9)));
    refused(format!("a: [&a0 [], {}]", levels.collect::<String>()), 1, "aliases expand");
    refused(format!("a: [&a {}, {}]", "x".repeat(100_000), "*a, ".repeat(400)), 1, "aliases expand");
}

#[test]
fn size_and_object_limits_span_all_keys() {
    let many = format!("{}---\n", yaml("a")).repeat(2_500).into_bytes();
    let mut data = BTreeMap::from([("a".to_owned(), many.clone()), ("b".to_owned(), many)]);
    assert_eq!(parse_source(&data).unwrap().len(), 5_000);
    data.extend(["c", "d"].map(|key| (key.to_owned(), yaml("a").into_bytes())));
    let errors = parse_source(&data).unwrap_err();
    assert!(errors.len() == 1 && errors[0].key == "c" && errors[0].message.contains("5000 objects"), "{errors:?}");
    data.insert("e".into(), vec![b' '; 16 << 20]);
    assert!(parse_source(&data).unwrap_err()[0].message.contains("16 MiB"));
}

#[test]
fn a_large_source_is_counted_and_then_built_whole() {
    let maps = format!("[&m {{a: [1]}}, {}{{<<: *m}}]", "{a: 0}, ".repeat(40_000));
    let data = [("a", yaml("a")), ("b", format!("{}spec: {maps}\n---\n{}", yaml("b"), yaml("c")))];
    let data = data.map(|(key, text)| (key.to_owned(), text.into_bytes())).into();
    let mut budget = Budget::for_scan();
    assert!(parse_values(&data, &mut budget).is_ok_and(|built| built.len() == 1) && budget.only_counts());
    assert!(matches!(scan_source(&data), Ok(ScannedSource::Large(_))));
    let manifests = parse_source(&data).unwrap();
    assert_eq!((manifests.len(), &manifests[1].object["spec"][40_001]), (3, &json!({"a": [1]})));
}

#[test]
fn values_stop_at_two_million() {
    refused(format!("a: [{}]", "a,".repeat(2_000_000)), 1, "2000000 keys and values");
}

#[test]
fn empty_documents_are_not_free() {
    assert!(parse("~\n---\n".repeat(100_000)).unwrap_err()[0].message.contains("384 MiB"));
}

#[test]
fn errors_stop_at_a_hundred_keys() {
    let data = (0..1000).map(|key| (key.to_string(), b"[".to_vec())).collect();
    assert_eq!(parse_source(&data).unwrap_err().len(), 100);
}

#[test]
fn a_key_that_would_change_the_stored_object_is_refused() {
    refused(format!("{}spec: {{'$serde_json::private::RawValue': '[1]'}}", yaml("a")), 4, "reserved");
}
