//! Decides, from a Binding, which of a set's sources a cluster still needs.

use super::{
    binding::Binding,
    set::{ResourceSet, SourceState},
};
use crate::{
    api::capi::{SourceEntry, SourceRef},
    apply::Desired,
};

/// A source that exists and has yet to be applied.
pub struct PendingSource<'a> {
    pub source: &'a SourceRef,
    pub hash: &'a str,
    /// `None` if the source does not parse.
    pub objects: Option<&'a [Desired]>,
}

/// Whether a source needs no apply. `hash` is `None` if the source cannot be read.
fn is_up_to_date(entry: Option<&SourceEntry>, reconciles: bool, hash: Option<&str>) -> bool {
    entry.is_some_and(|entry| entry.applied && (!reconciles || hash.is_some() && entry.hash.as_deref() == hash))
}

fn outdated<'a>(set: &ResourceSet, sources: &'a [SourceState], binding: &Binding) -> Vec<&'a SourceState> {
    let is_outdated = |state: &&SourceState| {
        let hash = state.loaded.as_ref().ok().map(|loaded| loaded.payload.hash.as_str());
        !is_up_to_date(binding.source(set.metadata(), &state.source), set.reconciles(), hash)
    };
    sources.iter().filter(is_outdated).collect()
}

pub fn is_applied(set: &ResourceSet, sources: &[SourceState], binding: &Binding) -> bool {
    outdated(set, sources, binding).is_empty()
}

/// The sources to apply, in the order listed. A source that cannot be read is left out, and keeps its entry.
pub fn pending<'a>(set: &ResourceSet, sources: &'a [SourceState], binding: &Binding) -> Vec<PendingSource<'a>> {
    let as_pending = |state: &'a SourceState| {
        let payload = &state.loaded.as_ref().ok()?.payload;
        Some(PendingSource { source: &state.source, hash: &payload.hash, objects: payload.objects.as_deref().ok() })
    };
    outdated(set, sources, binding).into_iter().filter_map(as_pending).collect()
}

/// The pending sources whose objects will overwrite content that is recorded as applied.
pub fn changed<'a>(
    set: &ResourceSet,
    sources: &'a [SourceState],
    binding: &Binding,
) -> impl Iterator<Item = &'a SourceRef> {
    let was_applied = |source: &&SourceRef| binding.source(set.metadata(), source).is_some_and(|entry| entry.applied);
    pending(set, sources, binding).into_iter().filter_map(|it| it.objects.map(|_| it.source)).filter(was_applied)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::capi::SourceKind;

    #[test]
    fn each_strategy_applies_when_cluster_api_would() {
        let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
        let entry = |applied| SourceEntry {
            source: source.clone(),
            applied,
            hash: Some("old".into()),
            last_applied_time: None,
        };
        // The entry, the source's hash, and whether that is up to date under ApplyOnce and under Reconcile.
        let cases = [
            (None, Some("old"), [false, false]),
            (Some(entry(false)), Some("old"), [false, false]),
            (Some(entry(true)), Some("old"), [true, true]),
            (Some(entry(true)), Some("new"), [true, false]),
            (Some(entry(true)), None, [true, false]),
        ];
        for (entry, hash, expected) in cases {
            assert_eq!(
                [false, true].map(|reconciles| is_up_to_date(entry.as_ref(), reconciles, hash)),
                expected,
                "{entry:?} {hash:?}"
            );
        }
    }
}
