//! Nothing that a Secret holds shows in logs, status, Events, denials or metrics.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use testbed::User;

use crate::world::{MEMBERS, Scene};

const PASSWORD: &str = "hunter2-swordfish";

#[test]
fn failures_never_quote_a_secret() {
    let scene = Scene::own(&["--log-level", "trace"]);
    let ns = &scene.ns;
    let head = |kind| format!("apiVersion: v1\nkind: {kind}\nmetadata:\n  name: login\n  namespace: {ns}\n");
    // The API server echoes the value in its answer to all but the first.
    let payloads = [
        ("unparsable", format!("{}stringData: a: {PASSWORD}\n", head("Secret"))),
        ("mistyped", format!("{}immutable: {PASSWORD}\n", head("Secret"))),
        ("invalid", format!("{}  labels: {{a: '{PASSWORD} !'}}\n", head("ConfigMap"))),
    ];
    for (name, _) in &payloads {
        scene.reconcile(name, &[&format!("Secret/{name}")]);
    }
    // Only a dead webhook lets the first one in.
    scene.service().kill();
    for (name, payload) in &payloads {
        scene.hub().create(&scene.secret(name, payload)).unwrap();
    }
    scene.service().restart().unwrap();
    scene.cluster("edge", 0);
    scene.wait_false("unparsable", &["line 6"]);
    scene.wait_reason("mistyped", "ApplyFailed", &["login"]);
    scene.wait_reason("invalid", "ApplyFailed", &["login"]);

    scene.cluster_at("garbled", &json!({"users": PASSWORD, "clusters": PASSWORD}));
    scene.cluster_at("newline", &MEMBERS[0].kubeconfig_for(MEMBERS[0].address(), &format!("{PASSWORD}\nx")));
    scene.wait_false("invalid", &["garbled-kubeconfig", "newline-kubeconfig"]);

    let shown = [
        ("log", scene.service().log()),
        ("metrics", scene.service().get("/metrics").unwrap().into_body()),
        ("sets", json!(scene.sets().list().unwrap()).to_string()),
        ("Bindings", json!(scene.bindings().list().unwrap()).to_string()),
        ("Events", json!(scene.on_hub("v1", "Event").list().unwrap()).to_string()),
    ];
    let tokens = [&MEMBERS[0], &scene.world.hub].map(|plane| plane.token(User::Hubtender));
    let encoded = payloads.iter().map(|(_, payload)| BASE64_STANDARD.encode(payload));
    for secret in encoded.chain(tokens).chain([PASSWORD.to_owned()]) {
        for (place, text) in &shown {
            assert_eq!(text.lines().find(|line| line.contains(&secret)), None, "in the {place}");
        }
    }
}
