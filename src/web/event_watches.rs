//! Watches the Events of the objects whose pages are open. All tabs on one object share a watch.
//!
//! The API server has no cache of Events, so each list makes it read all those of the namespace. They are not polled.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::{
    api::Metadata,
    runtime::{Client, Watch, listeners::Subscription},
    view::events,
};

/// A visible page asks for its Events far more often than this.
const LINGER: Duration = Duration::from_secs(30);
const LIMIT: usize = 32;
const RECHECK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct EventWatches {
    by_uid: Mutex<HashMap<String, Kept>>,
    pub changed: Arc<Notify>,
}

struct Kept {
    /// It keeps its watch running.
    _subscription: Subscription,
    used: Instant,
}

impl EventWatches {
    /// Starts or joins the watch, and returns it once it has listed or failed.
    pub async fn about(&self, hub: &Client, object: &Metadata) -> Watch {
        let watch = hub.watch(events::about(object));
        self.keep(&object.uid, &watch);
        while watch.error().is_none() && timeout(RECHECK, watch.listed()).await.is_err() {}
        watch
    }

    fn keep(&self, uid: &str, watch: &Watch) {
        let changed = self.changed.clone();
        let kept = Kept { _subscription: watch.on_event(move |_| changed.notify_one()), used: Instant::now() };
        let mut all = self.by_uid.lock();
        all.insert(uid.into(), kept);
        if all.len() > LIMIT
            && let Some(oldest) = all.iter().min_by_key(|(_, kept)| kept.used).map(|(uid, _)| uid.clone())
        {
            all.remove(&oldest);
        }
    }

    pub fn end_unused(&self) {
        self.by_uid.lock().retain(|_, kept| kept.used.elapsed() < LINGER);
    }

    pub fn end_all(&self) {
        self.by_uid.lock().clear();
    }
}
