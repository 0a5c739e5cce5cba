//! What is part of a revision: values, patches and omissions.

use super::*;

fn templated() -> Value {
    json!([{"kind": "ConfigMap", "name": "app", "template": true}])
}

fn for_member(name: &str, mut entry: Value) -> Value {
    entry["selector"] = json!({"matchLabels": {"name": name}});
    entry
}

#[test]
fn a_change_of_values_goes_through_the_canary_and_is_rolled_back() {
    let fleet = Fleet::new();
    fleet.join("other", &MEMBERS[1].kubeconfig(User::Hubtender));
    let put_file = |text: &str| fleet.hub().apply(&fleet.config_map("file", json!({"values.yaml": text}))).unwrap();
    put_file("\u{feff}a: file\r\nb: file\r\nc: file\r\n");
    let spec = json!({
        "sources": templated(), "valuesFrom": [{"kind": "ConfigMap", "name": "file"}], "values": {"b": "${own}", "c": "own"},
        "overrides": [for_member("other", json!({"values": {"c": "override"}}))],
    });
    fleet.deliver("app", &[map("a", "${values.a} ${values.b} ${values.c}")], spec);
    let first = fleet.wait_delivered("app", "");
    assert_eq!([0, 1].map(|member| fleet.value(member, "a")), ["file ${own} own", "file ${own} override"]);

    let stages = json!([for_member("edge", json!({"name": "canary"})), {"name": "others", "approval": "Manual"}]);
    fleet.edit_spec(json!({"rollout": {"stages": stages}}));
    put_file("a: new");
    fleet.wait_marker(0, "a", "new ${own} own");
    let waiting = |it: &Value| ready(it)["reason"] == "AwaitingApproval" && revision(it) != first;
    fleet.all().wait("app", "waits with a new revision", waiting);
    assert_eq!(fleet.value(1, "a"), "file ${own} override");
    fleet.cli(&["rollout", "undo", "app"]).exits(0);
    fleet.wait_marker(0, "a", "file ${own} own");
}

#[test]
fn an_omitted_object_is_pruned_under_the_guards_and_a_patch_can_keep_one() {
    let fleet = Fleet::new();
    let mut role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"});
    role["metadata"] = json!({"name": fleet.ns});
    let objects = [maps("a b c d e f"), vec![role]].concat();
    fleet.deliver("app", &objects, json!({"withdrawAfter": "1h"}));
    let first = fleet.wait_delivered("app", "");

    // The member misses the revision whose patch keeps `b`.
    fleet.fleet_members().patch("edge", &json!({"spec": {"paused": true}})).unwrap();
    let keep = json!({"target": {"name": "b"}, "patch": {"metadata": {"annotations": {"hubtender.dev/keep": "true"}}}});
    fleet.edit_spec(json!({"patches": [keep]}));
    let second = fleet.wait_delivered("app", &first);
    let omit = json!([{"name": "a"}, {"name": "b"}, {"kind": "ServiceMonitor"}]);
    let by_label = json!({"selector": {"matchLabels": {"size": "small"}}, "omit": [{"name": "c"}]});
    let unserved =
        json!({"apiVersion": "monitoring.example.org/v1", "kind": "ServiceMonitor", "metadata": {"name": "x"}});
    fleet.edit_spec(json!({"patches": null, "overrides": [for_member("edge", json!({"omit": omit})), by_label]}));
    fleet.put("app", &[objects, vec![unserved]].concat());
    fleet.wait_delivered("app", &second);
    fleet.fleet_members().patch("edge", &json!({"spec": {"paused": false}})).unwrap();
    fleet.delivered(0).wait_gone("a");
    fleet.fleet_members().wait("edge", "is done", |it| it["status"]["deliveries"]["app"]["reason"].is_null());
    assert_eq!(fleet.deleted(), ["a"]);

    fleet.label("edge", json!({"size": "small"}));
    fleet.wait_detail("edge", "app", "Pruning", &["omitted an object, which is pruned at"]);
    fleet.label("edge", json!({"size": null}));
    // Otherwise `c` might never be wanted in between, and its wait would hold up the next prune.
    fleet.fleet_members().wait("edge", "has it back", |it| it["status"]["deliveries"]["app"]["reason"].is_null());

    fleet.edit_spec(json!({"overrides": [{"selector": {}, "omit": [{"namespace": fleet.ns}]}]}));
    let held = fleet.wait_detail("edge", "app", "PruneHeld", &[]);
    assert_eq!(held["held"][0]["count"], 4, "the ClusterRole is in no namespace: {held}");
    assert_eq!(fleet.deleted(), ["a"]);
}

