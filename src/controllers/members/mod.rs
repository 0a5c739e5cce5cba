//! Keeps a Member for each Cluster API Cluster ([`mirror`]), and reports on every Member ([`status`]).
//!
//! It deletes nothing: the garbage collector deletes a Cluster's Member.

mod label_sources;
mod mirror;
mod status;

use std::sync::Arc;

use super::{context::Context, settings::Controller};
use crate::{
    api::{capi::CLUSTER, member::MEMBER},
    runtime::{Served, WatchSpec},
};

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([MEMBER], |[members]| run_with(&context, members)).await;
}

async fn run_with(context: &Arc<Context>, members: Option<Served>) {
    let watch = |served: Served| {
        context.hub.watch(WatchSpec::all(served.kind).within(context.settings.watch_scope.namespace.as_deref()))
    };
    let Some(members) = &members.map(watch) else { return };
    members.listed().await;
    let _running = Controller::Members.running();
    let mirroring = context.catalog.follow([CLUSTER], |[clusters]| async move {
        if let Some(clusters) = clusters.map(watch) {
            clusters.listed().await;
            mirror::run(context, &clusters, members).await;
        }
    });
    tokio::join!(mirroring, status::run(context, members));
}
