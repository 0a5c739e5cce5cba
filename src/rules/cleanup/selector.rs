//! A target's label selector, whose values may hold expressions about the owner.

use serde_json::Value;

use crate::rules::{cause::Cause, expression::Template, selector::Selector};

/// The variables that a policy's expressions see.
pub(super) const VARIABLES: &[&str] = &["owner"];

pub(super) fn has_expression(text: &str) -> bool {
    text.contains("${")
}

/// Each value is rendered on its own, so that none can drop out of the selector and widen it.
#[derive(Debug)]
pub(super) struct SelectorTemplate {
    path: String,
    selector: Selector,
    /// One for each of [`values`].
    templates: Vec<Template>,
}

/// Each value of a selector, with its path inside the selector.
fn values(selector: &mut Selector) -> impl Iterator<Item = (String, &mut String)> {
    let labels = selector.match_labels.iter_mut().map(|(key, value)| (format!("matchLabels[{key}]"), value));
    let listed = selector.match_expressions.iter_mut().enumerate().flat_map(|(index, requirement)| {
        let values = requirement.values.iter_mut().enumerate();
        values.map(move |(at, value)| (format!("matchExpressions[{index}].values[{at}]"), value))
    });
    labels.chain(listed)
}

impl SelectorTemplate {
    pub(super) fn compile(mut selector: Selector, path: &str) -> Result<Self, Vec<Cause>> {
        let mut templates = Vec::new();
        let mut causes = Vec::new();
        for (field, value) in values(&mut selector) {
            let compiled = Template::compile_str(value, &format!("{path}.{field}"), VARIABLES);
            templates.extend(compiled.map_err(|found| causes.extend(found)));
            // An expression is no valid label value. Its result is validated after rendering.
            if has_expression(value) {
                value.clear();
            }
        }
        causes.extend(selector.validate(path));
        if causes.is_empty() { Ok(Self { path: path.into(), selector, templates }) } else { Err(causes) }
    }

    pub(super) fn render(&self, owner: &Value) -> Result<Selector, Cause> {
        let mut selector = self.selector.clone();
        for ((_, value), template) in values(&mut selector).zip(&self.templates) {
            *value = template.render_string(&[("owner", owner)])?;
        }
        selector.validate(&self.path).into_iter().next().map_or(Ok(selector), Err)
    }
}
