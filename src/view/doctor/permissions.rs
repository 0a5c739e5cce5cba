//! The RBAC check of `hubtender doctor`: whether the user that hubtender runs as has the permissions that the Helm
//! chart grants, and those that its CleanupPolicies and ChildSyncs need.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::context::DoctorContext;
use crate::{
    api::{child_sync::CHILD_SYNC, cleanup_policy::CLEANUP_POLICY},
    registration::Configuration,
    runtime::{
        ApiError,
        access::{Right, User},
    },
    view::{
        finding::{Finding, Level},
        wording::counted,
    },
};

/// Each controller's RBAC rules. The chart makes its roles from the same file.
const RIGHTS: &str = include_str!("../../../manifests/chart/files/rights.yaml");
const CORE_GROUP: &str = "";
const VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];
const READ_AND_PATCH: [&str; 4] = ["get", "list", "watch", "patch"];

/// One controller's entry in the chart's file of rights.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ControllerRights {
    /// Whether the controller's work can be split between installations. Its rules then hold only in
    /// `--watch-namespace`, if that is set.
    splits: bool,
    /// Whether the controller's webhook creates SubjectAccessReviews.
    reviews: bool,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

/// The entries of [`RIGHTS`], by controller name.
fn grants() -> BTreeMap<String, ControllerRights> {
    serde_saphyr::from_str(RIGHTS).unwrap_or_default()
}

/// The rights that every replica needs, and those of each controller that the installation runs.
fn needed_rights(context: &DoctorContext<'_>) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let mut add = |verbs: &[&'static str], group: &str, resource: &str, namespace: Option<&str>, name: Option<&str>| {
        rights.extend(verbs.iter().map(|verb| Right {
            verb,
            group: group.into(),
            resource: resource.into(),
            namespace: namespace.map(Into::into),
            name: name.map(Into::into),
        }));
    };
    let installation = &context.installation;
    let own_namespace = Some(installation.namespace.as_str());
    add(&["get", "list", "watch"], "apiextensions.k8s.io", "customresourcedefinitions", None, None);
    add(&READ_AND_PATCH, "coordination.k8s.io", "leases", own_namespace, Some(&installation.lease().name));
    add(&["create"], "coordination.k8s.io", "leases", own_namespace, None);
    // Without `--cert-dir`, the replicas keep a self-signed certificate in a Secret.
    if context.deployed.is_none_or(|flags| !flags.has_cert_dir) {
        add(&READ_AND_PATCH, CORE_GROUP, "secrets", own_namespace, Some(&installation.secret().name));
        add(&["create"], CORE_GROUP, "secrets", own_namespace, None);
    }
    for Configuration { kind, key, .. } in installation.configurations() {
        add(&READ_AND_PATCH, kind.group(), &kind.plural, None, Some(&key.name));
    }
    let grants = grants();
    for grant in context.controllers.iter().filter_map(|controller| grants.get(controller.name())) {
        let namespace = context.sets.watch.namespace.as_deref().filter(|_| grant.splits);
        add(&["get", "create"], CORE_GROUP, "events", namespace, None);
        if grant.reviews {
            add(&["create"], "authorization.k8s.io", "subjectaccessreviews", None, None);
        }
        for rule in &grant.rules {
            let verbs: Vec<_> = VERBS.into_iter().filter(|verb| rule.verbs.iter().any(|it| it == verb)).collect();
            let names = rule.resource_names.iter().map(|name| Some(name.as_str()));
            // A rule without `resourceNames` covers every object, which a `Right` expresses as no name.
            for name in names.chain(rule.resource_names.is_empty().then_some(None)) {
                for group in &rule.api_groups {
                    rule.resources.iter().for_each(|resource| add(&verbs, group, resource, namespace, name));
                }
            }
        }
    }
    rights
}

/// One line for the rights that differ only in their verb, as in `get, list secrets in namespace a`.
fn describe(rights: &[Right]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for right in rights {
        groups.entry((&right.group, &right.resource, &right.namespace, &right.name)).or_default().push(right);
    }
    let line = |group: Vec<&Right>| {
        let (last, others) = group.split_last()?;
        let verbs: String = others.iter().map(|right| format!("{}, ", right.verb)).collect();
        Some(format!("{verbs}{last}"))
    };
    groups.into_values().filter_map(line).collect()
}

/// The user of this name, with the groups that the API server would give it.
fn user(name: &str) -> User {
    let mut groups = vec!["system:authenticated".into()];
    if let Some((namespace, _)) = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
    }
    User { username: name.into(), groups, ..User::default() }
}

pub async fn check(context: &DoctorContext<'_>) -> Result<Finding, ApiError> {
    let reported = missing_rights_in_status(context).await;
    let Some(name) = &context.service_user else {
        let unknown = Level::Warning.says("not checked: no Deployment tells which user the service is");
        return Ok(unknown.because(reported).next("name it with --service-user"));
    };
    let needed = Vec::from_iter(needed_rights(context));
    let missing = context.hub.missing_rights(Some(&user(name)), needed).await?;
    if missing.is_empty() {
        return Ok(Level::Fine.says(format!("{name} has all the rights that the chart grants")).because(reported));
    }
    let lacks = describe(&missing).into_iter().map(|line| Level::Problem.says(line));
    let problem = Level::Problem.says(format!("{name} lacks {}", counted(missing.len(), "right")));
    Ok(problem.because(lacks.chain(reported)).next("apply the roles and bindings of this version's chart"))
}

/// The missing rights that ChildSyncs and CleanupPolicies list in their status.
async fn missing_rights_in_status(context: &DoctorContext<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for kind in [CHILD_SYNC, CLEANUP_POLICY] {
        let Ok(objects) = context.list(&kind).await else {
            findings.push(Level::Note.says(format!("what each {} needs was not checked", kind.kind)));
            continue;
        };
        for object in objects {
            let status = object.status::<Value>().unwrap_or_default();
            let rights = status["missingPermissions"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let lack = |right| Level::Problem.says(format!("{} {} needs {right}", kind.kind, object.metadata.name));
            findings.extend(rights.map(lack));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::controllers::Controller;

    #[test]
    fn rights_that_differ_only_in_their_verb_share_a_line() {
        let right = |verb, resource: &str| Right {
            verb,
            group: CORE_GROUP.into(),
            resource: resource.into(),
            namespace: Some("a".into()),
            name: None,
        };
        let rights = [right("get", "secrets"), right("get", "events"), right("list", "secrets")];
        assert_eq!(describe(&rights), ["get events in namespace a", "get, list secrets in namespace a"]);
    }

    #[test]
    fn the_charts_rights_are_understood_for_every_controller() {
        let grants = grants();
        for controller in Controller::value_variants() {
            let rules = &grants[controller.name()].rules;
            assert!(!rules.is_empty() && rules.iter().flat_map(|rule| &rule.verbs).all(|it| VERBS.contains(&&**it)));
        }
    }
}
