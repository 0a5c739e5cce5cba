//! What the running service shows: its metrics, its webhooks, and the keys that it stores on objects.

use serde_json::{Value, json};
use testbed::pins::{Facts, wait_kept};
use testbed::{Api, Service, User};

use super::fleet::{OURS, delivery, fleet};
use super::values::{entries, items, plain};
use crate::world::{HUBTENDER, MEMBERS, Scene, assert_denied};

const HOME: &str = "hubtender-system";

/// The labels whose values are pinned, by sample name. The values of others depend on what the service has met.
const FIXED_LABELS: [(&str, &str); 9] = [
    ("hubtender_admission_duration_seconds_bucket", "le"),
    ("hubtender_admission_requests_total", "result"),
    ("hubtender_api_requests_total", "cluster"),
    ("hubtender_controller_running", "controller"),
    ("hubtender_delivery_objects_total", "action"),
    ("hubtender_member_connections", "state"),
    ("hubtender_pass_duration_seconds_bucket", "le"),
    ("hubtender_passes_total", "result"),
    ("hubtender_queue_depth", "runner"),
];

/// The type of each metric that `service` exposes, and the labels of its samples.
pub fn metrics(service: &Service) -> Facts {
    let text = service.get("/metrics").map(|answer| answer.into_body()).unwrap_or_default();
    let mut facts = Facts::new();
    for line in text.lines() {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            facts.insert(format!("{family} is a {kind}"));
        }
        let Some((sample, rest)) = line.split_once('{').filter(|_| !line.starts_with('#')) else { continue };
        let labels = rest.rsplit_once("\"}").expect(line).0.split("\",").filter_map(|pair| pair.split_once("=\""));
        for (label, value) in labels {
            facts.insert(format!("{sample} has {label}"));
            if FIXED_LABELS.contains(&(sample, label)) {
                facts.insert(format!("{sample} has {label}={value}"));
            }
        }
    }
    facts
}

fn webhook_url(scene: &Scene, path: &str) -> String {
    format!("https://{}{path}", scene.service().webhook_address())
}

/// The entries of all the hub's webhook configurations.
pub fn webhook_entries(hub: &Api) -> Vec<Value> {
    let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    let configurations = kinds.map(|kind| hub.objects("admissionregistration.k8s.io/v1", kind).list().unwrap());
    configurations.iter().flatten().flat_map(|configuration| items(&configuration["webhooks"])).cloned().collect()
}

#[test]
fn metrics_stay() {
    let scene = fleet();
    let no_selector = json!({"spec": {"memberSelector": {"matchLabels": null}}});
    assert_denied(scene.hub().create(&delivery(scene, "denied", &no_selector)), &["spec.memberSelector"]);
    let client = Service::webhook_client(scene.hub(), HOME).unwrap();
    assert_eq!(client.post(&webhook_url(scene, "/validate/delivery"), "no review").unwrap().status(), 400);
    // Only a service whose watches are forbidden counts failed watches.
    let kubeconfig = scene.world.hub.kubeconfig_path(User::Unprivileged);
    let refused = Service::spawn(HUBTENDER, &scene.world.hub, &["--kubeconfig", kubeconfig.to_str().unwrap()]).unwrap();
    wait_kept("metrics", || {
        let mut facts = &metrics(scene.service()) | &metrics(&refused);
        // The test of a cleanup causes and pins these.
        facts.retain(|fact| !fact.starts_with("hubtender_cleanup_"));
        facts
    });
}

