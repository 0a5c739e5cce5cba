//! The chapters on ClusterResourceSets, which use examples/resource-sets.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::capi::SECRET_TYPE;

use crate::stage::{CAPI, NAMESPACE, Stage, kubectl, kubectl_refused};

pub fn deliver(stage: &Stage) -> Result<()> {
    kubectl(&stage.hub, &["get", "clusters", "--show-labels"])?;
    kubectl(&stage.hub, &["apply", "-f", "examples/resource-sets/baseline.yaml"])?;
    let sets = CAPI.sets(stage.hub.api(), NAMESPACE);
    sets.wait("baseline", "is applied", |set| CAPI.condition(set)["status"] == "True");

    let columns = "custom-columns=FINALIZER:.metadata.finalizers[0],STATUS:.status.conditions[0].message";
    let shown = kubectl(&stage.hub, &["get", "clusterresourceset", "baseline", "-o", columns])?;
    ensure!(shown.contains("addons.cluster.x-k8s.io"), "the set has no finalizer");
    ensure!(shown.contains("Applied to 2 of 2 clusters"), "the set is not applied everywhere");
    for member in &stage.members {
        let objects = ["serviceaccount/agent", "configmap/agent-settings", "secret/agent-credentials"];
        kubectl(member, &[&["get", "-n", "platform", "-o", "name"], &objects[..]].concat())?;
    }
    Ok(())
}

pub fn change(stage: &Stage) -> Result<()> {
    let sources = stage.hub.api().objects("v1", "ConfigMap").within(NAMESPACE);
    let source = sources.get("baseline")?;
    let edited = source["data"]["agent.yaml"].as_str().context("no agent.yaml")?.replace("info", "debug");
    sources.patch("baseline", &json!({"data": {"agent.yaml": edited}}))?;
    println!("\nOn the hub, logLevel in the ConfigMap `baseline` is changed from info to debug.");
    for member in &stage.members {
        let settings = member.api().objects("v1", "ConfigMap").within("platform");
        settings.wait("agent-settings", "follows", |settings| settings["data"]["logLevel"] == "debug");
        kubectl(member, &["get", "-n", "platform", "configmap/agent-settings", "-o", "jsonpath={.data}"])?;
    }
    Ok(())
}

pub fn deny(stage: &Stage) -> Result<()> {
    let denial = kubectl_refused(&stage.hub, &["apply", "-f", "examples/resource-sets/denied/mistakes.yaml"])?;
    for cause in ["spec.clusterSelector.matchExpressions[0].values", SECRET_TYPE] {
        ensure!(denial.contains(cause), "the denial does not mention {cause}");
    }
    Ok(())
}
