//! Hubs for one test, from the testbed's pool. Each set of CRDs is parsed once.

use std::sync::LazyLock;

use serde_json::Value;
use testbed::capi::Capi;
use testbed::{PooledPlane, crds};

const HUBTENDER: &str = env!("CARGO_BIN_EXE_hubtender");

/// What `hubtender crds` prints.
pub static OWN_CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| crds::own(HUBTENDER.as_ref()).unwrap());

/// A hub with every CRD.
pub fn full_hub() -> PooledPlane {
    static ALL: LazyLock<Vec<Value>> = LazyLock::new(|| crds::all(HUBTENDER.as_ref()).unwrap());
    hub_with(&ALL)
}

/// A hub with only Cluster API's CRDs.
pub fn capi_hub(capi: Capi) -> PooledPlane {
    hub_with(&crds::group(capi.folder()).unwrap())
}

/// A cluster with no CRDs.
pub fn empty_cluster() -> PooledPlane {
    hub_with(&[])
}

/// A hub with exactly these CRDs.
pub fn hub_with(crds: &[Value]) -> PooledPlane {
    PooledPlane::acquire(crds).unwrap()
}
