//! Checks the rights of a ChildSync's author. The ChildSync acts with hubtender's rights, so its author must hold every
//! right that it uses on the hub.

use crate::{
    admission::review::Verdict,
    api::{
        Kind,
        child_sync::{ChildSyncSpec, Location},
        kind::group_of,
        member::MEMBER,
        non_empty,
    },
    rules::cause::Cause,
    runtime::{
        Client,
        access::{Right, User},
    },
};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Adds a cause for each missing right. If an access review fails, the request is denied.
pub async fn check(hub: &Client, author: &User, spec: &ChildSyncSpec, verdict: &mut Verdict) {
    let mut needed = Vec::new();
    if let Some(members) = &spec.members {
        needed.push(("spec.members", vec![right("use", MEMBER.group, MEMBER.plural, non_empty(&members.namespace))]));
    }
    if spec.parent.location == Location::Hub {
        let kind = kind_on_hub(hub, &spec.parent.api_version, &spec.parent.kind, verdict).await;
        needed.push(("spec.parent", on_parents(spec, &kind)));
    }
    if spec.child_location() == Location::Hub {
        let kind = kind_on_hub(hub, spec.child.api_version(), spec.child.kind(), verdict).await;
        needed.push(("spec.child", on_children(spec, &kind)));
    }
    for (field, rights) in needed {
        match hub.missing_rights(Some(author), rights).await {
            Ok(missing) => verdict.causes.extend(missing.iter().map(|right| {
                Cause::new(field, format!("{} may not {right}; it takes the rule {}", author.username, right.rule()))
            })),
            Err(error) => verdict.causes.push(Cause::new(field, format!("cannot check the author's rights: {error}"))),
        }
    }
}

fn right(verb: &'static str, group: &str, resource: &str, namespace: Option<&str>) -> Right {
    Right { verb, group: group.into(), resource: resource.into(), namespace: namespace.map(Into::into), name: None }
}

/// Discovers a kind. One that is not installed yet could be any resource of its group, so it gets the plural `*`.
async fn kind_on_hub(hub: &Client, api_version: &str, kind: &str, verdict: &mut Verdict) -> Kind {
    hub.discover(api_version, kind).await.unwrap_or_else(|error| {
        let group = group_of(api_version);
        verdict.warnings.push(format!("{error}; until it does, the author needs rights on all of group {group:?}"));
        Kind { api_version: api_version.into(), kind: kind.into(), plural: "*".into(), namespaced: false }
    })
}

fn on_parents(spec: &ChildSyncSpec, kind: &Kind) -> Vec<Right> {
    let on = |verb| Right::new(verb, kind, spec.parent.namespace.as_deref());
    let mut rights = Vec::from(["get", "list", "watch", "patch"].map(on));
    if (spec.decided_by.is_some() || !spec.parent_patch["status"].is_null()) && kind.plural != "*" {
        rights.push(Right { resource: format!("{}/status", kind.plural), ..on("patch") });
    }
    rights
}

fn on_children(spec: &ChildSyncSpec, kind: &Kind) -> Vec<Right> {
    let mut rights = Vec::new();
    let others = spec.child.allowed_namespaces.iter().map(|namespace| non_empty(namespace));
    // `None` stands for all namespaces.
    let namespaces = match spec.child.literal_namespace() {
        _ if !kind.namespaced => vec![None],
        Some(literal) => vec![Some(literal)],
        None => others.chain([spec.parent.namespace.as_deref()]).collect(),
    };
    for namespace in namespaces {
        rights.extend(["get", "list", "create", "patch", "delete"].map(|verb| Right::new(verb, kind, namespace)));
        // The API server checks RBAC escalation against the writer, which is hubtender and not the author.
        match (kind.group(), kind.plural.as_str()) {
            (RBAC, "roles" | "clusterroles") => rights.push(Right::new("escalate", kind, namespace)),
            (RBAC, _) => rights.extend(["roles", "clusterroles"].map(|roles| right("bind", RBAC, roles, namespace))),
            // Our own admission also checks the writer, and a child of our own kinds can use any right.
            (group, _) if group == MEMBER.group && spec.child.impersonate.is_none() => {
                rights.push(right("*", "*", "*", None));
            }
            _ => {}
        }
    }
    if let Some(user) = spec.child.impersonate.as_deref().map(str::trim) {
        let is_account = user.starts_with("system:serviceaccount:");
        let is_literal = !user.contains("${");
        if is_account || !is_literal {
            rights.push(right("impersonate", "", "serviceaccounts", None));
        }
        if !is_account {
            let name = non_empty(user).filter(|_| is_literal).map(Into::into);
            rights.push(Right { name, ..right("impersonate", "", "users", None) });
        }
    }
    rights
}
