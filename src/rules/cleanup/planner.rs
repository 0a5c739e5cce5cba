//! Decides whether an owner is leaving, when its wait ends, and which objects it shares with other owners.
//!
//! The controller calls the same functions on cached objects and on live reads.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{claim::Claim, rule::Rule, validate::Scopes};
use crate::{
    api::{Kind, Metadata, OwnerReference, cleanup_policy::CleanupPolicySpec, kind::group_of, non_empty},
    rules::cause::Cause,
};

/// A policy and its kinds on this hub.
#[derive(Debug)]
pub struct Planner {
    pub rule: Rule,
    pub owner: Kind,
    /// Each target kind once, at the version through which it is patched.
    pub targets: Vec<Kind>,
}

/// Every rule that a policy's spec breaks.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.iter().map(Cause::to_string).collect::<Vec<_>>().join("; "))]
pub struct InvalidPolicy(Vec<Cause>);

/// An owner that is being deleted, or that is gone and has left a terminating namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    /// For an owner that is gone, this has only the name, and the UID if its namespace has an owner reference.
    pub owner: Metadata,
    /// When finalizers may be removed.
    pub deadline: Timestamp,
    /// The terminating namespace of an owner that is gone.
    pub left_behind: Option<Metadata>,
    /// Why nothing may be removed, if the namespace belongs to another owner of the same name.
    pub obstacle: Option<String>,
}

impl Departure {
    /// The time until the deadline. `None` once it has come.
    pub fn remaining(&self, now: Timestamp) -> Option<Duration> {
        (now < self.deadline).then(|| self.deadline.duration_since(now).unsigned_abs())
    }
}

impl Planner {
    /// Compiles a policy, given the kinds of its owner and of each of its targets. Can block.
    pub fn compile(spec: &CleanupPolicySpec, owner: Kind, mut targets: Vec<Kind>) -> Result<Self, InvalidPolicy> {
        let target_scopes = targets.iter().map(|kind| Some(kind.namespaced)).collect();
        let scopes = Scopes { owner: Some(owner.namespaced), targets: target_scopes };
        let rule = Rule::compile(spec, &scopes).map_err(InvalidPolicy)?;
        let mut distinct = BTreeSet::new();
        targets.retain(|kind| distinct.insert(kind.to_string()));
        Ok(Self { rule, owner, targets })
    }

    /// Whether each owner has a namespace to itself, named after it, that holds all its targets.
    pub fn has_private_namespaces(&self) -> bool {
        !self.owner.namespaced
            && self.rule.names_namespace_after_owner()
            && self.targets.iter().all(|kind| kind.namespaced)
    }

    /// The owner's departure, if it is leaving. `namespace` is that of its targets. Pass `None` for a missing object.
    pub fn departure(&self, owner: Option<&Metadata>, namespace: Option<&Metadata>) -> Option<Departure> {
        let Some(owner) = owner else { return self.left_behind(namespace?) };
        let is_foreign = |namespace: &&Metadata| {
            let mut owners = self.references(namespace).peekable();
            owners.peek().is_some() && owners.all(|reference| reference.uid != owner.uid)
        };
        let obstacle = namespace
            .filter(is_foreign)
            .map(|namespace| format!("namespace {} belongs to a {} with another UID", namespace.name, self.owner.kind));
        Some(Departure { owner: owner.clone(), deadline: self.deadline(owner)?, left_behind: None, obstacle })
    }

    /// The departure of an owner that is gone, if its namespace is terminating and shows whose it was.
    fn left_behind(&self, namespace: &Metadata) -> Option<Departure> {
        let name = self.rule.owner_named_in(&namespace.name).filter(|_| self.has_private_namespaces())?;
        let uid = match self.references(namespace).collect::<Vec<_>>().as_slice() {
            [] if self.rule.marks_as_owned(namespace) => None,
            [only] if only.name == name => Some(only.uid.clone()),
            _ => return None,
        };
        Some(Departure {
            owner: Metadata { name: name.into(), uid: uid.unwrap_or_default(), ..Metadata::default() },
            deadline: self.deadline(namespace)?,
            left_behind: Some(namespace.clone()),
            obstacle: None,
        })
    }

    pub fn deadline(&self, object: &Metadata) -> Option<Timestamp> {
        Some(object.deletion_timestamp?.checked_add(self.rule.after).unwrap_or(Timestamp::MAX))
    }

    /// Whether an object is another owner, has an owner reference to one, or is covered by one's claim.
    pub fn is_shared(&self, owner: &Metadata, other_claims: &[Claim], kind: &Kind, object: &Metadata) -> bool {
        let known_uid = non_empty(&owner.uid);
        let is_other = |name: &str, uid: &str| name != owner.name || known_uid.is_some_and(|known| known != uid);
        (group_kind(kind) == group_kind(&self.owner) && is_other(&object.name, &object.uid))
            || self.references(object).any(|reference| is_other(&reference.name, &reference.uid))
            || other_claims.iter().any(|claim| claim.covers(group_kind(kind), object))
    }

