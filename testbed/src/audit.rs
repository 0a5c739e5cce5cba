//! The API server's own record of who asked for what: the way to show "no writes".

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::User;

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            // Tests poll, and nobody asks about that.
            {"level": "None", "users": [User::Admin.name()], "verbs": ["get", "list", "watch"]},
            {"level": "Metadata"},
        ],
    })
}

/// One request that the API server answered. Fields that do not apply are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Who authenticated.
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, with any subresource: `configmaps`, `clusterresourcesets/status`.
    pub resource: String,
    /// The object's namespace; for a Namespace, sometimes its own name.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status.
    pub code: u64,
    /// When it arrived.
    pub received: jiff::Timestamp,
}

impl Request {
    /// Whether it tried to change something, successfully or not.
    pub fn is_write(&self) -> bool {
        // An access review is a question, although it is sent as a create.
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.resource.ends_with("accessreviews")
    }

    fn from_event(event: &Value) -> Self {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (verb, code) = (text("/verb"), event["responseStatus"]["code"].as_u64().unwrap_or_default());
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        Self {
            user: text("/user/username"),
            verb,
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            code,
            received: text("/requestReceivedTimestamp").parse().unwrap_or_default(),
        }
    }
}

/// A control plane's audit log. It holds everything but the admin's reads, oldest first, and only grows: to look at
/// one step, note a list's length before it.
#[derive(Debug)]
pub struct Audit {
    path: PathBuf,
    /// Requests that arrived earlier are left out.
    since: jiff::Timestamp,
    read: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    offset: u64,
    ids: HashSet<String>,
    requests: Vec<Request>,
}

impl Audit {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, since: jiff::Timestamp::MIN, read: Mutex::default() }
    }

    /// Forgets every request so far, including a watch whose end is yet to be logged.
    pub(crate) fn clear(&mut self) -> std::io::Result<()> {
        self.since = jiff::Timestamp::now();
        self.read = Mutex::new(Progress { offset: self.path.metadata()?.len(), ..Progress::default() });
        Ok(())
    }

    /// Every request by `user`.
    pub fn requests(&self, user: User) -> Vec<Request> {
        self.matching(|request| request.user == user.name())
    }

    /// The writes that `user` tried in one namespace.
    pub fn writes(&self, user: User, namespace: &str) -> Vec<Request> {
        self.matching(|request| request.user == user.name() && request.is_write() && request.namespace == namespace)
    }

    /// Every request that `wanted` accepts.
    pub fn matching(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.caught_up().requests.iter().filter(|request| wanted(request)).cloned().collect()
    }

    /// How many of `user`'s requests `wanted` accepts.
    pub fn count(&self, user: User, wanted: impl Fn(&Request) -> bool) -> usize {
        self.caught_up().requests.iter().filter(|request| request.user == user.name() && wanted(request)).count()
    }

    fn caught_up(&self) -> MutexGuard<'_, Progress> {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let Progress { offset, ids, requests } = &mut *read;
        let mut log = BufReader::new(File::open(&self.path).expect("the audit log opens"));
        log.seek(SeekFrom::Start(*offset)).expect("the audit log seeks");
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line).expect("the audit log reads") > 0 && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            // A killed server may leave half a line, and a watch is logged more than once.
            if let Ok(event) = serde_json::from_slice::<Value>(&line)
                && ids.insert(event["auditID"].to_string())
            {
                requests.extend(Some(Request::from_event(&event)).filter(|request| request.received >= self.since));
            }
            line.clear();
        }
        read
    }
}
