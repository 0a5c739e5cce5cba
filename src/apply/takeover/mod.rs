//! Decides how `managedFields` must change before an apply. No I/O.
//!
//! Server-side apply drops only fields that our earlier apply wrote, and that nobody else owns. Those from our own
//! create, or from whoever installed the object, must first be moved into our apply entry.

use serde_json::{Value, json};

use super::{
    field_set::{Fields, add, contains, extract, only, present_in, subtract},
    installers::{has_controller, is_hand_edit, is_installer, take_fields, wrote_our_manifest},
    ownership::{Entry, union_of},
};
use crate::api::LAST_APPLIED;

/// The field managers of Cluster API's controller ("upstream"): in its own image, and in OpenShift's. The API server
/// derives them from the program's name.
const UPSTREAM_MANAGERS: [&str; 2] = ["manager", "cluster-api-controller-manager"];
const POD_SPECS: [&[&str]; 2] = [&["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];

/// Who may have written an earlier version of the same manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierWriter {
    /// The manifest was never applied, so no field needs to be taken over.
    None,
    /// Only hubtender has applied it.
    Ours,
    /// An installer such as kubectl or Helm may have applied it, before hubtender did.
    Installer,
    /// Cluster API's controller applied it. An installer may have applied it before, and hubtender since.
    ClusterApi,
    /// An installer, Cluster API or one of this hub's sets may have applied it. A Delivery cannot know which.
    Anyone,
}

/// A change to an object's `managedFields`.
pub(super) struct Takeover {
    entries: Vec<Entry>,
    /// It takes all fields of an installer.
    pub adopts: bool,
}

/// What becomes of the fields of installers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Installers {
    Replaced,
    /// Our manifest only patches their object.
    Kept,
}

impl EarlierWriter {
    /// Whether `live` may have fields that `manager` must take over before it applies a manifest.
    pub fn may_hold_fields(self, live: &Value, manager: &str) -> bool {
        self.needs_owners_of(live) || Takeover::plan(self, Installers::Replaced, live, manager, &Value::Null).is_some()
    }

    /// Whether an installer's fields are to be taken from an object that has no record of its fields.
    pub(super) fn needs_owners_of(self, live: &Value) -> bool {
        self.includes_installers() && live["metadata"]["managedFields"].as_array().is_none_or(Vec::is_empty)
    }

    /// A set's record says nothing of who wrote its objects before the set did.
    pub(super) fn or_an_installer(self) -> Self {
        if self.includes_installers() { self } else { Self::Installer }
    }

    fn includes_installers(self) -> bool {
        !matches!(self, Self::None | Self::Ours)
    }
}

