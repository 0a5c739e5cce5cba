//! Decides, from a Binding's record, which of a set's sources a cluster still needs.

use super::{
    binding::Record,
    set::{Set, SourceState},
};
use crate::{
    api::capi::{SourceEntry, SourceRef},
    apply::Desired,
};

/// A source that is there but not applied. `objects` is `None` if it does not parse.
pub struct Due<'a> {
    pub source: &'a SourceRef,
    pub hash: &'a str,
    pub objects: Option<&'a [Desired]>,
}

/// Whether the cluster has all that it should get from a source, given the source's hash if it can be read.
fn is_settled(entry: Option<&SourceEntry>, reconciles: bool, hash: Option<&str>) -> bool {
    entry.is_some_and(|entry| entry.applied && (!reconciles || hash.is_some() && entry.hash.as_deref() == hash))
}

fn unsettled<'a>(set: &Set, sources: &'a [SourceState], record: &Record) -> Vec<&'a SourceState> {
    let is_unsettled = |state: &&SourceState| {
        let hash = state.loaded.as_ref().ok().map(|loaded| loaded.payload.hash.as_str());
        !is_settled(record.source(set.metadata(), &state.source), set.reconciles(), hash)
    };
    sources.iter().filter(is_unsettled).collect()
}

pub fn is_applied(set: &Set, sources: &[SourceState], record: &Record) -> bool {
    unsettled(set, sources, record).is_empty()
}

/// The sources to attempt, in the order listed. One that cannot be read leaves its entry as it is.
pub fn due<'a>(set: &Set, sources: &'a [SourceState], record: &Record) -> Vec<Due<'a>> {
    let due = |state: &'a SourceState| {
        let payload = &state.loaded.as_ref().ok()?.payload;
        Some(Due { source: &state.source, hash: &payload.hash, objects: payload.objects.as_deref().ok() })
    };
    unsettled(set, sources, record).into_iter().filter_map(due).collect()
}

/// The due sources whose objects will overwrite content that is recorded as applied.
pub fn replacing<'a>(set: &Set, sources: &'a [SourceState], record: &Record) -> impl Iterator<Item = &'a SourceRef> {
    let was_applied = |source: &&SourceRef| record.source(set.metadata(), source).is_some_and(|entry| entry.applied);
    due(set, sources, record).into_iter().filter_map(|due| due.objects.map(|_| due.source)).filter(was_applied)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::capi::SourceKind;

    #[test]
    fn each_strategy_runs_when_upstreams_does() {
        let source = SourceRef { kind: SourceKind::ConfigMap, name: "a".into() };
        let entry = |applied| SourceEntry {
            source: source.clone(),
            applied,
            hash: Some("old".into()),
            last_applied_time: None,
        };
        // The entry, the source's hash, and whether that is settled under ApplyOnce and under Reconcile.
        let cases = [
            (None, Some("old"), [false, false]),
            (Some(entry(false)), Some("old"), [false, false]),
            (Some(entry(true)), Some("old"), [true, true]),
            (Some(entry(true)), Some("new"), [true, false]),
            (Some(entry(true)), None, [true, false]),
        ];
        for (entry, hash, expected) in cases {
            assert_eq!(
                [false, true].map(|reconciles| is_settled(entry.as_ref(), reconciles, hash)),
                expected,
                "{entry:?} {hash:?}"
            );
        }
    }
}
