//! Keeps the self-signed bundle in a Secret, and serves what is there. Every replica does this, with conditional
//! writes, so they agree on one bundle without a leader.

use std::{convert::Infallible, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::json;
use time::OffsetDateTime;
use tokio::time::Instant;

use super::{
    Serving, TlsError,
    bundle::{Bundle, Policy},
    pair::Pair,
};
use crate::{
    api::{Key, Object, marks, secret::Secret},
    registration::Trust,
    runtime::{ApiError, Backoff, Client, Outcome, Queue, Runner, WatchSpec},
};

const FORMAT: &str = "1";
/// The wall clock can jump, and timers stand still while a machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
const RUNNER: Runner = Runner {
    backoff: Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(5) },
    ..Runner::new("certificate")
};

pub struct SelfSigned {
    hub: Client,
    secret: Key,
    policy: Policy,
    serving: Serving,
    trust: Trust,
    served: Mutex<Served>,
}

#[derive(Clone, Default)]
struct Served {
    bundle: Bundle,
    /// Since when this bundle has been both stored and published.
    published_since: Option<Instant>,
}

impl SelfSigned {
    pub fn new(hub: &Client, secret: Key, policy: Policy, serving: &Serving, trust: &Trust) -> Arc<Self> {
        let (hub, serving, trust) = (hub.clone(), serving.clone(), trust.clone());
        Arc::new(Self { hub, secret, policy, serving, trust, served: Mutex::default() })
    }

    pub async fn keep(self: Arc<Self>) -> Infallible {
        let (queue, spec) = (Queue::default(), WatchSpec::one(Secret::kind(), &self.secret).metadata_only());
        let for_watch = queue.clone();
        let _subscription = self.hub.watch(spec).on_event(move |_| for_watch.add("secret"));
        let mut published = self.trust.published.subscribe();
        let follow = async {
            loop {
                queue.add("secret");
                // It cannot fail: `self` holds the sender.
                let _ = published.changed().await;
            }
        };
        tokio::select! { never = RUNNER.run(&queue, |_| self.clone().pass()) => never, never = follow => never }
    }

    async fn pass(self: Arc<Self>) -> Result<Outcome, TlsError> {
        let live = self.hub.get::<Object>(&Secret::kind(), &self.secret).await?;
        let (stored, now) = (live.as_ref().map(decode).unwrap_or_default(), OffsetDateTime::now_utc());
        let until_due = self.serve(&stored, now);
        let served = self.served.lock().clone();
        let until_settled = served.published_since.map(|since| self.policy.overlap.saturating_sub(since.elapsed()));
        let has_settled = until_settled.is_some_and(|left| left.is_zero());
        let Some((next, step)) = stored.step(&served.bundle, has_settled, &self.policy, now)? else {
            let until_settled = until_settled.filter(|_| stored.is_rotating() && !has_settled);
            return Ok(Outcome::After(until_due.into_iter().chain(until_settled).fold(LONGEST_WAIT, Duration::min)));
        };
        match self.store(live.as_ref(), &next).await {
            Ok(_) => tracing::info!(secret = %self.secret, step, "wrote the webhook certificate"),
            Err(error) if error.is_conflict() => return Ok(Outcome::Retry),
            Err(error) => return Err(error.without_values().into()),
        }
        Ok(Outcome::After(Duration::ZERO))
    }

    /// Serves `stored` if it is usable, and returns how long it is until it needs renewing, or else expires.
    fn serve(&self, stored: &Bundle, now: OffsetDateTime) -> Option<Duration> {
        let loaded = stored.usable(&self.policy.host, now)?;
        let due = [loaded.renew_at(), loaded.not_after].into_iter().find(|at| *at > now);
        // Before the pair, since the first pair starts the keeper of the configurations.
        self.trust.wanted.send_if_modified(|ca| std::mem::replace(ca, stored.ca.clone()) != stored.ca);
        self.serving.install(loaded);
        let is_published = self.trust.published.borrow().as_ref() == Some(&stored.ca);
        let mut served = self.served.lock();
        let since = served.published_since.filter(|_| served.bundle == *stored).unwrap_or_else(Instant::now);
        *served = Served { bundle: stored.clone(), published_since: is_published.then_some(since) };
        due.map(|at| (at - now).unsigned_abs())
    }

    async fn store(&self, live: Option<&Object>, bundle: &Bundle) -> Result<Object, ApiError> {
        let (kind, mut secret) = (Secret::kind(), json!({}));
        let encoded = |pem: &str| (!pem.is_empty()).then(|| BASE64_STANDARD.encode(pem));
        let content = json!({
            "metadata": {"name": self.secret.name, "annotations": {marks::FORMAT: FORMAT}},
            "data": {
                "ca.crt": encoded(&bundle.ca),
                "tls.crt": encoded(&bundle.current.cert), "tls.key": encoded(&bundle.current.key),
                "next.crt": encoded(&bundle.next.cert), "next.key": encoded(&bundle.next.key),
            },
        });
        if let Some(live) = live {
            return self.hub.patch(&kind, &live.metadata, content).await;
        }
        json_patch::merge(&mut secret, &content);
        secret["type"] = "kubernetes.io/tls".into();
        self.hub.create_with_namespace(&kind, &self.secret.namespace, &secret).await
    }
}

fn decode(secret: &Object) -> Bundle {
    let secret = secret.decode::<Secret>().unwrap_or_default();
    let pem = |key: &str| secret.text(key).unwrap_or_default().to_owned();
    let pair = |name: &str| Pair { cert: pem(&format!("{name}.crt")), key: pem(&format!("{name}.key")) };
    Bundle { ca: pem("ca.crt"), current: pair("tls"), next: pair("next") }
}
