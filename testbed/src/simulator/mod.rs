//! Thousands of members in one process, for scale only. Behaviour is tested on real API servers.
//!
//! One TLS port serves them all, and the bearer token names the member. They know five kinds, with no defaults, no
//! validation and one field manager for each object. Any other call is refused and kept in [`Simulator::unserved`].

mod call;
mod cluster;
mod fields;
pub mod journal;
mod server;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use self::call::Address;
use self::cluster::Cluster;
use self::journal::Journal;
use crate::control_plane::kubeconfig;
use crate::http::RUNTIME;
use crate::{Port, pki, scratch_dir};

/// Simulated members, numbered from 0, which stop when dropped.
#[derive(Debug)]
pub struct Simulator {
    port: Port,
    ca_pem: String,
    fleet: Arc<Fleet>,
    task: JoinHandle<std::io::Result<()>>,
}

#[derive(Debug)]
struct Fleet {
    members: Vec<Mutex<Cluster>>,
    round_trip: Duration,
    requests: AtomicUsize,
    writes: AtomicUsize,
    unserved: Mutex<Vec<String>>,
    journal: Mutex<Option<Journal>>,
}

impl Simulator {
    /// Starts empty members, each of which waits `round_trip` before it answers.
    pub fn start(members: usize, round_trip: Duration) -> Result<Self> {
        let dir = scratch_dir("simulator")?;
        let port = Port::reserve()?;
        let ca_pem = pki::write(&dir)?;
        let fleet = Arc::new(Fleet {
            members: (0..members).map(|index| Mutex::new(Cluster::new(index))).collect(),
            round_trip,
            requests: AtomicUsize::default(),
            writes: AtomicUsize::default(),
            unserved: Mutex::default(),
            journal: Mutex::default(),
        });
        let task = RUNTIME.spawn(server::accept(server::listen(port.address())?, pki::acceptor(&dir)?, fleet.clone()));
        Ok(Self { port, ca_pem, fleet, task })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// A member's kubeconfig, for [`Self::address`] or a [`Proxy`](crate::Proxy) in front of it.
    pub fn kubeconfig(&self, member: usize, address: SocketAddr) -> Value {
        kubeconfig("simulated", address, &self.ca_pem, &member.to_string())
    }

    /// The object at a URL path.
    pub fn object(&self, member: usize, path: &str) -> Option<Value> {
        lock(&self.fleet.members[member]).get(&Address::parse(path)?).ok()
    }

    /// Deletes the object at a URL path, as someone other than the service. Returns whether it was there.
    pub fn delete(&self, member: usize, path: &str) -> bool {
        Address::parse(path).is_some_and(|at| lock(&self.fleet.members[member]).delete(&at, &Value::Null).is_ok())
    }

    /// How many watches are open.
    pub fn watches(&self) -> usize {
        self.fleet.members.iter().map(|member| lock(member).watches()).sum()
    }

    /// How many requests have arrived.
    pub fn requests(&self) -> usize {
        self.fleet.requests.load(Ordering::Relaxed)
    }

    /// How many of them tried to change something.
    pub fn writes(&self) -> usize {
        self.fleet.writes.load(Ordering::Relaxed)
    }

    /// Keeps the writes that arrive during `work` in a [`Journal`] at `path`.
    pub fn record<T>(&self, path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
        *lock(&self.fleet.journal) = Some(Journal::create(path)?);
        let outcome = work();
        lock(&self.fleet.journal).take().map(Journal::finish).transpose()?;
        outcome
    }

    /// The calls that it does not simulate. A benchmark run that made any is invalid.
    pub fn unserved(&self) -> Vec<String> {
        lock(&self.fleet.unserved).clone()
    }

    /// Two objects of each simulated kind, with their URL paths. Each has `edition` as an annotation.
    pub fn payload(namespace: &str, prefix: &str, edition: &str) -> Vec<(String, Value)> {
        let object = |kind: &call::Kind, name: String| {
            let mut object = match kind.name {
                "ConfigMap" => json!({"data": {"settings.yaml": "x".repeat(400), "level": "info"}}),
                "Secret" => json!({"type": "Opaque", "data": {"password": "eHh4".repeat(16)}}),
                "ServiceAccount" => json!({"automountServiceAccountToken": false}),
                "Role" => json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]}),
                _ => json!({
                    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
                }),
            };
            (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
            object["metadata"] = json!({
                "name": name, "namespace": namespace, "labels": {"app": prefix}, "annotations": {"edition": edition},
            });
            (format!("{}/namespaces/{namespace}/{}/{name}", kind.root(), kind.plural), object)
        };
        call::KINDS.iter().flat_map(|kind| ["a", "b"].map(|it| object(kind, format!("{prefix}-{it}")))).collect()
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
