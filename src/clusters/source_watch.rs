//! The watch on the hub's Secrets or ConfigMaps that the readers of kubeconfigs and of sources share.

use crate::{
    api::capi::{RESOURCE_SET, SourceKind},
    runtime::{WatchSpec, watch::Detail},
};

/// Announces every change in `namespace`, or in all namespaces, so that a reader can fetch the few objects it needs.
///
/// The watch stores only the metadata of objects that a ClusterResourceSet owns. Equal specs share one stream, so build
/// the spec only here.
pub fn source_watch(kind: SourceKind, namespace: Option<&str>) -> WatchSpec {
    WatchSpec { detail: Detail::OwnedBy(RESOURCE_SET), ..WatchSpec::all(kind.to_kind()).within(namespace) }
}
