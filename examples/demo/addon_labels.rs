//! The chapter on add-on labels, which uses examples/addon-labels.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::addons;

use crate::stage::{Stage, kubectl};

const CLUSTER: &str = "store-1";

pub fn label(stage: &Stage) -> Result<()> {
    let hub = stage.hub.api();
    let show = |wanted| {
        addons::clusters(hub).wait(CLUSTER, "shows its add-ons", |cluster| addons::labels(cluster) == wanted);
        kubectl(&stage.hub, &["get", "managedcluster", CLUSTER, "--show-labels"])
    };
    kubectl(&stage.hub, &["apply", "-f", "examples/addon-labels/cluster.yaml"])?;
    addons::set_available(hub, CLUSTER, "search", "True")?;
    addons::set_available(hub, CLUSTER, "policy", "False")?;
    println!("\nAs their agents would, `search` reports that it is available and `policy` that it is not.");
    show(json!({"search": "available", "policy": "unhealthy"}))?;

    let printed = kubectl(&stage.hub, &["apply", "-f", "examples/addon-labels/long-name.yaml"])?;
    ensure!(printed.contains("only 57 fit"), "the long name got no warning");
    kubectl(&stage.hub, &["delete", "-n", CLUSTER, "managedclusteraddon", "policy"])?;
    show(json!({"search": "available"})).map(drop)
}
