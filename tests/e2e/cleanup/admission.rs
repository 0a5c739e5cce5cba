//! Admission of CleanupPolicies. Every write is a dry run.

use testbed::retry;

use super::*;
use crate::world::assert_denied;

fn for_clusters(target: Value) -> Value {
    let owner = json!({"apiVersion": format!("cluster.x-k8s.io/{}", world().capi.version()), "kind": "Cluster"});
    let target = merged(json!({"apiVersion": "v1", "kind": "ConfigMap", "finalizers": ["*"]}), target);
    policy("trial", json!({"owner": owner, "targets": [target]}))
}

#[test]
fn mistakes_are_denied_together() {
    let api = world().hub.api().dry_run();
    let mistaken = merged(for_clusters(json!({"finalizers": ["a/*"]})), json!({"spec": {"after": "15"}}));
    assert_denied(api.create(&mistaken), &["spec.after", "spec.targets[0].finalizers[0]", "has neighbours"]);
}

#[test]
fn a_policy_that_includes_live_objects_gets_a_warning() {
    let api = world().hub.api().dry_run();
    let bold = for_clusters(json!({"ownedBy": true, "includeLive": true}));
    assert_mentions(&api.warnings_of(|api| api.create(&bold)).unwrap().concat(), &["nobody has deleted"]);
}

#[test]
fn an_author_needs_the_rights_that_the_policy_uses() {
    let world = world();
    let admin = world.hub.api();
    let author = world.hub.api_as(User::Unprivileged).dry_run();
    let allow = |verb, group, resource: &str| {
        grant(admin, resource, json!({"verbs": [verb], "apiGroups": [group], "resources": [resource]}));
    };
    allow("create", "hubtender.dev", "cleanuppolicies");
    let policy = for_clusters(json!({"ownedBy": true}));
    let outcome = eventually("RBAC lets it by", || author.create(&policy), |it| !matches!(it, Err(e) if e.code == 403));
    assert_denied(outcome, &["spec.owner: unprivileged may not list clusters", "may not patch configmaps across"]);

    allow("list", "cluster.x-k8s.io", "clusters");
    allow("patch", "", "configmaps");
    retry("the author is accepted", || author.create(&policy));
    let unknown = for_clusters(json!({"apiVersion": "later.example.org/v1", "ownedBy": true}));
    assert_denied(author.create(&unknown), &["may not patch *.later.example.org", "does not serve"]);
}
