//! Saves and restores one cluster's keys in etcd.
//!
//! A restore goes round the API server, so no finalizer or webhook can hold it up. The server's watches see it as
//! ordinary deletes and updates.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{etcd, http::Client};

/// etcd's default limit on the operations in one transaction.
const TRANSACTION_LIMIT: usize = 128;
/// How often a restore starts over because the API server has written something meanwhile.
const ATTEMPTS: usize = 10;

/// Every key under one prefix, at one moment.
#[derive(Debug)]
pub(crate) struct Snapshot {
    client: Client,
    prefix: String,
    entries: BTreeMap<String, Entry>,
}

/// A key and its value, both in base64, as etcd's JSON gateway gives them.
#[derive(Debug, Deserialize)]
struct Entry {
    key: String,
    #[serde(default)]
    value: String,
    mod_revision: String,
}

#[derive(Deserialize)]
struct RangeResponse {
    #[serde(default)]
    kvs: Vec<Entry>,
}

impl Snapshot {
    /// Reads every key under `prefix`.
    pub fn save(prefix: &str) -> Result<Self> {
        let client = Client::trusting("")?;
        let mut snapshot = Self { client, prefix: prefix.to_owned(), entries: BTreeMap::new() };
        snapshot.entries = snapshot.read(false)?;
        Ok(snapshot)
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Deletes the keys that were added since [`Self::save`], and puts back those that were changed or deleted.
    pub fn restore(&mut self) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let live = self.read(true)?;
            let added: Vec<_> = live.keys().filter(|key| !self.entries.contains_key(*key)).collect();
            let is_changed =
                |saved: &&mut Entry| live.get(&saved.key).is_none_or(|it| it.mod_revision != saved.mod_revision);
            let changed: Vec<_> = self.entries.values_mut().filter(is_changed).collect();
            if added.is_empty() && changed.is_empty() {
                return Ok(());
            }
            for keys in added.chunks(TRANSACTION_LIMIT) {
                let deletes: Vec<_> = keys.iter().map(|key| json!({"request_delete_range": {"key": key}})).collect();
                call(&self.client, "txn", &json!({"success": deletes}))?;
            }
            for saved in changed {
                let reply = call(&self.client, "put", &json!({"key": saved.key, "value": saved.value}))?;
                let mut reply: Value = serde_json::from_str(&reply)?;
                saved.mod_revision = serde_json::from_value(reply["header"]["revision"].take())?;
            }
        }
        bail!("something keeps writing under {}", self.prefix)
    }

    fn read(&self, keys_only: bool) -> Result<BTreeMap<String, Entry>> {
        // `0` is the byte after `/`.
        let [key, range_end] = ['/', '0'].map(|last| BASE64_STANDARD.encode(format!("{}{last}", self.prefix)));
        let reply = call(&self.client, "range", &json!({"key": key, "range_end": range_end, "keys_only": keys_only}))?;
        let range: RangeResponse = serde_json::from_str(&reply)?;
        Ok(range.kvs.into_iter().map(|entry| (entry.key.clone(), entry)).collect())
    }
}

fn call(client: &Client, method: &str, request: &Value) -> Result<String> {
    let reply = client.post(&format!("{}/v3/kv/{method}", etcd::url()?), request.to_string())?;
    ensure!(reply.status() == 200, "etcd refused a {method}: {}", reply.body());
    Ok(reply.into_body())
}
