//! Stores the self-signed certificate in a Secret, rotates it, and serves what the Secret holds.
//!
//! Every replica does this with conditional writes, so all agree on one bundle without a leader.

use std::{convert::Infallible, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::json;
use time::OffsetDateTime;
use tokio::time::Instant;

use super::{
    bundle::{Bundle, RotationPolicy},
    error::TlsError,
    pair::Pair,
    resolver::CertificateResolver,
};
use crate::{
    api::{Key, Object, marks, non_empty, secret::Secret},
    registration::CaBundle,
    runtime::{ApiError, Backoff, Client, Outcome, Queue, Runner, WatchSpec},
};

const FORMAT: &str = "1";
/// The longest wait between reconciles. The wall clock can jump, and timers stop while a machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
const RUNNER: Runner = Runner {
    backoff: Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(5) },
    ..Runner::new("certificate")
};

/// The reconciler of the certificate Secret.
pub struct SelfSigned {
    hub: Client,
    secret: Key,
    policy: RotationPolicy,
    resolver: CertificateResolver,
    ca_bundle: CaBundle,
    served: Mutex<Served>,
}

#[derive(Clone, Default)]
struct Served {
    bundle: Bundle,
    /// Since when this bundle has been both stored and published.
    published_since: Option<Instant>,
}

impl SelfSigned {
    pub fn new(
        hub: &Client,
        secret: Key,
        policy: RotationPolicy,
        resolver: &CertificateResolver,
        ca_bundle: &CaBundle,
    ) -> Arc<Self> {
        let hub = hub.clone();
        let resolver = resolver.clone();
        let ca_bundle = ca_bundle.clone();
        Arc::new(Self { hub, secret, policy, resolver, ca_bundle, served: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>) -> Infallible {
        let queue = Queue::default();
        let spec = WatchSpec::one(Secret::kind(), &self.secret).metadata_only();
        let for_watch = queue.clone();
        let _subscription = self.hub.watch(spec).on_event(move |_| for_watch.add("secret"));
        let mut published = self.ca_bundle.published.subscribe();
        let requeue_on_publish = async {
            loop {
                queue.add("secret");
                // `changed` fails only when its sender is dropped, and `self` holds the sender.
                let _ = published.changed().await;
            }
        };
        tokio::select! {
            never = RUNNER.run(&queue, |_| self.clone().reconcile()) => never,
            never = requeue_on_publish => never,
        }
    }

    async fn reconcile(self: Arc<Self>) -> Result<Outcome, TlsError> {
        let live = self.hub.get::<Object>(&Secret::kind(), &self.secret).await?;
        let stored = live.as_ref().map(decode).unwrap_or_default();
        let now = OffsetDateTime::now_utc();
        let until_renewal = self.serve(&stored, now);
        let served = self.served.lock().clone();
        let overlap_left = served.published_since.map(|since| self.policy.overlap.saturating_sub(since.elapsed()));
        let overlap_elapsed = overlap_left.is_some_and(|left| left.is_zero());
        let Some((next, step)) = stored.step(&served.bundle, overlap_elapsed, &self.policy, now)? else {
            let overlap_left = overlap_left.filter(|_| stored.is_rotating() && !overlap_elapsed);
            return Ok(Outcome::After(until_renewal.into_iter().chain(overlap_left).fold(LONGEST_WAIT, Duration::min)));
        };
        match self.store(live.as_ref(), &next).await {
            Ok(_) => tracing::info!(secret = %self.secret, step, "wrote the webhook certificate"),
            Err(error) if error.is_conflict() => return Ok(Outcome::Retry),
            Err(error) => return Err(error.without_values().into()),
        }
        Ok(Outcome::After(Duration::ZERO))
    }

    /// Serves `stored` if it is usable. Returns the time until it needs renewing or, if that has passed, until it
    /// expires.
    fn serve(&self, stored: &Bundle, now: OffsetDateTime) -> Option<Duration> {
        let loaded = stored.usable(&self.policy.host, now)?;
        let due = [loaded.renew_at(), loaded.not_after].into_iter().find(|at| *at > now);
        // The CA is set first, because the first certificate starts the reconciler of the webhook configurations.
        self.ca_bundle.set_wanted(&stored.ca);
        self.resolver.install(loaded);
        let is_published = self.ca_bundle.published.borrow().as_ref() == Some(&stored.ca);
        let mut served = self.served.lock();
        let since = served.published_since.filter(|_| served.bundle == *stored).unwrap_or_else(Instant::now);
        *served = Served { bundle: stored.clone(), published_since: is_published.then_some(since) };
        due.map(|at| (at - now).unsigned_abs())
    }

    async fn store(&self, live: Option<&Object>, bundle: &Bundle) -> Result<Object, ApiError> {
        let kind = Secret::kind();
        // In a merge patch, null removes the key.
        let encoded = |pem: &str| non_empty(pem).map(|pem| BASE64_STANDARD.encode(pem));
        let next = bundle.next.as_ref();
        let content = json!({
            "metadata": {"name": self.secret.name, "annotations": {marks::FORMAT: FORMAT}},
            "data": {
                "ca.crt": encoded(&bundle.ca),
                "tls.crt": encoded(&bundle.current.cert), "tls.key": encoded(&bundle.current.key),
                "next.crt": next.and_then(|next| encoded(&next.cert)),
                "next.key": next.and_then(|next| encoded(&next.key)),
            },
        });
        if let Some(live) = live {
            return self.hub.patch(&kind, &live.metadata, content).await;
        }
        let mut secret = json!({});
        json_patch::merge(&mut secret, &content);
        secret["type"] = "kubernetes.io/tls".into();
        self.hub.create_with_namespace(&kind, &self.secret.namespace, &secret).await
    }
}

fn decode(secret: &Object) -> Bundle {
    let secret = secret.decode::<Secret>().unwrap_or_default();
    let pem = |key: &str| secret.text(key).unwrap_or_default().to_owned();
    let pair = |name: &str| Pair { cert: pem(&format!("{name}.crt")), key: pem(&format!("{name}.key")) };
    Bundle { ca: pem("ca.crt"), current: pair("tls"), next: Some(pair("next")).filter(|next| *next != Pair::default()) }
}
