//! Decides which finalizers to remove from which objects for one owner. Nothing here does I/O.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::{
    api::{Kind, Metadata, Object},
    rules::cleanup::{Claim, Planner, group_kind},
};

const NAMES_SHOWN: usize = 10;

/// An owner whose deadline has passed, according to live reads.
pub struct Confirmed {
    pub owner: Metadata,
    pub claim: Claim,
    /// The claims of the other owners whose deadline has not passed.
    pub other_claims: Vec<Claim>,
}

/// The finalizers to remove from one object.
pub struct Removal {
    pub kind: Arc<Kind>,
    pub object: Arc<Object>,
    pub finalizers: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct ObjectVersion {
    uid: String,
    resource_version: String,
}

#[derive(Default)]
pub struct RemovalPlan {
    pub removals: Vec<Removal>,
    /// The removals that are not made, because the object is also another owner's.
    pub shared: Vec<Removal>,
}

impl Confirmed {
    /// Plans the removals, given the objects of each target kind.
    pub fn plan<'a>(
        &self,
        planner: &Planner,
        targets: impl IntoIterator<Item = (&'a Kind, Vec<Arc<Object>>)>,
    ) -> RemovalPlan {
        let mut plan = RemovalPlan::default();
        for (kind, objects) in targets {
            let kind = Arc::new(kind.clone());
            for object in objects {
                let finalizers = self.claim.releases(group_kind(&kind), &object.metadata);
                if finalizers.is_empty() {
                    continue;
                }
                let removal = Removal { kind: kind.clone(), object, finalizers };
                let list = if self.is_shared(planner, &removal) { &mut plan.shared } else { &mut plan.removals };
                list.push(removal);
            }
        }
        plan
    }

    pub fn is_shared(&self, planner: &Planner, removal: &Removal) -> bool {
        planner.is_shared(&self.owner, &self.other_claims, &removal.kind, &removal.object.metadata)
    }
}

impl Removal {
    /// The version of the object that the removal was planned from.
    pub fn version(&self) -> ObjectVersion {
        let object = &self.object.metadata;
        ObjectVersion { uid: object.uid.clone(), resource_version: object.resource_version.clone() }
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.object.key())
    }
}

/// Describes removals in one sentence for each kind, namespace and list of finalizers.
pub fn describe<'a>(verb: &str, removals: impl IntoIterator<Item = &'a Removal>) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for Removal { kind, object, finalizers } in removals {
        groups.entry((&kind.plural, &object.metadata.namespace, finalizers)).or_default().push(&object.metadata.name);
    }
    let sentence = |((plural, namespace, finalizers), names): ((&String, &String, &Vec<String>), Vec<&str>)| {
        let in_namespace = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("{verb} {} from {plural}{in_namespace}: {}{more}", finalizers.join(", "), shown.join(", "))
    };
    groups.into_iter().map(sentence).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::rules::cleanup::fleet;

    fn kind(kind: &str, namespaced: bool) -> Kind {
        let plural = format!("{}s", kind.to_lowercase());
        Kind { api_version: "example.org/v1".into(), kind: kind.into(), plural, namespaced }
    }

    /// The plan for the owner `a`, whose namespace is `fleet-member-a`, given the metadata of some imports.
    fn plan(imports: Vec<Value>) -> RemovalPlan {
        let members = kind("Member", false);
        let import_kind = kind("Import", true);
        let spec = fleet(&members, &import_kind, Duration::from_secs(1));
        let planner = Planner::compile(&spec, members, vec![import_kind.clone()]).unwrap();
        let owner = Metadata { name: "a".into(), uid: "a-uid".into(), ..Metadata::default() };
        let claim = planner.rule.claim(&owner, &json!({"metadata": owner})).unwrap();
        let object = |metadata| Arc::new(serde_json::from_value(json!({"metadata": metadata})).unwrap());
        let confirmed = Confirmed { owner, claim, other_claims: Vec::new() };
        confirmed.plan(&planner, [(&import_kind, imports.into_iter().map(object).collect())])
    }

    #[test]
    fn only_the_owners_own_objects_with_finalizers_are_released() {
        let other_owner = json!([{"apiVersion": "example.org/v1", "kind": "Member", "name": "b", "uid": "b-uid"}]);
        let plan = plan(vec![
            json!({"name": "own", "namespace": "fleet-member-a", "finalizers": ["f"]}),
            json!({"name": "free", "namespace": "fleet-member-a"}),
            json!({"name": "elsewhere", "namespace": "fleet-member-b", "finalizers": ["f"]}),
            json!({"name": "both", "namespace": "fleet-member-a", "finalizers": ["f"], "ownerReferences": other_owner}),
        ]);
        assert_eq!(describe("Remove", &plan.removals), ["Remove f from imports in fleet-member-a: own"]);
        assert_eq!(describe("Keep", &plan.shared), ["Keep f from imports in fleet-member-a: both"]);
    }

    #[test]
    fn a_description_names_ten_objects_and_counts_the_rest() {
        let import = |n: u8| json!({"name": n.to_string(), "namespace": "fleet-member-a", "finalizers": ["f"]});
        let sentences = describe("Removed", &plan((0..12).map(import).collect()).removals);
        assert_eq!(sentences, ["Removed f from imports in fleet-member-a: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more"]);
    }
}
