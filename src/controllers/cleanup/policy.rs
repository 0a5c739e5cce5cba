//! Puts a policy in force. One that cannot be read, is invalid or names an unknown kind does nothing, and still
//! displaces the built-in policy of its name.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;

use super::{
    Cleanup, Job, SETTLE, off_the_runtime,
    plan::{Departure, Planner},
    sweep::Tracked,
};
use crate::{
    api::{Key, Kind, Metadata, Object, cleanup_policy::CleanupPolicySpec},
    rules::cleanup::{FLEET, Rule, Scopes, fleet},
    runtime::{ApiError, Outcome, Watch, WatchEvent, WatchSpec, access::Right, listeners::Subscription},
};

/// No watch tells of a granted right.
const RIGHTS_RECHECK: Duration = Duration::from_secs(5);
/// Expressions can read a neighbour's status and annotations too, but those change often and seldom matter.
const NEIGHBOUR_CHATTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Loaded {
    /// `None` for the built-in policy.
    pub source: Option<Metadata>,
    pub active: Result<Arc<Active>, Fault>,
    pub missing: Vec<Right>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Lookup(#[from] ApiError),
}

pub struct Active {
    pub name: String,
    pub source: Option<Metadata>,
    pub planner: Arc<Planner>,
    pub owners: Watch,
    /// Only where a namespace can outlive its owner and still be told to be its.
    pub namespaces: Option<Watch>,
    /// The owners whose time is up.
    pub tracked: Mutex<HashMap<Key, Tracked>>,
    subscriptions: Mutex<Vec<Subscription>>,
}

/// What tells one spec of a policy from another.
pub fn revision(source: Option<&Metadata>) -> Option<(&str, i64, bool)> {
    source.map(|policy| (policy.uid.as_str(), policy.generation, policy.is_deleting()))
}

pub async fn pass(cleanup: Arc<Cleanup>, name: String) -> Result<Outcome, ApiError> {
    let object = cleanup.policies.as_ref().and_then(|policies| policies.get(&Key::cluster_scoped(&name)));
    let planner = match (&object, &cleanup.fleet) {
        (Some(object), _) if !object.metadata.is_deleting() => load(&cleanup, object).await,
        (None, Some((members, imports))) if name == FLEET => {
            let spec = fleet(members, imports, cleanup.context.settings.force_delete_wait);
            compile(spec, members.clone(), vec![imports.clone()]).await
        }
        _ => {
            cleanup.loaded.lock().remove(&name);
            return Ok(Outcome::Done);
        }
    };
    let source = object.map(|object| object.metadata.clone());
    let missing = match &planner {
        Ok(planner) if source.is_some() => cleanup.context.hub.missing_rights(None, rights(planner)).await?,
        _ => Vec::new(),
    };
    let outcome = match &planner {
        Err(Fault::Lookup(_)) => Outcome::Retry,
        _ if !missing.is_empty() => Outcome::After(RIGHTS_RECHECK),
        _ => Outcome::Done,
    };
    let active = planner.map(|planner| {
        let unchanged = cleanup.active(&name).filter(|active| {
            revision(active.source.as_ref()) == revision(source.as_ref())
                && (&active.planner.owner, &active.planner.targets) == (&planner.owner, &planner.targets)
        });
        unchanged.unwrap_or_else(|| Active::new(&cleanup, &name, source.clone(), planner))
    });
    cleanup.loaded.lock().insert(name.clone(), Loaded { source, active: active.clone(), missing });
    if let Ok(active) = active {
        active.subscribe_once(&cleanup);
    }
    cleanup.status_queue.add(name);
    Ok(outcome)
}

async fn load(cleanup: &Cleanup, policy: &Object) -> Result<Planner, Fault> {
    let spec: CleanupPolicySpec = policy.spec().map_err(|error| Fault::Invalid(error.to_string()))?;
    let hub = &cleanup.context.hub;
    // Asked afresh, as a CRD may have gone or changed since the last time.
    let discover = async |api_version: &str, kind: &str| {
        hub.forget_kind(&hub.discover(api_version, kind).await?);
        hub.discover(api_version, kind).await
    };
    let owner = discover(&spec.owner.api_version, &spec.owner.kind).await?;
    let mut targets = Vec::new();
    for target in &spec.targets {
        let named = discover(&target.api_version, &target.kind).await?;
        targets.push(cleanup.context.catalog.stored_version(named).await?);
    }
    compile(spec, owner, targets).await
}

pub async fn compile(spec: CleanupPolicySpec, owner: Kind, named: Vec<Kind>) -> Result<Planner, Fault> {
    let scopes =
        Scopes { owner: Some(owner.namespaced), targets: named.iter().map(|kind| Some(kind.namespaced)).collect() };
    let rule = off_the_runtime(move || Rule::compile(&spec, &scopes)).await;
    let rule =
        rule.map_err(|causes| Fault::Invalid(causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")))?;
    let mut seen = BTreeSet::new();
    let targets = named.into_iter().filter(|kind| seen.insert(kind.to_string())).collect();
    Ok(Planner { rule, owner, targets })
}

fn rights(planner: &Planner) -> Vec<Right> {
    let mut rights = Vec::from(["get", "list", "watch"].map(|verb| Right::new(verb, &planner.owner, None)));
    let on_namespaces: &[_] = if planner.has_private_namespaces() { &["get", "list", "watch"] } else { &["get"] };
    rights.extend(on_namespaces.iter().map(|verb| Right::new(verb, &Kind::of::<Namespace>(), None)));
    let namespace = planner.rule.fixed_namespace();
    for kind in &planner.targets {
        rights.extend(["list", "watch", "patch"].map(|verb| Right::new(verb, kind, namespace)));
    }
    rights
}

impl Active {
    fn new(cleanup: &Cleanup, name: &str, source: Option<Metadata>, planner: Planner) -> Arc<Self> {
        let watch = |kind| cleanup.context.hub.watch(WatchSpec::all(kind).metadata_only());
        Arc::new(Self {
            name: name.into(),
            source,
            owners: watch(planner.owner.clone()),
            namespaces: planner.has_private_namespaces().then(|| watch(Kind::of::<Namespace>())),
            planner: Arc::new(planner),
            tracked: Mutex::default(),
            subscriptions: Mutex::default(),
        })
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        [&self.owners].into_iter().chain(&self.namespaces)
    }

    /// As the watches have it. Nobody is leaving until they have listed.
    pub fn departure(&self, owner: &Key) -> Option<Departure> {
        if !self.watches().all(Watch::is_listed) {
            return None;
        }
        let namespace = self.namespaces.as_ref().zip(self.planner.rule.namespace_named_after(&owner.name));
        let namespace = namespace.and_then(|(namespaces, name)| namespaces.get(&Key::cluster_scoped(name)));
        let owner = self.owners.get(owner);
        self.planner.departure(owner.as_ref().map(|it| &it.metadata), namespace.as_ref().map(|it| &it.metadata))
    }

    /// The owners that may be leaving.
    pub fn candidates(&self) -> BTreeSet<Key> {
        let deleting = |watch: &Watch| watch.all().into_iter().filter(|object| object.metadata.is_deleting());
        let namespaces = self.namespaces.iter().flat_map(deleting);
        let named = namespaces.filter_map(|namespace| self.owner_of(&namespace.key()));
        deleting(&self.owners).map(|owner| owner.key()).chain(named).collect()
    }

    pub fn job(&self, owner: Key) -> Job {
        Job { policy: self.name.clone(), owner }
    }

    fn owner_of(&self, namespace: &Key) -> Option<Key> {
        self.planner.rule.owner_named_in(&namespace.name).map(Key::cluster_scoped)
    }

    fn subscribe_once(self: &Arc<Self>, cleanup: &Arc<Cleanup>) {
        let mut subscriptions = self.subscriptions.lock();
        if !subscriptions.is_empty() {
            return;
        }
        for (index, watch) in self.watches().enumerate() {
            let (active, cleanup) = (Arc::downgrade(self), Arc::downgrade(cleanup));
            subscriptions.push(watch.on_event(move |event| {
                if let Some((active, cleanup)) = active.upgrade().zip(cleanup.upgrade()) {
                    active.react(&cleanup, event, index == 0);
                }
            }));
        }
        self.react(cleanup, &WatchEvent::Listed, true);
    }

    /// An owner that changed may be the neighbour that holds the others' objects back.
    fn wake_neighbours(&self, cleanup: &Cleanup, is_altered: bool) {
        if self.planner.has_private_namespaces() {
            return;
        }
        let delay = if is_altered { Duration::ZERO } else { NEIGHBOUR_CHATTER };
        for (owner, _) in self.tracked.lock().iter().filter(|(_, tracked)| is_altered || !tracked.is_unhindered) {
            cleanup.owner_queue.add_after(self.job(owner.clone()), delay);
        }
    }

    fn react(&self, cleanup: &Cleanup, event: &WatchEvent, is_owner: bool) {
        let owners: Vec<Key> = match event {
            WatchEvent::Listed => self.candidates().into_iter().collect(),
            WatchEvent::Failed => return cleanup.policy_queue.add(self.name.clone()),
            WatchEvent::Changed(change) if !is_owner => self.owner_of(&change.key).into_iter().collect(),
            WatchEvent::Changed(change) => {
                let is_leaving = change.states().any(|owner| owner.metadata.is_deleting());
                let is_altered = change.affects(|Object { metadata, .. }| (metadata.generation, &metadata.labels));
                self.wake_neighbours(cleanup, is_altered);
                if !is_leaving && !is_altered {
                    return;
                }
                vec![change.key.clone()]
            }
        };
        owners.into_iter().for_each(|owner| cleanup.owner_queue.add(self.job(owner)));
        cleanup.status_queue.add_after(self.name.clone(), SETTLE);
    }
}
