//! Tests of compiling a policy, and of the claims that it renders.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{
        Metadata,
        cleanup_policy::{CleanupPolicySpec, OwnerKind},
    },
    rules::cause::Cause,
};

const WORK: (&str, &str) = ("example.org", "Work");
const BY_NAME: &str = "${owner.metadata.name}";

fn spec(namespace: Option<&str>, changes: &Value) -> CleanupPolicySpec {
    let mut target = json!({"apiVersion": "example.org/v1", "kind": "Work", "finalizers": ["example.org/a"]});
    json_patch::merge(&mut target, changes);
    let owner = json!({"apiVersion": "example.org/v1", "kind": "Site"});
    serde_json::from_value(json!({"owner": owner, "namespace": namespace, "targets": [target]})).unwrap()
}

fn faults(spec: &CleanupPolicySpec, owner: bool, target: bool) -> String {
    let scopes = Scopes { owner: Some(owner), targets: vec![Some(target)] };
    Rule::compile(spec, &scopes).err().unwrap_or_default().iter().map(|cause| format!("{cause}\n")).collect()
}

fn claim(spec: &CleanupPolicySpec, name: &str) -> Result<Claim, Cause> {
    let owner = Metadata { name: name.into(), uid: "uid".into(), ..Metadata::default() };
    Rule::compile(spec, &Scopes::default()).unwrap().claim(&owner, &json!({"metadata": owner, "spec": {"empty": ""}}))
}

fn released(target: &Value, changes: &Value) -> Vec<String> {
    let mut object = json!({
        "namespace": "a", "deletionTimestamp": "2020-01-01T00:00:00Z",
        "finalizers": ["example.org/a", "example.org/b", "orphan"],
    });
    json_patch::merge(&mut object, changes);
    claim(&spec(Some(BY_NAME), target), "a").unwrap().releases(WORK, &serde_json::from_value(object).unwrap())
}

#[test]
fn every_fault_is_named_at_once() {
    let target =
        json!({"kind": "*", "finalizers": ["example.org/*"], "selector": {"matchLabels": {"a b": "${nobody}"}}});
    let mut spec = spec(Some("${owner."), &target);
    spec.after = "soon".into();
    spec.namespace_label = Some("a b".into());
    spec.owner = OwnerKind { api_version: "v1".into(), kind: "Secret".into() };
    let mut fields: Vec<_> =
        Rule::compile(&spec, &Scopes::default()).unwrap_err().into_iter().map(|it| it.field).collect();
    fields.dedup();
    let expected = "spec.owner.kind,spec.after,spec.namespace,spec.namespaceLabel,spec.targets[0].kind,\
                    spec.targets[0].finalizers[0],spec.targets[0].selector.matchLabels[a b]";
    assert_eq!(fields.join(","), expected);
}

#[test]
fn targets_that_every_owner_would_share_are_refused() {
    let plain = |namespace| spec(namespace, &json!({}));
    assert_eq!(faults(&plain(Some(BY_NAME)), false, true), "");
    assert!(faults(&plain(Some(BY_NAME)), true, true).contains("a namespaced owner has neighbours"));
    assert!(faults(&plain(Some(BY_NAME)), false, false).contains("the kind is cluster-scoped"));
    assert!(faults(&plain(Some("shared")), false, true).contains("the same for every owner"));
    assert!(faults(&plain(None), false, true).contains("a cluster-scoped owner has no namespace"));
    assert!(faults(&plain(Some("")), false, true).contains("does not give a namespace's name"));
}

#[test]
fn only_a_selector_that_requires_something_of_the_owner_narrows() {
    let is_accepted = |selector: Value| faults(&spec(None, &json!({"selector": selector})), true, true).is_empty();
    let listed =
        |operator, values| json!({"matchExpressions": [{"key": "of", "operator": operator, "values": values}]});
    assert!(is_accepted(json!({"matchLabels": {"of": BY_NAME}})) && is_accepted(listed("In", vec![BY_NAME])));
    for selector in [
        json!({}),
        json!({"matchLabels": {"of": "a"}}),
        listed("NotIn", vec![BY_NAME]),
        listed("In", vec![BY_NAME, "a"]),
    ] {
        assert!(!is_accepted(selector.clone()), "{selector}");
    }
}

#[test]
fn an_empty_result_never_widens_a_claim() {
    let everywhere = spec(Some("${owner.spec.empty}"), &json!({}));
    assert!(claim(&everywhere, "a").unwrap_err().message.contains("does not give a namespace's name"));
    let optional = spec(Some(BY_NAME), &json!({"selector": {"matchLabels": {"of": "${owner.spec.?absent}"}}}));
    assert_eq!(claim(&optional, "a").unwrap_err().field, "spec.targets[0].selector.matchLabels[of]");
}

#[test]
fn an_owner_that_stays_keeps_its_cluster_scoped_objects_although_its_namespace_cannot_be_rendered() {
    let spec = spec(Some("${owner.spec.absent}"), &json!({"selector": {"matchLabels": {"of": BY_NAME}}}));
    let rule = Rule::compile(&spec, &Scopes::default()).unwrap();
    let kept = rule.protected_claim(&Metadata::default(), &json!({"metadata": {"name": "a"}}));
    let object = Metadata { labels: [("of".into(), "a".into())].into(), ..Metadata::default() };
    assert!(kept.covers(WORK, &object));
    assert!(!kept.covers(WORK, &Metadata { namespace: "any".into(), ..object }));
}

#[test]
fn an_owner_named_after_a_system_namespace_does_not_get_it() {
    for name in ["default", "kube-system"] {
        assert!(claim(&spec(Some(BY_NAME), &json!({})), name).unwrap_err().message.contains("no single owner's"));
        assert_eq!(claim(&spec(Some(BY_NAME), &json!({"ownedBy": true})), name).unwrap().namespace.unwrap(), name);
    }
}

#[test]
fn only_named_finalizers_go_and_a_star_spares_orphan() {
    assert_eq!(released(&json!({}), &json!({})), ["example.org/a"]);
    assert_eq!(released(&json!({"finalizers": ["*"]}), &json!({})), ["example.org/a", "example.org/b"]);
    assert_eq!(released(&json!({"finalizers": ["*", "orphan"]}), &json!({})).len(), 3);
}

#[test]
fn each_limit_on_a_target_holds() {
    let live = json!({"deletionTimestamp": null});
    let selector = json!({"selector": {"matchLabels": {"of": BY_NAME}}});
    let owned = |uid| json!({"ownerReferences": [{"uid": uid}]});
    for (target, object, count) in [
        (json!({}), live.clone(), 0),
        (json!({"includeLive": true}), live, 1),
        (json!({}), json!({"namespace": "b"}), 0),
        (json!({"kind": "Other"}), json!({}), 0),
        (json!({"ownedBy": true}), owned("other"), 0),
        (json!({"ownedBy": true}), owned("uid"), 1),
        (selector.clone(), json!({"labels": {"of": "b"}}), 0),
        (selector, json!({"labels": {"of": "a"}}), 1),
    ] {
        assert_eq!(released(&target, &object).len(), count, "{target} on {object}");
    }
}
