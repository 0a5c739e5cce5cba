//! The chapter on `status` and `why`.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::cli::{Ran, command};
use testbed::{User, eventually};

use crate::stage::{CAPI, NAMESPACE, Stage, hubtender};

pub fn explain(stage: &Stage) -> Result<()> {
    let hub = stage.hub.api();
    CAPI.create_cluster(hub, NAMESPACE, "edge-3", &json!({"environment": "production"}))?;
    println!("\nA third Cluster joins, without its kubeconfig.");
    show(stage, &["status"], "1 unreachable")?;
    let why = show(stage, &["why", "crs/baseline"], "Secret edge-3-kubeconfig does not exist")?;
    ensure!(why.code == Some(1), "why should exit 1");

    CAPI.clusters(hub, NAMESPACE).delete("edge-3")?;
    hub.objects("hubtender.dev/v1alpha1", "Member").within(NAMESPACE).wait_gone("edge-3");
    println!("\nIt leaves again.");
    show(stage, &["why", "crs/baseline"], "is ready").map(drop)
}

/// Shows a command's output once it holds `expected`.
fn show(stage: &Stage, args: &[&str], expected: &str) -> Result<Ran> {
    let (binary, kubeconfig) = (hubtender()?, stage.hub.kubeconfig_path(User::Admin));
    let run = || Ran::of(&mut command(&binary, Some(&kubeconfig), args), b"");
    let ran = eventually(&format!("{args:?} shows {expected:?}"), run, |ran| ran.stdout.contains(expected));
    println!("\nhub$ hubtender {}", args.join(" "));
    ran.stdout.lines().for_each(|line| println!("  {line}"));
    Ok(ran)
}
