//! Graceful shutdown: on SIGTERM a replica goes unready, releases the Lease, keeps serving while the Service's
//! endpoints catch up, and then drains its connections. SIGINT skips the delay.

use std::{io, time::Duration};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::health::Readiness;

/// The signals that stop a replica. From its creation on, they no longer kill the process.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }
}

#[derive(Default)]
pub struct Shutdown {
    pub readiness: Readiness,
    /// Cancelled first: the replica stops leading, and goes on serving.
    pub stop_leading: CancellationToken,
    /// Cancelled after the delay: the servers drain.
    pub stop_serving: CancellationToken,
    /// The servers and the release of the Lease, which must all finish before the process exits.
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// Waits for a signal, and returns once the replica has stopped.
    pub async fn on_signal(&self, mut signals: Signals, delay: Duration) {
        let is_interrupt = tokio::select! {
            _ = signals.terminate.recv() => false,
            _ = signals.interrupt.recv() => true,
        };
        let was_ready = self.readiness.set_stopping();
        self.stop_leading.cancel();
        if was_ready && !is_interrupt {
            tracing::info!(?delay, "unready; still serving");
            let _ = tokio::time::timeout(delay, signals.interrupt.recv()).await;
        }
        self.stop_serving.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
