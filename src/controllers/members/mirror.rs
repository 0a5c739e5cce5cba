//! Keeps one Member for each Cluster, with the Cluster's labels and pause. Whatever a user adds to that Member stays.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{
        Key, Kind, Metadata, Object, OwnerReference,
        capi::{CLUSTER, cluster_is_paused, is_moving},
        marks,
        member::{MemberEventReason, MemberSpec},
    },
    clusters::KubeconfigRef,
    controllers::context::Context,
    rules::patch::merge_patch,
    runtime::{ApiError, Outcome, Queue, Runner, Watch, events::Severity},
};

const FORMAT: u32 = 1;

/// What was copied from the Cluster. It is stored in an annotation, so that only copied values are ever removed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Mirrored {
    format: u32,
    labels: BTreeSet<String>,
    paused: bool,
}

pub async fn run(context: &Arc<Context>, clusters: &Watch, members: &Watch) {
    let queue = Queue::default();
    let _subscriptions = [clusters, members].map(|watch| {
        let queue = queue.clone();
        watch.on_change(move |change| queue.add(change.key.clone()))
    });
    Runner::new("members/clusters")
        .run(&queue, |key| reconcile(context.clone(), clusters.clone(), members.clone(), key))
        .await;
}

async fn reconcile(context: Arc<Context>, clusters: Watch, members: Watch, key: Key) -> Result<Outcome, ApiError> {
    let is_leaving = |object: &Metadata| object.is_deleting() || is_moving(object);
    let Some(cluster) = clusters.get(&key) else { return Ok(Outcome::Done) };
    let warn = |reason, message: &str| {
        context.events.publish(clusters.kind(), &cluster.metadata, Severity::Warning, reason, message);
    };
    let hub = &context.hub;
    let kind = members.kind();
    let written = match members.get(&key) {
        None if is_leaving(&cluster.metadata) => return Ok(Outcome::Done),
        None => {
            let mut member = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": key.name}});
            json_patch::merge(&mut member, &desired_fields(clusters.kind(), &cluster, &Metadata::default(), false));
            hub.create(kind, &key.namespace, &member).await
        }
        Some(member) if is_leaving(&member.metadata) => return Ok(Outcome::Done),
        Some(member) if !is_mirror(&member.metadata) => {
            warn(
                MemberEventReason::MemberNameTaken,
                "a Member of this name was made by someone else, and is left as it is",
            );
            return Ok(Outcome::Done);
        }
        Some(member) => {
            let spec: MemberSpec = member.spec().map_err(|_| ApiError::Undecodable)?;
            let desired = desired_fields(clusters.kind(), &cluster, &member.metadata, spec.paused);
            let patch =
                merge_patch(&mirrored_fields(&member.metadata, &spec.kubeconfig_secret_ref, spec.paused), &desired);
            if patch == json!({}) {
                return Ok(Outcome::Done);
            }
            hub.patch(kind, &member.metadata, patch).await
        }
    };
    Outcome::of_write(written.map(|member| members.record_write(member))).inspect_err(|error| {
        warn(MemberEventReason::MemberNotWritten, &format!("cannot write the Cluster's Member: {error}"))
    })
}

/// Whether we created the Member for its Cluster. Either the annotation or the owner reference is proof, since a
/// restore can drop owner references and `kubectl replace` drops annotations.
fn is_mirror(member: &Metadata) -> bool {
    let is_its_cluster =
        |owner: &OwnerReference| owner.is(&CLUSTER) && owner.name == member.name && owner.controller == Some(true);
    member.annotations.contains_key(marks::MIRRORED) || member.owner_references.iter().any(is_its_cluster)
}

/// The fields that mirroring may change.
fn mirrored_fields(member: &Metadata, secret: &impl Serialize, paused: bool) -> Value {
    json!({
        "metadata": {"labels": member.labels, "annotations": member.annotations, "ownerReferences": member.owner_references},
        "spec": {"kubeconfigSecretRef": secret, "paused": paused},
    })
}

/// The [`mirrored_fields`] of a Member once it mirrors `cluster`.
fn desired_fields(cluster_kind: &Kind, cluster: &Object, member: &Metadata, is_paused: bool) -> Value {
    let before: Mirrored =
        member.annotation(marks::MIRRORED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let is_users_pause = is_paused && !before.paused;
    let labels = &cluster.metadata.labels;
    let after = Mirrored {
        format: FORMAT,
        labels: labels.keys().cloned().collect(),
        paused: cluster_is_paused(cluster) && !is_users_pause,
    };

    let mut member = member.clone();
    member.labels.retain(|key, _| !before.labels.contains(key));
    member.labels.extend(labels.clone());
    member.annotations.insert(marks::MIRRORED.into(), json!(after).to_string());
    // Under `--cascade=orphan` the garbage collector removes this reference, and it must not be put back.
    if !cluster.metadata.is_deleting() {
        let owner = OwnerReference { controller: Some(true), ..OwnerReference::plain(cluster_kind, &cluster.metadata) };
        member.owner_references.retain(|other| !(other.is(&CLUSTER) && other.name == owner.name));
        member.owner_references.insert(0, owner);
    }
    let kubeconfig = KubeconfigRef::of_cluster(&cluster.key());
    mirrored_fields(
        &member,
        &json!({"name": kubeconfig.secret.name, "key": kubeconfig.key}),
        after.paused || is_users_pause,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirror(member: &Value, labels: &Value, paused: bool) -> Value {
        let kind = Kind {
            api_version: "cluster.x-k8s.io/v1beta2".into(),
            kind: "Cluster".into(),
            plural: "clusters".into(),
            namespaced: true,
        };
        let cluster = json!({"metadata": {"name": "edge", "uid": "1", "labels": labels}, "spec": {"paused": paused}});
        let metadata = serde_json::from_value(member["metadata"].clone()).unwrap_or_default();
        desired_fields(&kind, &serde_json::from_value(cluster).unwrap(), &metadata, member["spec"]["paused"] == true)
    }

    #[test]
    fn only_values_copied_from_the_cluster_are_removed() {
        let mut member = mirror(&Value::Null, &json!({"old": "1", "kept": "1"}), true);
        assert_eq!(member["spec"]["paused"], true);
        member["metadata"]["labels"]["own"] = "1".into();
        let member = mirror(&member, &json!({"kept": "2"}), false);
        assert_eq!(
            (&member["metadata"]["labels"], &member["spec"]["paused"]),
            (&json!({"kept": "2", "own": "1"}), &json!(false))
        );
        assert_eq!(mirror(&member, &json!({"kept": "2"}), false), member);
    }

    #[test]
    fn a_users_pause_outlasts_the_clusters() {
        let mut member = mirror(&Value::Null, &json!({}), false);
        member["spec"]["paused"] = true.into();
        let member = mirror(&mirror(&member, &json!({}), true), &json!({}), false);
        assert_eq!(member["spec"]["paused"], true);
    }
}
