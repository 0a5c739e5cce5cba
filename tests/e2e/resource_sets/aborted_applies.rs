//! An apply that is under way when its set, its Cluster or the connection changes.

use std::time::Duration;

use serde_json::json;
use testbed::{Mode, Proxy, User, eventually};

use crate::world::{MEMBERS, Scene, entry};

const STEPS: usize = 150;

/// Starts a set that takes many round trips: writes to one object are made one after another.
fn start_slow_apply(scene: &Scene) -> Proxy {
    let proxy = Proxy::start(MEMBERS[0].address(), Duration::from_millis(400)).unwrap();
    scene.cluster_at("edge", &MEMBERS[0].kubeconfig_for(proxy.address(), &MEMBERS[0].token(User::Hubtender)));
    let mut steps = vec![scene.marker("first", "1"); STEPS];
    steps.push(scene.marker("last", "1"));
    scene.put_source("slow", &steps.join("---\n"));
    scene.apply_once("addons", &["slow"]);
    scene.wait_marker(0, "first", "1");
    proxy
}

#[test]
fn deleting_a_set_ends_its_apply() {
    let scene = Scene::shared();
    let _proxy = start_slow_apply(&scene);
    scene.sets().delete("addons").unwrap();
    scene.sets().wait_gone("addons");
    scene.settle("edge");
    assert!(!scene.delivered(0).exists("last"));
    assert!(entry(&scene.bindings().get("edge").unwrap(), "addons", "slow").is_null());
}

#[test]
fn pausing_a_cluster_ends_an_apply_and_resuming_finishes_it() {
    let scene = Scene::shared();
    let proxy = start_slow_apply(&scene);
    let pause = |paused| scene.clusters().patch("edge", &json!({"spec": {"paused": paused}})).unwrap();
    pause(true);
    assert_eq!(entry(&scene.bindings().wait_present("edge"), "addons", "slow")["applied"], false);
    assert!(!scene.delivered(0).exists("last"));

    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    // Otherwise the apply could resume through the slow proxy.
    eventually("the old connection is closed", || proxy.open_connections(), |open| *open == 0);
    pause(false);
    scene.wait_applied("addons", 1);
    assert!(scene.delivered(0).exists("last"));
}

#[test]
fn a_change_that_is_cut_short_and_then_taken_back_is_undone() {
    let scene = Scene::own(&[]);
    let plane = &MEMBERS[0];
    let proxy = Proxy::start(plane.address(), Duration::from_millis(400)).unwrap();
    scene.cluster_at("edge", &plane.kubeconfig_for(proxy.address(), &plane.token(User::Hubtender)));
    scene.put_marker("settings", "good");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 1);

    scene.put_source("settings", &vec![scene.marker("settings", "bad"); STEPS].join("---\n"));
    scene.wait_marker(0, "settings", "bad");
    scene.service().kill();
    scene.put_marker("settings", "good");
    scene.service().restart().unwrap();
    scene.wait_marker(0, "settings", "good");
}

#[test]
fn a_cluster_that_goes_silent_in_mid_apply_is_named_and_served_when_it_is_back() {
    let scene = Scene::shared();
    let proxy = start_slow_apply(&scene);
    proxy.set_mode(Mode::Silent);
    scene.wait_false("addons", &["edge", "within"]);
    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    scene.wait_applied("addons", 1);
    assert!(scene.delivered(0).exists("last"));
}
