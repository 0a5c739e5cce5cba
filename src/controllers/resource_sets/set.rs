//! A ClusterResourceSet that is ours to act on, and its sources as they are now.

use std::{collections::HashSet, sync::Arc};

use crate::{
    api::{
        Metadata, Object,
        capi::{RESOURCE_SET_FINALIZER, ResourceSetSpec, SourceRef, Strategy},
    },
    apply::Mode,
    rules::resource_set::{SetScope, check_selector, is_paused},
    sources::{LoadError, Loaded, Sources},
};

pub struct Set {
    object: Arc<Object>,
    pub spec: ResourceSetSpec,
    has_valid_selector: bool,
}

pub struct SourceState {
    pub source: SourceRef,
    pub loaded: Result<Loaded, LoadError>,
}

impl Set {
    /// `None` unless the set is ours, carries its finalizer, and is neither paused nor being deleted.
    pub fn active(object: Arc<Object>, scope: &SetScope) -> Option<Self> {
        let set = &object.metadata;
        if !scope.manages(set) || !set.has_finalizer(RESOURCE_SET_FINALIZER) || is_paused(set) || set.is_deleting() {
            return None;
        }
        Self::of(object)
    }

    /// Any set whose spec can be read, for looking at.
    pub fn of(object: Arc<Object>) -> Option<Self> {
        let mut spec: ResourceSetSpec = object.spec().ok()?;
        let mut seen = HashSet::new();
        spec.resources.retain(|source| seen.insert(source.clone()));
        Some(Self { has_valid_selector: check_selector(&spec).is_empty(), object, spec })
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn metadata(&self) -> &Metadata {
        &self.object.metadata
    }

    pub fn reconciles(&self) -> bool {
        self.spec.strategy == Strategy::Reconcile
    }

    pub fn mode(&self) -> Mode {
        if self.reconciles() { Mode::Converge } else { Mode::CreateMissing }
    }

    pub fn matches(&self, cluster: &Metadata) -> bool {
        self.has_valid_selector && !cluster.is_deleting() && self.spec.cluster_selector.matches(&cluster.labels)
    }

    pub async fn load(&self, sources: &Sources) -> Vec<SourceState> {
        let mut states = Vec::new();
        for source in &self.spec.resources {
            states.push(SourceState {
                source: source.clone(),
                loaded: sources.get(&self.metadata().namespace, source).await,
            });
        }
        states
    }
}

impl SourceState {
    /// The read failed, so no event will come when it can succeed.
    pub fn is_unread(&self) -> bool {
        matches!(self.loaded, Err(LoadError::Unreadable(_)))
    }
}
