//! Who is leaving, from when, and what may be taken from whom. No I/O: the same functions judge cached and live state.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::{Kind, Metadata, OwnerReference, kind::group_of},
    rules::cleanup::{Claim, Rule},
};

/// A policy and its kinds on this hub.
#[derive(Debug)]
pub struct Planner {
    pub rule: Rule,
    pub owner: Kind,
    /// Each kind once, at the version that is written.
    pub targets: Vec<Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    /// Only the name, and the UID if the namespace tells it, for an owner that is gone.
    pub owner: Metadata,
    pub deadline: Timestamp,
    /// The terminating namespace of an owner that is gone.
    pub left_behind: Option<Metadata>,
    /// Why nothing may be removed.
    pub obstacle: Option<String>,
}

impl Departure {
    /// `None` from the deadline on.
    pub fn remaining(&self, now: Timestamp) -> Option<Duration> {
        (now < self.deadline).then(|| self.deadline.duration_since(now).unsigned_abs())
    }
}

impl Planner {
    /// Whether each owner has a namespace to itself, named after it, that holds all its targets.
    pub fn has_private_namespaces(&self) -> bool {
        !self.owner.namespaced
            && self.rule.namespace_named_after("").is_some()
            && self.targets.iter().all(|kind| kind.namespaced)
    }

    /// Judges an owner together with the namespace of its targets. `None` is an object that does not exist.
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

    fn left_behind(&self, namespace: &Metadata) -> Option<Departure> {
        let name = self.rule.owner_named_in(&namespace.name).filter(|_| self.has_private_namespaces())?;
        let uid = match self.references(namespace).collect::<Vec<_>>().as_slice() {
            [] if self.rule.marks_as_owned(namespace) => String::new(),
            [only] if only.name == name => only.uid.clone(),
            _ => return None,
        };
        Some(Departure {
            owner: Metadata { name: name.into(), uid, ..Metadata::default() },
            deadline: self.deadline(namespace)?,
            left_behind: Some(namespace.clone()),
            obstacle: None,
        })
    }

    pub fn deadline(&self, object: &Metadata) -> Option<Timestamp> {
        Some(object.deletion_timestamp?.checked_add(self.rule.after).unwrap_or(Timestamp::MAX))
    }

    /// Whether an object is, names, or is claimed by an owner other than this one.
    pub fn is_shared(&self, owner: &Metadata, neighbours: &[Claim], kind: &Kind, object: &Metadata) -> bool {
        let is_other = |name: &str, uid: &str| name != owner.name || (!owner.uid.is_empty() && uid != owner.uid);
        (identity(kind) == identity(&self.owner) && is_other(&object.name, &object.uid))
            || self.references(object).any(|reference| is_other(&reference.name, &reference.uid))
            || neighbours.iter().any(|claim| claim.covers(identity(kind), object))
    }

    fn references<'a>(&'a self, object: &'a Metadata) -> impl Iterator<Item = &'a OwnerReference> {
        let references = object.owner_references.iter();
        references.filter(|it| (group_of(&it.api_version), it.kind.as_str()) == identity(&self.owner))
    }
}

/// A kind, whatever its version.
pub fn identity(kind: &Kind) -> (&str, &str) {
    (kind.group(), &kind.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::cleanup::{Scopes, fleet};

    const WAIT: Duration = Duration::from_mins(15);

    fn planner(namespace: &str, label: Option<&str>) -> Planner {
        let kind = |kind: &str, namespaced| Kind {
            api_version: "example.org/v1".into(),
            kind: kind.into(),
            plural: String::new(),
            namespaced,
        };
        let (owner, imports) = (kind("Member", false), kind("Import", true));
        let mut spec = fleet(&owner, &imports, WAIT);
        (spec.namespace, spec.namespace_label) = (Some(namespace.into()), label.map(Into::into));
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
        let (bare, labelled) = (planner("${owner.metadata.name}", None), planner("${owner.metadata.name}", Some("of")));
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
        let (planner, owner) = (prefixed(), deleting("a", None));
        let is_shared = |reference| planner.is_shared(&owner, &[], &planner.targets[0], &deleting("x", reference));
        assert!(!is_shared(None) && !is_shared(Some(("a", "a-uid"))));
        assert!(is_shared(Some(("b", "b-uid"))) && is_shared(Some(("a", "later"))));
        assert!(planner.is_shared(&owner, &[], &planner.owner, &deleting("b", None)));
    }
}
