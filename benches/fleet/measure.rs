//! What one piece of work costs the service.

use std::time::Instant;

use anyhow::Result;
use testbed::{ControlPlane, Service, User};

/// Peak memory is the process's since it started; the rest covers only the work.
pub struct Measurement {
    pub seconds: f64,
    pub peak_rss_mib: f64,
    pub cpu_seconds: f64,
    pub hub_requests: usize,
    pub member_requests: usize,
    /// What a bare client needs for the same writes, where the workload times one.
    pub bare_seconds: Option<f64>,
}

/// Runs `work`, which returns once the service has finished.
pub fn measure(
    service: &Service,
    hub: &ControlPlane,
    members: &[ControlPlane],
    work: impl FnOnce() -> Result<()>,
) -> Result<Measurement> {
    let served = |plane: &ControlPlane| plane.audit().requests(User::Hubtender).len();
    let requests = || (served(hub), members.iter().map(served).sum::<usize>());
    let (requests_before, before, start) = (requests(), service.usage()?, Instant::now());
    work()?;
    let (seconds, after, requests_after) = (start.elapsed().as_secs_f64(), service.usage()?, requests());
    Ok(Measurement {
        seconds,
        peak_rss_mib: after.peak_rss_mib,
        cpu_seconds: after.cpu_seconds - before.cpu_seconds,
        hub_requests: requests_after.0 - requests_before.0,
        member_requests: requests_after.1 - requests_before.1,
        bare_seconds: None,
    })
}
