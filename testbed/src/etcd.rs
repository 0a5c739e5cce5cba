//! The one etcd that all of this process's API servers share, each under its own prefix.

use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};

use crate::process::{Process, scratch_dir};
use crate::{Port, binaries, http};

struct Etcd {
    url: String,
    _process: Process,
    _ports: [Port; 2],
}

/// The client URL, starting etcd on first use.
pub(crate) fn url() -> Result<&'static str> {
    static ETCD: LazyLock<Result<Etcd>> = LazyLock::new(start);
    ETCD.as_ref().map(|etcd| etcd.url.as_str()).map_err(|error| anyhow!("{error:#}"))
}

fn start() -> Result<Etcd> {
    let dir = scratch_dir("etcd")?;
    let ports = [Port::reserve()?, Port::reserve()?];
    let [url, peer] = ports.each_ref().map(|port| format!("http://{}", port.address()));
    let mut command = Command::new(binaries::path("etcd")?);
    command.arg("--data-dir").arg(dir.join("data")).arg("--unsafe-no-fsync");
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.args(["--initial-cluster", &format!("default={peer}")]);
    // Nothing compacts it, and the largest fleets of the benchmarks write more than the default 2 GiB.
    command.arg(format!("--quota-backend-bytes={}", 8_u64 << 30));
    // Its heap is small, so the default collects garbage far more often than it needs to.
    command.env("GOGC", "400");
    let mut process = Process::spawn(&command, &dir.join("etcd.log"))?;
    let client = http::Client::trusting("")?;
    process.wait_until("healthy", || {
        let health = client.get(&format!("{url}/health"))?;
        ensure!(health.status() == 200, "{}", health.body());
        Ok(())
    })?;
    Ok(Etcd { url, _process: process, _ports: ports })
}
