//! A Cluster API manager beside a hub, for benchmarks to compare with. It runs with its default settings.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::http::Client;
use crate::process::{Process, scratch_dir};
use crate::{ControlPlane, Port, Usage, User, crds, pki};

/// The kinds that it must find beside those of [`crds::install_all`], by the prefix of their group.
const OTHER_KINDS: [(&str, &str); 10] = [
    ("", "ClusterClass"),
    ("", "Machine"),
    ("", "MachineDeployment"),
    ("", "MachineDrainRule"),
    ("", "MachineHealthCheck"),
    ("", "MachinePool"),
    ("", "MachineSet"),
    ("ipam.", "IPAddress"),
    ("ipam.", "IPAddressClaim"),
    ("runtime.", "ExtensionConfig"),
];

/// The running manager, which is killed when dropped.
#[derive(Debug)]
pub struct Peer {
    process: Process,
    webhook_port: Port,
    _health_port: Port,
    client: Client,
}

impl Peer {
    /// Runs `binary` as [`User::Hubtender`] and waits until it is ready.
    ///
    /// No flag keeps its webhook off other interfaces, so it is started only where loopback is the only one.
    pub fn start(binary: &Path, hub: &ControlPlane) -> Result<Self> {
        ensure!(Self::is_isolated(), "the peer must run in a network namespace of its own");
        crds::install(hub.api(), &OTHER_KINDS.map(stand_in))?;
        let dir = scratch_dir("peer")?;
        let webhook_port = Port::reserve()?;
        let health_port = Port::reserve()?;
        let client = Client::trusting(&pki::write(&dir)?)?;
        let mut command = Command::new(binary);
        command.arg("--kubeconfig").arg(hub.kubeconfig_path(User::Hubtender)).arg("--webhook-cert-dir").arg(&dir);
        command.arg(format!("--webhook-port={}", webhook_port.address().port()));
        command.arg(format!("--health-addr={}", health_port.address())).arg("--diagnostics-address=0");
        let mut process = Process::spawn(&command, &dir.join("manager.log"))?;
        process.wait_until("ready", || {
            let answer = client.get(&format!("http://{}/readyz", health_port.address()))?;
            ensure!(answer.status() == 200, "/readyz: {}", answer.body());
            Ok(())
        })?;
        Ok(Self { process, webhook_port, _health_port: health_port, client })
    }

    /// Whether this process has no route that leads off the machine.
    pub fn is_isolated() -> bool {
        let has_only_loopback = |table| {
            let routes = std::fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default();
            routes.lines().all(|route| route.starts_with("Iface") || route.split_whitespace().any(|it| it == "lo"))
        };
        has_only_loopback("route") && has_only_loopback("ipv6_route")
    }

    /// The URL of its mutating webhook for sets, and a client that trusts it.
    pub fn webhook(&self) -> (String, Client) {
        let path = "/mutate-addons-cluster-x-k8s-io-v1beta2-clusterresourceset";
        (format!("https://{}{path}", self.webhook_port.address()), self.client.clone())
    }

    /// Its memory and CPU time.
    pub fn usage(&self) -> Result<Usage> {
        self.process.usage()
    }
}

fn stand_in((prefix, kind): (&str, &str)) -> Value {
    let group = format!("{prefix}cluster.x-k8s.io");
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "names": {"kind": kind, "plural": plural},
            "scope": if kind == "ExtensionConfig" { "Cluster" } else { "Namespaced" },
            "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}],
        },
    })
}
