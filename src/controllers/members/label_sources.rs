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
    controllers::context::Context,
    runtime::{Watch, WatchEvent, WatchSpec},
};

/// The result of reading the labels that a Member's `labelsFrom` names.
#[derive(Debug, PartialEq, Eq)]
pub enum CopiedLabels {
    /// The watch has not listed yet.
    Pending,
    Read(BTreeMap<String, String>),
    /// Holds the cause, for the condition's message.
    Failed(String),
}

/// The objects of one of the two kinds.
pub struct LabelSources {
    pub kind: LabelSource,
    watch: RwLock<SourceWatch>,
}

#[derive(Clone)]
enum SourceWatch {
    /// It is not known yet whether the hub serves the kind.
    Discovering,
    NotServed,
    Watching(Watch),
}

impl LabelSources {
    pub fn new(kind: LabelSource) -> Self {
        Self { kind, watch: RwLock::new(SourceWatch::Discovering) }
    }

    fn custom_kind(&self) -> CustomKind {
        match self.kind {
            LabelSource::ManagedCluster => MANAGED_CLUSTER,
            LabelSource::MemberCluster => MEMBER_CLUSTER,
        }
    }

    /// Keeps the watch running. Calls `changed` with the name of an object whose labels changed, or with
    /// `None` if any may have.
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
            *self.watch.write() = watch.map_or(SourceWatch::NotServed, SourceWatch::Watching);
            changed(None);
            std::future::pending().await
        });
        following.await;
    }

    pub fn read(&self, from: &LabelsFrom) -> CopiedLabels {
        let kind = self.custom_kind().kind;
        let watch = match self.watch.read().clone() {
            SourceWatch::Discovering => return CopiedLabels::Pending,
            SourceWatch::NotServed => return CopiedLabels::Failed(format!("the hub does not serve {kind}")),
            SourceWatch::Watching(watch) => watch,
        };
        if !watch.is_listed() {
            return watch
                .error()
                .map_or(CopiedLabels::Pending, |error| CopiedLabels::Failed(format!("cannot list {kind}: {error}")));
        }
        let Some(source) = watch.get(&Key::cluster_scoped(&from.name)) else {
            return CopiedLabels::Failed(format!("{kind} {} does not exist", from.name));
        };
        let mut labels = source.metadata.labels.clone();
        labels.retain(|key, _| from.prefixes.iter().any(|prefix| key.starts_with(prefix)));
        CopiedLabels::Read(labels)
    }
}
