//! Which `caBundle` an entry should have. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::api::Object;

const INJECTION: &str = "cert-manager.io/inject-";

/// A configuration's entries as stored.
pub fn stored_entries(configuration: &Object) -> Vec<Value> {
    let entries = configuration.decode::<Value>().unwrap_or_default()["webhooks"].take();
    serde_json::from_value(entries).unwrap_or_default()
}

pub(super) fn bundle_of(entry: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(entry["clientConfig"]["caBundle"].as_str()?).ok()?;
    String::from_utf8(bytes).ok().filter(|bundle| !bundle.is_empty())
}

pub(super) fn set_bundle(entry: &mut Value, bundle: &str) {
    if !bundle.is_empty() {
        entry["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
    }
}

/// The bundle for an entry when certificates come from outside: its own, else a neighbour's, else the mounted `ca`.
///
/// Where no injector is at work, a new `ca` is added. Nothing is taken out, so replicas whose files differ agree.
pub(super) fn inherited_bundle(configuration: Option<&Object>, stored: &[Value], name: &Value, ca: &str) -> String {
    let own = stored.iter().filter(|entry| entry["name"] == *name);
    let Some(bundle) = own.chain(stored).find_map(bundle_of) else { return ca.into() };
    let is_injected =
        configuration.is_some_and(|live| live.metadata.annotations.keys().any(|key| key.starts_with(INJECTION)));
    if is_injected || bundle.contains(ca.trim()) { bundle } else { format!("{}\n{ca}", bundle.trim_end()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn inherited(annotations: Value, bundles: &[(&str, &str)], ca: &str) -> String {
        let configuration = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        let entry = |(name, bundle): &(&str, &str)| {
            let mut entry = json!({"name": name});
            set_bundle(&mut entry, bundle);
            entry
        };
        inherited_bundle(Some(&configuration), &bundles.iter().map(entry).collect::<Vec<_>>(), &json!("it"), ca)
    }

    #[test]
    fn an_injected_bundle_is_kept_and_shared_with_new_entries() {
        let injected = |bundles| inherited(json!({"cert-manager.io/inject-ca-from": "a/b"}), bundles, "mounted");
        assert_eq!(injected(&[("other", "theirs"), ("it", "own")]), "own");
        assert_eq!(injected(&[("it", ""), ("other", "theirs")]), "theirs");
        assert_eq!(injected(&[]), "mounted");
    }

    #[test]
    fn without_an_injector_a_new_ca_is_added_once() {
        assert_eq!(inherited(json!({}), &[("it", "old\n")], "new\n"), "old\nnew\n");
        for ca in ["old\n", "new\n", ""] {
            assert_eq!(inherited(json!({}), &[("it", "old\nnew\n")], ca), "old\nnew\n");
        }
    }
}
