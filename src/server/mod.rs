//! The wiring of `hubtender run`: it opens the listeners, starts the health endpoints and the replica, and on a signal
//! stops them without failing a request.

mod config;
mod health;
mod replica;
mod shutdown;

pub use self::{
    config::{Config, WebhookUrl},
    shutdown::Signals,
};

use std::{io, net::SocketAddr};

use tokio::net::TcpListener;

use self::{replica::Replica, shutdown::Shutdown};
use crate::{admission::server::serve, runtime::Client, tls::TlsError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot listen on {address} ({flag}): {source}")]
    Listen { flag: &'static str, address: SocketAddr, source: io::Error },
}

/// Runs one replica until a signal stops it.
pub async fn run(hub: Client, config: Config, signals: Signals) -> Result<(), Error> {
    // Each member takes a socket, and many container runtimes start a process with room for only 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let http = listen("--http-bind", config.http_bind).await?;
    let webhooks = listen("--webhook-bind", config.webhook_bind).await?;
    let shutdown = Shutdown::default();
    shutdown.tasks.spawn(serve(http, None, health::router(shutdown.readiness.clone()), shutdown.stop_serving.clone()));
    let replica = Replica { config: &config, hub, shutdown: &shutdown };
    tokio::select! {
        result = replica.run(webhooks) => result?,
        () = shutdown.on_signal(signals, config.shutdown_delay) => {}
    }
    tracing::info!("stopped");
    Ok(())
}

async fn listen(flag: &'static str, address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|source| Error::Listen { flag, address, source })
}
