//! Explains why a label selector does not match.

use std::collections::BTreeMap;

use super::context::WhyContext;
use crate::{
    rules::selector::Selector,
    view::finding::{Finding, Level},
};

pub type Labels = BTreeMap<String, String>;

const NEAREST_SHOWN: usize = 3;

/// What keeps labels from matching, as in "has region=us, and needs region=eu". `None` if they match.
pub fn mismatch(selector: &Selector, labels: &Labels) -> Option<String> {
    let describe = |(key, wanted): (&str, String)| match labels.get(key) {
        Some(value) => format!("has {key}={value}, and needs {wanted}"),
        None => format!("lacks {wanted}"),
    };
    let unmet: Vec<_> = selector.unmet(labels).into_iter().map(describe).collect();
    (!unmet.is_empty()).then(|| unmet.join("; "))
}

/// Reports a selector that matches none of the `candidates`, which are objects of `kind`, and shows the closest ones.
pub fn selector_miss(
    context: &WhyContext,
    selector: &Selector,
    kind: &str,
    mut candidates: Vec<(String, Labels)>,
) -> Finding {
    let query = selector.to_query();
    let namespace = &context.object.metadata.namespace;
    let miss = Level::Problem.says(format!("the selector {query} matches no {kind} in namespace {namespace}"));
    if candidates.is_empty() {
        let none = Level::Note.says(format!("the namespace has no {kind}, and a selector does not reach into others"));
        return miss.because([none]).next(context.advice.kubectl(&format!("get {}s -A", kind.to_lowercase()), None));
    }
    candidates.sort_by_cached_key(|(_, labels)| selector.unmet(labels).len());
    let near = |(name, labels): &(String, Labels)| {
        Level::Note.says(format!("{name} {}", mismatch(selector, labels).unwrap_or_default()))
    };
    let step = context.kubectl(&format!("get {}s --show-labels", kind.to_lowercase()));
    miss.because(candidates.iter().take(NEAREST_SHOWN).map(near)).next(format!("compare the labels: {step}"))
}
