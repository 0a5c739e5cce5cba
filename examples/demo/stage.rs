//! The clusters that the demo runs on, and `kubectl` with its output shown.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::capi::{Capi, kubeconfig_secret};
use testbed::{ControlPlane, Registry, Service, User, binaries, crds, in_parallel};

/// The examples are written for this version.
pub const CAPI: Capi = Capi::V1beta2;
/// The hub's namespace that holds the Clusters and the examples.
pub const NAMESPACE: &str = "default";

/// A hub with the service on it, and two members that it knows as Clusters labelled `environment: production`.
pub struct Stage {
    pub service: Service,
    pub hub: ControlPlane,
    pub members: Vec<ControlPlane>,
    pub registry: Registry,
}

impl Stage {
    pub fn start() -> Result<Self> {
        ensure!(Capi::from_env() == CAPI, "the examples need v1beta2; unset TESTBED_CAPI");
        let binary = hubtender()?;
        let planes = in_parallel(["hub", "edge-1", "edge-2"], |name| {
            let plane = ControlPlane::start(name)?;
            if name == "hub" {
                crds::install_all(plane.api(), &binary)?;
            }
            plane.start_controller_manager().map(|()| plane)
        });
        let mut members = planes.into_iter().collect::<Result<Vec<_>>>()?;
        let hub = members.remove(0);
        for member in &members {
            hub.api().create(&kubeconfig_secret(NAMESPACE, member.name(), &member.kubeconfig(User::Hubtender)))?;
            CAPI.create_cluster(hub.api(), NAMESPACE, member.name(), &json!({"environment": "production"}))?;
        }
        // The pages tell from the Lease that the controller is running.
        let service = Service::start(binary, &hub, &["--leader-elect=true"])?;
        CAPI.wait_for_admission(hub.api());
        Ok(Self { service, hub, members, registry: Registry::start()? })
    }

    pub fn print_access(&self) -> Result<()> {
        println!("\nThe playground is running:");
        for plane in [&self.hub].into_iter().chain(&self.members) {
            println!("  {:8} export KUBECONFIG={}", plane.name(), plane.kubeconfig_path(User::Admin).display());
        }
        println!("  kubectl  {}", binaries::path("kubectl")?.display());
        println!("  registry {}", self.registry.url());
        println!("  log      {}", self.service.log_path().display());
        println!("  metrics  http://{}/metrics", self.service.http_address());
        Ok(())
    }
}

/// Shows and runs a `kubectl` command that must succeed, and returns what it printed.
pub fn kubectl(plane: &ControlPlane, args: &[&str]) -> Result<String> {
    let (succeeded, printed) = run(plane, args)?;
    ensure!(succeeded, "kubectl failed");
    Ok(printed)
}

/// Shows and runs a `kubectl` command that must fail, and returns what it printed.
pub fn kubectl_refused(plane: &ControlPlane, args: &[&str]) -> Result<String> {
    let (succeeded, printed) = run(plane, args)?;
    ensure!(!succeeded, "kubectl should have been refused");
    Ok(printed)
}

fn run(plane: &ControlPlane, args: &[&str]) -> Result<(bool, String)> {
    let quote = |arg: &&str| if arg.contains([' ', '"', '[', '{']) { format!("'{arg}'") } else { arg.to_string() };
    println!("\n{}$ kubectl {}", plane.name(), args.iter().map(quote).collect::<Vec<_>>().join(" "));
    let output = plane.kubectl()?.current_dir(env!("CARGO_MANIFEST_DIR")).args(args).output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    printed.lines().for_each(|line| println!("  {line}"));
    Ok((output.status.success(), printed))
}

/// Cargo puts examples one folder below the package's binaries.
pub fn hubtender() -> Result<PathBuf> {
    let binary = std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.join("hubtender");
    ensure!(binary.is_file(), "{} is not built; run `make demo`", binary.display());
    Ok(binary)
}
