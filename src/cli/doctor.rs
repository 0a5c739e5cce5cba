//! `hubtender doctor`: works out which installation is meant and what it serves, and prints the checks' findings.

use clap::{FromArgMatches, builder::Resettable};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;

use super::{
    exit::{Exit, Failure, Outcome},
    flags::OutputArgs,
    hub::{Hub, HubArgs},
    installation::InstallationArgs,
    output, run,
};
use crate::{
    api::Kind,
    view::{
        advice::Advice,
        doctor::{DeployedFlags, DoctorContext, diagnose},
        finding::{Finding, Level},
    },
};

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

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let report = examine(&hub, &args.installation, args.service_user, args.hub.advice()).await?;
    args.output.print(&report, |is_wide| output::finding_lines(&report, is_wide))?;
    Ok(Exit::found_if(report.level == Level::Problem))
}

pub async fn examine(
    hub: &Hub,
    flags: &InstallationArgs,
    service_user: Option<String>,
    advice: Advice,
) -> Result<Finding, Failure> {
    let installation = flags.installation(hub);
    // The Deployment has the same namespace and name as the Lease.
    let deployment = match hub.client.get::<Value>(&Kind::of::<Deployment>(), &installation.lease()).await {
        Err(error) if error.code() != Some(403) => {
            return Err(Failure::Unable(format!("cannot reach the hub: {error}")));
        }
        deployment => deployment.ok().flatten(),
    };
    let pod = deployment.as_ref().map(|deployment| &deployment["spec"]["template"]["spec"]);
    let deployed = pod.and_then(deployed_flags);
    let account = pod.map(|pod| pod["serviceAccountName"].as_str().unwrap_or("default"));
    let account = account.map(|name| format!("system:serviceaccount:{}:{name}", installation.namespace));
    let serves = deployed.as_ref().map_or(flags, |deployed| &deployed.installation);
    let context = DoctorContext {
        hub: &hub.client,
        installation,
        controllers: serves.controllers(),
        sets: serves.sets(),
        deployed: deployed
            .map(|it| DeployedFlags { has_cert_dir: it.cert_dir.is_some(), leader_elect: it.leader_elect }),
        service_user: service_user.or(account),
        advice,
        now: Timestamp::now(),
    };
    Ok(diagnose(&context).await?)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::Controller;

    #[test]
    fn a_pods_flags_are_read_from_its_arguments_and_variables() {
        let env = json!([{"name": "HUBTENDER_WATCH_NAMESPACE", "value": "a"}, {"name": "HUBTENDER_NEW", "value": "1"}]);
        let args = ["run", "--controllers", "cleanup", "--of-a-later-version=1"];
        let flags = deployed_flags(&json!({"containers": [{"args": args, "env": env}]})).unwrap().installation;
        assert!(flags.runs(Controller::Cleanup) && !flags.runs(Controller::Members));
        assert_eq!(flags.sets().watch.namespace.unwrap(), "a");
    }
}