    fn references<'a>(&'a self, object: &'a Metadata) -> impl Iterator<Item = &'a OwnerReference> {
        let references = object.owner_references.iter();
        references.filter(|it| (group_of(&it.api_version), it.kind.as_str()) == group_kind(&self.owner))
    }
}

/// A kind's group and name, which are the same in all its versions.
pub fn group_kind(kind: &Kind) -> (&str, &str) {
    (kind.group(), &kind.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::cleanup::fleet;

    const WAIT: Duration = Duration::from_mins(15);

    fn planner(namespace: &str, label: Option<&str>) -> Planner {
        let kind = |kind: &str, namespaced| Kind {
            api_version: "example.org/v1".into(),
            kind: kind.into(),
            plural: String::new(),
            namespaced,
        };
        let owner = kind("Member", false);
        let imports = kind("Import", true);
        let mut spec = fleet(&owner, &imports, WAIT);
        spec.namespace = Some(namespace.into());
        spec.namespace_label = label.map(Into::into);
        Planner { rule: Rule::compile(&spec, &Scopes::default()).unwrap(), owner, targets: vec![imports] }
    }

    fn prefixed() -> Planner {
        planner("member-${owner.metadata.name}", None)
    }

    fn deleting(name: &str, owner: Option<(&str, &str)>) -> Metadata {
        let reference =
            |(name, uid)| json!({"apiVersion": "example.org/v2", "kind": "Member", "name": name, "uid": uid});
        let references: Vec<Value> = owner.map(reference).into_iter().collect();
        let metadata = Metadata { deletion_timestamp: Some(Timestamp::UNIX_EPOCH), ..Metadata::default() };
        let owner_references = serde_json::from_value(references.into()).unwrap();
        Metadata { name: name.into(), uid: format!("{name}-uid"), owner_references, ..metadata }
    }

    fn live(object: Metadata) -> Metadata {
        Metadata { deletion_timestamp: None, ..object }
    }

    #[test]
    fn the_wait_ends_at_the_deadline_and_no_sooner() {
        let departure = prefixed().departure(Some(&deleting("a", None)), None).unwrap();
        let after = |elapsed: Duration| departure.remaining(Timestamp::UNIX_EPOCH + elapsed);
        assert_eq!(after(Duration::ZERO), Some(WAIT));
        assert_eq!(after(WAIT - Duration::from_nanos(1)), Some(Duration::from_nanos(1)));
        assert_eq!((after(WAIT), after(Duration::from_mins(20))), (None, None));
    }

    #[test]
    fn a_living_owner_protects_even_its_predecessors_terminating_namespace() {
        let namespace = deleting("member-a", Some(("a", "earlier")));
        assert_eq!(prefixed().departure(Some(&live(deleting("a", None))), Some(&namespace)), None);
    }

    #[test]
    fn a_namespace_of_another_uid_is_an_obstacle() {
        let obstacle = |uid| {
            let namespace = deleting("member-a", Some(("a", uid)));
            prefixed().departure(Some(&deleting("a", None)), Some(&namespace)).unwrap().obstacle
        };
        assert_eq!(obstacle("a-uid"), None);
        assert_eq!(obstacle("later").unwrap(), "namespace member-a belongs to a Member with another UID");
    }

    #[test]
    fn without_its_owner_a_namespace_must_be_terminating_and_show_whose_it_was() {
        let owner = |planner: &Planner, namespace| planner.departure(None, Some(&namespace)).map(|it| it.owner.name);
        let bare = planner("${owner.metadata.name}", None);
        let labelled = planner("${owner.metadata.name}", Some("of"));
        let with_label = |value: &str| Metadata { labels: [("of".into(), value.into())].into(), ..deleting("a", None) };
        assert_eq!(owner(&prefixed(), deleting("member-a", None)).unwrap(), "a");
        assert_eq!(owner(&bare, deleting("a", Some(("a", "a-uid")))).unwrap(), "a");
        assert_eq!(owner(&labelled, with_label("a")).unwrap(), "a");
        assert_eq!(owner(&prefixed(), live(deleting("member-a", None))), None);
        assert_eq!(owner(&prefixed(), deleting("other-a", None)), None);
        assert_eq!(owner(&prefixed(), deleting("member-a", Some(("b", "b-uid")))), None);
        assert_eq!(owner(&bare, deleting("a", None)), None);
        assert_eq!(owner(&labelled, with_label("b")), None);
    }

    #[test]
    fn an_object_that_is_or_names_another_owner_is_shared() {
        let planner = prefixed();
        let owner = deleting("a", None);
        let is_shared = |reference| planner.is_shared(&owner, &[], &planner.targets[0], &deleting("x", reference));
        assert!(!is_shared(None) && !is_shared(Some(("a", "a-uid"))));
        assert!(is_shared(Some(("b", "b-uid"))) && is_shared(Some(("a", "later"))));
        assert!(planner.is_shared(&owner, &[], &planner.owner, &deleting("b", None)));
    }
}
