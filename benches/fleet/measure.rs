//! Waits for a piece of work to finish, and measures its time, memory, CPU and requests.

use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use testbed::{ControlPlane, Usage, User, crds, in_parallel};

use crate::HUBTENDER;
use crate::figure::Figure;

/// As many calls as the service makes to one cluster at once.
const CONCURRENCY: usize = 16;
const WAIT_TIMEOUT: Duration = Duration::from_mins(30);
/// The testbed's own waits poll only four times a second, which would add to the measured time.
const POLL: Duration = Duration::from_millis(50);
/// Longer than any delay by which the service batches its writes.
const QUIET: Duration = Duration::from_secs(3);

pub struct Cost {
    pub seconds: f64,
    peak_rss_mib: f64,
    pub cpu_seconds: f64,
    hub_requests: usize,
}

impl Cost {
    pub fn time(&self) -> Figure {
        Figure::new("time", self.seconds, "s")
    }

    /// The process's peak memory since it started.
    pub fn memory(&self) -> Figure {
        Figure::new("peak memory", self.peak_rss_mib, "MiB")
    }

    pub fn cpu(&self) -> Figure {
        Figure::new("CPU", self.cpu_seconds, "s")
    }

    pub fn hub_requests(&self) -> Figure {
        Figure::count("hub requests", self.hub_requests)
    }
}

/// Times `work`, which returns once the process has finished. The other costs count until the hub is quiet again.
pub fn measure(
    usage: impl Fn() -> Result<Usage>,
    hub: &ControlPlane,
    work: impl FnOnce() -> Result<()>,
) -> Result<Cost> {
    let requests = || hub.audit().count(User::Hubtender, |_| true);
    let requests_before = requests();
    let before = usage()?;
    let start = Instant::now();
    work()?;
    let seconds = start.elapsed().as_secs_f64();
    wait_until_quiet(hub)?;
    let after = usage()?;
    Ok(Cost {
        seconds,
        peak_rss_mib: after.peak_rss_mib,
        cpu_seconds: after.cpu_seconds - before.cpu_seconds,
        hub_requests: requests() - requests_before,
    })
}

pub fn wait(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        ensure!(start.elapsed() < WAIT_TIMEOUT, "waited {WAIT_TIMEOUT:?} until {what}");
        sleep(POLL);
    }
    Ok(())
}

pub fn hub_writes(hub: &ControlPlane) -> usize {
    hub.audit().count(User::Hubtender, testbed::Request::is_write)
}

/// Waits until the process has written nothing to the hub for a while.
pub fn wait_until_quiet(hub: &ControlPlane) -> Result<()> {
    wait("the hub is quiet", || {
        let before = hub_writes(hub);
        sleep(QUIET);
        Ok(hub_writes(hub) == before)
    })
}

/// A hub with every CRD.
pub fn hub() -> Result<ControlPlane> {
    let hub = ControlPlane::start("hub")?;
    crds::install_all(hub.api(), HUBTENDER.as_ref())?;
    Ok(hub)
}

/// Calls `create` for each index below `count`, several at once.
pub fn create_all(count: usize, create: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    in_parallel(0..CONCURRENCY, |first| (first..count).step_by(CONCURRENCY).try_for_each(&create)).into_iter().collect()
}

/// The number in an environment variable, or `default` if it is unset or empty.
pub fn env_number<T: FromStr>(variable: &str, default: T) -> Result<T> {
    match std::env::var(variable).unwrap_or_default().as_str() {
        "" => Ok(default),
        text => text.parse().map_err(|_| anyhow!("{variable} is {text:?}, and must be a number")),
    }
}
