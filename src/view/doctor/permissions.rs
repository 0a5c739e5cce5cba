//! Whether the service has the rights that the chart would give it, and those that its policies and syncs need.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::context::DoctorContext;
use crate::{
    api::{Key, child_sync::CHILD_SYNC, cleanup_policy::CLEANUP_POLICY, non_empty},
    runtime::{
        ApiError,
        access::{Right, User},
    },
    view::{
        finding::{Finding, Level},
        wording::counted,
    },
};

/// The chart makes its roles from the same file.
const RIGHTS: &str = include_str!("../../../manifests/chart/files/rights.yaml");
const VERBS: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];
const READ_AND_PATCH: [&str; 4] = ["get", "list", "watch", "patch"];

/// One controller's entry in the chart's file of rights.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    /// The rights are limited to `--watch-namespace`, if that is set.
    splits: bool,
    /// The controller's webhook creates SubjectAccessReviews.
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

fn grants() -> BTreeMap<String, Grant> {
    serde_saphyr::from_str(RIGHTS).unwrap_or_default()
}

fn needed(context: &DoctorContext<'_>) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let mut add = |verbs: &[&'static str], group: &str, resource: &str, Key { namespace, name }: &Key| {
        let (group, resource) = (group.into(), resource.into());
        let right = Right {
            verb: "",
            group,
            resource,
            namespace: non_empty(namespace).map(Into::into),
            name: non_empty(name).map(Into::into),
        };
        rights.extend(verbs.iter().map(|verb| Right { verb, ..right.clone() }));
    };
    let installation = &context.installation;
    let everywhere = Key::default();
    let own_namespace = Key::new(&installation.namespace, "");
    add(&READ_AND_PATCH[..3], "apiextensions.k8s.io", "customresourcedefinitions", &everywhere);
    add(&READ_AND_PATCH, "coordination.k8s.io", "leases", &installation.lease());
    add(&["create"], "coordination.k8s.io", "leases", &own_namespace);
    if context.deployed.is_none_or(|flags| !flags.has_cert_dir) {
        add(&READ_AND_PATCH, "", "secrets", &installation.secret());
        add(&["create"], "", "secrets", &own_namespace);
    }
    for configuration in installation.configurations() {
        add(&READ_AND_PATCH, configuration.kind.group(), &configuration.kind.plural, &configuration.key);
    }
    let grants = grants();
    for grant in context.controllers.iter().filter_map(|controller| grants.get(controller.name())) {
        let namespace = context.sets.watch.namespace.clone().filter(|_| grant.splits);
        let scope = Key { namespace: namespace.unwrap_or_default(), ..Key::default() };
        add(&["get", "create"], "", "events", &scope);
        if grant.reviews {
            add(&["create"], "authorization.k8s.io", "subjectaccessreviews", &everywhere);
        }
        for rule in &grant.rules {
            let verbs: Vec<_> = VERBS.into_iter().filter(|verb| rule.verbs.iter().any(|it| it == verb)).collect();
            let named = rule.resource_names.iter().map(|name| Key::new(&scope.namespace, name));
            for key in named.chain(rule.resource_names.is_empty().then(|| scope.clone())) {
                for group in &rule.api_groups {
                    rule.resources.iter().for_each(|resource| add(&verbs, group, resource, &key));
                }
            }
        }
    }
    rights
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
    let reported = reported(context).await;
    let Some(name) = &context.service_user else {
        let unknown = Level::Warning.says("not checked: no Deployment tells which user the service is");
        return Ok(unknown.because(reported).next("name it with --service-user"));
    };
    let needed = Vec::from_iter(needed(context));
    let missing = context.hub.missing_rights(Some(&user(name)), needed).await?;
    if missing.is_empty() {
        return Ok(Level::Fine.says(format!("{name} has all the rights that the chart grants")).because(reported));
    }
    // Rights that differ only in their verb share a line. `Right` prints its verb first, so the key has none.
    let mut verbs = BTreeMap::<_, Vec<_>>::new();
    missing.iter().for_each(|it| verbs.entry(Right { verb: "", ..it.clone() }).or_default().push(it.verb));
    let lacks = verbs.into_iter().map(|(right, verbs)| Level::Problem.says(format!("{}{right}", verbs.join(", "))));
    let problem = Level::Problem.says(format!("{name} lacks {}", counted(missing.len(), "right")));
    Ok(problem.because(lacks.chain(reported)).next("apply the roles and bindings of this version's chart"))
}

/// The missing rights that ChildSyncs and CleanupPolicies list in their status.
async fn reported(context: &DoctorContext<'_>) -> Vec<Finding> {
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
    fn the_charts_rights_are_understood_for_every_controller() {
        let grants = grants();
        for controller in Controller::value_variants() {
            let rules = &grants[controller.name()].rules;
            assert!(!rules.is_empty() && rules.iter().flat_map(|rule| &rule.verbs).all(|it| VERBS.contains(&&**it)));
        }
    }
}
