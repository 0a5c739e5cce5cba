//! What a replica is started with. `hubtender run` fills it in from its flags.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use crate::{controllers::Settings, registration::Installation};

pub struct Config {
    pub installation: Installation,
    pub controllers: Settings,
    pub webhook_bind: SocketAddr,
    /// Where the health and metrics endpoints listen.
    pub http_bind: SocketAddr,
    /// Set for a process outside the cluster. Otherwise the API server calls the installation's Service.
    pub webhook_url: Option<WebhookUrl>,
    pub webhook_service_port: u16,
    /// Holds the serving certificate. Without it, the replicas keep a self-signed one in a Secret.
    pub cert_dir: Option<PathBuf>,
    pub cert_lifetime: Duration,
    pub cert_overlap: Duration,
    /// `None` turns leader election off.
    pub lease_duration: Option<Duration>,
    /// How long to keep serving after SIGTERM has made the replica unready.
    pub shutdown_delay: Duration,
}

#[derive(Clone)]
pub struct WebhookUrl {
    pub url: String,
    /// The name or address that the certificate must be valid for.
    pub host: String,
}
