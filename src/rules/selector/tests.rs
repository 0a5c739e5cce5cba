//! Tests of validating, matching and printing selectors.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;

fn selector(value: Value) -> Selector {
    serde_json::from_value(value).unwrap()
}

#[test]
fn null_absent_and_empty_are_one_selector() {
    for form in [json!({}), json!({"matchLabels": null, "matchExpressions": []}), json!({"matchExpressions": null})] {
        let selector = selector(form);
        assert!(selector.is_empty() && selector.matches(&BTreeMap::new()));
        assert_eq!(json!(selector), json!({}));
    }
    assert_eq!(selector(json!({"matchLabels": {"a": null}})), Selector::with_label("a", ""));
    let exists = json!({"matchExpressions": [{"key": "a", "operator": "Exists", "values": null}]});
    assert_eq!(selector(exists), Selector::with_key("a"));
}

#[test]
fn every_broken_rule_is_reported_at_its_field() {
    let broken = selector(json!({"matchLabels": {"a b": "c d"}, "matchExpressions": [
        {"key": "a", "operator": "In"},
        {"key": "a", "operator": "Exists", "values": ["ok", "-"]},
        {"operator": "in"},
    ]}));
    let expected = [
        "s.matchLabels[a b]: \"a b\" is not a label key",
        "s.matchLabels[a b]: \"c d\" is not a label value",
        "s.matchExpressions[0].values: operator In needs at least one value",
        "s.matchExpressions[1].values: operator Exists takes no values",
        "s.matchExpressions[1].values[1]: \"-\" is not a label value",
        "s.matchExpressions[2].key: \"\" is not a label key",
        "s.matchExpressions[2].operator: \"in\" is not an operator",
    ];
    let causes = broken.validate("s");
    assert_eq!(causes.len(), expected.len(), "{causes:?}");
    for (cause, start) in causes.iter().zip(expected) {
        assert!(cause.to_string().starts_with(start), "{cause}");
    }
}

#[test]
fn a_query_spells_every_operator() {
    let all = selector(json!({"matchLabels": {"a": "1"}, "matchExpressions": [
        {"key": "b", "operator": "In", "values": ["1", "2"]},
        {"key": "c", "operator": "NotIn", "values": ["3"]},
        {"key": "d", "operator": "Exists"},
        {"key": "e", "operator": "DoesNotExist"},
    ]}));
    assert_eq!(all.to_query(), "a=1,b in (1,2),c notin (3),d,!e");
}

#[test]
fn a_value_cannot_add_terms_to_a_query() {
    assert_eq!(Selector::with_label("a", "1,b").to_query(), "invalid,!invalid");
}

#[test]
fn the_schema_requires_a_key_and_an_operator_and_defaults_neither() {
    let schema = json!(schemars::schema_for!(Requirement));
    assert_eq!(schema["required"], json!(["key", "operator"]));
    assert_eq!(schema["properties"]["key"].get("default"), None);
}

fn labels(most: usize) -> impl Strategy<Value = BTreeMap<String, String>> {
    btree_map("[a-c]", "[12]?", 0..=most)
}

fn valid_selectors() -> impl Strategy<Value = Selector> {
    let operators = select(vec!["In", "NotIn", "Exists", "DoesNotExist"]);
    let requirement = ("[a-c]", operators, vec("[12]?", 1..3)).prop_map(|(key, operator, values)| Requirement {
        key,
        operator: operator.into(),
        values: if operator.ends_with("In") { values } else { Vec::new() },
    });
    (labels(1), vec(requirement, 0..3))
        .prop_map(|(match_labels, match_expressions)| Selector { match_labels, match_expressions })
}

proptest! {
    #![proptest_config(crate::rules::seeded())]

    #[test]
    fn matching_agrees_with_the_kube_crate(ours in valid_selectors(), labels in labels(3)) {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
        use kube::core::SelectorExt;
        let typed: LabelSelector = serde_json::from_value(json!(ours)).unwrap();
        prop_assert_eq!(ours.matches(&labels), kube::core::Selector::try_from(typed).unwrap().matches(&labels));
    }

    #[test]
    fn a_selector_is_valid_if_no_cause_is_found(
        match_labels in btree_map("[a ]", "[1 ]?", 0..2),
        all in vec(("[a ]", select(vec!["In", "NotIn", "Exists", "DoesNotExist", "Gt"]), vec("[1 ]?", 0..2)), 0..2),
    ) {
        let requirement = |(key, operator, values): (_, &str, _)| Requirement { key, operator: operator.into(), values };
        let ours = Selector { match_labels, match_expressions: all.into_iter().map(requirement).collect() };
        prop_assert_eq!(ours.is_valid(), ours.validate("s").is_empty());
    }

    #[test]
    fn json_keeps_a_selector_and_its_order(ours in valid_selectors()) {
        prop_assert_eq!(selector(json!(ours)), ours);
    }

    #[test]
    fn one_invalid_requirement_selects_nothing(
        mut ours in valid_selectors(),
        labels in labels(3),
        (key, operator) in select(vec![("a", "NotIn"), ("a b", "DoesNotExist"), ("a", "Gt")]),
    ) {
        ours.match_expressions.push(Requirement { key: key.into(), operator: operator.into(), values: Vec::new() });
        prop_assert_eq!(ours.validate("s").len(), 1);
        prop_assert!(!ours.matches(&labels));
    }
}
