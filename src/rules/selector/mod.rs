//! Label selectors: Kubernetes' rules for them, and matching.
//!
//! A wrong operator, key or value still decodes, so that it can be reported and cannot fail a whole list. It never
//! widens a selection: a selector with an invalid requirement matches nothing.

mod labels;
mod parse;

use std::collections::BTreeMap;

use super::{
    cause::Cause,
    names::{check_label_key, check_label_value},
};
pub use crate::api::selector::{Requirement, Selector};
use labels::{key_cause, shorten, value_cause};

impl Selector {
    /// Selects objects whose label `key` is `value`.
    pub fn with_label(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { match_labels: [(key.into(), value.into())].into(), ..Self::default() }
    }

    /// Selects objects that have the label `key`.
    pub fn with_key(key: impl Into<String>) -> Self {
        let exists = Requirement { key: key.into(), operator: "Exists".into(), values: Vec::new() };
        Self { match_expressions: vec![exists], ..Self::default() }
    }

    /// Whether it requires nothing, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Every rule that it breaks, with fields below `path`. An empty selector is valid.
    pub fn validate(&self, path: &str) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (key, value) in &self.match_labels {
            let field = format!("{path}.matchLabels[{}]", shorten(key));
            causes.extend(key_cause(&field, key));
            causes.extend(value_cause(&field, value));
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            requirement.validate(&format!("{path}.matchExpressions[{index}]"), &mut causes);
        }
        causes
    }

    /// Each match asks this, so it builds no message.
    pub fn is_valid(&self) -> bool {
        self.match_labels.iter().all(|(key, value)| check_label_key(key).and(check_label_value(value)).is_ok())
            && self.match_expressions.iter().all(Requirement::is_valid)
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels))
            && self.is_valid()
    }

    /// Each requirement that these labels fail: its key, and its text.
    pub fn unmet(&self, labels: &BTreeMap<String, String>) -> Vec<(&str, String)> {
        let exact = self.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
        let others = self.match_expressions.iter().filter(|requirement| !requirement.holds(labels));
        let exact = exact.map(|(key, value)| (key.as_str(), format!("{key}={value}")));
        exact.chain(others.map(|requirement| (requirement.key.as_str(), requirement.to_query()))).collect()
    }

    /// The value of a `labelSelector` parameter, before percent-encoding.
    ///
    /// The syntax has no escapes, so an invalid selector becomes a contradiction, which selects nothing.
    pub fn to_query(&self) -> String {
        if !self.is_valid() {
            return "invalid,!invalid".into();
        }
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        labels.chain(self.match_expressions.iter().map(Requirement::to_query)).collect::<Vec<_>>().join(",")
    }
}

impl Requirement {
    fn is_valid(&self) -> bool {
        self.has_right_operands()
            && check_label_key(&self.key).is_ok()
            && self.values.iter().all(|value| check_label_value(value).is_ok())
    }

    fn has_right_operands(&self) -> bool {
        matches!((&*self.operator, self.values.is_empty()), ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true))
    }

    fn validate(&self, path: &str, causes: &mut Vec<Cause>) {
        causes.extend(key_cause(&format!("{path}.key"), &self.key));
        let operator = self.operator.as_str();
        match operator {
            _ if self.has_right_operands() => {}
            "In" | "NotIn" => causes.push(Cause::new(
                format!("{path}.values"),
                format!("operator {operator} needs at least one value; add one, or use Exists or DoesNotExist"),
            )),
            "Exists" | "DoesNotExist" => causes.push(Cause::new(
                format!("{path}.values"),
                format!("operator {operator} takes no values; remove them, or use In or NotIn"),
            )),
            _ => causes.push(Cause::new(
                format!("{path}.operator"),
                format!("{:?} is not an operator; use In, NotIn, Exists or DoesNotExist", shorten(operator)),
            )),
        }
        for (index, value) in self.values.iter().enumerate() {
            causes.extend(value_cause(&format!("{path}.values[{index}]"), value));
        }
    }

    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }

    fn to_query(&self) -> String {
        let Self { key, operator, values } = self;
        match operator.as_str() {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    }
}

#[cfg(test)]
mod tests;
