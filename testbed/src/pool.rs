//! Control planes that serve one test after another.
//!
//! Starting an API server and installing CRDs takes several CPU seconds. Resetting its data takes milliseconds.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::Value;

use crate::snapshot::Snapshot;
use crate::{ControlPlane, crds};

/// The servers that no test is using, the longest idle first.
static IDLE: Mutex<Vec<Server>> = Mutex::new(Vec::new());

/// A [`ControlPlane`] for its holder alone. One from the pool goes back there when dropped, so whatever writes to it
/// must be stopped first.
#[derive(Debug)]
pub struct PooledPlane(Option<Server>);

#[derive(Debug)]
struct Server {
    plane: ControlPlane,
    /// `None` for a server that does not go back to the pool.
    baseline: Option<Baseline>,
}

#[derive(Debug)]
struct Baseline {
    empty: Snapshot,
    crds: Vec<Value>,
    with_crds: Snapshot,
}

impl PooledPlane {
    /// A cluster that holds only `crds`, with an empty audit log and no controller manager. A server is started only
    /// if none is idle.
    pub fn acquire(crds: &[Value]) -> Result<Self> {
        let (mut plane, baseline) = match take_idle(crds) {
            Some(server) => (server.plane, server.baseline),
            None => (ControlPlane::start("hub")?, None),
        };
        let baseline = match baseline {
            Some(mut baseline) if baseline.crds == crds => {
                baseline.with_crds.restore()?;
                crds::wait_served(plane.api(), crds)?;
                baseline
            }
            Some(mut baseline) => {
                baseline.empty.restore()?;
                crds::wait_unserved(plane.api(), &baseline.crds)?;
                Baseline::install(&plane, baseline.empty, crds)?
            }
            None => Baseline::install(&plane, plane.snapshot()?, crds)?,
        };
        plane.reset_client_state()?;
        Ok(Self(Some(Server { plane, baseline: Some(baseline) })))
    }
}

impl Baseline {
    fn install(plane: &ControlPlane, empty: Snapshot, crds: &[Value]) -> Result<Self> {
        crds::install(plane.api(), crds)?;
        Ok(Self { empty, crds: crds.to_vec(), with_crds: plane.snapshot()? })
    }
}

/// A server that was started by hand stops when dropped, as it would by itself.
impl From<ControlPlane> for PooledPlane {
    fn from(plane: ControlPlane) -> Self {
        Self(Some(Server { plane, baseline: None }))
    }
}

impl Deref for PooledPlane {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0.as_ref().expect("only `drop` takes the server").plane
    }
}

impl Drop for PooledPlane {
    fn drop(&mut self) {
        let Some(mut server) = self.0.take() else { return };
        let Some(baseline) = &mut server.baseline else { return };
        // Restoring now gives the API server's informers time to catch up. `acquire` restores once more, for a write
        // that was still in flight.
        if !std::thread::panicking()
            && server.plane.is_reusable(&baseline.empty)
            && baseline.with_crds.restore().is_ok()
        {
            idle().push(server);
        }
    }
}

/// Prefers a server that has these CRDs already.
fn take_idle(crds: &[Value]) -> Option<Server> {
    let mut idle = idle();
    let same = idle.iter().position(|server| server.baseline.as_ref().is_some_and(|baseline| baseline.crds == crds));
    (!idle.is_empty()).then(|| idle.remove(same.unwrap_or(0)))
}

fn idle() -> MutexGuard<'static, Vec<Server>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
