//! Tests of the ChildSync rules.

use serde_json::{Map, Value, json};

use super::{
    Rule,
    decisions::{Decisions, Parent},
    desired::{DecisionError, DesiredChild, lineage, render},
    marks::{self, ObjectRef, Origin, Placement},
    ownership::{Child, is_child_of, may_adopt, parent_of},
    patch::{ParentPatch, child_marks},
    plan::{FormerParent, OrphanAction, ParentAction, current_child, is_superseded, orphan_action, parent_action},
    templates::Templates,
    validate,
};
use crate::api::{
    Key, Metadata,
    child_sync::{ChildSyncSpec, ClusterRef},
};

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

fn on_hub(name: &str) -> ObjectRef {
    ObjectRef::new(ClusterRef::Hub, Key::new("team", name))
}

fn in_member(member: &str, name: &str) -> ObjectRef {
    ObjectRef::new(ClusterRef::Member(member.into()), Key::new("team", name))
}

fn desired(changes: &Value, parent: &Value) -> Result<DesiredChild, DecisionError> {
    let rule = rule(changes);
    let metadata: Metadata = serde_json::from_value(parent["metadata"].clone()).unwrap();
    let rendered = render(&rule, &Templates::compile(&rule.spec).unwrap(), Parent::new(parent, ""))?;
    DesiredChild::new(&rule, &rendered, &ObjectRef::new(ClusterRef::Hub, metadata.key()), &metadata, true)
}

fn origin(at: &ObjectRef) -> Origin {
    Origin {
        version: marks::VERSION,
        hub: "hub".into(),
        sync: "s".into(),
        sync_uid: Some("sync-uid".into()),
        child: at.clone(),
        ..Origin::default()
    }
}

