//! `hubtender run`: starts a replica, and on a signal stops it without failing a request.

mod health;
mod replica;

use std::{io, net::SocketAddr};

use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{health::Readiness, replica::Replica};
use crate::{
    admission::server::serve,
    cli::{hub::HubError, run::Args},
    tls::TlsError,
};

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
    // Each member takes a socket, and many container runtimes start a process with room for only 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let terminate = signal(SignalKind::terminate()).map_err(RunError::Signals)?;
    let interrupt = signal(SignalKind::interrupt()).map_err(RunError::Signals)?;
    let hub = args.hub.connect().await?;
    let http = listen("--http-bind", args.http_bind).await?;
    let webhooks = listen("--webhook-bind", args.webhook_bind).await?;
    let replica = Replica {
        args: &args,
        installation: args.installation.installation(&hub),
        hub: hub.client,
        readiness: Readiness::default(),
        resign: CancellationToken::new(),
        stop: CancellationToken::new(),
        unfinished: TaskTracker::new(),
    };
    replica.unfinished.spawn(serve(http, None, health::router(replica.readiness.clone()), replica.stop.clone()));
    tokio::select! {
        result = replica.run(webhooks) => result?,
        () = stop_on_signal(&replica, terminate, interrupt) => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// Goes unready and hands over, serves on while the Service's endpoints catch up, and drains.
async fn stop_on_signal(replica: &Replica<'_>, mut terminate: Signal, mut interrupt: Signal) {
    let is_interrupt = tokio::select! { _ = terminate.recv() => false, _ = interrupt.recv() => true };
    let was_ready = replica.readiness.end();
    replica.resign.cancel();
    if was_ready && !is_interrupt {
        tracing::info!(delay = ?replica.args.shutdown_delay, "unready; still serving");
        let _ = tokio::time::timeout(replica.args.shutdown_delay, interrupt.recv()).await;
    }
    replica.stop.cancel();
    replica.unfinished.close();
    replica.unfinished.wait().await;
}

async fn listen(flag: &'static str, address: SocketAddr) -> Result<TcpListener, RunError> {
    TcpListener::bind(address).await.map_err(|error| RunError::Listen(flag, address, error))
}
