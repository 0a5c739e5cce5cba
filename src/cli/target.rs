//! `KIND/NAME` arguments. A kind is written as kubectl takes it: singular, plural or short, with or without its group.

use std::{fmt, str::FromStr};

use super::exit::Failure;
use crate::api::{CustomKind, capi, child_sync, cleanup_policy, delivery, fleet, member, nested, ocm};

/// The kinds that hubtender serves. They win over another group's kind of the same name.
const KNOWN: [(CustomKind, &[&str]); 10] = [
    (member::MEMBER, &[]),
    (delivery::DELIVERY, &["dlv"]),
    (child_sync::CHILD_SYNC, &["sync"]),
    (cleanup_policy::CLEANUP_POLICY, &[]),
    (capi::RESOURCE_SET, &["crs", "set"]),
    (capi::BINDING, &[]),
    (capi::CLUSTER, &["cl"]),
    (nested::NESTED_CLUSTER, &["nc"]),
    (fleet::MEMBER_CLUSTER, &[]),
    (ocm::MANAGED_CLUSTER, &["mcl"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// In lower case, and not yet looked up.
    pub kind: String,
    pub name: String,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
        match parts {
            Some((_, name)) if name.contains('/') => Err("write KIND/NAME, and give the namespace with -n".into()),
            Some((kind, name)) => Ok(Self { kind: kind.to_lowercase(), name: name.into() }),
            None => Err("write KIND/NAME, as in delivery/cni".into()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Target {
    /// The kind, if it is one that hubtender serves.
    pub fn known(&self) -> Option<CustomKind> {
        let (word, group) = self.word_and_group();
        let named = |(kind, short): &(CustomKind, &[&str])| {
            group.is_none_or(|group| group == kind.group)
                && (word.eq_ignore_ascii_case(kind.kind) || word == kind.plural || short.contains(&word))
        };
        KNOWN.into_iter().find(named).map(|(kind, _)| kind)
    }

    pub fn word_and_group(&self) -> (&str, Option<&str>) {
        self.kind.split_once('.').map_or((&self.kind, None), |(word, group)| (word, Some(group)))
    }

    /// The name, for a command that takes only one kind.
    pub fn name_of(&self, kind: &CustomKind) -> Result<&str, Failure> {
        if self.known().as_ref() == Some(kind) {
            return Ok(&self.name);
        }
        let wanted = kind.kind.to_lowercase();
        Err(Failure::Usage(format!("this command takes {wanted}/NAME, not {self}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(text: &str) -> Option<CustomKind> {
        text.parse::<Target>().unwrap().known()
    }

    #[test]
    fn a_kind_has_many_spellings() {
        for kind in ["crs", "ClusterResourceSet", "clusterresourcesets", "clusterresourceset.addons.cluster.x-k8s.io"] {
            assert_eq!(known(&format!("{kind}/a")), Some(capi::RESOURCE_SET), "{kind}");
        }
        assert_eq!(known("clusters.example.org/a"), None);
    }

    #[test]
    fn a_target_has_exactly_two_parts() {
        for (text, hint) in [("cni", "as in"), ("/a", "as in"), ("crs/", "as in"), ("crs/fleet/a", "with -n")] {
            assert!(text.parse::<Target>().unwrap_err().contains(hint), "{text}");
        }
    }
}
