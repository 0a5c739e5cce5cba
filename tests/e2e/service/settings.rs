//! What the flags do, and what a running service shows of itself.

use std::process::Command;

use serde_json::Value;
use testbed::capi::Capi;
use testbed::{Port, Service};

use crate::world::{HUBTENDER, Scene, World, assert_mentions, full_hub};

#[test]
fn probes_and_metrics_answer() {
    let scene = Scene::shared();
    scene.cluster("edge", 0);
    scene.settle("edge");
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 200), ("/other", 404)] {
        assert_eq!(scene.service().get(path).unwrap().status(), status, "{path}");
    }
    scene.service().wait_controller("resource-sets", true);
    let metrics = scene.service().get("/metrics").unwrap().into_body();
    assert!(!metrics.contains(&scene.ns), "a label holds an object's name:\n{metrics}");
}

#[test]
fn every_webhook_entry_points_at_us_with_our_ca() {
    let world = World::shared();
    let secrets = world.hub.api().objects("v1", "Secret").within("hubtender-system");
    let data = secrets.get("hubtender-webhook-tls").unwrap()["data"].take();
    assert!(["ca.crt", "tls.crt", "tls.key"].iter().all(|key| data[key].is_string()));
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let configuration = world.hub.api().objects("admissionregistration.k8s.io/v1", kind).get("hubtender").unwrap();
        for entry in configuration["webhooks"].as_array().unwrap() {
            let url = entry["clientConfig"]["url"].as_str().unwrap();
            assert!(url.starts_with(&format!("https://{}/", world.service.webhook_address())), "{url}");
            assert_eq!(entry["clientConfig"]["caBundle"], data["ca.crt"], "{url}");
            assert_eq!(entry["sideEffects"], "None", "{url}");
            assert!(kind.starts_with("Validating") || entry["failurePolicy"] == "Ignore", "{url} fails closed");
        }
    }
}

#[test]
fn a_bad_flag_is_refused_with_the_choices() {
    for (flag, choice) in
        [("--controllers", "resource-sets"), ("--cluster-resource-sets", "opt-in"), ("--log-format", "json")]
    {
        // Were the flag accepted, the missing kubeconfig would still keep the service from any cluster.
        let kubeconfig = testbed::scratch_dir("flags").unwrap().join("none");
        let output =
            Command::new(HUBTENDER).args(["run", flag, "nonsense", "--kubeconfig"]).arg(kubeconfig).output().unwrap();
        assert!(!output.status.success());
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[flag, "nonsense", choice]);
    }
}

#[test]
fn a_port_that_is_taken_is_a_clear_failure() {
    let scene = Scene::own(&[]);
    let port = Port::reserve().unwrap();
    let _taken = std::net::TcpListener::bind(port.address()).unwrap();
    let address = port.address().to_string();
    let second = Service::spawn(HUBTENDER, &scene.world.hub, &["--webhook-bind", &address]).unwrap();
    assert!(!second.wait_exit().success());
    assert_mentions(&second.log(), &[&address, "in use"]);
}

#[test]
fn variables_set_the_namespace_and_json_logs_at_one_level() {
    let capi = Capi::from_env();
    let args = ["HUBTENDER_NAMESPACE=elsewhere", "HUBTENDER_LOG_FORMAT=json", "--log-level", "warn"];
    let scene = Scene::within(World::as_admin(full_hub(), capi, &args));
    capi.wait_for_admission(scene.hub());
    assert!(scene.hub().objects("v1", "Secret").within("elsewhere").exists("hubtender-webhook-tls"));
    assert!(!scene.hub().objects("v1", "Namespace").exists("hubtender-system"));
    scene.cluster("edge", 0);
    scene.put_source("settings", &scene.marker("NOT_A_NAME", "1"));
    scene.apply_once("addons", &["settings"]);
    scene.wait_false("addons", &["NOT_A_NAME"]);
    assert!(scene.service().terminate().success());

    let log = scene.service().log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["level"] == "WARN" && line["cluster"] == "edge"), "{log}");
    assert!(lines.iter().all(|line| line["level"] != "INFO"), "{log}");
}
