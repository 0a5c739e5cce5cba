//! The service cannot take the hub down, and unrelated objects never reach it.

use serde_json::json;
use testbed::capi::resources;

use crate::world::{MANAGED, Scene, assert_mentions};

#[test]
fn with_the_service_dead_only_a_managed_sets_spec_is_refused() {
    let scene = Scene::own(&[]);
    scene.cluster("edge", 0);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    scene.service().kill();

    let hub = scene.hub();
    let sets = scene.sets();
    hub.create(&scene.unmanaged_set("theirs", &["settings"])).unwrap();
    for refused in [
        hub.create(&scene.set("new", &["settings"])),
        sets.patch("addons", &json!({"spec": {"resources": resources(&["other"])}})),
        sets.patch("theirs", &json!({"metadata": {"labels": {MANAGED: "true"}}})),
    ] {
        assert_mentions(&refused.unwrap_err().message, &["failed calling webhook"]);
    }

    sets.patch("theirs", &json!({"spec": {"resources": resources(&["other"])}})).unwrap();
    sets.patch("addons", &json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})).unwrap();
    sets.patch_status("addons", &json!({"observedGeneration": 7})).unwrap();
    scene.put_marker("settings", "2");
    hub.create(&scene.secret("more", &scene.marker("more", "1"))).unwrap();
    hub.create(&scene.binding("other", json!([]))).unwrap();
    scene.bindings().patch("edge", &json!({"spec": {"bindings": []}})).unwrap();
    sets.delete("addons").unwrap();
    sets.patch("addons", &json!({"metadata": {"finalizers": null}})).unwrap();
    assert!(!sets.exists("addons"));
}

#[test]
fn unrelated_secrets_and_config_maps_are_neither_sent_to_us_nor_kept() {
    let scene = Scene::own(&[]);
    scene.cluster("edge", 0);
    scene.settle("edge");
    let calls = webhook_calls(&scene);
    let memory = scene.service().usage().unwrap().peak_rss_mib;

    let filler = "x".repeat(1 << 19);
    for index in 0..50 {
        let mut secret = scene.secret(&format!("unrelated-{index}"), &filler);
        secret["type"] = json!("Opaque");
        scene.hub().create(&secret).unwrap();
        scene.hub().create(&scene.config_map(&format!("unrelated-{index}"), json!({"a": filler}))).unwrap();
    }
    scene.hub().create(&scene.unmanaged_set("theirs", &["unrelated-0"])).unwrap();
    assert_eq!(webhook_calls(&scene), calls);

    scene.settle("edge");
    assert!(webhook_calls(&scene) > calls, "the count of calls does not move");
    let grown = scene.service().usage().unwrap().peak_rss_mib - memory;
    assert!(grown < 15.0, "50 MiB of unrelated objects cost {grown} MiB");
}

/// How many requests the API server has sent to any webhook, by its own count.
fn webhook_calls(scene: &Scene) -> u64 {
    let metrics = scene.hub().request("GET", "/metrics", None).unwrap();
    let series =
        metrics.as_str().unwrap().lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total"));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