#[test]
fn an_object_that_one_revision_both_keeps_and_omits_stays() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a b c d e"), json!({}));
    fleet.wait_delivered("app", "");
    let keep = json!({"target": {"name": "a"}, "patch": {"metadata": {"annotations": {"hubtender.dev/keep": "true"}}}});
    let omit = json!({"selector": {}, "omit": [{"name": "a"}, {"name": "b"}]});
    fleet.edit_spec(json!({"patches": [keep], "overrides": [omit]}));
    fleet.delivered(0).wait_gone("b");
    fleet.fleet_members().wait("edge", "is done", |it| it["status"]["deliveries"]["app"]["reason"].is_null());
    assert_eq!(fleet.deleted(), ["b"]);
}

#[test]
fn a_patch_that_matches_nothing_is_reported_and_one_that_fails_applies_nothing() {
    let fleet = Fleet::new();
    let patch = |name: &str, patch: Value| json!([{"target": {"kind": "ConfigMap", "name": name}, "patch": patch}]);
    let overrides = [
        for_member("edge", json!({"omit": [{"name": "typo"}]})),
        for_member("other", json!({"omit": [{"name": "x"}]})),
    ];
    let spec = json!({"patches": patch("a", json!({"data": {"value": "${text}"}})), "overrides": overrides});
    fleet.deliver("app", &maps("a b"), spec);
    let detail =
        fleet.wait_detail("edge", "app", "Unmatched", &["spec.overrides[0].omit[0] matches no object", "typo"]);
    assert!(!detail.to_string().contains("more"), "{detail}");
    fleet.wait_delivered("app", "");
    assert_eq!(fleet.value(0, "a"), "${text}", "its source is no template");

    let failing =
        fleet.delivery("app", &json!({"patches": patch("b", json!([{"op": "remove", "path": "/data/none"}]))}));
    let diff = testbed::cli::Ran::of(&mut fleet.command(&["diff", "-f", "-"]), failing.to_string().as_bytes());
    assert_mentions(&diff.exits(1).stdout, &["ConfigMap b: spec.patches[0]: operation 0 fails"]);
    fleet.edit_spec(failing["spec"].clone());
    fleet.wait_detail("edge", "app", "PatchFailed", &["ConfigMap b: spec.patches[0]: operation 0 fails"]);
    assert_eq!(fleet.value(0, "a"), "${text}");
}

#[test]
fn an_object_that_reads_values_from_a_secret_is_masked() {
    let fleet = Fleet::new();
    let secret = |text: &str| {
        let metadata = json!({"name": "keys", "namespace": fleet.ns});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"values.yaml": text}})
    };
    fleet.hub().create(&secret("password: hunter2")).unwrap();
    let patch = json!({"target": {"name": "b"}, "patch": {"data": {"value": "${values.password}"}}});
    let spec = json!({"sources": templated(), "valuesFrom": [{"kind": "Secret", "name": "keys"}], "patches": [patch]});
    fleet.deliver("app", &[map("a", "${values.password}"), map("b", "1")], spec);
    fleet.wait_delivered("app", "");
    assert_eq!(["a", "b"].map(|name| fleet.value(0, name)), ["hunter2"; 2]);

    let edited = secret("password: hunter3").to_string();
    let diff = testbed::cli::Ran::of(&mut fleet.command(&["diff", "-f", "-"]), edited.as_bytes()).exits(1).stdout;
    assert!(diff.contains("2 to change") && !diff.contains("hunter"), "{diff}");
    let shown = fleet.cli(&["rollout", "show", "app"]).exits(0).stdout;
    assert!(shown.contains("spec.patches") && !shown.contains("hunter"), "{shown}");
}
