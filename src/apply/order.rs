//! Sorts objects into waves. A wave's objects go in parallel, and need only what earlier waves made.

use std::collections::HashSet;

use super::desired::Desired;

/// The rank of custom resources. Their webhooks may expect the author's order, so only consecutive objects of one kind
/// share a wave.
const CUSTOM_RESOURCE_RANK: u8 = 4;

/// The rank of a kind and, for a custom resource, the kind itself. Objects for which both are equal can share a wave.
/// Lower ranks go first.
pub fn class<'a>(group: &str, kind: &'a str) -> (u8, Option<&'a str>) {
    let rank = rank(group, kind);
    (rank, (rank == CUSTOM_RESOURCE_RANK).then_some(kind))
}

fn rank(group: &str, kind: &str) -> u8 {
    match kind {
        _ if !is_built_in(group) => CUSTOM_RESOURCE_RANK,
        "Namespace" | "CustomResourceDefinition" => 0,
        "ServiceAccount" | "Role" | "ClusterRole" | "ConfigMap" | "LimitRange" | "ResourceQuota"
        | "PersistentVolume" | "StorageClass" | "PriorityClass" | "RuntimeClass" | "IngressClass" | "CSIDriver" => 1,
        // A token Secret is deleted if its ServiceAccount is not there yet.
        "Secret" | "RoleBinding" | "ClusterRoleBinding" | "PersistentVolumeClaim" | "Service" => 2,
        // Webhooks and APIServices go last, since they send requests to pods that are not running yet.
        _ if matches!(group, "admissionregistration.k8s.io" | "apiregistration.k8s.io") => CUSTOM_RESOURCE_RANK + 1,
        _ => 3,
    }
}

/// Whether Kubernetes certainly serves the group itself. A CRD's group must have a dot.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
}

const BUILT_IN_GROUPS: [&str; 8] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// Positions in `objects`, wave by wave. An object that is named twice is written in the order given.
pub fn waves(objects: &[&Desired]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..objects.len()).collect();
    order.sort_by_cached_key(|&index| rank(objects[index].group(), &objects[index].kind));
    let mut waves: Vec<Vec<usize>> = Vec::new();
    let mut class = None;
    let mut in_wave = HashSet::new();
    for index in order {
        let object = objects[index];
        let own_class = Some(self::class(object.group(), &object.kind));
        let identity = (object.group(), &object.kind, &object.key);
        match waves.last_mut() {
            Some(wave) if class == own_class && in_wave.insert(identity) => wave.push(index),
            _ => {
                class = own_class;
                in_wave = HashSet::from([identity]);
                waves.push(vec![index]);
            }
        }
    }
    waves
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::desired::tests::desired, *};

    fn waves_of(objects: &[(&str, &str, &str)]) -> Vec<Vec<usize>> {
        let build = |(version, kind, name): &(&str, &str, &str)| {
            desired(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}))
        };
        waves(&objects.iter().map(build).collect::<Vec<_>>().iter().collect::<Vec<_>>())
    }

    #[test]
    fn what_others_need_goes_first_and_webhooks_last() {
        let waves = waves_of(&[
            ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a"),
            ("example.org/v1", "Service", "a"),
            ("apps/v1", "Deployment", "a"),
            ("v1", "Secret", "a"),
            ("v1", "ServiceAccount", "a"),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a"),
            ("v1", "Namespace", "a"),
        ]);
        assert_eq!(waves, [vec![5, 6], vec![4], vec![3], vec![2], vec![1], vec![0]]);
    }

    #[test]
    fn custom_kinds_and_repeats_keep_their_order() {
        let waves =
            waves_of(&[("a.org/v1", "A", "1"), ("a.org/v1", "A", "2"), ("a.org/v1", "B", "1"), ("a.org/v1", "B", "1")]);
        assert_eq!(waves, [vec![0, 1], vec![2], vec![3]]);
    }
}
