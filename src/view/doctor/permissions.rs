//! Whether the service has the rights that the chart would give it, and those that its policies and syncs need.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::Context;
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
const KEEP: [&str; 4] = ["get", "list", "watch", "patch"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    splits: bool,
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

fn needed(context: &Context<'_>) -> BTreeSet<Right> {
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
    let (installation, everywhere) = (&context.installation, Key::default());
    let at_home = Key::new(&installation.namespace, "");
    add(&KEEP[..3], "apiextensions.k8s.io", "customresourcedefinitions", &everywhere);
    add(&KEEP, "coordination.k8s.io", "leases", &installation.lease());
    add(&["create"], "coordination.k8s.io", "leases", &at_home);
    if context.deployed.is_none_or(|flags| flags.cert_dir.is_none()) {
        add(&KEEP, "", "secrets", &installation.secret());
        add(&["create"], "", "secrets", &at_home);
    }
    for configuration in installation.configurations() {
        add(&KEEP, configuration.kind.group(), &configuration.kind.plural, &configuration.key);
    }
    for (_, grant) in grants().into_iter().filter(|(controller, _)| context.flags.runs(controller)) {
        let place = Key::new(
            if grant.splits { context.flags.sets().watch.namespace.unwrap_or_default() } else { String::new() },
            "",
        );
        add(&["get", "create"], "", "events", &place);
        if grant.reviews {
            add(&["create"], "authorization.k8s.io", "subjectaccessreviews", &everywhere);
        }
        for rule in &grant.rules {
            let verbs: Vec<_> = VERBS.into_iter().filter(|verb| rule.verbs.iter().any(|it| it == verb)).collect();
            let named = rule.resource_names.iter().map(|name| Key::new(&place.namespace, name));
            for key in named.chain(rule.resource_names.is_empty().then(|| place.clone())) {
                for group in &rule.api_groups {
                    rule.resources.iter().for_each(|resource| add(&verbs, group, resource, &key));
                }
            }
        }
    }
    rights
}

/// With the groups that the API server would give it.
fn user(name: &str) -> User {
    let mut groups = vec!["system:authenticated".into()];
    if let Some((namespace, _)) = name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
    }
    User { username: name.into(), groups, ..User::default() }
}

pub async fn check(context: &Context<'_>, name: Option<&String>) -> Result<Finding, ApiError> {
    let reported = reported(context).await;
    let Some(name) = name else {
        let unknown = Level::Warning.says("not checked: no Deployment tells which user the service is");
        return Ok(unknown.because(reported).next("name it with --service-user"));
    };
    let needed = Vec::from_iter(needed(context));
    let missing = context.hub.missing_rights(Some(&user(name)), needed).await?;
    if missing.is_empty() {
        return Ok(Level::Fine.says(format!("{name} has all the rights that the chart grants")).because(reported));
    }
    let mut verbs = BTreeMap::<_, Vec<_>>::new();
    missing.iter().for_each(|it| verbs.entry(Right { verb: "", ..it.clone() }).or_default().push(it.verb));
    let lacks = verbs.into_iter().map(|(right, verbs)| Level::Problem.says(format!("{}{right}", verbs.join(", "))));
    let problem = Level::Problem.says(format!("{name} lacks {}", counted(missing.len(), "right")));
    Ok(problem.because(lacks.chain(reported)).next("apply the roles and bindings of this version's chart"))
}

/// What the service itself says that it lacks, for the kinds that users name.
async fn reported(context: &Context<'_>) -> Vec<Finding> {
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
