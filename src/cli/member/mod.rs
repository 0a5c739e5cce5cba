//! `hubtender member add`: flatten a kubeconfig, test it as the service will use it, and create a Secret and a Member.
//!
//! Nothing is overwritten, and nothing is created anywhere until the hub has accepted both objects in a dry run.

mod account;
mod credentials;

use std::{collections::BTreeMap, path::PathBuf};

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use self::credentials::Credentials;
use super::{
    exit::{Exit, Failure, Outcome},
    flags::NamespaceArgs,
    hub::HubArgs,
    output::{self, warn},
};
use crate::{
    api::{
        Key, Kind, Object,
        member::{MEMBER, MemberStatus},
    },
    clusters::{Connected, Unreachable, kubeconfig, probe},
    rules::names::{check_dns_subdomain, check_label_key, check_label_value},
    runtime::{ApiError, Client, WatchSpec},
    view::lookup::required,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test a cluster's kubeconfig, and create its Secret and its Member on the hub
    Add(Args),
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender member add edge-1 -n fleet --from-kubeconfig edge-1.yaml --label region=eu,ring=0
  hubtender member add prod -n fleet --from-kubeconfig ~/.kube/config --from-context prod --service-account

--kubeconfig and --context name the hub. Only the chosen context of the other file is stored.")]
pub struct Args {
    /// The Member's name. Its Secret is called NAME-kubeconfig
    #[arg(value_parser = subdomain)]
    name: String,
    /// The new member's kubeconfig, or - for standard input
    #[arg(long, value_name = "FILE")]
    from_kubeconfig: PathBuf,
    /// The context in that file [default: its current one]
    #[arg(long, value_name = "NAME")]
    from_context: Option<String>,
    /// The Member's labels
    #[arg(long = "label", value_parser = label, value_delimiter = ',', value_name = "KEY=VALUE")]
    labels: Vec<(String, String)>,
    /// Create this ServiceAccount in the member's kube-system, and store its token instead of your own credentials.
    /// An exec plugin is run once, to log in [default name: hubtender]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "hubtender")]
    #[arg(value_parser = subdomain, value_name = "NAME")]
    service_account: Option<String>,
    /// The ClusterRole to bind that account to
    #[arg(long, default_value = "cluster-admin", requires = "service_account", value_name = "NAME")]
    cluster_role: String,
    /// Test everything, and create nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    hub: HubArgs,
}

fn subdomain(text: &str) -> Result<String, String> {
    check_dns_subdomain(text).map(|()| text.into())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    check_label_key(key).and(check_label_value(value)).map(|()| (key.into(), value.into()))
}

pub async fn run(Command::Add(args): Command) -> Outcome {
    let mut credentials = Credentials::read(&args.from_kubeconfig, args.from_context.as_deref())?;
    if let (Some(plugin), None) = (credentials.plugin(), &args.service_account) {
        return Err(Failure::Unable(format!(
            "the kubeconfig logs in by running {plugin}, and the hub runs no programs; add --service-account to run \
             it once here, create a ServiceAccount bound to {} in the cluster, and store that account's token",
            args.cluster_role
        )));
    }
    let hub = args.hub.connect().await?;
    let kind = required(&hub.client, &MEMBER).await?;
    let new_member = NewMember { args: &args, kind, namespace: args.namespace.resolve(&hub) };
    new_member.create(&hub.client.dry_run(), None).await?;

    let mut connected = test_connection(&credentials.after_plugin()?).await?;
    let version = connected.version.as_deref().unwrap_or("an unknown version");
    print_line(format!("{} answers, with Kubernetes {version}", credentials.server()))?;
    let suffix = if args.dry_run { " (dry run)" } else { "" };
    if let Some(name) = &args.service_account {
        let member = if args.dry_run { connected.client.dry_run() } else { connected.client.clone() };
        account::create(&member, name, &args.cluster_role).await?;
        print_line(format!(
            "ServiceAccount {}/{name} there is bound to {}{suffix}",
            account::NAMESPACE,
            args.cluster_role
        ))?;
        if !args.dry_run {
            credentials = credentials.with_token(&account::token(&member, name).await?);
            connected = test_connection(&credentials).await?;
        }
    }
    new_member.warn_if_duplicate(&hub.client, connected.identity).await;
    if !args.dry_run {
        new_member.create(&hub.client, Some(&credentials.kubeconfig(&args.name))).await?;
    }
    let name = &args.name;
    let namespace = new_member.namespace;
    print_line(format!("secret/{name}-kubeconfig created{suffix}"))?;
    print_line(format!("member.{}/{name} created{suffix}", MEMBER.group))?;
    if !args.dry_run {
        let wait = args.hub.advice().kubectl(&format!("wait -n {namespace} member/{name} --for=condition=Ready"), None);
        print_line(format!("To see that the hub reaches it too: {wait}"))?;
    }
    Ok(Exit::Success)
}

fn print_line(text: String) -> Result<(), Failure> {
    output::print(&[text.into()])
}

/// Connects by the service's own rules, so that what passes here is not refused there.
async fn test_connection(credentials: &Credentials) -> Result<Connected, Failure> {
    let refused =
        |error: kubeconfig::KubeconfigError| Failure::Unable(format!("the hub cannot use this kubeconfig: {error}"));
    let client = kubeconfig::connect(credentials.kubeconfig("test").as_bytes()).map_err(refused)?;
    probe(client).await.map_err(|cause: Unreachable| Failure::Unable(format!("{}: {cause}", credentials.server())))
}

/// The Secret and the Member to create on the hub.
struct NewMember<'a> {
    args: &'a Args,
    kind: Kind,
    namespace: &'a str,
}

