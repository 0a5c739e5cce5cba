//! The part of a hub that one installation serves, as `--watch-namespace` and `--watch-filter` give it.

use super::selector::Selector;
use crate::api::{Metadata, capi::WATCH_FILTER};

/// The default is the whole hub.
#[derive(Clone, Debug, Default)]
pub struct WatchScope {
    /// The only namespace that is served.
    pub namespace: Option<String>,
    /// The value that an object's `cluster.x-k8s.io/watch-filter` label must have.
    pub filter: Option<String>,
}

impl WatchScope {
    pub fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|served| served == namespace)
    }

    pub fn covers(&self, object: &Metadata) -> bool {
        self.covers_namespace(&object.namespace) && self.selector().matches(&object.labels)
    }

    pub fn selector(&self) -> Selector {
        self.filter.as_ref().map(|filter| Selector::with_label(WATCH_FILTER, filter)).unwrap_or_default()
    }
}
