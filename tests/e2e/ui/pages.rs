//! What the pages hold, and for whom.

use serde_json::{Value, json};
use testbed::{Ui, User, retry};

use super::helpers::{add_event, add_member, confirmation, revision, submit, ui_of, wait_page, wait_until};
use crate::cli::delivery_helpers::{delivery, rolled_out, two_members};
use crate::cli::rollout::wait_for;
use crate::cli::status_helpers::OURS;
use crate::world::{HUBTENDER, MEMBERS, Scene, assert_mentions, full_hub};

#[test]
fn each_kind_has_a_page_that_says_what_the_commands_say() {
    let scene = two_members();
    let ns = &scene.ns;
    scene.bare_cluster("lost");
    scene.put_marker("app", "one");
    scene.hub().create(&scene.set("base", &["app"])).unwrap();
    let canary = json!({"name": "canary", "selector": {"matchLabels": {"name": "edge-0"}}, "soak": "3h"});
    scene.put_marker("soaked", "one");
    scene.hub().apply(&delivery(&scene, "soaked", &json!({"rollout": {"stages": [canary]}}))).unwrap();
    let ui = ui_of(&scene, &[]);
    let lost = format!("m/{ns}/lost");
    let cause = "kubeconfig Secret lost-kubeconfig does not exist";
    wait_page(&ui, "", &["3 members", "NoKubeconfig", cause, &lost, &format!("<dd>{}</dd>", User::Admin.name())]);
    let soaking = wait_page(&ui, &format!("delivery/{ns}/soaked"), &["Soaking", "soak 3h", "It can go on", "in 2h"]);
    assert!(!soaking.contains("act/"), "it has buttons without --allow-actions");
    wait_page(&ui, &format!("events?of=delivery/{ns}/soaked"), &["Soaking", "soaks until"]);
    wait_page(&ui, &format!("set/{ns}/base"), &["Unreachable", &lost, "edge-1"]);
    wait_page(&ui, &lost, &[cause, "name=lost", &format!("set/{ns}/base")]);
    wait_page(&ui, "doctor", &["CRDs: ", "webhook: the API server reaches it"]);
    wait_page(&ui, "hub", &["Pending cleanups"]);

    for (page, target) in [(&lost, "member/lost"), (&format!("set/{ns}/base"), "crs/base")] {
        retry("why agrees", || {
            let html = ui.get(&format!("why?of={page}"))?.into_body();
            let told = scene.cli(&["why", target, "-o", "json"]).json();
            let mut findings = told["causes"].as_array().unwrap().iter().chain([&told]);
            anyhow::ensure!(findings.all(|it| html.contains(it["message"].as_str().unwrap())), "{told} {html}");
            Ok(())
        });
    }
    let listed = |query: &str| ui.get(&format!("members?{query}")).unwrap().body().matches("<tr id=").count();
    let of = format!("of=set/{ns}/base&state=ready");
    assert_eq!(
        ["", "q=EDGE", "label=name%3Dlost", "state=unreachable", "namespace=other", &of].map(listed),
        [3, 2, 1, 1, 0, 2]
    );
    for (page, status, says) in [
        ("members?label=a+in", 400, "selector is not valid"),
        ("members?state=x", 400, "no state x"),
        ("m/a/b", 404, "no Member a/b"),
        ("c/0", 404, "no member for this cell"),
        ("events?of=m/a/b", 502, "not among the objects"),
    ] {
        let response = ui.get(page).unwrap();
        assert_eq!(response.status(), status);
        assert_mentions(response.body(), &[says]);
    }
}

#[test]
fn a_child_sync_has_a_page_and_a_cleanup_is_shown_with_its_deadline() {
    let hub = full_hub();
    let add = |kind, name, spec: Value, status: Value| {
        hub.api().create(&json!({"apiVersion": OURS, "kind": kind, "metadata": {"name": name}, "spec": spec})).unwrap();
        hub.api().objects(OURS, kind).patch_status(name, &status).unwrap();
    };
    let ready = |holds, reason| json!([{"type": "Ready", "status": holds, "reason": reason, "observedGeneration": 1}]);
    let kind = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let status = json!({
        "synced": 41, "failing": 1, "problems": ["a/b: it is refused"], "conditions": ready("False", "Failing")
    });
    add("ChildSync", "copies", json!({"parent": kind, "child": {"template": kind}}), status);
    let deadline = format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_mins(210));
    let pending = json!([{"name": "edge", "deadline": deadline, "state": "Blocked", "message": "it is in use"}]);
    let targets = json!([{"apiVersion": "v1", "kind": "Service", "finalizers": ["*"]}]);
    add(
        "CleanupPolicy",
        "leavers",
        json!({"owner": kind, "targets": targets}),
        json!({"pending": pending, "conditions": ready("True", "Active")}),
    );

    let ui = Ui::start(HUBTENDER, &hub.kubeconfig(User::Admin), &[]).unwrap();
    wait_page(&ui, "", &["sync/copies", "ConfigMap edge", "it is in use"]);
    wait_page(&ui, "rollouts", &["sync/copies", ">41<"]);
    wait_page(&ui, "sync/copies", &["Failed", "<dd>41</dd>", "why?of=sync/copies"]);
    wait_page(&ui, "why?of=sync/copies", &["ChildSync copies is not ready", "a/b: it is refused"]);
    wait_page(&ui, "hub", &["ConfigMap edge", "leavers", "in 3h", &deadline]);
}

