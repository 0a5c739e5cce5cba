use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Rule,
    child::{Wanted, split_parent_patch},
    decisions::{Decisions, Parent},
    drift,
    marks::{self, Origin, Place, Placed},
    plan::{self, Departed, Fate, Found},
    templates::Templates,
    validate,
};
use crate::api::{Key, Metadata, child_sync::ChildSyncSpec};

fn spec(changes: &Value) -> ChildSyncSpec {
    let mut spec = json!({
        "members": {"namespace": "fleet"},
        "parent": {"apiVersion": "v1", "kind": "ConfigMap"},
        "child": {"member": "edge", "template": {"apiVersion": "v1", "kind": "ConfigMap"}},
    });
    json_patch::merge(&mut spec, changes);
    serde_json::from_value(spec).unwrap()
}

fn rule(changes: &Value) -> Rule {
    Rule::new(&Metadata { name: "s".into(), uid: "sync-uid".into(), ..Metadata::default() }, spec(changes), "hub")
}

fn place(member: &str, name: &str) -> Place {
    Place::new(member, Key::new("team", name))
}

fn wanted(changes: &Value, parent: &Value) -> Result<Wanted, String> {
    let (rule, metadata): (_, Metadata) = (rule(changes), serde_json::from_value(parent["metadata"].clone()).unwrap());
    let decided = rule.decide(&Templates::compile(&rule.spec).unwrap(), Parent::new(parent, ""))?;
    rule.shape(&decided, &Place::new("", metadata.key()), &metadata, true)
}

fn origin(at: &Place) -> Origin {
    let (hub, sync, sync_uid) = ("hub".into(), "s".into(), "sync-uid".into());
    Origin { version: marks::VERSION, hub, sync, sync_uid, place: at.clone(), ..Origin::default() }
}

/// A child of the hub's `team/p`.
fn child(at: &Place, origin: Option<Origin>) -> Found {
    let mut object = json!({"metadata": {"name": at.name, "namespace": at.namespace}});
    json_patch::merge(&mut object, &rule(&json!({})).child_marks(&place("", "p"), "p-uid", origin.as_ref()));
    Found::new(&at.member, Arc::new(serde_json::from_value(object).unwrap()))
}

#[test]
fn each_mistake_names_its_field() {
    let cases = [
        (json!({"members": null}), "spec.members"),
        (json!({"abandonAfter": "soon"}), "spec.abandonAfter"),
        (json!({"child": {"selector": {"a": "fixed"}}}), "spec.child.selector"),
        (json!({"child": {"template": {"metadata": "${parent.metadata}"}}}), "spec.child.template.metadata"),
        (json!({"child": {"template": {"data": "${child.data}"}}}), "spec.child.template.data"),
        (json!({"parentPatch": {"spec": {}}}), "spec.parentPatch.spec"),
        (json!({"parentPatch": {"metadata": {"finalizers": []}}}), "spec.parentPatch.metadata.finalizers"),
        (json!({"decidedBy": "code"}), "spec.child.member"),
    ];
    assert_eq!(validate("s", &spec(&json!({})), &[]), []);
    for (changes, field) in cases {
        let fields: Vec<_> = validate("s", &spec(&changes), &[]).into_iter().map(|cause| cause.field).collect();
        assert_eq!(fields, [field]);
    }
}

#[test]
fn a_rule_on_one_kind_is_sound_only_if_its_children_cannot_be_selected() {
    let not_ours = json!({"matchExpressions": [{"key": marks::SYNC, "operator": "NotIn", "values": ["s"]}]});
    let cases = [
        (json!({}), json!({}), true),
        (json!({"selector": {"matchLabels": {"a": "b"}}}), json!({}), false),
        (json!({"selector": {"matchLabels": {"a": "b"}}}), json!({"copyLabels": true}), true),
        (json!({"selector": not_ours}), json!({"copyLabels": true}), false),
        (json!({"namespace": "a"}), json!({"template": {"metadata": {"namespace": "b"}}}), false),
    ];
    for (parent, mut child, feeds_itself) in cases {
        child["member"] = Value::Null;
        let changes = json!({"parent": parent, "child": child});
        assert_eq!(validate("s", &spec(&changes), &[]).len(), usize::from(feeds_itself), "{changes}");
    }
}

