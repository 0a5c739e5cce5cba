//! One visit to every object that may carry a mark of this installation.

use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Args, marks::Edit, say};
use crate::{
    api::{
        self, CustomKind, Kind, Metadata, Object,
        capi::{BINDING, RESOURCE_SET, RESOURCE_SET_FINALIZER},
        child_sync::CHILD_SYNC,
        cleanup_policy::CLEANUP_POLICY,
        delivery::DELIVERY,
        member::MEMBER,
    },
    controllers::Controller,
    resource_set::deletion::finish_set_deletion,
    rules::resource_set::is_paused,
    runtime::{ApiError, Client, WatchSpec, catalog::served_now, client::unless_absent},
};

pub(super) const CONCURRENCY: usize = 16;
/// How long an API server may go on calling a mutator whose entry is gone.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(200);
/// Each of our kinds belongs to the installation that runs its controller.
const CONTROLLERS: [(CustomKind, Controller); 4] = [
    (DELIVERY, Controller::Deliveries),
    (CHILD_SYNC, Controller::ChildSync),
    (CLEANUP_POLICY, Controller::Cleanup),
    (MEMBER, Controller::Members),
];

#[derive(Default)]
pub struct Tally {
    pub changed: usize,
    pub failures: Vec<String>,
}

pub struct Sweep<'a> {
    pub hub: &'a Client,
    args: &'a Args,
    is_first: bool,
    tally: Mutex<Tally>,
}

/// A cluster, and how a line of the report says so.
pub struct Place<'a> {
    pub client: &'a Client,
    pub suffix: &'a str,
}

#[derive(Debug, thiserror::Error)]
enum StripError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("a webhook or controller keeps changing it back")]
    Returns,
}

/// One of our own kinds, at its stored version.
pub fn own_kind(name: &str) -> Option<Kind> {
    let spec = api::definitions().into_iter().find(|crd| crd.spec.names.kind == name)?.spec;
    let api_version = format!("{}/{}", spec.group, spec.versions.iter().find(|version| version.storage)?.name);
    Some(Kind { api_version, kind: spec.names.kind, plural: spec.names.plural, namespaced: spec.scope == "Namespaced" })
}

/// A kind that the cluster does not have has no objects.
pub async fn list(client: &Client, spec: &WatchSpec) -> Result<Vec<Object>, ApiError> {
    client.list(spec).await.or_else(|error| if error.is_unknown_kind() { Ok(Vec::new()) } else { Err(error) })
}

impl<'a> Sweep<'a> {
    pub fn new(hub: &'a Client, args: &'a Args, is_first: bool) -> Self {
        Self { hub, args, is_first, tally: Mutex::default() }
    }

    pub async fn run(self) -> Tally {
        let flags = &self.args.installation;
        if flags.runs(Controller::ChildSync) {
            self.check("ChildSyncs", self.parents().await);
        }
        let parents_remain = !self.tally.lock().failures.is_empty();
        if flags.runs(Controller::ResourceSets) {
            self.check("ClusterResourceSets", self.sets().await);
        }
        for kind in api::definitions().iter().filter_map(|crd| own_kind(&crd.spec.names.kind)) {
            if CONTROLLERS.iter().any(|(own, controller)| own.kind == kind.kind && flags.runs(*controller)) {
                self.check(&kind.to_string(), self.own(&kind, parents_remain).await);
            }
        }
        self.tally.into_inner()
    }

    async fn own(&self, kind: &Kind, parents_remain: bool) -> Result<(), ApiError> {
        let scope = if kind.kind == "Delivery" { self.args.installation.sets().watch } else { Default::default() };
        let objects =
            list(self.hub, &WatchSpec::all(kind.clone()).within(scope.namespace.as_deref()).metadata_only()).await?;
        // Released, a deleted one would vanish, and with it the way to those parents.
        let is_needed = |object: &Metadata| parents_remain && object.is_deleting() && kind.kind == "ChildSync";
        let plan = |object: &Metadata| Edit::of_own_marks(object, |_| scope.covers(object) && !is_needed(object));
        self.strip_all(&self.on_hub(), kind, objects, plan).await;
        Ok(())
    }

