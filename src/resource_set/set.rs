//! A decoded ClusterResourceSet, and its sources as they are now.

use std::{collections::HashSet, sync::Arc};

use crate::{
    api::{
        Metadata, Object,
        capi::{RESOURCE_SET_FINALIZER, ResourceSetSpec, SourceRef, Strategy},
    },
    apply::Mode,
    rules::{
        hash::sha256_hex,
        resource_set::{SetScope, check_selector, is_paused},
    },
    sources::{LoadError, Loaded, Sources},
};

/// The API server's limit on the length of a field manager's name.
const FIELD_MANAGER_LIMIT: usize = 128;

pub struct ResourceSet {
    object: Arc<Object>,
    /// A source that is listed twice appears once here.
    pub spec: ResourceSetSpec,
    has_valid_selector: bool,
}

/// One of a set's sources, with its content or the reason why it has none.
pub struct SourceState {
    pub source: SourceRef,
    pub loaded: Result<Loaded, LoadError>,
}

impl ResourceSet {
    /// `None` unless the set is ours, carries its finalizer, and is neither paused nor being deleted.
    pub fn active(object: Arc<Object>, scope: &SetScope) -> Option<Self> {
        let set = &object.metadata;
        if !scope.manages(set) || !set.has_finalizer(RESOURCE_SET_FINALIZER) || is_paused(set) || set.is_deleting() {
            return None;
        }
        Self::of(object)
    }

    /// Any set whose spec can be decoded. Use [`Self::active`] before applying one.
    pub fn of(object: Arc<Object>) -> Option<Self> {
        let mut spec: ResourceSetSpec = object.spec().ok()?;
        let mut listed = HashSet::new();
        spec.resources.retain(|source| listed.insert(source.clone()));
        Some(Self { has_valid_selector: check_selector(&spec).is_empty(), object, spec })
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    pub fn metadata(&self) -> &Metadata {
        &self.object.metadata
    }

    /// Whether the strategy is `Reconcile`, which applies a source again when it changes.
    pub fn reconciles(&self) -> bool {
        self.spec.strategy == Strategy::Reconcile
    }

    pub fn mode(&self) -> Mode {
        if self.reconciles() { Mode::Converge } else { Mode::CreateMissing }
    }

    pub fn matches(&self, cluster: &Metadata) -> bool {
        self.has_valid_selector && !cluster.is_deleting() && self.spec.cluster_selector.matches(&cluster.labels)
    }

    /// Each set has its own field manager, so that two sets can each own part of an object. Members store this name.
    pub fn field_manager(&self, hub_name: &str) -> String {
        let set_name = &self.metadata().name;
        let name = format!("hubtender/{hub_name}/set/{set_name}");
        if name.len() <= FIELD_MANAGER_LIMIT {
            return name;
        }
        format!("hubtender/{hub_name}/set/{}", &sha256_hex([set_name])[..32])
    }

    pub async fn load_sources(&self, sources: &Sources) -> Vec<SourceState> {
        let mut states = Vec::new();
        for source in &self.spec.resources {
            let loaded = sources.get(&self.metadata().namespace, source).await;
            states.push(SourceState { source: source.clone(), loaded });
        }
        states
    }
}

impl SourceState {
    /// Whether the read itself failed. No watch event comes when it can succeed, so the caller must retry.
    pub fn needs_retry(&self) -> bool {
        matches!(self.loaded, Err(LoadError::Unreadable(_)))
    }
}
