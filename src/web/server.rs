//! Listens on loopback, and serves the pages, their assets and the stream of changes.

use std::{convert::Infallible, io, net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    middleware::from_fn_with_state,
    response::{Sse, sse::Event},
    routing::get,
    serve::ListenerExt,
};
use futures::{Stream, stream};
use http::header::CONTENT_TYPE;
use maud::{DOCTYPE, html};
use tokio::{net::TcpListener, sync::watch, time::timeout};

use super::{
    app::App,
    event_watches::EventWatches,
    feed::Feed,
    guard::{self, Guard},
    pages,
    settings::Settings,
    shown::Shown,
};
use crate::runtime::blocking::BlockingPool;

/// The script takes a few seconds without a message to mean that this process has gone.
const HEARTBEAT: Duration = Duration::from_secs(1);
const CONCURRENT_READS: usize = 8;
const ASSETS: [(&str, &str, &str); 3] = [
    ("/app.css", "text/css; charset=utf-8", include_str!("assets/app.css")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("assets/app.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub struct Server {
    listener: TcpListener,
    guard: Guard,
    settings: Settings,
}

impl Server {
    /// Port 0 is any that is free.
    pub async fn bind(port: u16, settings: Settings) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        Ok(Self { guard: Guard::new(listener.local_addr()?)?, listener, settings })
    }

    /// It holds the secret.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// A page that leads to [`Self::url`].
    pub fn launcher(&self) -> String {
        let url = self.url();
        let page = html! {
            (DOCTYPE)
            meta http-equiv="refresh" content={ "0; url=" (url) };
            title { "hubtender" }
            a href=(url) { "Open hubtender" }
        };
        page.into_string()
    }

    pub async fn serve(self) -> io::Result<()> {
        let Self { listener, guard, settings } = self;
        let (sender, shown) = watch::channel(Shown::default());
        let (events, pool) = (EventWatches::default(), BlockingPool::new(CONCURRENT_READS));
        let app = Arc::new(App { settings, base: guard.base.clone(), shown, events, pool });
        let mut routes = pages::routes().route("/changes", get(changes));
        for (path, content_type, content) in ASSETS {
            routes = routes.route(path, get(move || async move { ([(CONTENT_TYPE, content_type)], content) }));
        }
        // The guard takes the secret off the path, so it comes before the routing.
        let guarded = Router::new().fallback_service(routes.with_state(app.clone()));
        let guarded = guarded.layer(from_fn_with_state(Arc::new(guard), guard::check));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let feed = Feed { settings: &app.settings, events: &app.events, shown: sender };
        tokio::select! {
            outcome = axum::serve(listener, guarded) => outcome,
            never = feed.run() => match never {},
        }
    }
}

/// The version of what is shown: at once, whenever it changes, and as a heartbeat.
async fn changes(State(app): State<Arc<App>>) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let mut shown = app.shown.clone();
    shown.mark_changed();
    Sse::new(stream::unfold(shown, |mut shown| async move {
        timeout(HEARTBEAT, shown.changed()).await.unwrap_or(Ok(())).ok()?;
        let version = shown.borrow_and_update().version;
        Some((Ok(Event::default().retry(HEARTBEAT).data(version.to_string())), shown))
    }))
}