/// A child of the hub's `team/p`.
fn child(at: &ObjectRef, origin: Option<Origin>) -> Child {
    let mut object = json!({"metadata": {"name": at.name, "namespace": at.namespace}});
    json_patch::merge(&mut object, &child_marks(&rule(&json!({})), &on_hub("p"), "p-uid", origin.as_ref()));
    Child::new(&at.cluster, serde_json::from_value(object).unwrap(), Map::new())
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
fn a_rule_on_one_kind_is_valid_only_if_its_children_cannot_be_selected() {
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
    let at = in_member("edge", "c");
    let through_another = Origin { sync: "other".into(), via: vec!["hub/s".into()], ..origin(&at) };
    assert!(matches!(
        lineage(&rule(&json!({})), child(&at, Some(through_another)).metadata()),
        Err(DecisionError::FeedsItself)
    ));
    let anothers = child(&at, Some(Origin { sync: "other".into(), ..origin(&at) }));
    assert_eq!(lineage(&rule(&json!({})), anothers.metadata()).unwrap(), ["hub/other"]);
}

#[test]
fn the_default_name_is_stored_so_it_must_not_change() {
    let parent = json!({"metadata": {"namespace": "team", "name": format!("9.{}", "x".repeat(200))}});
    assert_eq!(desired(&json!({}), &parent).unwrap().target.name, format!("c9-{}-59c0efdf4b", "x".repeat(38)));
}

#[test]
fn a_namespace_is_the_parents_or_an_allowed_one() {
    let changes =
        json!({"child": {"allowedNamespaces": ["shared"], "template": {"metadata": {"namespace": "${parent.to}"}}}});
    let sent_to = |to: &str| {
        desired(&changes, &json!({"metadata": {"namespace": "team"}, "to": to})).map(|it| it.target.namespace)
    };
    assert_eq!([sent_to("team").unwrap(), sent_to("shared").unwrap()], ["team", "shared"]);
    assert!(sent_to("kube-system").unwrap_err().to_string().contains("allowedNamespaces"));
}

#[test]
fn marks_are_copied_in_neither_direction() {
    let labels = json!({marks::SYNC: "other", "app": "web"});
    let parent =
        json!({"metadata": {"namespace": "team", "labels": labels, "annotations": {"placement.hubtender.dev/s": ""}}});
    let template = json!({"metadata": {"annotations": "${parent.metadata.annotations}"}});
    let manifest = desired(&json!({"child": {"copyLabels": true, "template": template}}), &parent).unwrap().manifest;
    assert_eq!(manifest["metadata"], json!({"namespace": "team", "labels": {"app": "web"}, "annotations": {}}));
    assert_eq!(
        ParentPatch::new(&json!({}), &parent).metadata.unwrap(),
        json!({"metadata": {"labels": {"app": "web"}, "annotations": {}}})
    );
}

#[test]
fn a_field_that_the_parent_patch_stops_setting_is_removed_and_what_others_wrote_stays() {
    let patch = json!({"status": {"whole": "${child.status}", "one": "${child.status.?gone}"}});
    let templates = Templates::compile(&spec(&json!({"parentPatch": patch}))).unwrap();
    let parent = json!({"status": {"whole": {"gone": 1, "kept": 1}, "one": 1, "theirs": 1}});
    let patch = templates.parent_patch(Parent::new(&parent, ""), Some(&json!({"status": {"kept": 2}}))).unwrap();
    assert_eq!(patch, json!({"status": {"whole": {"gone": null, "kept": 2}, "one": null}}));
}

#[test]
fn another_hubs_or_another_rules_child_is_not_ours() {
    let rule = rule(&json!({}));
    let at = in_member("edge", "c");
    let is_ours = |origin| is_child_of(&rule, &on_hub("p"), "p-uid", child(&at, Some(origin)).metadata());
    assert!(is_ours(origin(&at)));
    assert!(!is_ours(Origin { hub: "other".into(), ..origin(&at) }));
    assert!(!is_ours(Origin { sync: "other".into(), ..origin(&at) }));
    assert!(!is_ours(Origin { version: 2, ..origin(&at) }));
    assert!(!may_adopt(&rule, &on_hub("neighbour"), "its-uid", child(&at, None).metadata()));
}

#[test]
fn a_move_deletes_only_what_we_put_there() {
    let rule = rule(&json!({}));
    let old = in_member("old", "c");
    let target = in_member("new", "c");
    let of_earlier_sync = || child(&old, Some(Origin { sync_uid: Some("earlier".into()), ..origin(&old) }));
    assert!(is_superseded(&rule, &child(&old, Some(origin(&old))), &target, &[]));
    assert!(!is_superseded(&rule, &child(&old, Some(origin(&target))), &target, &[]), "a copy");
    assert!(!is_superseded(&rule, &of_earlier_sync(), &target, &[]), "a restore from before a move");
    assert!(is_superseded(&rule, &of_earlier_sync(), &target, &[Placement { child: old.clone(), identity: None }]));
}

#[test]
fn an_adopted_child_is_not_displaced_by_a_newcomer_with_the_right_name() {
    let adopted = in_member("edge", "x7k");
    let target = in_member("edge", "c");
    let found = [child(&target, None), child(&adopted, Some(Origin { adopted: true, ..origin(&adopted) }))];
    assert_eq!(current_child(&found, &target).unwrap().id, adopted);
}

#[test]
fn only_an_orphan_of_this_very_rule_and_parent_cluster_is_swept() {
    let sweeping = rule(&json!({"orphans": "Delete"}));
    let at = in_member("edge", "c");
    let gone = FormerParent { live: None, cluster_identity: None, keeps_children: None, escaped_finalizer: false };
    let action = |origin, parent: &FormerParent| orphan_action(&sweeping, &child(&at, Some(origin)), parent);
    assert_eq!(action(origin(&at), &gone), OrphanAction::Sweep);
    assert_eq!(orphan_action(&rule(&json!({})), &child(&at, Some(origin(&at))), &gone), OrphanAction::Report);
    assert_eq!(action(Origin { sync_uid: Some("earlier".into()), ..origin(&at) }, &gone), OrphanAction::Report);
    assert_eq!(action(Origin { sync_uid: None, ..origin(&at) }, &gone), OrphanAction::Ignore);
    assert_eq!(action(origin(&in_member("edge", "original")), &gone), OrphanAction::Report);
    assert_eq!(action(origin(&at), &FormerParent { cluster_identity: Some("rebuilt"), ..gone }), OrphanAction::Report);
    let namesake = Metadata { uid: "other".into(), ..Metadata::default() };
    assert_eq!(action(origin(&at), &FormerParent { live: Some(&namesake), ..gone }), OrphanAction::Report);
}

#[test]
fn a_member_that_may_have_been_rebuilt_loses_no_children() {
    let rule = rule(&json!({"orphans": "Delete", "parent": {"location": "Members"}}));
    let at = in_member("edge", "c");
    let action = |then: Option<&str>, now, escaped_finalizer| {
        let child = child(&at, Some(Origin { parent_cluster: then.map(Into::into), ..origin(&at) }));
        orphan_action(
            &rule,
            &child,
            &FormerParent { live: None, cluster_identity: now, keeps_children: None, escaped_finalizer },
        )
    };
    for (escaped_finalizer, in_the_same) in [(false, OrphanAction::Sweep), (true, OrphanAction::Delete)] {
        assert_eq!(action(Some("one"), Some("one"), escaped_finalizer), in_the_same);
        assert_eq!(action(Some("one"), Some("another"), escaped_finalizer), OrphanAction::Report);
        assert_eq!(action(None, None, escaped_finalizer), OrphanAction::Report);
    }
}

#[test]
fn a_reference_cannot_bring_in_a_parent_from_another_namespace() {
    let child = child(&in_member("edge", "c"), None);
    let parent_for = |namespace| parent_of(&rule(&json!({"parent": {"namespace": namespace}})), child.metadata());
    assert_eq!([parent_for("team"), parent_for("other")], [Some(on_hub("p")), None]);
}

#[test]
fn the_hub_and_a_detached_child_are_stored_as_empty_strings() {
    let stored = concat!(
        r#"{"version":1,"hub":"hub","sync":"s","syncUid":"","parentCluster":null,"#,
        r#""place":{"member":"","namespace":"team","name":"c"},"adopted":false,"via":[],"hash":""}"#,
    );
    let detached = Origin { sync_uid: None, ..origin(&on_hub("c")) };
    assert_eq!(marks::to_text(&detached), stored);
    assert_eq!(serde_json::from_str::<Origin>(stored).unwrap(), detached);
    assert_eq!(
        marks::placements_text(&[Placement { child: in_member("edge", "c"), identity: None }]),
        r#"{"places":[{"identity":null,"member":"edge","name":"c","namespace":"team"}],"version":1}"#
    );
}

#[test]
fn a_parent_is_finalized_only_while_it_has_the_finalizer_and_the_rule_still_applies() {
    let rule = rule(&json!({}));
    let new = Metadata::default();
    let held = Metadata { finalizers: vec![rule.finalizer.clone()], ..new.clone() };
    let deleted = |parent: &Metadata| Metadata { deletion_timestamp: Some(Default::default()), ..parent.clone() };
    let cases = [
        (Some(new.clone()), ParentAction::Sync, ParentAction::Forget),
        (Some(held.clone()), ParentAction::Sync, ParentAction::Release),
        (Some(deleted(&held)), ParentAction::Finalize, ParentAction::Release),
        (Some(deleted(&new)), ParentAction::HandleOrphans, ParentAction::Forget),
        (None, ParentAction::HandleOrphans, ParentAction::Forget),
    ];
    for (parent, usually, when_only_releasing) in cases {
        assert_eq!(parent_action(&rule, parent.as_ref(), false), usually);
        assert_eq!(parent_action(&rule, parent.as_ref(), true), when_only_releasing);
    }
}
