//! A policy's `namespace`, sorted by what can be proved about it.

use serde_json::Value;

use super::{VARIABLES, has_expression};
use crate::{
    api::Metadata,
    rules::{cause::Cause, expression::Template, names::check_dns_label},
};

pub(super) const FIELD: &str = "spec.namespace";

#[derive(Debug)]
pub(super) enum Place {
    /// The owner's own namespace.
    WithOwner,
    /// The same for every owner.
    Fixed(String),
    /// The owner's name between fixed text: no two names share a namespace, and a namespace gives its name back.
    Named { prefix: String, suffix: String },
    /// Anything else.
    Computed(Template),
}

impl Place {
    pub(super) fn compile(text: Option<&str>) -> Result<Self, Vec<Cause>> {
        let Some(text) = text.filter(|text| *text != "${owner.metadata.namespace}") else { return Ok(Self::WithOwner) };
        let (place, sample) = match text.split_once("${owner.metadata.name}") {
            Some((prefix, suffix)) if !prefix.contains('$') && !suffix.contains('$') => {
                (Self::Named { prefix: prefix.into(), suffix: suffix.into() }, format!("{prefix}x{suffix}"))
            }
            _ if has_expression(text) => return Template::compile_str(text, FIELD, VARIABLES).map(Self::Computed),
            _ => (Self::Fixed(text.into()), text.into()),
        };
        checked(sample).map(|_| place).map_err(|cause| vec![cause])
    }

    /// Empty only for a cluster-scoped owner with no `namespace`, whose targets are all cluster-scoped.
    pub(super) fn render(&self, owner: &Metadata, whole: &Value) -> Result<String, Cause> {
        match self {
            Self::WithOwner => Ok(owner.namespace.clone()),
            Self::Fixed(namespace) => Ok(namespace.clone()),
            Self::Named { prefix, suffix } => checked(format!("{prefix}{}{suffix}", owner.name)),
            Self::Computed(template) => checked(template.render_string(&[("owner", whole)])?),
        }
    }
}

fn checked(namespace: String) -> Result<String, Cause> {
    check_dns_label(&namespace)
        .map_err(|rule| Cause::new(FIELD, format!("does not give a namespace's name: {rule}")))?;
    Ok(namespace)
}
