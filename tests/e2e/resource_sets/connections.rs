//! Reaching clusters: one kept connection each, and a bad one hurts only itself.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{ControlPlane, Mode, Proxy, User, eventually, in_parallel};

use crate::world::{Ban, MEMBERS, Scene};

/// A proxy in front of the first member, and a kubeconfig that goes through it.
fn behind_proxy(mode: Mode) -> (Proxy, Value) {
    let proxy = Proxy::start(MEMBERS[0].address(), Duration::from_millis(10)).unwrap();
    proxy.set_mode(mode);
    let kubeconfig = MEMBERS[0].kubeconfig_for(proxy.address(), &MEMBERS[0].token(User::Hubtender));
    (proxy, kubeconfig)
}

#[test]
fn one_connection_serves_every_set_until_the_kubeconfig_changes() {
    let scene = Scene::shared();
    let ((old, old_kubeconfig), (new, new_kubeconfig)) = (behind_proxy(Mode::Forward), behind_proxy(Mode::Forward));
    scene.cluster_at("edge", &old_kubeconfig);
    let many: Vec<_> = (0..20).map(|index| scene.marker(&format!("map-{index}"), "1")).collect();
    scene.put_source("many", &many.join("---\n"));
    scene.reconcile("addons", &["many"]);
    scene.wait_applied("addons", 1);
    scene.settle("edge");
    assert_eq!(old.connections(), 1);

    scene.put_kubeconfig("edge", &new_kubeconfig);
    old.set_mode(Mode::Refuse);
    scene.settle("edge");
    assert_eq!(new.connections(), 1);
}

#[test]
fn a_cluster_that_comes_up_late_is_served_soon_after() {
    let scene = Scene::shared();
    let (proxy, kubeconfig) = behind_proxy(Mode::Refuse);
    scene.cluster_at("edge", &kubeconfig);
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_reason("addons", "RemoteClusterClientFailed", &["Applied to 0 of 1", "edge"]);
    // By now a backoff with no low cap would be far past the bound below.
    eventually("it has failed many times", || proxy.connections(), |attempts| *attempts >= 9);

    proxy.set_mode(Mode::Forward);
    let up = Instant::now();
    scene.wait_marker(0, "settings", "1");
    // The promise is 10 s; the rest is room for a loaded machine.
    assert!(up.elapsed() < Duration::from_secs(20), "{:?}", up.elapsed());
    scene.wait_applied("addons", 1);
}

#[test]
fn silent_clusters_time_out_together_and_do_not_hold_up_a_healthy_one() {
    let scene = Scene::shared();
    let (_proxy, kubeconfig) = behind_proxy(Mode::Silent);
    // One after another, their timeouts would outlast the waits below.
    in_parallel(0..12, |index| scene.cluster_at(&format!("a-silent-{index}"), &kubeconfig));
    scene.cluster("z-healthy", 1);
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_marker(1, "settings", "1");
    scene.wait_reason("addons", "RemoteClusterClientFailed", &["Applied to 1 of 13 clusters", "a-silent-0", "within"]);
    scene.put_marker("settings", "2");
    scene.wait_marker(1, "settings", "2");
    scene.sets().delete("addons").unwrap();
    scene.sets().wait_gone("addons");
}

#[test]
fn a_kept_connection_that_breaks_is_replaced() {
    let scene = Scene::shared();
    let (proxy, kubeconfig) = behind_proxy(Mode::Forward);
    scene.cluster_at("edge", &kubeconfig);
    scene.put_marker("settings", "1");
    scene.reconcile("addons", &["settings"]);
    scene.wait_applied("addons", 1);
    proxy.set_mode(Mode::Refuse);
    scene.put_marker("settings", "2");
    scene.wait_reason("addons", "RemoteClusterClientFailed", &["edge"]);
    proxy.set_mode(Mode::Forward);
    scene.wait_marker(0, "settings", "2");
}

#[test]
fn bad_credentials_are_reported_with_the_servers_reason() {
    let scene = Scene::shared();
    scene.cluster_at("stranger", &MEMBERS[0].kubeconfig_for(MEMBERS[0].address(), "not-a-token"));
    scene.cluster_at("powerless", &MEMBERS[0].kubeconfig(User::Unprivileged));
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["Applied to 0 of 2", "stranger", "Unauthorized", "powerless", "forbidden"]);
}

#[test]
fn a_kubeconfig_that_is_more_than_data_is_refused_with_the_field() {
    let scene = Scene::shared();
    let (proxy, honest) = behind_proxy(Mode::Forward);
    let dir = testbed::scratch_dir("kubeconfig").unwrap();
    let ran = dir.join("ran");
    let file = dir.join("file");
    let plain = format!("http://{}", proxy.address());
    std::fs::write(&file, MEMBERS[0].token(User::Hubtender)).unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [ran]});
    let provider = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": ran}});
    let cases = [
        ("user", "exec", exec, "exec"),
        ("user", "auth-provider", provider, "auth-provider"),
        ("user", "tokenFile", json!(file), "tokenFile"),
        ("user", "client-certificate", json!(file), "client-certificate"),
        ("user", "client-key", json!(file), "client-key"),
        ("cluster", "certificate-authority", json!(file), "certificate-authority"),
        ("cluster", "proxy-url", json!(plain), "proxy-url"),
        ("cluster", "server", json!(plain), "https"),
    ];
    scene.put_marker("settings", "1");
    scene.bare_cluster("edge");
    scene.apply_once("addons", &["settings"]);
    for (section, field, value, reason) in cases {
        let mut kubeconfig = honest.clone();
        kubeconfig[format!("{section}s")][0][section][field] = value;
        scene.put_kubeconfig("edge", &kubeconfig);
        scene.wait_reason("addons", "RemoteClusterClientFailed", &["edge", reason]);
    }
    assert_eq!(proxy.connections(), 0);
    assert!(!ran.exists());
}

#[test]
fn nothing_is_applied_until_the_kubernetes_service_exists() {
    let scene = Scene::shared();
    let member = ControlPlane::start("young").unwrap();
    member.api().create_namespace(&scene.ns).unwrap();
    let metadata = json!({"name": "a", "namespace": "default"});
    let spec = json!({"ports": [{"port": 1}]});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
    // The API server would make its Service again at once.
    let ban = Ban::start(member.api(), ("default", "services"), &["CREATE"], |api| api.create(&service));
    member.api().objects("v1", "Service").within("default").delete("kubernetes").unwrap();

    scene.cluster_at("edge", &member.kubeconfig(User::Hubtender));
    scene.put_marker("settings", "1");
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["edge", "Service", "kubernetes"]);
    assert_eq!(member.audit().writes(User::Hubtender, &scene.ns), []);
    ban.lift();
    scene.wait_applied("addons", 1);
}
