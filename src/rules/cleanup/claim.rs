//! The objects that a policy counts as one owner's, and the finalizers to remove from them.

use crate::api::{Metadata, cleanup_policy::Target, kind::group_of};

/// In a target's `finalizers`, every finalizer but [`ORPHAN`].
pub(super) const ALL_FINALIZERS: &str = "*";
/// Removing this finalizer would make the garbage collector delete dependents that someone asked to keep.
pub(super) const ORPHAN: &str = "orphan";

/// A policy, rendered for one owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The namespace of the owner's objects. With `None`, only cluster-scoped objects can be the owner's.
    pub namespace: Option<String>,
    pub(super) owner_uid: String,
    /// The policy's targets, with their selectors rendered.
    pub(super) targets: Vec<Target>,
}

impl Claim {
    /// Whether the object, of this group and kind, is one of the owner's.
    pub fn covers(&self, kind: (&str, &str), object: &Metadata) -> bool {
        self.targets_of(kind, object).next().is_some()
    }

    /// The finalizers to remove from the object once its owner's deadline has passed.
    pub fn releases(&self, kind: (&str, &str), object: &Metadata) -> Vec<String> {
        let targets = self.targets_of(kind, object).filter(|target| target.include_live || object.is_deleting());
        let named: Vec<_> = targets.flat_map(|target| &target.finalizers).collect();
        let is_named =
            |held: &&String| named.iter().any(|name| name == held || (*name == ALL_FINALIZERS && *held != ORPHAN));
        object.finalizers.iter().filter(is_named).cloned().collect()
    }

    fn targets_of(&self, kind: (&str, &str), object: &Metadata) -> impl Iterator<Item = &Target> {
        let is_in_scope = object.namespace.is_empty() || self.namespace.as_ref() == Some(&object.namespace);
        let is_owned = object.owner_references.iter().any(|reference| reference.uid == self.owner_uid);
        self.targets.iter().filter(move |target| {
            is_in_scope
                && (group_of(&target.api_version), target.kind.as_str()) == kind
                && (is_owned || !target.owned_by)
                && target.selector.iter().all(|selector| selector.matches(&object.labels))
        })
    }
}
