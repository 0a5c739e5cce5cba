//! `hubtender doctor`: whether an installation can do its work. It stores nothing, and speaks only to the hub.
//!
//! A check that the user lacks the rights for is a warning, never a pass.

mod cluster_api;
mod permissions;
mod service;

use clap::{FromArgMatches, builder::Resettable};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;

use crate::{
    api::{CustomKind, Kind, Object, capi, child_sync, cleanup_policy, delivery, fleet, member, nested, ocm},
    cli::{
        exit::{Exit, Failure, Outcome},
        flags::OutputArgs,
        hub::HubArgs,
        installation::InstallationArgs,
        run,
    },
    registration::Installation,
    runtime::{ApiError, Client, WatchSpec},
    view::{
        finding::{Advice, Finding, Level},
        lookup::served,
    },
};

/// What each controller waits for before it starts.
const NEEDS: [(&str, &[CustomKind]); 7] = [
    ("members", &[member::MEMBER]),
    ("deliveries", &[delivery::DELIVERY, member::MEMBER]),
    ("child-sync", &[child_sync::CHILD_SYNC, member::MEMBER]),
    ("cleanup", &[cleanup_policy::CLEANUP_POLICY]),
    ("resource-sets", &[capi::RESOURCE_SET, capi::BINDING, capi::CLUSTER]),
    ("addon-labels", &[ocm::MANAGED_CLUSTER, ocm::ADDON]),
    ("nested-readiness", &[nested::NESTED_CLUSTER, nested::CONTROL_PLANE, capi::CLUSTER]),
];

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.short('n')))]
#[command(after_help = "\
Examples:
  hubtender doctor
  hubtender doctor -n platform --name blue
  hubtender doctor --service-user hubtender    # for a process outside the cluster

What the installation serves is read from its Deployment; the flags for that count only where there is none.
It exits 1 if a check fails, and 0 if there are only warnings.")]
pub struct Args {
    #[command(flatten)]
    installation: InstallationArgs,
    /// Whose permissions to check [default: the Deployment's ServiceAccount]
    #[arg(long, value_name = "USER")]
    service_user: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    hub: HubArgs,
}

struct Context<'a> {
    hub: &'a Client,
    installation: Installation,
    /// What it serves.
    flags: &'a InstallationArgs,
    /// The Deployment's own flags, where there is one.
    deployed: Option<&'a run::Args>,
    advice: Advice,
    now: Timestamp,
}

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let (client, installation) = (&hub.client, args.installation.installation(&hub));
    let deployment = match client.get::<Value>(&Kind::of::<Deployment>(), &installation.lease()).await {
        Err(error) if error.code() != Some(403) => {
            return Err(Failure::Unable(format!("cannot reach the hub: {error}")));
        }
        deployment => deployment.ok().flatten(),
    };
    let pod = deployment.as_ref().map(|deployment| &deployment["spec"]["template"]["spec"]);
    let deployed = pod.and_then(deployed_flags);
    let account = pod.map(|pod| pod["serviceAccountName"].as_str().unwrap_or("default"));
    let account = account.map(|name| format!("system:serviceaccount:{}:{name}", installation.namespace));
    let context = Context {
        hub: client,
        installation,
        flags: deployed.as_ref().map_or(&args.installation, |deployed| &deployed.installation),
        deployed: deployed.as_ref(),
        advice: args.hub.advice(),
        now: Timestamp::now(),
    };
    let (crds, permissions, webhook, certificate, leader, rival) = tokio::join!(
        crds(&context),
        permissions::check(&context, args.service_user.as_ref().or(account.as_ref())),
        service::webhook(&context),
        service::certificate(&context),
        service::leader(&context),
        cluster_api::check(&context),
    );
    let checks = [
        ("CRDs", Ok(crds?)),
        ("permissions", permissions),
        ("webhook", webhook),
        ("certificate", certificate),
        ("leader", leader),
        ("Cluster API", rival),
    ];
    let report = report(&context.installation, checks);
    args.output.print(&report, |is_wide| report.lines(is_wide))?;
    Ok(Exit::found_if(report.level == Level::Problem))
}

fn report(installation: &Installation, checks: [(&str, Result<Finding, ApiError>); 6]) -> Finding {
    let titled = |(title, check): (&str, Result<Finding, ApiError>)| {
        let finding = check.unwrap_or_else(|error| Level::Warning.says(format!("not checked: {error}")));
        Finding { message: format!("{title}: {}", finding.message), ..finding }
    };
    let causes = Vec::from(checks.map(titled));
    let level = causes.iter().map(|cause| cause.level).fold(Level::Fine, Level::min);
    Finding {
        causes,
        ..level.says(format!("installation {} in namespace {}", installation.name, installation.namespace))
    }
}

