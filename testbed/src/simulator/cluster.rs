//! One simulated member's objects and watches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::call::{Address, View};
use super::fields;

/// How many changes a watch can start behind.
const HISTORY: usize = 128;

pub enum Refusal {
    NotFound,
    AlreadyExists,
    Conflict,
    Expired,
    NotSimulated,
}

#[derive(Debug)]
pub struct Cluster {
    index: usize,
    version: u64,
    objects: BTreeMap<Address, Arc<Stored>>,
    history: VecDeque<Change>,
    watchers: Vec<(View, UnboundedSender<String>)>,
}

/// Kept as text, since a fleet holds a million.
#[derive(Debug)]
struct Stored {
    /// Shared with the object's earlier versions, if they are the same.
    labels: Arc<Value>,
    whole: Box<str>,
    metadata_only: Box<str>,
}

#[derive(Debug)]
struct Change {
    at: Address,
    old_labels: Option<Arc<Value>>,
    new: Arc<Stored>,
    is_deletion: bool,
}

impl Stored {
    fn text(&self, view: &View) -> &str {
        if view.is_metadata_only { &self.metadata_only } else { &self.whole }
    }
}

impl Change {
    fn line(&self, view: &View) -> Option<String> {
        let shown = |labels: &Value| view.shows(&self.at, labels);
        let event = match (self.old_labels.as_deref().is_some_and(shown), !self.is_deletion && shown(&self.new.labels))
        {
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        Some(format!("{{\"type\":\"{event}\",\"object\":{}}}\n", self.new.text(view)))
    }
}

impl Cluster {
    pub fn new(index: usize) -> Self {
        Self { index, version: 1, objects: BTreeMap::new(), history: VecDeque::new(), watchers: Vec::new() }
    }

    pub fn uid(&self, serial: u64) -> String {
        format!("{:08x}-0000-4000-8000-{serial:012x}", self.index)
    }

    pub fn get(&self, at: &Address) -> Result<Value, Refusal> {
        self.objects.get(at).and_then(|stored| serde_json::from_str(&stored.whole).ok()).ok_or(Refusal::NotFound)
    }

    /// All in one page.
    pub fn list(&self, view: &View) -> String {
        let shown = self.objects.iter().filter(|(at, stored)| view.shows(at, &stored.labels));
        let items = shown.map(|(_, stored)| stored.text(view)).collect::<Vec<_>>().join(",");
        format!("{{\"metadata\":{{\"resourceVersion\":\"{}\"}},\"items\":[{items}]}}", self.version)
    }

    pub fn watch(&mut self, view: View, from: u64) -> Result<UnboundedReceiver<String>, Refusal> {
        let behind = usize::try_from(self.version.saturating_sub(from)).unwrap_or(usize::MAX);
        let first = self.history.len().checked_sub(behind).ok_or(Refusal::Expired)?;
        let (lines, stream) = unbounded_channel();
        self.history.range(first..).filter_map(|change| change.line(&view)).for_each(|line| _ = lines.send(line));
        self.watchers.retain(|(_, lines)| !lines.is_closed());
        self.watchers.push((view, lines));
        Ok(stream)
    }

    pub fn watches(&self) -> usize {
        self.watchers.iter().filter(|(_, lines)| !lines.is_closed()).count()
    }

    pub fn create(&mut self, at: &Address, object: Value, manager: &str) -> Result<String, Refusal> {
        if self.objects.contains_key(at) {
            return Err(Refusal::AlreadyExists);
        }
        self.put(at, object, manager, "Update")
    }

    pub fn replace(&mut self, at: &Address, object: Value, manager: &str) -> Result<String, Refusal> {
        let (stored, expected) = (self.get(at)?, &object["metadata"]["resourceVersion"]);
        if !expected.is_null() && stored["metadata"]["resourceVersion"] != *expected {
            return Err(Refusal::Conflict);
        }
        self.put(at, object, manager, "Update")
    }

    /// Also says whether the object is new.
    pub fn apply(&mut self, at: &Address, object: Value, manager: &str) -> Result<(bool, String), Refusal> {
        Ok((!self.objects.contains_key(at), self.put(at, object, manager, "Apply")?))
    }

    pub fn delete(&mut self, at: &Address, preconditions: &Value) -> Result<(), Refusal> {
        let object = self.get(at)?;
        if preconditions.as_object().into_iter().flatten().any(|(field, value)| object["metadata"][field] != *value) {
            return Err(Refusal::Conflict);
        }
        self.commit(at, object, true);
        Ok(())
    }

    fn put(&mut self, at: &Address, mut object: Value, manager: &str, operation: &str) -> Result<String, Refusal> {
        let old = self.get(at).ok();
        // An apply creates what is absent whatever version it names, but not if it names a UID.
        let precondition = if old.is_some() { "resourceVersion" } else { "uid" };
        let asked = &object["metadata"][precondition];
        if operation == "Apply"
            && !asked.is_null()
            && old.as_ref().is_none_or(|old| old["metadata"][precondition] != *asked)
        {
            return Err(Refusal::Conflict);
        }
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        (object["apiVersion"], object["kind"]) = (at.kind.api_version.into(), at.kind.name.into());
        object["metadata"]["namespace"] = at.namespace.as_str().into();
        let managed = fields::managed(&object, manager, operation, &now);
        if let Some(old) = old {
            let writer = &old["metadata"]["managedFields"][0];
            if writer["manager"] != manager || writer["operation"] != operation {
                return Err(Refusal::NotSimulated);
            }
            for field in ["uid", "creationTimestamp", "resourceVersion", "managedFields"] {
                object["metadata"][field] = old["metadata"][field].clone();
            }
            if object == old {
                return Ok(old.to_string());
            }
        } else {
            object["metadata"]["uid"] = self.uid(self.version).into();
            object["metadata"]["creationTimestamp"] = now.into();
        }
        object["metadata"]["managedFields"] = managed;
        Ok(self.commit(at, object, false))
    }

    fn commit(&mut self, at: &Address, mut object: Value, is_deletion: bool) -> String {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let whole = object.to_string();
        let metadata = object["metadata"].take();
        let old_labels = self.objects.get(at).map(|old| old.labels.clone());
        let same = old_labels.clone().filter(|old| **old == metadata["labels"]);
        let labels = same.unwrap_or_else(|| Arc::new(metadata["labels"].clone()));
        let partial = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata});
        let new = Arc::new(Stored { labels, whole: whole.as_str().into(), metadata_only: partial.to_string().into() });
        _ = if is_deletion { self.objects.remove(at) } else { self.objects.insert(at.clone(), new.clone()) };
        let change = Change { at: at.clone(), old_labels, new, is_deletion };
        for (view, lines) in &self.watchers {
            change.line(view).into_iter().for_each(|line| _ = lines.send(line));
        }
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(change);
        whole
    }
}
