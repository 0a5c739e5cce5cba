//! The objects that a policy gives to one owner.

use serde_json::Value;

use super::{EVERY, ORPHAN, Rule, VARIABLES, has_expression, is_narrowed, place};
use crate::{
    api::{Metadata, cleanup_policy::Target, kind::group_of},
    rules::{cause::Cause, expression::Template, selector::Selector},
};

/// A selector whose values may hold expressions. Each is rendered alone, so that none can drop out and widen it.
#[derive(Debug)]
pub(super) struct Labels {
    path: String,
    selector: Selector,
    /// One for each of [`values`].
    templates: Vec<Template>,
}

/// Each value of a selector, and its field below the selector.
fn values(selector: &mut Selector) -> impl Iterator<Item = (String, &mut String)> {
    let labels = selector.match_labels.iter_mut().map(|(key, value)| (format!("matchLabels[{key}]"), value));
    let listed = selector.match_expressions.iter_mut().enumerate().flat_map(|(index, requirement)| {
        let values = requirement.values.iter_mut().enumerate();
        values.map(move |(at, value)| (format!("matchExpressions[{index}].values[{at}]"), value))
    });
    labels.chain(listed)
}

impl Labels {
    pub(super) fn compile(mut selector: Selector, path: &str) -> Result<Self, Vec<Cause>> {
        let (mut templates, mut causes) = (Vec::new(), Vec::new());
        for (field, value) in values(&mut selector) {
            let compiled = Template::compile_str(value, &format!("{path}.{field}"), VARIABLES);
            templates.extend(compiled.map_err(|found| causes.extend(found)));
            if has_expression(value) {
                value.clear();
            }
        }
        causes.extend(selector.validate(path));
        if causes.is_empty() { Ok(Self { path: path.into(), selector, templates }) } else { Err(causes) }
    }

    fn render(&self, owner: &Value) -> Result<Selector, Cause> {
        let mut selector = self.selector.clone();
        for ((_, value), template) in values(&mut selector).zip(&self.templates) {
            *value = template.render_string(&[("owner", owner)])?;
        }
        selector.validate(&self.path).into_iter().next().map_or(Ok(selector), Err)
    }
}

/// A policy, rendered for one owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub namespace: String,
    uid: String,
    /// With rendered selectors.
    targets: Vec<Target>,
}

impl Rule {
    /// Renders the policy for an owner, which expressions see as `whole`. Can block.
    pub fn claim(&self, owner: &Metadata, whole: &Value) -> Result<Claim, Cause> {
        let namespace = self.place.render(owner, whole)?;
        let is_system = namespace == "default" || namespace.starts_with("kube-");
        if is_system && !self.spec.targets.iter().all(is_narrowed) {
            let rule =
                format!("{namespace} is no single owner's namespace, so targets there need ownedBy or a selector");
            return Err(Cause::new(place::FIELD, rule));
        }
        let targets = self.render_targets(whole).collect::<Result<_, _>>()?;
        Ok(Claim { namespace, uid: owner.uid.clone(), targets })
    }

    /// What a neighbour keeps from the owners that leave. An expression that fails for it gives up only the objects
    /// that the expression would have picked. Can block.
    pub fn protected(&self, owner: &Metadata, whole: &Value) -> Claim {
        let namespace = self.place.render(owner, whole).unwrap_or_default();
        Claim { namespace, uid: owner.uid.clone(), targets: self.render_targets(whole).flatten().collect() }
    }

    fn render_targets(&self, whole: &Value) -> impl Iterator<Item = Result<Target, Cause>> {
        let targets = self.spec.targets.iter().zip(&self.labels);
        targets.map(move |(target, labels)| Ok(Target { selector: Some(labels.render(whole)?), ..target.clone() }))
    }
}

impl Claim {
    /// Whether the object, of this group and kind, is one of the owner's.
    pub fn covers(&self, kind: (&str, &str), object: &Metadata) -> bool {
        self.targets_of(kind, object).next().is_some()
    }

    /// The finalizers that the object loses once its owner's time is up.
    pub fn releases(&self, kind: (&str, &str), object: &Metadata) -> Vec<String> {
        let targets = self.targets_of(kind, object).filter(|target| target.include_live || object.is_deleting());
        let named: Vec<_> = targets.flat_map(|target| &target.finalizers).collect();
        let is_named = |held: &&String| named.iter().any(|name| name == held || (*name == EVERY && *held != ORPHAN));
        object.finalizers.iter().filter(is_named).cloned().collect()
    }

    fn targets_of(&self, kind: (&str, &str), object: &Metadata) -> impl Iterator<Item = &Target> {
        let is_here = object.namespace.is_empty() || object.namespace == self.namespace;
        let is_owned = object.owner_references.iter().any(|reference| reference.uid == self.uid);
        self.targets.iter().filter(move |target| {
            is_here
                && (group_of(&target.api_version), target.kind.as_str()) == kind
                && (is_owned || !target.owned_by)
                && target.selector.iter().all(|selector| selector.matches(&object.labels))
        })
    }
}