#[test]
fn webhooks_and_probes_keep_their_routes() {
    let scene = fleet();
    let client = Service::webhook_client(scene.hub(), HOME).unwrap();
    // The route for children has an entry only while some ChildSync keeps its children on the hub.
    let spec = json!({
        "parent": {"apiVersion": "v1", "kind": "Secret", "namespace": scene.ns, "selector": {"matchLabels": {"a": "b"}}},
        "child": {"template": {"apiVersion": "v1", "kind": "ServiceAccount"}},
    });
    let on_hub = format!("hub-{}", scene.ns);
    let sync = json!({"apiVersion": OURS, "kind": "ChildSync", "metadata": {"name": on_hub}, "spec": spec});
    scene.hub().create(&sync).unwrap();
    wait_kept("routes", || {
        let mut facts = Facts::new();
        for entry in webhook_entries(scene.hub()) {
            let url = plain(&entry["clientConfig"]["url"]);
            let Some(path) = url.strip_prefix(&webhook_url(scene, "")) else { continue };
            // A ChildSync's entries have its name in front.
            let name = plain(&entry["name"]).replace(&on_hub, "<sync>");
            if name.starts_with("<sync>") || !name.contains(".childsync-") {
                // A route that is served refuses the method, and any other is not found.
                assert_eq!(client.get(&url).unwrap().status(), 405, "{name} calls {path}, which is not served");
                facts.insert(format!("{path} serves {name}, failurePolicy {}", plain(&entry["failurePolicy"])));
            }
        }
        for path in ["/healthz", "/metrics", "/readyz"] {
            facts.insert(format!("{path} answers {}", scene.service().get(path).unwrap().status().as_u16()));
        }
        facts
    });
}

/// Adds the labels, annotations, finalizers and field managers that are hubtender's. For a Secret, adds its shape.
fn add_stored_keys(facts: &mut Facts, role: &str, object: &Value) {
    let metadata = &object["metadata"];
    let keys = |field: &str| entries(&metadata[field]).map(|(key, _)| key.clone()).collect::<Vec<_>>();
    let finalizers = items(&metadata["finalizers"]).map(plain).collect();
    let managers = items(&metadata["managedFields"]).map(|entry| plain(&entry["manager"])).collect();
    let found = [
        ("label", keys("labels")),
        ("annotation", keys("annotations")),
        ("finalizer", finalizers),
        ("field manager", managers),
    ];
    for (what, names) in found {
        let ours = names.iter().filter(|name| name.contains("hubtender") || name.contains("cluster.x-k8s.io"));
        facts.extend(ours.map(|name| format!("{role} has {what} {name}")));
    }
    if object["kind"] == "Secret" {
        facts.insert(format!("{role} has type {}", plain(&object["type"])));
        facts.extend(entries(&object["data"]).map(|(key, _)| format!("{role} has data {key}")));
    }
}

#[test]
fn stored_keys_stay() {
    let scene = fleet();
    let ns = &scene.ns;
    let revision = plain(&scene.on_hub(OURS, "Delivery").get("ready").unwrap()["status"]["revision"]);
    let member_secrets = MEMBERS[0].api().objects("v1", "Secret").within("kube-system");
    let objects = [
        ("Binding", scene.bindings(), "edge".into()),
        ("ChildSync", scene.hub().objects(OURS, "ChildSync"), ns.clone()),
        ("ClusterResourceSet", scene.sets(), "base".into()),
        ("Delivery", scene.on_hub(OURS, "Delivery"), "ready".into()),
        ("Member", scene.on_hub(OURS, "Member"), "edge".into()),
        ("certificate", scene.hub().objects("v1", "Secret").within(HOME), "hubtender-webhook-tls".into()),
        ("child", scene.delivered(0), "child".into()),
        ("delivered object", scene.delivered(0), "changed".into()),
        ("inventory", member_secrets, format!("hubtender.hub.{ns}.ready")),
        ("object of a set", scene.delivered(0), "base".into()),
        ("parent", scene.sources(), "parent".into()),
        ("revision", scene.on_hub("v1", "Secret"), format!("hubtender.ready.{revision}.0")),
    ];
    wait_kept("stored-keys", || {
        let mut facts = Facts::new();
        for (role, kind, name) in &objects {
            add_stored_keys(&mut facts, role, &kind.get(name).unwrap_or_else(|error| panic!("the {role}: {error}")));
        }
        facts.iter().map(|fact| fact.replace(ns, "<sync>")).collect()
    });
}
