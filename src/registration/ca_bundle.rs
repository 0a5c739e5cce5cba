//! Decides which `caBundle` a webhook entry should have. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::sync::watch;

use crate::api::Object;

/// The prefix of the annotations that ask cert-manager to inject a `caBundle`.
const INJECTION: &str = "cert-manager.io/inject-";

/// The CA bundle, as PEM, that the certificate's loader and the configurations' reconciler exchange.
#[derive(Clone, Default)]
pub struct CaBundle {
    /// The CAs that the API server should trust. `None` if the certificate comes without a `ca.crt`.
    pub wanted: watch::Sender<Option<String>>,
    /// The value of `wanted` that every entry held at the last reconcile. `None` if that reconcile failed.
    pub published: watch::Sender<Option<String>>,
}

impl CaBundle {
    /// Sets `wanted`, and wakes the reconciler only if it changed.
    pub fn set_wanted(&self, ca: &str) {
        self.wanted.send_if_modified(|wanted| wanted.replace(ca.into()).as_deref() != Some(ca));
    }
}

/// A configuration's entries as stored.
pub fn stored_entries(configuration: &Object) -> Vec<Value> {
    let entries = configuration.decode::<Value>().unwrap_or_default()["webhooks"].take();
    serde_json::from_value(entries).unwrap_or_default()
}

fn bundle_of(entry: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(entry["clientConfig"]["caBundle"].as_str()?).ok()?;
    String::from_utf8(bytes).ok().filter(|bundle| !bundle.is_empty())
}

pub(super) fn set_bundle(entry: &mut Value, bundle: &str) {
    entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
}

/// The bundle for the entry `name` when the certificate is mounted: its own, else another entry's, else the mounted
/// `ca`.
///
/// Unless cert-manager injects the bundle, a new `ca` is appended. Nothing is removed, so replicas that have different
/// files agree on the result.
pub(super) fn inherited_bundle(
    configuration: Option<&Object>,
    stored: &[Value],
    name: &Value,
    ca: Option<&str>,
) -> Option<String> {
    let own = stored.iter().filter(|entry| entry["name"] == *name);
    let Some(bundle) = own.chain(stored).find_map(bundle_of) else { return ca.map(Into::into) };
    let is_injected =
        configuration.is_some_and(|live| live.metadata.annotations.keys().any(|key| key.starts_with(INJECTION)));
    match ca {
        Some(ca) if !is_injected && !bundle.contains(ca.trim()) => Some(format!("{}\n{ca}", bundle.trim_end())),
        _ => Some(bundle),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn inherited(annotations: Value, bundles: &[(&str, &str)], ca: Option<&str>) -> String {
        let configuration = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        let entry = |(name, bundle): &(&str, &str)| {
            let mut entry = json!({"name": name});
            set_bundle(&mut entry, bundle);
            entry
        };
        inherited_bundle(Some(&configuration), &bundles.iter().map(entry).collect::<Vec<_>>(), &json!("it"), ca)
            .unwrap()
    }

    #[test]
    fn an_injected_bundle_is_kept_and_shared_with_new_entries() {
        let injected = |bundles| inherited(json!({"cert-manager.io/inject-ca-from": "a/b"}), bundles, Some("mounted"));
        assert_eq!(injected(&[("other", "theirs"), ("it", "own")]), "own");
        assert_eq!(injected(&[("it", ""), ("other", "theirs")]), "theirs");
        assert_eq!(injected(&[]), "mounted");
    }

    #[test]
    fn without_an_injector_a_new_ca_is_added_once() {
        assert_eq!(inherited(json!({}), &[("it", "old\n")], Some("new\n")), "old\nnew\n");
        for ca in [Some("old\n"), Some("new\n"), None] {
            assert_eq!(inherited(json!({}), &[("it", "old\nnew\n")], ca), "old\nnew\n");
        }
    }
}
