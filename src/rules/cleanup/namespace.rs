//! A policy's `spec.namespace`. Its form tells whether two owners can share a namespace.

use serde_json::Value;

use super::selector::{VARIABLES, has_expression};
use crate::{
    api::{Metadata, non_empty},
    rules::{cause::Cause, expression::Template, names::check_dns_label},
};

pub(super) const FIELD: &str = "spec.namespace";

#[derive(Debug)]
pub(super) enum TargetNamespace {
    /// The owner's own namespace.
    WithOwner,
    /// The same for every owner.
    Fixed(String),
    /// The owner's name between fixed text. Each name has its own namespace, and the namespace tells the name.
    Named { prefix: String, suffix: String },
    /// Any other expression.
    Computed(Template),
}

impl TargetNamespace {
    pub(super) fn compile(text: Option<&str>) -> Result<Self, Vec<Cause>> {
        let Some(text) = text.filter(|text| *text != "${owner.metadata.namespace}") else { return Ok(Self::WithOwner) };
        let (namespace, sample) = match text.split_once("${owner.metadata.name}") {
            Some((prefix, suffix)) if !prefix.contains('$') && !suffix.contains('$') => {
                (Self::Named { prefix: prefix.into(), suffix: suffix.into() }, format!("{prefix}x{suffix}"))
            }
            _ if has_expression(text) => return Template::compile_str(text, FIELD, VARIABLES).map(Self::Computed),
            _ => (Self::Fixed(text.into()), text.into()),
        };
        checked(sample).map(|_| namespace).map_err(|cause| vec![cause])
    }

    /// `None` for a cluster-scoped owner under a policy with no `namespace`. Its targets are all cluster-scoped.
    pub(super) fn render(&self, owner: &Metadata, owner_json: &Value) -> Result<Option<String>, Cause> {
        match self {
            Self::WithOwner => Ok(non_empty(&owner.namespace).map(Into::into)),
            Self::Fixed(namespace) => Ok(Some(namespace.clone())),
            Self::Named { prefix, suffix } => checked(format!("{prefix}{}{suffix}", owner.name)).map(Some),
            Self::Computed(template) => checked(template.render_string(&[("owner", owner_json)])?).map(Some),
        }
    }
}

fn checked(namespace: String) -> Result<String, Cause> {
    check_dns_label(&namespace)
        .map_err(|rule| Cause::new(FIELD, format!("does not give a namespace's name: {rule}")))?;
    Ok(namespace)
}
