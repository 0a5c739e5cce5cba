//! The process that a workload measures: hubtender, and with `BENCH_PEER` also a Cluster API manager (the peer).

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::capi::Capi;
use testbed::http::Client;
use testbed::{ControlPlane, Peer, Service, Usage, binaries};

use crate::HUBTENDER;
use crate::figure::Figure;

pub enum Process {
    Hubtender(Service),
    Peer(Peer),
}

/// Starts the process to measure against a hub.
pub type Start<'a> = &'a dyn Fn(&ControlPlane) -> Result<Process>;

impl Process {
    pub fn usage(&self) -> Result<Usage> {
        match self {
            Self::Hubtender(service) => service.usage(),
            Self::Peer(peer) => peer.usage(),
        }
    }

    /// The URL of its mutating webhook for sets, and a client that trusts it.
    pub fn webhook(&self, hub: &ControlPlane) -> Result<(String, Client)> {
        Ok(match self {
            Self::Hubtender(service) => (
                format!("https://{}/mutate/clusterresourceset", service.webhook_address()),
                Service::webhook_client(hub.api(), "hubtender-system")?,
            ),
            Self::Peer(peer) => peer.webhook(),
        })
    }
}

/// Runs `workload` on the service, and then on the peer if there is one.
pub fn compare(workload: impl Fn(Start) -> Result<Vec<Figure>>) -> Result<Vec<Figure>> {
    let mut figures = workload(&|hub| {
        let service = Service::start(HUBTENDER, hub, &[])?;
        service.wait_controller("resource-sets", true);
        Capi::from_env().wait_for_admission(hub.api());
        Ok(Process::Hubtender(service))
    })?;
    if let Some(binary) = peer() {
        let peers = workload(&|hub| Peer::start(&binary, hub).map(Process::Peer))?;
        figures.iter_mut().zip(peers).for_each(|(ours, peers)| ours.peer = Some(peers.value));
    }
    Ok(figures)
}

fn peer() -> Option<PathBuf> {
    std::env::var_os("BENCH_PEER").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// With a peer, restarts the benchmark in a network namespace that has only loopback, because the peer's webhook
/// listens on every interface.
pub fn isolate() -> Result<()> {
    let Some(binary) = peer() else { return Ok(()) };
    ensure!(binary.is_file(), "PEER is {}, which is no file", binary.display());
    if Peer::is_isolated() {
        return Ok(());
    }
    // Download the binaries now, because the new namespace has no network.
    ["etcd", "kube-apiserver"].into_iter().try_for_each(|program| binaries::path(program).map(drop))?;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "bench"]);
    Err(command.arg(std::env::current_exe()?).args(std::env::args_os().skip(1)).exec()).context("running unshare")
}
