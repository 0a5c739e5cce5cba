//! The flags of `hubtender run`.

use std::{collections::BTreeSet, net::SocketAddr, time::Duration};

use clap::ValueEnum;

use crate::{
    cli::{hub::HubArgs, logging::LogArgs},
    controllers::{Controller, Settings},
    rules::{
        names::{check_dns_label, check_label_value},
        resource_set::{SetScope, Share, Takeover},
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub hub: HubArgs,
    /// Holds the certificate Secret [default: the pod's, else hubtender-system]
    #[arg(long, env = "HUBTENDER_NAMESPACE", value_parser = dns_label, value_name = "NAME")]
    pub namespace: Option<String>,
    /// Where the webhooks listen, with TLS
    #[arg(long, env = "HUBTENDER_WEBHOOK_BIND", default_value = "127.0.0.1:9443", value_name = "ADDRESS")]
    pub webhook_bind: SocketAddr,
    /// Where /healthz, /readyz and /metrics listen
    #[arg(long, env = "HUBTENDER_HTTP_BIND", default_value = "127.0.0.1:8080", value_name = "ADDRESS")]
    pub http_bind: SocketAddr,
    /// Run outside the cluster: create the webhook configurations, pointing at this URL
    #[arg(long, env = "HUBTENDER_WEBHOOK_URL", value_parser = webhook_url, value_name = "URL")]
    pub webhook_url: Option<WebhookUrl>,
    /// The controllers to run, each once its CRDs exist [default: all]
    #[arg(long, env = "HUBTENDER_CONTROLLERS", value_enum, value_delimiter = ',', value_name = "NAMES")]
    controllers: Vec<Controller>,
    /// Which ClusterResourceSets to take over from Cluster API
    #[arg(long, env = "HUBTENDER_CLUSTER_RESOURCE_SETS", value_enum, default_value_t, value_name = "WHICH")]
    cluster_resource_sets: Takeover,
    /// How long a Binding is kept when its Cluster is absent and was not seen to go, as during a restore
    #[arg(long, env = "HUBTENDER_ORPHANED_BINDING_GRACE", default_value = "5m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    orphaned_binding_grace: Duration,
    /// Keeps two hubs' marks apart in a member that both reach
    #[arg(long, env = "HUBTENDER_HUB_NAME", default_value = "hub", value_parser = dns_label, value_name = "NAME")]
    hub_name: String,
    /// Serve only the sets and NestedClusters in this namespace
    #[arg(long, env = "HUBTENDER_WATCH_NAMESPACE", value_parser = dns_label, value_name = "NAME")]
    watch_namespace: Option<String>,
    /// Serve only the sets and NestedClusters whose cluster.x-k8s.io/watch-filter label has this value
    #[arg(long, env = "HUBTENDER_WATCH_FILTER", value_parser = label_value, value_name = "VALUE")]
    watch_filter: Option<String>,
    #[command(flatten)]
    pub log: LogArgs,
}

#[derive(Clone)]
pub struct WebhookUrl {
    pub url: String,
    pub host: String,
}

impl Args {
    pub fn settings(&self) -> Settings {
        let enabled = if self.controllers.is_empty() { Controller::value_variants() } else { &self.controllers };
        let filter = self.watch_filter.clone().filter(|filter| !filter.is_empty());
        let share = Share { namespace: self.watch_namespace.clone().unwrap_or_default(), filter };
        Settings {
            enabled: enabled.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(),
            hub_name: self.hub_name.clone(),
            sets: SetScope { share, takeover: self.cluster_resource_sets },
            orphaned_binding_grace: self.orphaned_binding_grace,
        }
    }
}

fn dns_label(text: &str) -> Result<String, String> {
    check_dns_label(text).map(|()| text.into())
}

fn label_value(text: &str) -> Result<String, String> {
    check_label_value(text).map(|()| text.into())
}

fn webhook_url(text: &str) -> Result<WebhookUrl, String> {
    let uri = text.parse::<http::Uri>().ok();
    let uri =
        uri.filter(|uri| uri.scheme_str() == Some("https") && uri.query().is_none() && !text.contains(['@', '#']));
    let host = uri.as_ref().and_then(http::Uri::host).ok_or("it must look like https://host:port")?;
    Ok(WebhookUrl { url: text.into(), host: host.trim_matches(['[', ']']).into() })
}
