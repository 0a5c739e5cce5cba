//! The chapter on nested clusters, which uses examples/nested-readiness.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::eventually;

use crate::stage::{CAPI, NAMESPACE, Stage, kubectl};

const NAME: &str = "tenant";

pub fn become_ready(stage: &Stage) -> Result<()> {
    let hub = stage.hub.api();
    let objects = |api_version, kind| hub.objects(api_version, kind).within(NAMESPACE);
    let nested = objects("infrastructure.cluster.x-k8s.io/v1alpha4", "NestedCluster");
    kubectl(&stage.hub, &["apply", "-f", "examples/nested-readiness/tenant.yaml"])?;

    let cluster = CAPI.clusters(hub, NAMESPACE).get(NAME)?;
    let uid = &cluster["metadata"]["uid"];
    let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": NAME, "uid": uid});
    nested.patch(NAME, &json!({"metadata": {"ownerReferences": [owner]}}))?;
    println!("\nAs Cluster API would, the demo makes the Cluster the NestedCluster's owner.");
    let explains = |event: &Value| event["reason"] == "WaitingForControlPlane";
    let events = || objects("v1", "Event").list().unwrap_or_default();
    eventually("an Event says what is awaited", events, |events| events.iter().any(explains));
    kubectl(&stage.hub, &["get", "events", "--field-selector", "involvedObject.kind=NestedCluster"])?;

    let planes = objects("controlplane.cluster.x-k8s.io/v1alpha4", "NestedControlPlane");
    planes.patch_status(NAME, &json!({"ready": true, "initialized": true}))?;
    println!("\nThe control plane reports that it is ready and initialized.");
    nested.wait(NAME, "is ready", |nested| nested["status"]["ready"] == true);
    kubectl(&stage.hub, &["get", "nestedcluster", NAME, "-o", "jsonpath={.status}"])?;
    // Nothing runs behind this Cluster, so later chapters should not meet it.
    CAPI.clusters(hub, NAMESPACE).delete(NAME)?;
    planes.delete(NAME)?;
    Ok(())
}
