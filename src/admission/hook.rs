//! One webhook: its route, its handler, and the configuration entry that sends requests to it.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use super::{
    fields::Reads,
    lookups::Lookups,
    review::{Malformed, Request, Verdict},
};
use crate::registration::{Entry, Phase};

type Handler = dyn Fn(Arc<Lookups>, Request) -> BoxFuture<'static, Verdict> + Send + Sync;

pub struct Hook {
    /// `None` for a route whose entries a controller publishes.
    pub entry: Option<Entry>,
    pub(super) path: String,
    pub(super) reads: Reads,
    pub(super) handler: Box<Handler>,
}

impl Hook {
    pub(super) fn new<F>(entry: Entry, handler: fn(Arc<Lookups>, Request) -> F) -> Self
    where
        F: Future<Output = Result<Verdict, Malformed>> + Send + 'static,
    {
        Self { path: entry.path(), entry: Some(entry), reads: Reads::Content, handler: boxed(handler) }
    }

    /// A mutating route that the entries for user-named kinds share: see [`Entry::route`].
    pub(super) fn shared<F>(route: &str, handler: fn(Arc<Lookups>, Request) -> F) -> Self
    where
        F: Future<Output = Result<Verdict, Malformed>> + Send + 'static,
    {
        Self { path: Phase::Mutate.path(route), entry: None, reads: Reads::Metadata, handler: boxed(handler) }
    }
}

fn boxed<F>(handler: fn(Arc<Lookups>, Request) -> F) -> Box<Handler>
where
    F: Future<Output = Result<Verdict, Malformed>> + Send + 'static,
{
    Box::new(move |lookups, request| {
        handler(lookups, request).map(|result| result.unwrap_or_else(Verdict::from)).boxed()
    })
}
