//! Keeps a Member for each Cluster API Cluster ([`mirror`]), and reports on every Member ([`status`]).
//!
//! It deletes nothing: a Cluster's Member goes by garbage collection.

mod label_sources;
mod mirror;
mod status;

use std::sync::Arc;

use super::{Context, Controller};
use crate::{
    api::{capi::CLUSTER, member::MEMBER},
    runtime::{Served, WatchSpec},
};

pub(super) async fn run(context: Arc<Context>) {
    context.catalog.follow([MEMBER], |[members]| run_with(&context, members)).await;
}

async fn run_with(context: &Arc<Context>, members: Option<Served>) {
    let watch = |served: Served| {
        context.hub.watch(WatchSpec::all(served.kind).in_namespace(&context.settings.sets.share.namespace))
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