#[test]
fn a_descendant_of_our_own_child_gets_no_child() {
    let at = place("edge", "c");
    let through_another = Origin { sync: "other".into(), via: vec!["hub/s".into()], ..origin(&at) };
    assert!(rule(&json!({})).lineage(child(&at, Some(through_another)).metadata()).unwrap_err().contains("descends"));
    let anothers = child(&at, Some(Origin { sync: "other".into(), ..origin(&at) }));
    assert_eq!(rule(&json!({})).lineage(anothers.metadata()).unwrap(), ["hub/other"]);
}

#[test]
fn the_default_name_is_stored_so_it_must_not_change() {
    let parent = json!({"metadata": {"namespace": "team", "name": format!("9.{}", "x".repeat(200))}});
    assert_eq!(wanted(&json!({}), &parent).unwrap().place.name, format!("c9-{}-59c0efdf4b", "x".repeat(38)));
}

#[test]
fn a_namespace_is_the_parents_or_an_allowed_one() {
    let changes =
        json!({"child": {"allowedNamespaces": ["shared"], "template": {"metadata": {"namespace": "${parent.to}"}}}});
    let sent_to =
        |to: &str| wanted(&changes, &json!({"metadata": {"namespace": "team"}, "to": to})).map(|it| it.place.namespace);
    assert_eq!([sent_to("team").unwrap(), sent_to("shared").unwrap()], ["team", "shared"]);
    assert!(sent_to("kube-system").unwrap_err().contains("allowedNamespaces"));
}

#[test]
fn marks_are_copied_in_neither_direction() {
    let labels = json!({marks::SYNC: "other", "app": "web"});
    let parent =
        json!({"metadata": {"namespace": "team", "labels": labels, "annotations": {"placement.hubtender.dev/s": ""}}});
    let template = json!({"metadata": {"annotations": "${parent.metadata.annotations}"}});
    let body = wanted(&json!({"child": {"copyLabels": true, "template": template}}), &parent).unwrap().body;
    assert_eq!(body["metadata"], json!({"namespace": "team", "labels": {"app": "web"}, "annotations": {}}));
    assert_eq!(split_parent_patch(&parent).0, json!({"metadata": {"labels": {"app": "web"}, "annotations": {}}}));
}

#[test]
fn what_stops_flowing_back_is_removed_and_what_others_wrote_stays() {
    let patch = json!({"status": {"whole": "${child.status}", "one": "${child.status.?gone}"}});
    let templates = Templates::compile(&spec(&json!({"parentPatch": patch}))).unwrap();
    let parent = json!({"status": {"whole": {"gone": 1, "kept": 1}, "one": 1, "theirs": 1}});
    let patch = templates.parent_patch(Parent::new(&parent, ""), Some(&json!({"status": {"kept": 2}}))).unwrap();
    assert_eq!(patch, json!({"status": {"whole": {"gone": null, "kept": 2}, "one": null}}));
}

#[test]
fn another_hubs_or_another_rules_child_is_a_stranger() {
    let (rule, at) = (rule(&json!({})), place("edge", "c"));
    let is_ours = |origin| rule.recognises(&place("", "p"), "p-uid", child(&at, Some(origin)).metadata());
    assert!(is_ours(origin(&at)));
    assert!(!is_ours(Origin { hub: "other".into(), ..origin(&at) }));
    assert!(!is_ours(Origin { sync: "other".into(), ..origin(&at) }));
    assert!(!is_ours(Origin { version: 2, ..origin(&at) }));
    assert!(!rule.may_adopt(&place("", "neighbour"), "its-uid", child(&at, None).metadata()));
}

#[test]
fn a_move_deletes_only_what_we_put_there() {
    let (rule, old, target) = (rule(&json!({})), place("old", "c"), place("new", "c"));
    let of_earlier_sync = || child(&old, Some(Origin { sync_uid: "earlier".into(), ..origin(&old) }));
    assert!(rule.is_superseded(&child(&old, Some(origin(&old))), &target, &[]));
    assert!(!rule.is_superseded(&child(&old, Some(origin(&target))), &target, &[]), "a copy");
    assert!(!rule.is_superseded(&of_earlier_sync(), &target, &[]), "a restore from before a move");
    assert!(rule.is_superseded(&of_earlier_sync(), &target, &[Placed { place: old.clone(), identity: None }]));
}

