//! Validates a Member's spec.

use super::{
    cause::Cause,
    names::{check_dns_label, check_dns_subdomain},
};
use crate::api::member::{MemberSpec, ServiceAccountRef};

pub fn check_spec(spec: &MemberSpec) -> Vec<Cause> {
    let secret = &spec.kubeconfig_secret_ref;
    let mut checks = vec![("spec.kubeconfigSecretRef.name".to_owned(), check_dns_subdomain(&secret.name))];
    let is_key = !secret.key.is_empty() && secret.key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let key_rule = || "must be a Secret's key: letters, digits, '-', '_' and '.'".to_owned();
    checks.push(("spec.kubeconfigSecretRef.key".into(), is_key.then_some(()).ok_or_else(key_rule)));
    if let Some(from) = &spec.labels_from {
        checks.push(("spec.labelsFrom.name".into(), check_dns_subdomain(&from.name)));
        // A cluster can label its own ManagedCluster. With all labels copied, it could choose its Deliveries.
        let empty = from.prefixes.iter().enumerate().filter(|(_, prefix)| prefix.is_empty());
        let rule = "must not be empty; name the labels to trust, as in feature.open-cluster-management.io/";
        checks.extend(empty.map(|(index, _)| (format!("spec.labelsFrom.prefixes[{index}]"), Err(rule.into()))));
    }
    let mut causes = failed(checks);
    causes
        .extend(spec.service_account.iter().flat_map(|account| check_service_account("spec.serviceAccount", account)));
    causes
}

pub fn check_service_account(field: &str, account: &ServiceAccountRef) -> Vec<Cause> {
    failed(vec![
        (format!("{field}.namespace"), check_dns_label(&account.namespace)),
        (format!("{field}.name"), check_dns_subdomain(&account.name)),
    ])
}

/// Whether the author of a change must be able to get the kubeconfig Secret. Only pausing and resuming are exempt.
pub fn needs_secret_access(old: Option<&MemberSpec>, new: &MemberSpec) -> bool {
    old.is_none_or(|old| MemberSpec { paused: new.paused, ..old.clone() } != *new)
}

fn failed(checks: Vec<(String, Result<(), String>)>) -> Vec<Cause> {
    checks.into_iter().filter_map(|(field, result)| Some(Cause::new(field, result.err()?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_is_named_by_its_field() {
        let spec = serde_json::from_value(json!({
            "kubeconfigSecretRef": {"name": "other/secret", "key": ""},
            "labelsFrom": {"kind": "ManagedCluster", "name": "edge", "prefixes": ["ok/", ""]},
            "serviceAccount": {"namespace": "a:b", "name": "deployer"},
        }));
        let fields: Vec<_> = check_spec(&spec.unwrap()).into_iter().map(|cause| cause.field).collect();
        let expected = [
            "spec.kubeconfigSecretRef.name",
            "spec.kubeconfigSecretRef.key",
            "spec.labelsFrom.prefixes[1]",
            "spec.serviceAccount.namespace",
        ];
        assert_eq!(fields, expected);
    }
}
