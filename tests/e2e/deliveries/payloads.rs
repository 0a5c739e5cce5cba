//! Templates, packed sources, dependencies and admission of Deliveries.

use super::*;
use crate::world::assert_denied;

fn templated(kind: &str) -> Value {
    json!({"sources": [{"kind": kind, "name": "app", "template": true}]})
}

#[test]
fn values_follow_the_member_and_its_cluster_and_a_fault_applies_nothing() {
    let fleet = Fleet(Scene::shared());
    fleet.cluster("edge", 0);
    let value = "${member.metadata.name}/${cluster.metadata.labels.name}/${member.metadata.labels.zone}";
    fleet.deliver("app", &[map("plain", "1"), map("a", value)], templated("ConfigMap"));
    fleet.wait_detail(
        "edge",
        "app",
        "TemplateFailed",
        &["ConfigMap app", "ConfigMap a:", "${member.metadata.labels.zone}"],
    );
    assert!(!fleet.delivered(0).exists("plain"));
    fleet.label("edge", json!({"zone": "eu"}));
    fleet.wait_marker(0, "a", "edge/edge/eu");
    fleet.clusters().patch("edge", &json!({"metadata": {"labels": {"name": "new"}}})).unwrap();
    fleet.wait_marker(0, "a", "edge/new/eu");
}

#[test]
fn a_secrets_expression_is_never_quoted() {
    let fleet = Fleet::new();
    fleet.hub().create(&fleet.secret("app", &map("a", "${member.planted_in_a_delivery}").to_string())).unwrap();
    fleet.hub().create(&fleet.delivery("app", &templated("Secret"))).unwrap();
    let detail = fleet.wait_detail("edge", "app", "TemplateFailed", &["Secret app", "data.value"]);
    let delivery = fleet.wait_state("app", "TemplateFailed", &[]);
    assert!(!format!("{detail}{delivery}{}", fleet.service().log()).contains("planted_in_a_delivery"));
}

#[test]
fn a_packed_secret_brings_a_crd_and_its_objects() {
    use std::io::Write;

    use base64::prelude::{BASE64_STANDARD, Engine};
    let fleet = Fleet::new();
    let group = format!("{}.example.org", fleet.ns);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                 "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
    });
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "one"}});
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(json!([widget, crd]).to_string().as_bytes()).unwrap();
    let mut secret = fleet.secret("app", "");
    secret["stringData"].take();
    secret["data"] = json!({"all.json.gz": BASE64_STANDARD.encode(packer.finish().unwrap())});
    fleet.hub().create(&secret).unwrap();
    fleet.hub().create(&fleet.delivery("app", &templated("Secret"))).unwrap();
    fleet.wait_delivered("app", "");
    let widgets = fleet.in_member(0, &format!("{group}/v1"), "Widget");
    widgets.delete("one").unwrap();
    widgets.wait_present("one");
    widgets.patch("one", &json!({"status": {"conditions": [{"type": "Stalled", "status": "True"}]}})).unwrap();
    fleet.wait_state("app", "Unhealthy", &["Widget", "Stalled"]);
}

#[test]
fn a_dependent_waits_for_health_which_has_a_timeout() {
    let fleet = Fleet::new();
    fleet.deliver("base", &[deployment("web", "web")], json!({"health": {"timeout": "1s"}}));
    fleet.deliver("app", &maps("a"), json!({"dependsOn": ["base"]}));
    fleet.wait_state("base", "HealthTimeout", &["within 1s", "/web"]);
    fleet.wait_detail("edge", "app", "Dependency", &["Delivery base"]);
    assert!(!fleet.delivered(0).exists("a"));
    fleet.make_available("web");
    let mut kubectl = fleet.world.hub.kubectl().unwrap();
    kubectl.args(["wait", "--for=condition=Ready", "delivery/app", "--timeout=90s", "-n", &fleet.ns]);
    assert!(kubectl.output().unwrap().status.success() && fleet.delivered(0).exists("a"));
}

#[test]
fn admission_adds_the_finalizer_and_warns_of_what_is_missing() {
    let fleet = Fleet(Scene::shared());
    let first = fleet.delivery("first", &json!({"dependsOn": ["app"]}));
    assert_eq!(
        fleet.hub().dry_run().create(&first).unwrap()["metadata"]["finalizers"],
        json!(["hubtender.dev/delivery"])
    );
    let warnings = fleet.hub().warnings_of(|hub| hub.create(&first)).unwrap().join("\n");
    assert_mentions(&warnings, &["ConfigMap first: it does not exist", "Delivery app does not", "no Member"]);
}

#[test]
fn a_denial_names_every_fault() {
    let fleet = Fleet(Scene::shared());
    fleet.hub().create(&fleet.delivery("first", &json!({"dependsOn": ["app"]}))).unwrap();
    fleet.put("app", &[map("a", "${nobody.name}")]);
    fleet.put_source("broken", "a: [");
    fleet.put_kubeconfig("edge", &json!({}));
    let sources = [("ConfigMap", "app"), ("ConfigMap", "broken"), ("Secret", "edge-kubeconfig")];
    let faulty = json!({
        "memberSelector": {"matchLabels": null},
        "dependsOn": ["first"],
        "sources": sources.map(|(kind, name)| json!({"kind": kind, "name": name, "template": true})),
    });
    let causes = ["spec.memberSelector", "${nobody.name}", "broken: key", "needs type", "app -> first -> app"];
    assert_denied(fleet.hub().create(&fleet.delivery("app", &faulty)), &causes);
}

#[test]
fn a_change_of_a_clusters_spec_alone_reaches_the_delivery_that_reads_it() {
    let fleet = Fleet(Scene::shared());
    fleet.cluster("edge", 0);
    let set_host = |host: &str| {
        fleet
            .clusters()
            .patch("edge", &json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": 6443}}}))
            .unwrap();
    };
    set_host("first");
    fleet.deliver("app", &[map("a", "${cluster.spec.controlPlaneEndpoint.host}")], templated("ConfigMap"));
    fleet.wait_delivered("app", "");
    set_host("second");
    fleet.wait_marker(0, "a", "second");
}
