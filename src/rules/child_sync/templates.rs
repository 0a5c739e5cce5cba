//! A ChildSync's own expressions, as [`Decisions`].

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::decisions::{Decisions, Error, Parent};
use crate::{
    api::child_sync::{ChildSyncSpec, Update},
    rules::{cause::Cause, expression::Template},
};

const OF_PARENT: &[&str] = &["parent", "parentCluster"];
const WITH_CHILD: &[&str] = &["parent", "parentCluster", "child"];

pub struct Templates {
    member: Template,
    selector: Template,
    /// How many labels `spec.child.selector` names.
    selector_len: usize,
    child: Template,
    update: Update,
    parent_patch: Template,
    /// `parentPatch` as it was written, to tell which of the parent's fields it manages.
    parent_patch_source: Value,
}

impl Templates {
    pub fn compile(spec: &ChildSyncSpec) -> Result<Self, Vec<Cause>> {
        let compiled = [
            Template::compile(&json!(spec.child.member), "spec.child.member", OF_PARENT),
            Template::compile(&json!(spec.child.selector), "spec.child.selector", OF_PARENT),
            Template::compile(&spec.child.template, "spec.child.template", OF_PARENT),
            Template::compile(&spec.parent_patch, "spec.parentPatch", WITH_CHILD),
        ];
        match compiled {
            [Ok(member), Ok(selector), Ok(child), Ok(parent_patch)] => Ok(Self {
                member,
                selector,
                selector_len: spec.child.selector.len(),
                child,
                update: spec.child.update,
                parent_patch,
                parent_patch_source: spec.parent_patch.clone(),
            }),
            failed => Err(failed.into_iter().filter_map(Result::err).flatten().collect()),
        }
    }
}

fn render(template: &Template, parent: Parent<'_>, child: Option<&Value>) -> Result<Value, Error> {
    let cluster = parent.cluster.into();
    let child = child.unwrap_or(&Value::Null);
    Ok(template.render(&[("parent", parent.object), ("parentCluster", &cluster), ("child", child)])?)
}

impl Decisions for Templates {
    fn member(&self, parent: Parent<'_>) -> Result<Option<String>, Error> {
        serde_json::from_value(render(&self.member, parent, None)?)
            .map_err(|_| "spec.child.member: the result must be a string".into())
    }

    fn child(&self, parent: Parent<'_>) -> Result<Value, Error> {
        render(&self.child, parent, None)
    }

    fn selector(&self, parent: Parent<'_>) -> Result<BTreeMap<String, String>, Error> {
        let labels: BTreeMap<String, String> = serde_json::from_value(render(&self.selector, parent, None)?)
            .map_err(|_| "spec.child.selector: every result must be a string")?;
        // If an optional label is missing, the remaining labels could match other parents' children.
        Ok(if labels.len() == self.selector_len { labels } else { BTreeMap::new() })
    }

    fn updates(&self, _: Parent<'_>, _: &Value) -> Result<bool, Error> {
        Ok(self.update == Update::Always)
    }

    fn parent_patch(&self, parent: Parent<'_>, child: Option<&Value>) -> Result<Value, Error> {
        let mut patch = render(&self.parent_patch, parent, child)?;
        for (field, replaces) in [("metadata", false), ("status", true)] {
            if let Some(rendered) = patch.get_mut(field) {
                remove_stale(rendered, &self.parent_patch_source[field], &parent.object[field], replaces);
            }
        }
        Ok(patch)
    }
}

/// Adds nulls to the `rendered` merge patch for the `present` fields that its `source` names and that rendered to nothing.
///
/// With `replaces`, a map that comes from a single expression also loses the present keys that it lacks.
fn remove_stale(rendered: &mut Value, source: &Value, present: &Value, replaces: bool) {
    let (Some(rendered), Some(present)) = (rendered.as_object_mut(), present.as_object()) else { return };
    for (key, present) in present {
        let source = match source {
            Value::Object(named) => named.get(key),
            expression => replaces.then_some(expression),
        };
        match (source, rendered.get_mut(key)) {
            (Some(source), Some(rendered)) => remove_stale(rendered, source, present, replaces),
            (Some(_), None) if replaces || present.is_string() => drop(rendered.insert(key.clone(), Value::Null)),
            _ => {}
        }
    }
}
