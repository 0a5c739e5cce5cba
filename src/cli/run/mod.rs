//! `hubtender run`: starts the servers and the controllers, and stops them on a signal.

mod args;

use std::{fmt::Display, io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::args::Args;
use super::{
    health::{self, Readiness},
    hub::HubError,
};
use crate::{
    admission::{self, Lookups, server::serve},
    controllers,
    registration::{NamedKindEntries, Registration},
    runtime::{Backoff, Catalog},
    tls::{self, TlsError},
};

const DEFAULT_NAMESPACE: &str = "hubtender-system";
const START_RETRY: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Hub(#[from] HubError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot listen on {1} ({0}): {2}")]
    Listen(&'static str, SocketAddr, io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
}

pub async fn run(args: Args) -> Result<(), RunError> {
    args.log.install();
    let mut terminate = signal(SignalKind::terminate()).map_err(RunError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(RunError::Signals)?;
    let (servers, stop, readiness) = (TaskTracker::new(), CancellationToken::new(), Readiness::default());
    let result = tokio::select! {
        result = operate(&args, &servers, &stop, &readiness) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    readiness.set(false);
    stop.cancel();
    servers.close();
    servers.wait().await;
    tracing::info!("stopped");
    result
}

async fn operate(
    args: &Args,
    servers: &TaskTracker,
    stop: &CancellationToken,
    readiness: &Readiness,
) -> Result<(), RunError> {
    let (hub, settings) = (args.hub.connect().await?, args.settings());
    let namespace = args.namespace.clone().or(hub.pod_namespace).unwrap_or_else(|| DEFAULT_NAMESPACE.into());
    let hub = hub.client;
    let http = listen("--http-bind", args.http_bind).await?;
    let webhooks = listen("--webhook-bind", args.webhook_bind).await?;
    servers.spawn(serve(http, None, health::router(readiness.clone()), stop.clone()));

    let hosts =
        [args.webhook_url.as_ref().map_or_else(|| format!("hubtender.{namespace}.svc"), |url| url.host.clone())];
    let bundle = until_ok("cannot get a certificate; retrying", || tls::ensure(&hub, &namespace, &hosts)).await;
    let (hooks, lookups) = (admission::hooks(&settings), Lookups::new(&hub, &settings));
    let entries = hooks.iter().filter_map(|hook| hook.entry.clone()).collect();
    let named_kind_entries = NamedKindEntries::default();
    let acceptor = TlsAcceptor::from(bundle.server_config()?);
    servers.spawn(serve(webhooks, Some(acceptor), admission::router(hooks, &lookups), stop.clone()));

    let registration = async {
        let Some(url) = &args.webhook_url else { return readiness.set(true) };
        let registration = Arc::new(Registration {
            hub: hub.clone(),
            url: url.url.clone(),
            ca_bundle: bundle.ca_cert,
            entries,
            namespace,
            named_kind_entries: named_kind_entries.clone(),
        });
        until_ok("cannot register the webhooks; retrying", || registration.ensure()).await;
        readiness.set(true);
        registration.keep().await;
    };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), webhooks = %args.webhook_bind, http = %args.http_bind, "serving");
    let catalog = Catalog::new(&hub);
    tokio::join!(
        registration,
        lookups.keep_current(&catalog),
        controllers::run(&hub, &catalog, &settings, &named_kind_entries)
    );
    Ok(())
}

async fn listen(flag: &'static str, address: SocketAddr) -> Result<TcpListener, RunError> {
    TcpListener::bind(address).await.map_err(|error| RunError::Listen(flag, address, error))
}

/// The hub may be down, or our rights may be on their way, when the process starts.
async fn until_ok<T, E: Display, F: Future<Output = Result<T, E>>>(message: &str, attempt: impl Fn() -> F) -> T {
    let mut failures = 0_u32;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!(%error, "{message}"),
        }
        tokio::time::sleep(START_RETRY.delay(failures)).await;
        failures = failures.saturating_add(1);
    }
}
