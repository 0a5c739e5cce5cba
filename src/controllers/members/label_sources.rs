//! The ManagedClusters and MemberClusters that Members copy labels from.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use crate::{
    api::{
        CustomKind, Key,
        fleet::MEMBER_CLUSTER,
        member::{LabelSource, LabelsFrom},
        ocm::MANAGED_CLUSTER,
    },
    controllers::Context,
    runtime::{Watch, WatchEvent, WatchSpec},
};

/// What reading a `labelsFrom` gave.
#[derive(Debug, PartialEq, Eq)]
pub enum Reading {
    /// Too early to tell.
    Pending,
    Copied(BTreeMap<String, String>),
    Failed(String),
}

pub struct LabelSources {
    pub kind: LabelSource,
    /// The outer `None` is "not known yet", the inner "no such CRD".
    watch: RwLock<Option<Option<Watch>>>,
}

impl LabelSources {
    pub fn new(kind: LabelSource) -> Self {
        Self { kind, watch: RwLock::default() }
    }

    fn custom_kind(&self) -> CustomKind {
        match self.kind {
            LabelSource::ManagedCluster => MANAGED_CLUSTER,
            LabelSource::MemberCluster => MEMBER_CLUSTER,
        }
    }

    /// Calls `changed` with the name of an object whose labels changed, or with `None` if any may have.
    pub async fn follow(&self, context: &Context, changed: impl Fn(Option<&str>) + Send + Sync + 'static) {
        let changed = &Arc::new(changed);
        let following = context.catalog.follow([self.custom_kind()], |[served]| async move {
            let watch = served.map(|served| context.hub.watch(WatchSpec::all(served.kind).metadata_only()));
            let notify = changed.clone();
            let _subscription = watch.as_ref().map(|watch| {
                watch.on_event(move |event| match event {
                    WatchEvent::Changed(change) if !change.affects(|object| &object.metadata.labels) => {}
                    WatchEvent::Changed(change) => notify(Some(&change.key.name)),
                    WatchEvent::Listed | WatchEvent::Failed => notify(None),
                })
            });
            *self.watch.write() = Some(watch);
            changed(None);
            std::future::pending().await
        });
        following.await;
    }

    pub fn read(&self, from: &LabelsFrom) -> Reading {
        let kind = self.custom_kind().kind;
        let watch = match self.watch.read().clone() {
            None => return Reading::Pending,
            Some(None) => return Reading::Failed(format!("the hub does not serve {kind}")),
            Some(Some(watch)) => watch,
        };
        if !watch.is_listed() {
            return watch
                .error()
                .map_or(Reading::Pending, |error| Reading::Failed(format!("cannot list {kind}: {error}")));
        }
        let Some(source) = watch.get(&Key::cluster_scoped(&from.name)) else {
            return Reading::Failed(format!("{kind} {} does not exist", from.name));
        };
        let mut labels = source.metadata.labels.clone();
        labels.retain(|key, _| from.prefixes.iter().any(|prefix| key.starts_with(prefix)));
        Reading::Copied(labels)
    }
}
