//! Checks that nothing which a release offered has been taken away.
//!
//! A file in `tests/released/` lists the pinned facts of one topic, sorted, one on a line. A test collects the same
//! facts from today's product. It passes if today's include the pinned ones, so additions need no edit.
//!
//! A fact of the form `<subject> requires <thing>` works the other way round: it may go, but a released subject may
//! not gain one.
//!
//! To pin a new release, run the tests on it with `PIN_RELEASE=1`. That adds its facts to the files and removes none.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::retry;

const REQUIRES: &str = " requires ";

/// What the product offers on one topic. Each fact is one line of text.
pub type Facts = BTreeSet<String>;

/// Asserts that `today` keeps what `tests/released/<topic>.txt` pins.
#[track_caller]
pub fn assert_kept(topic: &str, today: &Facts) {
    if let Err(message) = check(topic, today) {
        panic!("{message}");
    }
}

/// As [`assert_kept`], for facts that a running service shows a moment after their cause.
#[track_caller]
pub fn wait_kept(topic: &str, mut today: impl FnMut() -> Facts) {
    retry(&format!("the released {topic} are all there"), || check(topic, &today()));
}

fn check(topic: &str, today: &Facts) -> Result<(), String> {
    let file = format!("tests/released/{topic}.txt");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(&file);
    let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {file}: {error}"))?;
    let mut pinned: Facts = text.lines().map(String::from).collect();
    let problems = incompatibilities(&pinned, today);
    if !problems.is_empty() {
        return Err(format!("this breaks what {file} pins:\n{}", problems.join("\n")));
    }
    if std::env::var_os("PIN_RELEASE").is_some() {
        pinned.extend(today.iter().cloned());
        let text: String = pinned.iter().map(|fact| format!("{fact}\n")).collect();
        fs::write(&path, text).map_err(|error| format!("cannot write {file}: {error}"))?;
    }
    if pinned.is_empty() { Err(format!("{file} pins nothing")) } else { Ok(()) }
}

fn incompatibilities(pinned: &Facts, today: &Facts) -> Vec<String> {
    let is_released = |subject: &str| {
        let prefix = format!("{subject} ");
        pinned.iter().any(|fact| fact.starts_with(&prefix))
    };
    let gone = pinned.difference(today).filter(|fact| !fact.contains(REQUIRES));
    let newly_required = today
        .difference(pinned)
        .filter(|fact| fact.split_once(REQUIRES).is_some_and(|(subject, _)| is_released(subject)));
    gone.map(|fact| format!("  gone: {fact}")).chain(newly_required.map(|fact| format!("  new: {fact}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(today: &[&str]) -> Vec<String> {
        let facts = |lines: &[&str]| lines.iter().map(ToString::to_string).collect();
        incompatibilities(&facts(&["spec is object", "spec requires name", "spec.name is string"]), &facts(today))
    }

    #[test]
    fn a_new_field_passes_even_if_it_has_required_fields_of_its_own() {
        let today = ["spec is object", "spec.name is string", "spec.tls is object", "spec.tls requires key"];
        assert_eq!(compare(&today), [""; 0]);
    }

    #[test]
    fn a_fact_that_changed_is_named() {
        assert_eq!(compare(&["spec is object", "spec.name is integer"]), ["  gone: spec.name is string"]);
    }

    #[test]
    fn a_released_subject_may_not_require_more() {
        let today = ["spec is object", "spec requires name", "spec requires tls", "spec.name is string"];
        assert_eq!(compare(&today), ["  new: spec requires tls"]);
    }
}
