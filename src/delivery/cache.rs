//! The revisions of one Delivery that are in use, each read and compiled once for the whole fleet.

use std::{collections::HashMap, sync::Arc};

use super::{
    desired::DesiredState,
    history::{self, ReadError},
    revision::Revision,
};
use crate::runtime::Client;

/// A revision's name is a hash of its content, so an entry is never stale.
#[derive(Default)]
pub struct RevisionCache(tokio::sync::Mutex<HashMap<String, Arc<Revision>>>);

impl RevisionCache {
    /// A revision in the history of `desired`. Callers wait for one read, and do not each make their own.
    pub async fn get(&self, hub: &Client, desired: &DesiredState, name: &str) -> Result<Arc<Revision>, ReadError> {
        desired.stored(name).ok_or(ReadError::Missing)?;
        let mut cached = self.0.lock().await;
        if let Some(revision) = cached.get(name) {
            return Ok(revision.clone());
        }
        let revision = Arc::new(history::read(hub, &desired.metadata.key(), name).await?);
        cached.insert(name.into(), revision.clone());
        Ok(revision)
    }

    pub async fn insert(&self, revision: Revision) {
        self.0.lock().await.insert(revision.name.clone(), Arc::new(revision));
    }

    pub async fn retain(&self, is_in_use: impl Fn(&str) -> bool) {
        self.0.lock().await.retain(|name, _| is_in_use(name));
    }
}
