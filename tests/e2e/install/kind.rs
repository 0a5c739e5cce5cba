//! The life of an installation on the clusters that tests/kind/run makes, with real pods and cert-manager.

use testbed::eventually;

use super::cluster::Cluster;
use super::lifecycle::{NAME, Nodes, Site};

struct Kubelet;

impl Nodes for Kubelet {
    fn roll_out(&self, hub: &Cluster, namespace: &str) {
        hub.kubectl(&["--namespace", namespace, "rollout", "status", "deployment", NAME, "--timeout=5m"]);
    }

    fn uninstall(&self, hub: &Cluster, namespace: &str) {
        hub.helm(namespace, &["uninstall", NAME]);
    }

    fn wait_stopped(&self, hub: &Cluster, namespace: &str) {
        let pods = hub.api.objects("v1", "Pod").within(namespace);
        eventually(
            "the pods are gone",
            || pods.list_labelled("app.kubernetes.io/component=server").unwrap(),
            Vec::is_empty,
        );
    }
}

#[test]
#[ignore = "needs the clusters that `make test-kind` creates"]
fn every_way_to_install_works_with_real_pods() {
    let variable = |name| std::env::var(name).expect(name);
    let [hub, member] = ["KIND_HUB", "KIND_MEMBER"].map(|name| Cluster::connect(variable(name).into()));
    let member_kubeconfig = member.kubeconfig_at(&variable("KIND_MEMBER_SERVER"));
    let site = Site { hub, member: member.api, member_kubeconfig, nodes: &Kubelet };
    site.by_helm();
    site.by_kubectl();
}
