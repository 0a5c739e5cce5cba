//! The API server's own record of who asked for what: the way to show "no writes".

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::User;

/// How long a reader waits for a write to be logged as answered. A killed server never logs it.
const IN_FLIGHT_LIMIT: SignedDuration = SignedDuration::from_secs(5);

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            // Tests poll, and nobody asks about that.
            {"level": "None", "users": [User::Admin.name()], "verbs": ["get", "list", "watch"]},
            // These are logged on arrival too, so that a reader knows which are in flight.
            {"level": "Metadata", "users": [User::Hubtender.name()], "verbs": ["create", "update", "patch", "delete"]},
            {"level": "Metadata", "omitStages": ["RequestReceived"]},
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
    pub received: Timestamp,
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
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        Self {
            user: text("/user/username"),
            verb: text("/verb"),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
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
    since: Timestamp,
    read: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    offset: u64,
    ids: HashSet<String>,
    /// When each unanswered write arrived, by audit ID.
    in_flight: HashMap<String, Timestamp>,
    requests: Vec<Request>,
}

impl Audit {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, since: Timestamp::MIN, read: Mutex::default() }
    }

    /// Forgets every request so far, including a watch whose end is yet to be logged.
    pub(crate) fn clear(&mut self) -> std::io::Result<()> {
        self.since = Timestamp::now();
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

    /// A test can see an object change before the write is logged. So this waits for the service's writes that were in
    /// flight when it was called.
    fn caught_up(&self) -> MutexGuard<'_, Progress> {
        let called = Timestamp::now();
        loop {
            let mut read = self.read_new_lines();
            let oldest = Timestamp::now() - IN_FLIGHT_LIMIT;
            read.in_flight.retain(|_, received| *received > oldest);
            if read.in_flight.values().all(|received| *received > called) {
                return read;
            }
            drop(read);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    fn read_new_lines(&self) -> MutexGuard<'_, Progress> {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let mut log = BufReader::new(File::open(&self.path).expect("the audit log opens"));
        log.seek(SeekFrom::Start(read.offset)).expect("the audit log seeks");
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line).expect("the audit log reads") > 0 && line.ends_with(b"\n") {
            read.offset += line.len() as u64;
            // A killed server may leave half a line.
            if let Ok(event) = serde_json::from_slice::<Value>(&line) {
                read.record(&event, self.since);
            }
            line.clear();
        }
        read
    }
}

impl Progress {
    fn record(&mut self, event: &Value, since: Timestamp) {
        let id = event["auditID"].to_string();
        let request = Request::from_event(event);
        if event["stage"] == "RequestReceived" {
            self.in_flight.insert(id, request.received);
            return;
        }
        self.in_flight.remove(&id);
        // A watch is logged when it starts and again when it ends.
        if request.received >= since && self.ids.insert(id) {
            self.requests.push(request);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_read_waits_for_a_write_that_is_in_flight() {
        let path = crate::scratch_dir("audit").unwrap().join("audit.log");
        let received = Timestamp::now().to_string();
        let line =
            |stage| json!({"auditID": "1", "stage": stage, "verb": "patch", "requestReceivedTimestamp": received});
        let mut log = File::create(&path).unwrap();
        writeln!(log, "{}", line("RequestReceived")).unwrap();
        let audit = Audit::new(path);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| audit.matching(Request::is_write));
            crate::eventually(
                "the reader has seen it arrive",
                || audit.read.lock().unwrap().offset,
                |offset| *offset > 0,
            );
            writeln!(log, "{}", line("ResponseComplete")).unwrap();
            assert_eq!(reader.join().unwrap().len(), 1);
        });
    }
}
