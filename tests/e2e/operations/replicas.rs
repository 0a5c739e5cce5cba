//! One replica works at a time, and the others take over.

use std::fs;
use std::time::Duration;

use serde_json::json;
use testbed::{Mode, Proxy, User};

use super::installed::{Installed, MUTATING, VALIDATING, wait_leading, wait_log};
use crate::world::{FINALIZER, MANAGED, assert_mentions};

#[test]
fn a_rolling_upgrade_fails_no_request() {
    let installed = Installed::start();
    // Only a release can end so long a term within the test.
    let flags = ["--shutdown-delay=2s", "--lease-duration=1h"];
    let old = installed.replica(&flags);
    wait_leading(&old, true);
    let generation = || installed.configurations(VALIDATING).get("hubtender").unwrap()["metadata"]["generation"].take();
    let mut new = None;
    installed.under_traffic(|| {
        // Fewer controllers stand for a version with other entries.
        let before = generation();
        let next = installed.replica(&[&flags[..], &["--controllers=resource-sets"]].concat());
        next.wait_ready().unwrap();
        wait_leading(&next, false);
        assert_eq!(generation(), before);
        old.signal("TERM").unwrap();
        wait_leading(&next, true);
        assert!(old.wait_exit().success());
        // It must outlive the traffic.
        new = Some(next);
    });
}

#[test]
fn with_every_replica_dead_the_hub_stays_writable() {
    let installed = Installed::start();
    let replica = installed.replica(&[]);
    let api = installed.hub.api();
    let capi = installed.capi;
    capi.wait_for_admission(api);
    let sets = capi.sets(api, "default");
    let set = |name| capi.set("default", name, &json!({"a": "b"}), &["a"]);
    assert_eq!(api.create(&set("held")).unwrap()["metadata"]["finalizers"], json!([FINALIZER]));
    replica.kill();
    assert_mentions(&api.create(&set("new")).unwrap_err().message, &["failed calling webhook"]);
    sets.patch("held", &json!({"metadata": {"labels": {"team": "a", MANAGED: "true"}}})).unwrap();
    sets.delete("held").unwrap();
    sets.patch("held", &json!({"metadata": {"finalizers": null}})).unwrap();
    assert!(!sets.exists("held"));
}

#[test]
fn a_leader_that_is_cut_off_stops_before_the_next_starts_and_a_killed_one_is_replaced() {
    let installed = Installed::start();
    let hub = &installed.hub;
    let kubeconfig = testbed::scratch_dir("replica").unwrap().join("kubeconfig");
    let network = Proxy::start(hub.address(), Duration::ZERO).unwrap();
    fs::write(&kubeconfig, hub.kubeconfig_for(network.address(), &hub.confined_token()).to_string()).unwrap();
    let first = installed.replica(&["--lease-duration=9s", "--kubeconfig", kubeconfig.to_str().unwrap()]);
    first.wait_controller("resource-sets", true);
    let second = installed.replica(&["--lease-duration=6s"]);
    second.wait_ready().unwrap();

    network.set_mode(Mode::Silent);
    wait_leading(&second, true);
    assert_eq!(first.metric("hubtender_leader"), Some(0.0));
    assert_eq!(first.metric("hubtender_controller_running{controller=\"resource-sets\"}"), Some(0.0));
    assert_eq!(first.get("/readyz").unwrap().status(), 200);
    wait_log(&first, "could not be renewed");

    network.set_mode(Mode::Forward);
    second.kill();
    first.wait_controller("resource-sets", true);
}

#[test]
fn a_filtered_installation_has_its_own_lease_and_never_creates_a_configuration() {
    let installed = Installed::start();
    // With every right, so that it is not RBAC that stops the create.
    let admin = format!("--kubeconfig={}", installed.hub.kubeconfig_path(User::Admin).display());
    let whole = installed.replica(&[]);
    let filtered = installed.replica(&["--watch-filter=blue", &admin]);
    wait_leading(&whole, true);
    filtered.wait_controller("resource-sets", true);
    wait_log(&filtered, "does not exist; apply hubtender's manifests");
    assert_eq!(installed.own("coordination.k8s.io/v1", "Lease").list().unwrap().len(), 2);
    assert_eq!(installed.configurations(MUTATING).list().unwrap().len(), 2);
    assert_eq!(filtered.metric("hubtender_controller_running{controller=\"addon-labels\"}"), None);
}