/// Reads a pod's arguments as `run` does, leaving out those that this version does not know.
fn deployed_flags(pod: &Value) -> Option<run::Args> {
    let container = pod["containers"].as_array()?.iter().find(|container| container["args"][0] == "run")?;
    let command = <run::Args as clap::Args>::augment_args(clap::Command::new("run")).args_override_self(true);
    // The user's own variables say nothing about the pod.
    let command = command.mut_args(|arg| arg.env(Resettable::<clap::builder::OsStr>::Reset));
    let is_known = |flag: &str| command.get_arguments().any(|arg| arg.get_long() == flag.split('=').next());
    let variables = container["env"].as_array().into_iter().flatten().filter_map(|variable| {
        let flag = variable["name"].as_str()?.strip_prefix("HUBTENDER_")?.to_lowercase().replace('_', "-");
        Some(format!("--{flag}={}", variable["value"].as_str()?))
    });
    let words = container["args"].as_array()?.iter().skip(1).filter_map(Value::as_str).map(String::from);
    let words = variables.chain(words).filter(|word| word.strip_prefix("--").is_none_or(is_known));
    let matches = command.clone().try_get_matches_from(["run".into()].into_iter().chain(words)).ok()?;
    run::Args::from_arg_matches(&matches).ok()
}

async fn crds(context: &Context<'_>) -> Result<Finding, Failure> {
    let (mut working, mut causes) = (Vec::new(), Vec::new());
    for (controller, kinds) in NEEDS.into_iter().filter(|(controller, _)| context.flags.runs(controller)) {
        let found = try_join_all(kinds.iter().map(|kind| served(context.hub, kind))).await?;
        let missing: Vec<_> = kinds.iter().zip(found).filter(|(_, found)| found.is_none()).map(|(it, _)| it).collect();
        let names = missing.iter().map(|kind| kind.crd_name()).collect::<Vec<_>>().join(", ");
        let message = format!("{controller} waits for {names}");
        match missing.first() {
            None => working.push(controller),
            Some(kind) if kind.group == member::MEMBER.group => {
                let apply = context.advice.kubectl("apply --server-side -f -", "");
                causes.push(Level::Problem.says(message).next(format!("{} crds | {apply}", context.advice.program)));
            }
            Some(_) => causes.push(Level::Note.says(message)),
        }
    }
    if context.flags.runs("cleanup") && served(context.hub, &fleet::ENDPOINT_SLICE_IMPORT).await?.is_some() {
        working.extend(served(context.hub, &fleet::MEMBER_CLUSTER).await?.map(|_| "Fleet's cleanup"));
    }
    let found = if working.is_empty() { "no controller".into() } else { working.join(", ") };
    Ok(Level::Fine.says(format!("found for {found}")).because(causes))
}

impl Context<'_> {
    /// Empty if the hub does not have the kind.
    async fn list(&self, kind: &CustomKind) -> Result<Vec<Object>, ApiError> {
        let Some(kind) = self.hub.discover_in_group(kind.group, kind.kind).await? else { return Ok(Vec::new()) };
        let namespace = self.flags.sets().watch.namespace;
        self.hub.list(&WatchSpec::all(kind).within(namespace.as_deref())).await
    }

    fn logs(&self) -> String {
        self.advice.kubectl(&format!("logs deployment/{}", self.installation.name), &self.installation.namespace)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use serde_json::json;

    use super::*;
    use crate::controllers::Controller;

    #[test]
    fn every_controller_has_its_crds_listed() {
        for controller in Controller::value_variants() {
            assert!(NEEDS.iter().any(|(name, _)| *name == controller.name()), "{controller:?}");
        }
    }

    #[test]
    fn a_pods_flags_are_read_from_its_arguments_and_variables() {
        let env = json!([{"name": "HUBTENDER_WATCH_NAMESPACE", "value": "a"}, {"name": "HUBTENDER_NEW", "value": "1"}]);
        let args = ["run", "--controllers", "cleanup", "--of-a-later-version=1"];
        let flags = deployed_flags(&json!({"containers": [{"args": args, "env": env}]})).unwrap().installation;
        assert!(flags.runs("cleanup") && !flags.runs("members"));
        assert_eq!(flags.sets().watch.namespace.unwrap(), "a");
    }
}
