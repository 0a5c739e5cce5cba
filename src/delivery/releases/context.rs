//! What every step of a chart in one member works with.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::source::SourceName,
    delivery::{
        desired::{DesiredState, RollbackState},
        release::Release,
    },
    rules::helm::options::ReleaseName,
    runtime::Client,
    sources::{
        helm::{CompiledChart, MemberApis, Render, RenderError},
        tools::Tools,
    },
};

pub struct Context<'a> {
    pub desired: &'a DesiredState,
    /// The records in the member's inventory.
    pub recorded: &'a [Release],
    pub tools: &'a Tools,
    /// Acts as the Delivery's account.
    pub member: &'a Client,
    /// Acts as the kubeconfig's user, as for the inventory.
    pub connection: &'a Client,
    /// The namespace of the inventory and the stored renders.
    pub namespace: &'a str,
    pub apis: &'a MemberApis,
    pub memory: &'a RenderMemory,
}

/// The renders of one Delivery in one member that need not be read or made again.
#[derive(Default)]
pub struct RenderMemory {
    /// Those of its releases, by digest.
    pub(super) current: Mutex<HashMap<String, Arc<Render>>>,
    /// New ones that the inventory does not name yet, as while a watch starts or another chart is blocked.
    pub(super) pending: Mutex<HashMap<ReleaseName, Pending>>,
    /// Those of other revisions, which a prune consults, by key.
    pub(super) past: Mutex<HashMap<String, Arc<Render>>>,
}

pub(super) struct Pending {
    /// The record that it follows.
    pub before: Option<Release>,
    pub is_rollback: bool,
    pub at: Instant,
    pub prepared: Prepared,
}

impl RenderMemory {
    pub fn is_empty(&self) -> bool {
        self.current.lock().is_empty() && self.pending.lock().is_empty() && self.past.lock().is_empty()
    }

    /// Call this when nothing is left to prune.
    pub fn forget_past(&self) {
        self.past.lock().clear();
    }
}

/// One chart, as the member is to have it.
#[derive(Clone)]
pub struct Prepared {
    pub chart: Arc<CompiledChart>,
    pub render: Arc<Render>,
    /// For the inventory.
    pub release: Release,
    /// The stored form of a new render, which must be in the member before the inventory names it.
    pub unstored: Option<Arc<[u8]>>,
    /// A new CRD can change the render.
    pub asks_apis: bool,
    /// The sources that come after it. They wait for its pre hooks, and its hooks do not wait for them.
    pub later: Vec<SourceName>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error("{0}")]
    HelmReleaseExists(String),
    #[error("{0}")]
    Patch(String),
}

impl Context<'_> {
    pub(super) fn is_rollback(&self) -> bool {
        self.desired.rollback == RollbackState::InForce
    }

    pub(super) fn record_of(&self, chart: &CompiledChart) -> Option<&Release> {
        self.recorded.iter().find(|release| release.name == chart.options.release)
    }
}