#[test]
fn an_event_alone_makes_the_open_page_of_its_object_load_its_events_again() {
    let hub = full_hub();
    ["edge-0", "edge-1"].iter().for_each(|name| add_member(&hub, name, &json!({})));
    let ui = Ui::start(HUBTENDER, &hub.kubeconfig(User::Admin), &[]).unwrap();
    let (page, part) = ("m/default/edge-0", "events?of=m/default/edge-0");
    let stamp = |html: &str| html.split_once("id=\"events-part\"").unwrap().1.split_once('>').unwrap().0.to_owned();
    let mut last = stamp(&wait_page(&ui, page, &["events-part"]));
    wait_page(&ui, part, &["no Events"]);
    add_event(&hub, "edge-1", "Noted", "about the other");
    // The first new stamp may only be for the start of the watch.
    for message in ["first", "about this one"] {
        add_event(&hub, "edge-0", "Noted", message);
        last = stamp(&wait_until(&ui, page, "has a new stamp", |html| stamp(html) != last));
    }
    assert!(!wait_page(&ui, part, &["about this one"]).contains("about the other"));
}

#[test]
fn no_value_of_a_secret_is_on_any_page() {
    let scene = two_members();
    let ns = &scene.ns;
    let put = |value: &str| {
        scene.hub().apply(&scene.secret("hidden", &scene.marker("from-a-secret", &format!("s3cr3t-{value}")))).unwrap();
        let inner = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "inner", "namespace": ns},
            "stringData": {"key": format!("s3cr3t-{value}")}
        });
        scene.put_source("app", &format!("{}---\n{inner}", scene.marker("open", &format!("plain-{value}"))));
    };
    put("one");
    let sources = json!([{"kind": "ConfigMap", "name": "app"}, {"kind": "Secret", "name": "hidden"}]);
    scene.hub().apply(&delivery(&scene, "app", &json!({"sources": sources}))).unwrap();
    rolled_out(&scene, "app").exits(0);
    let first = revision(&scene);
    put("two");
    wait_for(&scene, "Delivered");
    let ui = ui_of(&scene, &["--allow-actions"]);
    let parts = ["plain-one", "plain-two", "from-a-secret", "Secret ", "*** (after)"];
    let mut all = wait_page(&ui, &format!("diff/{ns}/app?from={first}"), &parts);
    for subject in [format!("delivery/{ns}/app"), format!("m/{ns}/edge-0")] {
        for page in [subject.clone(), format!("why?of={subject}"), format!("events?of={subject}"), String::new()] {
            all += &wait_page(&ui, &page, &["class=\"panel"]);
        }
    }
    for secret in ["s3cr3t", "czNjcjN0", &scene.world.hub.token(User::Admin), &MEMBERS[0].token(User::Hubtender)] {
        assert!(!all.contains(secret), "{secret} is shown");
    }
}

#[test]
fn a_user_of_one_namespace_gets_that_namespace_and_cannot_do_more_than_kubectl_would() {
    let (scene, neighbour) = (Scene::shared(), Scene::shared());
    let (hub, ns) = (scene.hub(), &scene.ns);
    scene.bare_cluster("mine");
    neighbour.bare_cluster("theirs");
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "viewer", "namespace": ns}));
    let rules = json!([{
        "apiGroups": ["hubtender.dev"], "resources": ["members", "deliveries"], "verbs": ["get", "list", "watch"]
    }]);
    hub.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).unwrap();
    hub.create(&json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules})).unwrap();
    let (role, subjects) =
        (json!({"kind": "Role", "name": "viewer"}), json!([{"kind": "ServiceAccount", "name": "viewer"}]));
    hub.create(&json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects
    }))
    .unwrap();
    let path = format!("/api/v1/namespaces/{ns}/serviceaccounts/viewer/token");
    let token = hub.request("POST", &path, Some(&json!({"spec": {}}))).unwrap()["status"]["token"].take();
    let token = token.as_str().unwrap();
    retry("the role is in force", || hub.with_token(token).objects(OURS, "Member").within(ns).list());

    let kubeconfig = scene.world.hub.kubeconfig_for(scene.world.hub.address(), token);
    let ui = Ui::start(HUBTENDER, &kubeconfig, &["--allow-actions"]).unwrap();
    let user = format!("system:serviceaccount:{ns}:viewer");
    let html = wait_page(
        &ui,
        "",
        &["1 member", &format!("m/{ns}/mine"), &user, "you may not list them", "cannot read Leases", ">Unknown<"],
    );
    assert!(!html.contains("banner stale") && !html.contains("theirs"), "{html}");
    wait_page(&ui, &format!("events?of=m/{ns}/mine"), &["could not be read", "forbidden"]);

    scene.put_marker("app", "one");
    hub.apply(&delivery(&scene, "app", &json!({}))).unwrap();
    let form = confirmation(&ui, &format!("delivery/{ns}/app"), "action=pause&amp;revision");
    assert_mentions(&submit(&ui, &scene, &form, 409), &["cannot annotate it", "forbidden"]);

    let elsewhere = Ui::start(HUBTENDER, &kubeconfig, &["-n", &neighbour.ns]).unwrap();
    wait_page(&elsewhere, "", &["The members cannot be read", "ui -n NAMESPACE"]);
}
