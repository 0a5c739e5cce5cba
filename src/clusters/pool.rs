//! Hands out one [`Connection`] for each kubeconfig, and tells it when its Secret changes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{
    connection::{Connection, Running, SecretNotices},
    kubeconfig::KubeconfigRef,
    session::Session,
    source_watch::source_watch,
};
use crate::{
    api::{capi::SourceKind, non_empty},
    runtime::{Client, Queue, WatchEvent, queue::WorkKey},
};

type Links = Mutex<BTreeMap<KubeconfigRef, Weak<Running>>>;

pub struct Pool {
    hub: Client,
    namespace: String,
    links: Arc<Links>,
    /// Held by the links, so that a hub with no member to reach does not watch Secrets.
    secrets: Mutex<Weak<SecretNotices>>,
}

impl Pool {
    /// A pool for kubeconfigs in `namespace`, or in all if it is empty.
    pub fn new(hub: &Client, namespace: &str) -> Self {
        Self { hub: hub.clone(), namespace: namespace.into(), links: Arc::default(), secrets: Mutex::default() }
    }

    /// Opens a session that keeps the member's connection open, and requeues its users in `queue`.
    pub fn session<K: WorkKey>(&self, kubeconfig: &KubeconfigRef, queue: &Queue<K>) -> Session<K> {
        Session::new(self.link(kubeconfig), queue)
    }

    /// As [`Pool::session`], for reading the member's state only: the socket is closed between probes.
    pub fn observing_session<K: WorkKey>(&self, kubeconfig: &KubeconfigRef, queue: &Queue<K>) -> Session<K> {
        Session::new(self.observe(kubeconfig), queue)
    }

    /// Joins the link for a kubeconfig, or opens it. It closes when the last handle is dropped.
    pub fn link(&self, kubeconfig: &KubeconfigRef) -> Connection {
        self.observe(kubeconfig).in_use()
    }

    /// As [`Pool::link`], for reading the state only: it does not keep the connection open.
    pub fn observe(&self, kubeconfig: &KubeconfigRef) -> Connection {
        let mut links = self.links.lock();
        if let Some(running) = links.get(kubeconfig).and_then(Weak::upgrade) {
            return Connection::observing(running);
        }
        // Sweeping only at powers of two keeps opening a whole fleet linear.
        if links.len().is_power_of_two() {
            links.retain(|_, link| link.strong_count() > 0);
        }
        let link = Connection::open(self.hub.clone(), self.secret_notices(), kubeconfig.clone());
        links.insert(kubeconfig.clone(), Arc::downgrade(&link.running));
        link
    }

    fn secret_notices(&self) -> Arc<SecretNotices> {
        let mut secrets = self.secrets.lock();
        secrets.upgrade().unwrap_or_else(|| {
            let (watch, links) =
                (self.hub.watch(source_watch(SourceKind::Secret, non_empty(&self.namespace))), self.links.clone());
            let subscription = watch.on_event(move |event| affected(&links, event).iter().for_each(Connection::reload));
            let notices = Arc::new(SecretNotices { watch, _subscription: subscription });
            *secrets = Arc::downgrade(&notices);
            notices
        })
    }
}

fn affected(links: &Links, event: &WatchEvent) -> Vec<Connection> {
    let links = links.lock();
    match event {
        WatchEvent::Changed(change) => links
            .range(KubeconfigRef { secret: change.key.clone(), key: String::new() }..)
            .take_while(|(kubeconfig, _)| kubeconfig.secret == change.key)
            .filter_map(|(_, link)| link.upgrade().map(Connection::observing))
            .collect(),
        WatchEvent::Listed => links.values().filter_map(Weak::upgrade).map(Connection::observing).collect(),
        WatchEvent::Failed => Vec::new(),
    }
}
