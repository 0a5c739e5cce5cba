//! Hands out one [`Link`] for each kubeconfig, and tells it when its Secret changes.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::link::{Link, Running};
use crate::{
    api::{Key, capi::SourceKind},
    runtime::{Client, Watch, WatchEvent, WatchSpec, listeners::Subscription},
};

/// Where on the hub a kubeconfig is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubeconfigRef {
    pub secret: Key,
    pub key: String,
}

impl KubeconfigRef {
    /// Where Cluster API keeps a Cluster's.
    pub fn of_cluster(cluster: &Key) -> Self {
        Self { secret: Key::new(&cluster.namespace, format!("{}-kubeconfig", cluster.name)), key: "value".into() }
    }
}

impl fmt::Display for KubeconfigRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kubeconfig Secret {}", self.secret.name)
    }
}

type Links = Mutex<BTreeMap<KubeconfigRef, Weak<Running>>>;

pub struct Pool {
    hub: Client,
    namespace: String,
    links: Arc<Links>,
    /// Held by the links, so that a hub with no member to reach does not watch Secrets.
    secrets: Mutex<Weak<SecretNotices>>,
}

pub(super) struct SecretNotices {
    pub(super) watch: Watch,
    _subscription: Subscription,
}

impl Pool {
    /// A pool for kubeconfigs in `namespace`, or in all if it is empty.
    pub fn new(hub: &Client, namespace: &str) -> Self {
        Self { hub: hub.clone(), namespace: namespace.into(), links: Arc::default(), secrets: Mutex::default() }
    }

    /// Joins the link for a kubeconfig, or opens it. It closes when the last handle is dropped.
    pub fn link(&self, kubeconfig: &KubeconfigRef) -> Link {
        self.observe(kubeconfig).in_use()
    }

    /// As [`Pool::link`], for reading the state only: it does not keep the connection open.
    pub fn observe(&self, kubeconfig: &KubeconfigRef) -> Link {
        let mut links = self.links.lock();
        if let Some(running) = links.get(kubeconfig).and_then(Weak::upgrade) {
            return Link::observing(running);
        }
        // Sweeping only at powers of two keeps opening a whole fleet linear.
        if links.len().is_power_of_two() {
            links.retain(|_, link| link.strong_count() > 0);
        }
        let link = Link::open(self.hub.clone(), self.secret_notices(), kubeconfig.clone());
        links.insert(kubeconfig.clone(), Arc::downgrade(&link.running));
        link
    }

    fn secret_notices(&self) -> Arc<SecretNotices> {
        let mut secrets = self.secrets.lock();
        secrets.upgrade().unwrap_or_else(|| {
            let (watch, links) =
                (self.hub.watch(WatchSpec::notices(SourceKind::Secret, &self.namespace)), self.links.clone());
            let subscription = watch.on_event(move |event| affected(&links, event).iter().for_each(Link::reload));
            let notices = Arc::new(SecretNotices { watch, _subscription: subscription });
            *secrets = Arc::downgrade(&notices);
            notices
        })
    }
}

fn affected(links: &Links, event: &WatchEvent) -> Vec<Link> {
    let links = links.lock();
    match event {
        WatchEvent::Changed(change) => links
            .range(KubeconfigRef { secret: change.key.clone(), key: String::new() }..)
            .take_while(|(kubeconfig, _)| kubeconfig.secret == change.key)
            .filter_map(|(_, link)| link.upgrade().map(Link::observing))
            .collect(),
        WatchEvent::Listed => links.values().filter_map(Weak::upgrade).map(Link::observing).collect(),
        WatchEvent::Failed => Vec::new(),
    }
}
