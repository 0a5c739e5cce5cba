//! The chapters on ChildSync, which use examples/child-sync.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::stage::{NAMESPACE, Stage, kubectl};

pub fn copy_secret(stage: &Stage) -> Result<()> {
    let edge = &stage.members[0];
    let copies = edge.api().objects("v1", "Secret").within(NAMESPACE);
    kubectl(&stage.hub, &["apply", "-f", "examples/child-sync/secret-copy.yaml"])?;
    let copy = copies.wait_present("registry-login");
    let original = stage.hub.api().objects("v1", "Secret").within(NAMESPACE).get("registry-login")?;
    ensure!(copy["data"] == original["data"], "the copy differs");
    kubectl(edge, &["get", "secret", "registry-login", "--show-labels"])?;

    println!("\nThe finalizer holds the original until its copy is gone.");
    kubectl(&stage.hub, &["delete", "secret", "registry-login"])?;
    ensure!(!copies.exists("registry-login"), "the copy outlived the original");
    kubectl(edge, &["get", "secrets"])?;
    Ok(())
}

pub fn run_website(stage: &Stage) -> Result<()> {
    let (hub, edge) = (stage.hub.api(), &stage.members[1]);
    kubectl(&stage.hub, &["apply", "-f", "examples/child-sync/website-crd.yaml"])?;
    let websites = hub.objects("example.org/v1", "Website").within(NAMESPACE);
    testbed::retry("Websites are served", || websites.list());
    kubectl(&stage.hub, &["apply", "-f", "examples/child-sync/website.yaml"])?;
    let deployments = edge.api().objects("apps/v1", "Deployment").within(NAMESPACE);
    deployments.wait_present("shop");
    websites.wait("shop", "is not ready", |website| website["status"]["ready"] == false);
    kubectl(edge, &["get", "deployment", "shop"])?;
    kubectl(&stage.hub, &["get", "websites"])?;

    println!("\nThese clusters have no nodes, so the demo itself reports both pods as ready.");
    deployments.patch_status("shop", &json!({"replicas": 2, "readyReplicas": 2}))?;
    websites.wait("shop", "is ready", |website| website["status"] == json!({"available": 2, "ready": true}));
    kubectl(&stage.hub, &["get", "websites"])?;
    let syncs = hub.objects("hubtender.dev/v1alpha1", "ChildSync");
    syncs.wait("websites", "counts it", |sync| sync["status"]["synced"] == 1);
    kubectl(&stage.hub, &["get", "childsyncs"])?;
    Ok(())
}
