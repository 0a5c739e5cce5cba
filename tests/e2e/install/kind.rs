//! The life of an installation on the clusters that tests/kind/run makes, with real pods and cert-manager.

use testbed::eventually;

use super::cluster::Cluster;
use super::lifecycle::{Installation, NAME, Nodes};
use super::text;
use crate::world::under_traffic;

struct Kubelet;

impl Nodes for Kubelet {
    fn roll_out(&self, hub: &Cluster, namespace: &str) {
        hub.kubectl(&["--namespace", namespace, "scale", "deployment", NAME, "--replicas=2"]);
        hub.kubectl(&["--namespace", namespace, "rollout", "status", "deployment", NAME, "--timeout=5m"]);
    }

    fn disturb(&self, hub: &Cluster, namespace: &str) {
        let secrets = hub.api.objects("v1", "Secret").within(namespace);
        let of_each_mode = ["serving-cert", "webhook-tls"].map(|suffix| format!("{NAME}-{suffix}"));
        let secret = of_each_mode.into_iter().find(|name| secrets.exists(name)).unwrap();
        under_traffic(&hub.api, || {
            // The replicas, or cert-manager, issue another certificate.
            let before = secrets.get(&secret).unwrap()["data"]["tls.crt"].take();
            secrets.delete(&secret).unwrap();
            secrets.wait(&secret, "is reissued", |now| {
                now["data"]["tls.crt"].is_string() && now["data"]["tls.crt"] != before
            });
            hub.kubectl(&["--namespace", namespace, "rollout", "restart", "deployment", NAME]);
            self.roll_out(hub, namespace);
        });
        let leases = hub.api.objects("coordination.k8s.io/v1", "Lease").within(namespace);
        let lease = leases.wait(NAME, "is held", |lease| lease["spec"]["holderIdentity"].is_string());
        let (leader, _) = text(&lease["spec"]["holderIdentity"]).rsplit_once('_').unwrap();
        hub.kubectl(&[
            "--namespace",
            namespace,
            "delete",
            "pod",
            leader,
            "--force",
            "--grace-period=0",
            "--ignore-not-found",
        ]);
    }

    fn stop_all(&self, hub: &Cluster, namespace: &str) {
        hub.kubectl(&["--namespace", namespace, "scale", "deployment", NAME, "--replicas=0"]);
        self.wait_stopped(hub, namespace);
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
    let installation = Installation { hub, member: member.api, member_kubeconfig, nodes: &Kubelet };
    installation.by_helm();
    installation.by_kubectl();
}
