//! What every request has to work with.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::extract::FromRequestParts;
use futures::future::LocalBoxFuture;
use http::request::Parts;
use jiff::Timestamp;
use tokio::{runtime::Handle, sync::watch::Receiver, time::timeout};

use super::{event_watches::EventWatches, settings::Settings, shown::Shown};
use crate::runtime::blocking::BlockingPool;

/// How long a request waits for the hub to be read for the first time, before it gets a page that says so.
const FIRST_READ: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(25);

pub struct App {
    pub settings: Settings,
    /// The path that every address starts with.
    pub base: String,
    pub shown: Receiver<Shown>,
    pub events: EventWatches,
    pub pool: BlockingPool,
}

/// One request. All of its page is drawn from one moment.
#[derive(Clone)]
pub struct Visit {
    pub app: Arc<App>,
    pub shown: Shown,
    /// Its path and query, from the base.
    pub here: String,
    pub now: Timestamp,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Infallible> {
        let mut shown = app.shown.clone();
        let _ = timeout(FIRST_READ, shown.wait_for(|it| it.board.is_some() || it.staleness().is_some())).await;
        let here = format!(".{}", request.uri);
        Ok(Self { app: app.clone(), shown: shown.borrow().clone(), here, now: Timestamp::now() })
    }
}

impl Visit {
    pub fn settings(&self) -> &Settings {
        &self.app.settings
    }

    /// Runs `work` to its end, even if the browser leaves. It has a thread, since a view may take long between calls.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> LocalBoxFuture<'static, T> + Send + 'static,
    ) -> T {
        let (visit, runtime) = (self.clone(), Handle::current());
        self.app.pool.run(move || runtime.block_on(work(visit))).await
    }

    /// As [`Self::run`], for work that only reads. It gives up when the hub is lost, as a browser has few connections.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> LocalBoxFuture<'static, Result<T, String>> + Send + 'static,
    ) -> Result<T, String> {
        let mut shown = self.app.shown.clone();
        let bounded = |visit| async move {
            tokio::select! {
                biased;
                result = timeout(READ_TIMEOUT, work(visit)) => result.unwrap_or(Err("the hub took too long".into())),
                _ = shown.wait_for(|shown| shown.outage.is_some()) => Err("the hub does not answer".into()),
            }
        };
        self.run(|visit| Box::pin(bounded(visit))).await
    }
}
