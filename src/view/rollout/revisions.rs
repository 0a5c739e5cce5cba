//! What a stored revision holds, and what changed between two. Whatever is confidential is masked here.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::handle::DeliveryHandle;
use crate::{
    api::delivery::{DeliveryStatus, Versions},
    delivery::{
        history::{self, ReadError},
        parts::{Part, PartId},
    },
    view::{
        Error,
        diff::{as_yaml_diff, masked, masked_object},
        wording::some_of,
    },
};

const CHOICES_SHOWN: usize = 10;

/// A revision's name, and what people call it.
#[derive(Serialize)]
pub struct Named {
    pub revision: String,
    #[serde(flatten)]
    pub versions: Versions,
}

#[derive(Serialize)]
pub struct ShownRevision {
    #[serde(flatten)]
    pub named: Named,
    pub parts: Vec<ShownPart>,
}

#[derive(Serialize)]
pub struct ShownPart {
    /// Such as `ConfigMap team/settings`.
    pub part: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Its expressions are evaluated for each member.
    pub template: bool,
    pub masked: bool,
    pub content: Value,
}

#[derive(Serialize)]
pub struct RevisionDiff {
    pub from: Named,
    pub to: Named,
    /// In the order of `to`, followed by what is removed.
    pub changes: Vec<PartChange>,
}

#[derive(Debug, Serialize)]
pub struct PartChange {
    pub action: PartAction,
    pub part: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
    /// Unified, without file headers or line numbers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PartAction {
    Add,
    Change,
    Remove,
}

impl ShownRevision {
    /// Without a `revision`, the current one.
    pub async fn read(handle: &DeliveryHandle, revision: Option<&str>) -> Result<Self, Error> {
        let status: DeliveryStatus = handle.read().await?.status()?;
        let (named, parts) = read(handle, &status, revision).await?;
        let show = |part: Part| ShownPart {
            part: part.id.to_string(),
            source: part.source.as_ref().map(ToString::to_string),
            template: part.is_template,
            masked: part.is_confidential,
            content: if part.is_confidential { mask(&part.id, &part.content, &Value::Null, "") } else { part.content },
        };
        Ok(Self { named, parts: parts.into_iter().map(show).collect() })
    }
}

impl RevisionDiff {
    /// Without `to`, up to the current revision. Without `from`, from the one that was current before that.
    pub async fn read(handle: &DeliveryHandle, from: Option<&str>, to: Option<&str>) -> Result<Self, Error> {
        let status: DeliveryStatus = handle.read().await?.status()?;
        let (to, after) = read(handle, &status, to).await?;
        let earlier = status.history.iter().skip_while(|it| it.revision != to.revision).nth(1);
        let from = from.or(earlier.map(|entry| entry.revision.as_str()));
        let from = from.ok_or_else(|| handle.refusal("it has no earlier revision"))?;
        let (from, before) = read(handle, &status, Some(from)).await?;
        Ok(Self { from, to, changes: changes(&before, &after) })
    }
}

async fn read(
    handle: &DeliveryHandle,
    status: &DeliveryStatus,
    revision: Option<&str>,
) -> Result<(Named, Vec<Part>), Error> {
    let name = revision.or(status.revision.as_deref()).ok_or_else(|| handle.refusal("it has no revision yet"))?;
    // The name goes into the path of a request.
    let is_name = name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let parts =
        if is_name { history::read_parts(&handle.hub, &handle.key, name).await } else { Err(ReadError::Missing) };
    let parts = parts.map_err(|error| {
        let stored: Vec<_> = status.history.iter().map(|entry| &entry.revision).collect();
        match error {
            ReadError::Missing if !stored.is_empty() => {
                handle.refusal(&format!("it has no revision {name}; name one of {}", some_of(&stored, CHOICES_SHOWN)))
            }
            error => handle.refusal(&format!("revision {name}: {error}")),
        }
    })?;
    let versions = status.entry(name).map(|entry| entry.versions.clone()).unwrap_or_default();
    Ok((Named { revision: name.into(), versions }, parts))
}

fn mask(id: &PartId, content: &Value, other: &Value, side: &str) -> Value {
    match id {
        PartId::Object { .. } => masked_object(content, other, side),
        _ => masked(content, Some(other), side),
    }
}

/// Parts with the same identity are paired from the last, since the last definition of an object is the one that counts.
fn changes(before: &[Part], after: &[Part]) -> Vec<PartChange> {
    let mut unpaired = HashMap::<&PartId, Vec<usize>>::new();
    before.iter().enumerate().for_each(|(index, part)| unpaired.entry(&part.id).or_default().push(index));
    let mut earlier = |part: &Part| unpaired.get_mut(&part.id).and_then(Vec::pop).map(|index| &before[index]);
    let mut changes: Vec<_> = after.iter().rev().filter_map(|part| change(earlier(part), Some(part))).collect();
    changes.reverse();
    let mut removed: Vec<_> = unpaired.into_values().flatten().collect();
    removed.sort_unstable();
    changes.extend(removed.into_iter().filter_map(|index| change(Some(&before[index]), None)));
    changes
}

fn change(before: Option<&Part>, after: Option<&Part>) -> Option<PartChange> {
    let id = &before.or(after)?.id;
    let (action, note) = match (before, after) {
        (None, _) => (PartAction::Add, None),
        (_, None) => (PartAction::Remove, None),
        (Some(before), Some(after)) if before.content != after.content => (PartAction::Change, None),
        (Some(before), Some(after)) if before.is_template == after.is_template => return None,
        (_, Some(after)) if after.is_template => (PartAction::Change, Some("its expressions are now evaluated")),
        _ => (PartAction::Change, Some("its expressions are no longer evaluated")),
    };
    let [old, new] = [before, after].map(|part| part.map_or(&Value::Null, |part| &part.content));
    // An object can move between a Secret and a ConfigMap.
    let diff = match before.into_iter().chain(after).any(|part| part.is_confidential) {
        true => as_yaml_diff(&mask(id, old, new, "before"), &mask(id, new, old, "after")),
        false => as_yaml_diff(old, new),
    };
    Some(PartChange { action, part: id.to_string(), note, diff })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Key;

    fn part(name: &str, value: &str, is_confidential: bool) -> Part {
        let id = PartId::Object { group: String::new(), kind: "ConfigMap".into(), key: Key::cluster_scoped(name) };
        Part { id, source: None, content: json!({"data": value}), is_template: false, is_confidential }
    }

    #[test]
    fn an_object_that_leaves_a_secret_is_masked_on_both_sides() {
        let changes = changes(&[part("a", "hunter2", true)], &[part("a", "hunter3", false)]);
        assert!(changes[0].diff.contains("*** (after)") && !changes[0].diff.contains("hunter"), "{changes:?}");
    }

    #[test]
    fn values_from_a_secret_keep_no_field_that_an_object_would() {
        let id = PartId::ChartValues { release: Key::default(), from: None };
        assert_eq!(mask(&id, &json!({"kind": "hunter2"}), &Value::Null, ""), json!({"kind": "***"}));
    }

    #[test]
    fn a_change_of_the_definition_that_counts_or_of_the_template_switch_is_shown() {
        let before = [part("a", "overridden", false), part("a", "1", false), part("b", "${x}", false)];
        let after = [Part { is_template: true, ..part("b", "${x}", false) }, part("a", "1", false)];
        let seen: Vec<_> =
            changes(&before, &after).into_iter().map(|it| (it.action, it.note.is_some(), it.diff)).collect();
        assert_eq!(
            seen,
            [(PartAction::Change, true, String::new()), (PartAction::Remove, false, "-data: overridden\n".into())]
        );
    }
}
