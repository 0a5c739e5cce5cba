//! Makes a ServiceAccount in a member, with a token that does not expire, for a hub that cannot log in as the user.
//!
//! It only creates. An existing object is reused if it matches, and is an error if it differs.

use std::time::Duration;

use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRole, ClusterRoleBinding},
};
use serde_json::{Value, json};

use crate::{
    api::{Key, Kind, secret::Secret},
    cli::exit::Failure,
    runtime::Client,
};

pub const NAMESPACE: &str = "kube-system";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const TOKEN_WAIT: Duration = Duration::from_secs(30);
const TOKEN_POLL: Duration = Duration::from_millis(200);

/// Creates the account, its binding to `role` and its token's Secret, all called `name`.
pub async fn create(member: &Client, name: &str, role: &str) -> Result<(), Failure> {
    if member.get::<Value>(&Kind::of::<ClusterRole>(), &Key::cluster_scoped(role)).await?.is_none() {
        return Err(Failure::Unable(format!(
            "the cluster has no ClusterRole {role}; name another with --cluster-role"
        )));
    }
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
    });
    ensure(member, Kind::of::<ClusterRoleBinding>(), name, binding).await?;
    ensure(member, Kind::of::<ServiceAccount>(), name, json!({})).await?;
    let secret =
        json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {ACCOUNT_NAME: name}}});
    ensure(member, Secret::kind(), name, secret).await
}

async fn ensure(member: &Client, kind: Kind, name: &str, mut wanted: Value) -> Result<(), Failure> {
    let failed = |cause: &dyn std::fmt::Display| {
        Failure::Unable(format!("cannot create {} {name} in the cluster: {cause}", kind.kind))
    };
    wanted["metadata"]["name"] = name.into();
    let Some(live) = member.get::<Value>(&kind, &Key::new(NAMESPACE, name)).await.map_err(|error| failed(&error))?
    else {
        return member.create::<Value>(&kind, NAMESPACE, &wanted).await.map(drop).map_err(|error| failed(&error));
    };
    let mut merged = live.clone();
    json_patch::merge(&mut merged, &wanted);
    if merged == live {
        Ok(())
    } else {
        Err(failed(&"a different one exists; delete it, or pass --service-account=NAME"))
    }
}

/// Waits for the cluster's controller manager to fill in the token.
pub async fn token(member: &Client, name: &str) -> Result<String, Failure> {
    let kind = Secret::kind();
    let key = Key::new(NAMESPACE, name);
    let deadline = tokio::time::Instant::now() + TOKEN_WAIT;
    while tokio::time::Instant::now() < deadline {
        let secret = member.get::<Secret>(&kind, &key).await?.unwrap_or_default();
        if let Some(token) = secret.text("token") {
            return Ok(token.into());
        }
        tokio::time::sleep(TOKEN_POLL).await;
    }
    let wait = TOKEN_WAIT.as_secs();
    Err(Failure::Unable(format!(
        "the cluster put no token in Secret {key} within {wait} s; is its controller manager running?"
    )))
}