#[test]
fn an_adopted_child_is_not_displaced_by_a_newcomer_with_the_right_name() {
    let (adopted, target) = (place("edge", "x7k"), place("edge", "c"));
    let found = [child(&target, None), child(&adopted, Some(Origin { adopted: true, ..origin(&adopted) }))];
    assert_eq!(plan::current(&found, &target).unwrap().place, adopted);
}

#[test]
fn only_an_orphan_of_this_very_rule_and_parent_cluster_is_swept() {
    let (sweeping, at) = (rule(&json!({"orphans": "Delete"})), place("edge", "c"));
    let gone = Departed { live: None, cluster: None, released_to_keep: None, has_slipped: false };
    let fate = |origin, parent: &Departed| sweeping.fate(&child(&at, Some(origin)), parent);
    assert_eq!(fate(origin(&at), &gone), Fate::Sweep);
    assert_eq!(rule(&json!({})).fate(&child(&at, Some(origin(&at))), &gone), Fate::Report);
    assert_eq!(fate(Origin { sync_uid: "earlier".into(), ..origin(&at) }, &gone), Fate::Report);
    assert_eq!(fate(Origin { sync_uid: String::new(), ..origin(&at) }, &gone), Fate::Ignore);
    assert_eq!(fate(origin(&place("edge", "original")), &gone), Fate::Report);
    assert_eq!(fate(origin(&at), &Departed { cluster: Some("rebuilt"), ..gone }), Fate::Report);
    let namesake = Metadata { uid: "other".into(), ..Metadata::default() };
    assert_eq!(fate(origin(&at), &Departed { live: Some(&namesake), ..gone }), Fate::Report);
}

#[test]
fn a_member_that_may_have_been_rebuilt_loses_no_children() {
    let (rule, at) = (rule(&json!({"orphans": "Delete", "parent": {"location": "Members"}})), place("edge", "c"));
    let fate = |then: Option<&str>, now, has_slipped| {
        let child = child(&at, Some(Origin { parent_cluster: then.map(Into::into), ..origin(&at) }));
        rule.fate(&child, &Departed { live: None, cluster: now, released_to_keep: None, has_slipped })
    };
    for (has_slipped, in_the_same) in [(false, Fate::Sweep), (true, Fate::Delete)] {
        assert_eq!(fate(Some("one"), Some("one"), has_slipped), in_the_same);
        assert_eq!(fate(Some("one"), Some("another"), has_slipped), Fate::Report);
        assert_eq!(fate(None, None, has_slipped), Fate::Report);
    }
}

#[test]
fn a_reference_cannot_bring_in_a_parent_from_another_namespace() {
    let child = child(&place("edge", "c"), None);
    let parent_for = |namespace| rule(&json!({"parent": {"namespace": namespace}})).parent_of(child.metadata());
    assert_eq!([parent_for("team"), parent_for("other")], [Some(place("", "p")), None]);
}

#[test]
fn drift_is_an_edit_and_not_the_servers_own_additions() {
    let cases = [
        (json!({"a": 1, "default": 2}), json!({"a": 1, "omitted": false}), true),
        (
            json!({"limits": {"cpu": "100m", "memory": "1Gi"}}),
            json!({"limits": {"cpu": 0.1, "memory": "1024Mi"}}),
            true,
        ),
        (json!([{"name": "sidecar"}, {"name": "a"}]), json!([{"name": "a"}]), true),
        (json!({"data": {"a": "1000m"}}), json!({"data": {"a": "1"}}), false),
        (json!({"data": {}}), json!({"data": {"empty": ""}}), false),
        (json!([{"verbs": ["get"]}, {"verbs": ["*"]}]), json!([{"verbs": ["get"]}]), false),
    ];
    for (live, wanted, is_covered) in cases {
        assert_eq!(drift::covers(&live, &wanted), is_covered, "{live} for {wanted}");
    }
}
