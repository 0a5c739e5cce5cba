//! `hubtender ui`: serves the pages on loopback, and opens them in a browser.

use std::{
    io::{self, Write},
    process::Stdio,
    sync::Arc,
};

use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    access::AccessArgs,
    doctor,
    exit::{Exit, Failure, Outcome},
    flags::dns_label,
    hub::{Hub, HubArgs},
    installation::InstallationArgs,
    output,
};
use crate::web::{Server, Settings};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender ui
  hubtender ui --context prod --allow-actions
  hubtender ui -n fleet --no-open --port 8800

The first line of output is the URL. Whoever has it sees what you may see, until the command ends.")]
pub struct Args {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Let the pages approve, pause, resume and roll back
    #[arg(long)]
    allow_actions: bool,
    /// Only print the URL
    #[arg(long)]
    no_open: bool,
    /// Only this namespace [default: all, or else one that you may read]
    #[arg(short, long, value_parser = dns_label, value_name = "NAME")]
    namespace: Option<String>,
    /// The installation to check [default: hubtender]
    #[arg(long, value_parser = dns_label, value_name = "NAME")]
    name: Option<String>,
    /// That installation's namespace [default: hubtender-system]
    #[arg(long, value_parser = dns_label, value_name = "NAME")]
    installation_namespace: Option<String>,
    /// Whose permissions to check [default: the ServiceAccount of the installation's Deployment]
    #[arg(long, value_name = "USER")]
    service_user: Option<String>,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    hub: HubArgs,
}

pub async fn run(args: Args) -> Outcome {
    // The controller's account can read every Secret on the hub.
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && !args.hub.names_a_kubeconfig() {
        let refusal = "ui does not run with a pod's account; run it on your machine, or name your own --kubeconfig";
        return Err(Failure::Usage(refusal.into()));
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port, settings(&args, args.hub.connect().await?)).await;
    let server = server.map_err(|error| Failure::Unable(format!("cannot listen on 127.0.0.1:{port}: {error}")))?;
    output::print(&[server.url().into()])?;
    let cannot_open =
        |error: &io::Error| output::warn(&format!("cannot start a browser: {error}; open the URL yourself"));
    let _launcher = (!args.no_open).then(|| open(&server).inspect_err(cannot_open));
    tokio::select! {
        outcome = server.serve() => outcome?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(Exit::Success)
}

fn settings(args: &Args, hub: Hub) -> Settings {
    let flags = InstallationArgs::named(args.name.clone(), args.installation_namespace.clone());
    let mut advice = args.hub.advice();
    let context = hub.context.as_ref();
    // A page stays open while its user switches contexts, and a command that is copied from it must not follow.
    let pin = context.map(|context| format!("--context={}", context.name));
    advice.hub_flags.extend(pin.filter(|pin| !advice.hub_flags.contains(pin)));
    Settings {
        hub: hub.client.clone(),
        hub_name: context.map_or(&hub.server, |context| &context.name).clone(),
        server: hub.server.clone(),
        user: context.and_then(|named| named.context.as_ref()?.user.clone()),
        namespace: args.namespace.clone(),
        default_namespace: hub.default_namespace.clone(),
        installation: flags.installation(&hub).name,
        allows_actions: args.allow_actions,
        access: args.access.policy(),
        advice: advice.clone(),
        doctor: {
            let shared = Arc::new((hub, flags, args.service_user.clone(), advice));
            Box::new(move || {
                let shared = shared.clone();
                Box::pin(async move {
                    let (hub, flags, user, advice) = &*shared;
                    let report = doctor::examine(hub, flags, user.clone(), advice.clone()).await;
                    report.map_err(|failure| failure.message().unwrap_or_default().into())
                })
            })
        },
    }
}

/// Every user of a machine can read a program's arguments. So the browser gets a private file that leads to the URL.
fn open(server: &Server) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("hubtender-ui-").suffix(".html").tempfile()?;
    file.write_all(server.launcher().as_bytes())?;
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or(usual.into());
    let mut command = tokio::process::Command::new(program);
    // In a group of its own, the browser outlives Ctrl-C.
    command
        .arg(file.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok(file)
}
