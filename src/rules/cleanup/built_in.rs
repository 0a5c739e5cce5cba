//! The built-in policy, which releases the EndpointSliceImports of a Fleet member that is leaving.

use std::time::Duration;

use super::claim::{ALL_FINALIZERS, ORPHAN};
use crate::api::{
    Kind,
    cleanup_policy::{CleanupPolicySpec, OwnerKind, Target},
};

/// The name of the built-in policy. A CleanupPolicy of this name replaces it.
pub const FLEET: &str = "fleet";
pub const DEFAULT_FLEET_WAIT: &str = "15m";

/// The built-in policy's spec, for the versions of MemberCluster and EndpointSliceImport that the hub serves.
pub fn fleet(members: &Kind, imports: &Kind, wait: Duration) -> CleanupPolicySpec {
    CleanupPolicySpec {
        owner: OwnerKind { api_version: members.api_version.clone(), kind: members.kind.clone() },
        after: humantime::format_duration(wait).to_string(),
        namespace: Some("fleet-member-${owner.metadata.name}".into()),
        targets: vec![Target {
            api_version: imports.api_version.clone(),
            kind: imports.kind.clone(),
            finalizers: vec![ALL_FINALIZERS.into(), ORPHAN.into()],
            include_live: true,
            ..Target::default()
        }],
        ..CleanupPolicySpec::default()
    }
}
