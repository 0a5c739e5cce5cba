//! The chapter on cleanup, which uses examples/cleanup.

use anyhow::{Result, ensure};
use testbed::eventually;

use crate::stage::{Stage, kubectl};

const NAMESPACE: &str = "fleet-member-lost";

pub fn release(stage: &Stage) -> Result<()> {
    let (hub, api) = (&stage.hub, stage.hub.api());
    let change = |spec| kubectl(hub, &["patch", "cleanuppolicy", "fleet", "--type=merge", "-p", spec]);
    kubectl(hub, &["apply", "-f", "examples/cleanup/fleet.yaml", "-f", "examples/cleanup/sample/dead-member.yaml"])?;
    kubectl(hub, &["delete", "--wait=false", "membercluster/lost", &format!("namespace/{NAMESPACE}")])?;

    println!("\nThe dead member's import holds its namespace. The wait is cut from 15 minutes to a second.");
    change(r#"{"spec":{"after":"1s"}}"#)?;
    let policies = api.objects("hubtender.dev/v1alpha1", "CleanupPolicy");
    policies.wait("fleet", "has a plan", |policy| policy["status"]["pending"][0]["state"] == "DryRun");
    let plan = kubectl(hub, &["get", "cleanuppolicy", "fleet", "-o", "jsonpath={.status.pending[0].message}"])?;
    ensure!(plan.contains("Would remove"), "the dry run has no plan");

    change(r#"{"spec":{"dryRun":false}}"#)?;
    api.objects("v1", "Namespace").wait_gone(NAMESPACE);
    println!("\nThe namespace {NAMESPACE} is gone.");
    let events = api.objects("v1", "Event").within("default");
    let reasons = || events.list().unwrap_or_default().iter().map(|event| event["reason"].to_string()).collect();
    eventually("the removal is recorded", reasons, |all: &String| all.contains("FinalizersRemoved"));
    let wanted = "--field-selector=reason=FinalizersRemoved";
    kubectl(hub, &["get", "events", wanted, "-o", "custom-columns=ON:.involvedObject.kind,MESSAGE:.message"])?;
    Ok(())
}
