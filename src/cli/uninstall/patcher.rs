//! Patches hubtender's finalizers and annotations off objects, and counts the changes and failures of one sweep.

use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{log::print_change, marks::Edit};
use crate::{
    api::{Key, Kind, Metadata, Object},
    runtime::{ApiError, Client, client::unless_absent},
};

pub const CONCURRENCY: usize = 16;
/// How long an API server may go on calling a mutating webhook whose entry has been removed.
const WEBHOOK_LAG: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Tally {
    pub changed: usize,
    pub failures: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Cluster<'a> {
    Hub(&'a Client),
    Member(&'a Client, &'a Key),
}

impl Cluster<'_> {
    pub fn client(&self) -> &Client {
        match self {
            Self::Hub(client) | Self::Member(client, _) => client,
        }
    }

    /// An object of this cluster, as the output names it.
    fn describe(&self, kind: &Kind, object: &Key) -> String {
        match self {
            Self::Hub(_) => format!("{} {object}", kind.kind),
            Self::Member(_, member) => format!("{} {object} in member {member}", kind.kind),
        }
    }
}

pub struct Patcher {
    pub is_dry_run: bool,
    tally: Mutex<Tally>,
}

impl Patcher {
    pub fn new(is_dry_run: bool) -> Self {
        Self { is_dry_run, tally: Mutex::default() }
    }

    /// Makes the edit that `plan` gives for each object. A failure is recorded, and does not stop the others.
    pub async fn edit_all(
        &self,
        cluster: Cluster<'_>,
        kind: &Kind,
        objects: Vec<Object>,
        plan: impl Fn(&Metadata) -> Edit,
    ) {
        let edit_one = async |object: Object| {
            let edit = plan(&object.metadata);
            if edit.is_empty() {
                return;
            }
            let name = cluster.describe(kind, &object.key());
            match if self.is_dry_run { Ok(()) } else { patch_until_done(cluster.client(), kind, object, &plan).await } {
                Ok(()) => self.record_change(&name, &edit.to_string()),
                failed => self.record_result(&name, failed),
            }
        };
        stream::iter(objects).for_each_concurrent(CONCURRENCY, edit_one).await;
    }

    pub fn record_change(&self, object: &str, change: &str) {
        self.tally.lock().changed += 1;
        print_change(self.is_dry_run, object, change);
    }

    pub fn record_result(&self, what: &str, result: Result<(), impl std::fmt::Display>) {
        self.tally.lock().failures.extend(result.err().map(|error| format!("{what}: {error}")));
    }

    pub fn has_failures(&self) -> bool {
        !self.tally.lock().failures.is_empty()
    }

    pub fn into_tally(self) -> Tally {
        self.tally.into_inner()
    }
}

#[derive(Debug, thiserror::Error)]
enum PatchError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("a webhook or controller keeps changing it back")]
    Reverted,
}

/// Patches until the reply shows that the edit took effect. While our mutating webhook is still being called, it puts
/// the finalizer back, so a patch can succeed and change nothing.
async fn patch_until_done(
    client: &Client,
    kind: &Kind,
    mut object: Object,
    plan: impl Fn(&Metadata) -> Edit,
) -> Result<(), PatchError> {
    let key = object.key();
    let deadline = Instant::now() + WEBHOOK_LAG;
    loop {
        let patched = client.patch(kind, &object.metadata, plan(&object.metadata).to_patch(&object.metadata)).await;
        let latest = match unless_absent(patched, &key.name) {
            Err(error) if error.is_conflict() => client.get(kind, &key).await?,
            reply => reply.map_err(ApiError::without_values)?,
        };
        match latest.filter(|latest| !plan(&latest.metadata).is_empty()) {
            None => return Ok(()),
            Some(_) if Instant::now() > deadline => return Err(PatchError::Reverted),
            Some(latest) => object = latest,
        }
        sleep(RETRY).await;
    }
}