impl NewMember<'_> {
    /// Creates both objects or neither. A dry run passes no kubeconfig.
    async fn create(&self, hub: &Client, kubeconfig: Option<&str>) -> Result<(), Failure> {
        let name = &self.args.name;
        let secrets = Kind::of::<Secret>();
        let secret_name = format!("{name}-kubeconfig");
        let failed = |what: &str, name: &str, error: ApiError| {
            let key = Key::new(self.namespace, name);
            Failure::Unable(match error.is_conflict() {
                true => format!("{what} {key} exists already; delete it, or choose another name"),
                false => format!("cannot create {what} {key}: {error}"),
            })
        };
        let secret =
            json!({"metadata": {"name": secret_name}, "stringData": {"value": kubeconfig.unwrap_or_default()}});
        let secret = hub.create::<Object>(&secrets, self.namespace, &secret).await;
        // A dry run sends no credentials, so its refusal can be shown whole.
        let shown = |error: ApiError| if kubeconfig.is_none() { error } else { error.without_values() };
        let secret = secret.map_err(|error| failed("Secret", &secret_name, shown(error)))?;
        let member = json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "metadata": {"name": name, "labels": self.args.labels.iter().cloned().collect::<BTreeMap<_, _>>()},
            "spec": {"kubeconfigSecretRef": {"name": secret_name}},
        });
        let Err(error) = hub.create::<Value>(&self.kind, self.namespace, &member).await else { return Ok(()) };
        // The Secret is deleted only if the hub refused the Member. After a timeout, the Member may exist.
        if kubeconfig.is_some() && (error.status().is_none() || hub.delete(&secrets, &secret.metadata).await.is_err()) {
            warn(&format!("Secret {} was created, and is left", secret.key()));
        }
        Err(failed("Member", name, error))
    }

    /// Warns if another Member leads to the same cluster. `identity` is the UID of its kube-system namespace.
    async fn warn_if_duplicate(&self, hub: &Client, identity: Option<String>) {
        let Some(identity) = identity else {
            return warn(
                "the credentials may not get the kube-system namespace, so a rebuilt cluster will go unnoticed",
            );
        };
        let members = hub.list(&WatchSpec::all(self.kind.clone()).in_namespace(self.namespace)).await;
        let is_duplicate =
            |member: &&Object| member.status::<MemberStatus>().is_ok_and(|it| it.identity.as_ref() == Some(&identity));
        if let Some(duplicate) = members.unwrap_or_default().iter().find(is_duplicate) {
            warn(&format!(
                "Member {} is the same cluster; a Delivery that selects both serves it once",
                duplicate.metadata.name
            ));
        }
    }
}
