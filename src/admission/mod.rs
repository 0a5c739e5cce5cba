//! The admission webhooks. Handlers have no side effects, deny only what is provably wrong, and name every cause.

mod addons;
mod bindings;
mod body;
mod child_sync;
mod cleanup;
mod deliveries;
mod lanes;
mod lookups;
mod members;
mod memory;
mod parts;
mod refusal;
mod resource_sets;
mod review;
mod routes;
pub mod server;
mod sources;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

pub use self::{lookups::Lookups, routes::router, sources::examine};
use self::{
    parts::Reads,
    review::{Request, Verdict},
};
use crate::{
    controllers::{Controller, Settings},
    registration::{self, Entry, Phase},
};

type Handler = dyn Fn(Arc<Lookups>, Request) -> BoxFuture<'static, Verdict> + Send + Sync;

/// A webhook: which requests reach it, and what it answers.
pub struct Hook {
    path: String,
    /// `None` for a route whose entries a controller publishes.
    pub entry: Option<Entry>,
    reads: Reads,
    handler: Box<Handler>,
}

impl Hook {
    fn new<F>(entry: Entry, handler: fn(Arc<Lookups>, Request) -> F) -> Self
    where
        F: Future<Output = Result<Verdict, review::Malformed>> + Send + 'static,
    {
        let handler = move |lookups, request| {
            handler(lookups, request).map(|verdict| verdict.unwrap_or_else(Verdict::from)).boxed()
        };
        Self { path: entry.path(), entry: Some(entry), reads: Reads::Content, handler: Box::new(handler) }
    }

    /// A route with no entry of its own, for the entries of kinds that users name: see [`Entry::route`].
    fn shared<F>(route: &str, handler: fn(Arc<Lookups>, Request) -> F) -> Self
    where
        F: Future<Output = Result<Verdict, review::Malformed>> + Send + 'static,
    {
        Self { entry: None, reads: Reads::Metadata, ..Self::new(Entry::new(Phase::Mutate, route, "", ""), handler) }
    }
}

/// The webhooks of the enabled controllers. A mark must never be added for a controller that will not remove it.
pub fn hooks(settings: &Settings) -> Vec<Hook> {
    settings.enabled.iter().flat_map(|controller| hooks_of(*controller, settings)).collect()
}

fn hooks_of(controller: Controller, settings: &Settings) -> Vec<Hook> {
    match controller {
        Controller::AddonLabels => vec![Hook::new(registration::addons::validate_addon(), addons::validate)],
        Controller::Cleanup => vec![Hook::new(registration::cleanup::validate_policy(), cleanup::validate)],
        Controller::ChildSync => child_sync::hooks(),
        Controller::Deliveries => {
            let mut hooks = vec![
                Hook::new(registration::deliveries::mutate(&settings.sets.share), deliveries::mutate),
                Hook::new(registration::deliveries::validate(&settings.sets.share), deliveries::validate),
            ];
            if !settings.enabled.contains(&Controller::ResourceSets) {
                let entry = registration::resource_sets::validate_secret(&settings.sets);
                hooks.push(Hook::new(entry, sources::validate_secret));
            }
            hooks
        }
        Controller::NestedReadiness => Vec::new(),
        Controller::Members => {
            vec![Hook::new(registration::members::validate(&settings.sets.share), members::validate)]
        }
        Controller::ResourceSets => {
            use registration::resource_sets as entries;
            let scope = &settings.sets;
            vec![
                Hook::new(entries::mutate_set(scope), resource_sets::mutate),
                Hook::new(entries::validate_set(scope), resource_sets::validate),
                Hook::new(entries::mutate_binding(scope), bindings::mutate),
                Hook::new(entries::validate_binding(scope), bindings::validate),
                Hook::new(entries::validate_secret(scope), sources::validate_secret),
                Hook::new(entries::validate_config_map(scope), sources::validate_config_map),
            ]
        }
    }
}