impl Takeover {
    /// Puts all that `manager` is to own before it applies `manifest` in one Apply entry. `None` if nothing must change.
    pub fn plan(
        earlier: EarlierWriter,
        installers: Installers,
        live: &Value,
        manager: &str,
        manifest: &Value,
    ) -> Option<Self> {
        let before = Entry::all_of(live);
        let sets = manager.strip_suffix("/delivery").filter(|_| earlier == EarlierWriter::Anyone);
        let sets = sets.map(|hub| format!("{hub}/set/"));
        let is_ours =
            |entry: &Entry| entry.is_of(manager) || sets.as_ref().is_some_and(|sets| entry.manager.starts_with(sets));
        let (own, mut entries): (Vec<Entry>, Vec<Entry>) = before.iter().cloned().partition(is_ours);
        let mut ours = union_of(own.iter());
        let is_installer = |entry: &Entry| is_installer(entry, live);
        let is_replaced = |entry: &Entry| installers == Installers::Replaced && is_installer(entry);
        let is_earlier = |entry: &Entry| is_replaced(entry) && (own.is_empty() || wrote_our_manifest(entry, &ours));
        let adopts = earlier.includes_installers() && entries.iter().any(is_earlier);
        // Many operators are called `manager`. So that entry is taken whole only from an object that we have never
        // written, and that Cluster API is known or likely to have made.
        let may_be_upstreams =
            earlier == EarlierWriter::Anyone && !has_controller(live) && !entries.iter().any(is_installer);
        let replaces_upstream = own.is_empty() && (earlier == EarlierWriter::ClusterApi || may_be_upstreams);

        let mut model = own.first().cloned();
        for entry in &mut entries {
            let taken = if adopts && is_installer(entry) {
                take_fields(entry, live, manifest)
            } else if replaces_upstream && is_upstream(entry) {
                what_a_manifest_names(&entry.fields_v1)
            } else {
                continue;
            };
            if own.is_empty() && (model.is_none() || !taken.is_empty()) {
                model = Some(Entry { api_version: version_of(&taken, entry, live), ..entry.clone() });
            }
            add(&mut ours, &taken);
        }
        let model = model?;
        claim_service_account(&mut ours, manifest);
        // A field that two managers own stays when one drops it.
        let gives_way = |entry: &Entry| {
            is_upstream(entry) || if is_installer(entry) { is_replaced(entry) } else { is_hand_edit(entry) }
        };
        entries.iter_mut().filter(|entry| gives_way(entry)).for_each(|entry| subtract(&mut entry.fields_v1, &ours));
        entries.retain(|entry| !entry.fields_v1.is_empty() || before.contains(entry));
        entries.push(Entry { manager: manager.into(), operation: "Apply".into(), fields_v1: ours, ..model });
        let is_same = entries.len() == before.len() && entries.iter().all(|entry| before.contains(entry));
        (!is_same).then_some(Self { entries, adopts })
    }

    /// The merge patch that carries it out. `kubectl apply --prune` deletes only objects that have the last-applied
    /// annotation, so that goes with the installer's claim.
    pub fn patch(&self) -> Value {
        let mut patch = json!({"metadata": {"managedFields": self.entries}});
        if self.adopts {
            patch["metadata"]["annotations"] = json!({LAST_APPLIED: null});
        }
        patch
    }
}

fn is_upstream(entry: &Entry) -> bool {
    UPSTREAM_MANAGERS.iter().any(|manager| entry.is_of(manager)) && entry.operation == "Update"
}

/// The `written` fields without status, finalizers and owner references. Another controller called `manager` may have
/// written those, and would be harmed by losing them.
fn what_a_manifest_names(written: &Fields) -> Fields {
    let mut named = written.clone();
    for path in [&["status"][..], &["metadata", "finalizers"], &["metadata", "ownerReferences"]] {
        extract(&mut named, path);
    }
    named
}

/// The API version in which to record fields that were `taken` from an entry. The server ignores an entry whose version
/// it no longer serves, so the entry's own is used only if the fields have other paths in ours.
fn version_of(taken: &Fields, entry: &Entry, live: &Value) -> String {
    let ours = live["apiVersion"].as_str().filter(|_| present_in(taken, live) == *taken);
    ours.unwrap_or(&entry.api_version).into()
}

/// The server copies a pod's `serviceAccountName` to and from the deprecated `serviceAccount`. Unless both are ours, the
/// one that is left brings the old account back.
fn claim_service_account(ours: &mut Fields, manifest: &Value) {
    for pod in POD_SPECS {
        let [name, alias] = ["serviceAccountName", "serviceAccount"].map(|field| [pod, &[field]].concat());
        if !names_account(at(manifest, pod)) && (contains(ours, &name) || contains(ours, &alias)) {
            add(ours, &only(&name));
            add(ours, &only(&alias));
        }
    }
}

/// Whether an apply of `manifest` may need a takeover although nobody else has written to the object.
pub fn may_drop_service_account(manifest: &Value) -> bool {
    POD_SPECS.iter().map(|pod| at(manifest, pod)).any(|pod| pod.is_object() && !names_account(pod))
}

fn at<'a>(manifest: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(manifest, |value, step| &value[step])
}

fn names_account(pod: &Value) -> bool {
    pod["serviceAccountName"].as_str().is_some_and(|it| !it.is_empty())
}

#[cfg(test)]
mod tests;