    async fn sets(&self) -> Result<(), ApiError> {
        let Some(kind) = served_now(self.hub, &RESOURCE_SET).await? else { return Ok(()) };
        let (scope, mut remaining) = (self.args.installation.sets(), Vec::new());
        for set in list(self.hub, &WatchSpec::all(kind.clone()).within(scope.watch.namespace.as_deref())).await? {
            let (metadata, name) = (&set.metadata, format!("{} {}", kind.kind, set.key()));
            let is_held =
                scope.manages(metadata) && metadata.is_deleting() && metadata.has_finalizer(RESOURCE_SET_FINALIZER);
            if is_held && !is_paused(metadata) {
                self.check(&name, self.finish_deletion(&kind, &set, &name).await);
                continue;
            }
            if is_held && self.is_first {
                say(&format!("{name}: keeps finalizer {RESOURCE_SET_FINALIZER}, because its deletion is paused"));
            }
            remaining.push(set);
        }
        self.strip_all(&self.on_hub(), &kind, remaining, |set| Edit::of_set(set, &scope, self.is_first)).await;
        Ok(())
    }

    async fn finish_deletion(&self, kind: &Kind, set: &Object, name: &str) -> Result<(), ApiError> {
        if !self.args.dry_run {
            let bindings = served_now(self.hub, &BINDING).await?;
            match finish_set_deletion(self.hub, kind, bindings, set).await {
                // Someone else is at it; the next sweep looks again.
                Err(error) if error.is_stale_write(&set.metadata.name) => {}
                result => result?,
            }
        }
        self.changed(name, "finish its deletion");
        Ok(())
    }

    pub fn on_hub(&self) -> Place<'_> {
        Place { client: self.hub, suffix: "" }
    }

    pub async fn strip_all(
        &self,
        place: &Place<'_>,
        kind: &Kind,
        objects: Vec<Object>,
        plan: impl Fn(&Metadata) -> Edit,
    ) {
        let strip = async |object: Object| {
            let (edit, name) = (plan(&object.metadata), format!("{} {}{}", kind.kind, object.key(), place.suffix));
            if edit.is_empty() {
                return;
            }
            match if self.args.dry_run { Ok(()) } else { strip(place.client, kind, object, &plan).await } {
                Ok(()) => self.changed(&name, &edit.to_string()),
                failed => self.check(&name, failed),
            }
        };
        stream::iter(objects).for_each_concurrent(CONCURRENCY, strip).await;
    }

    fn changed(&self, object: &str, change: &str) {
        self.tally.lock().changed += 1;
        self.args.report(object, change);
    }

    pub fn check(&self, what: &str, result: Result<(), impl std::fmt::Display>) {
        self.tally.lock().failures.extend(result.err().map(|error| format!("{what}: {error}")));
    }
}

/// Patches until a reply shows the marks gone: while a mutator is still called, the patch succeeds and does nothing.
async fn strip(
    client: &Client,
    kind: &Kind,
    mut object: Object,
    plan: impl Fn(&Metadata) -> Edit,
) -> Result<(), StripError> {
    let (key, deadline) = (object.key(), Instant::now() + PATIENCE);
    loop {
        let patched = client.patch(kind, &object.metadata, plan(&object.metadata).to_patch(&object.metadata)).await;
        let now = match unless_absent(patched, &key.name) {
            Err(error) if error.is_conflict() => client.get(kind, &key).await?,
            reply => reply.map_err(ApiError::without_values)?,
        };
        match now.filter(|now| !plan(&now.metadata).is_empty()) {
            None => return Ok(()),
            Some(_) if Instant::now() > deadline => return Err(StripError::Returns),
            Some(now) => object = now,
        }
        sleep(RETRY).await;
    }
}
