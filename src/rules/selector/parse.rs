//! The text form of a selector, as kubectl's `-l` takes it.

use std::str::FromStr;

use super::labels::{key_cause, value_cause};
use crate::api::selector::{Requirement, Selector};

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let terms = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        // Every term becomes an expression, because in `matchLabels` the second half of `a=1,a=2` would replace the
        // first.
        Ok(Self { match_expressions: terms.map(requirement).collect::<Result<_, _>>()?, ..Self::default() })
    }
}

fn requirement(term: &str) -> Result<Requirement, String> {
    let term = term.trim();
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let list = list.strip_suffix(')').ok_or_else(|| format!("{term:?} must end with ')'"))?;
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, "In", list.split(',').collect()),
            [key, "notin"] => (key, "NotIn", list.split(',').collect()),
            _ => return Err(format!("{term:?} must look like KEY in (A,B) or KEY notin (A,B)")),
        }
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (term, "Exists", Vec::new())
    };
    let key = key.trim();
    let values: Vec<String> = values.into_iter().map(|value| value.trim().into()).collect();
    match key_cause("key", key).or_else(|| values.iter().find_map(|value| value_cause("values", value))) {
        Some(cause) => Err(cause.message),
        None => Ok(Requirement { key: key.into(), operator: operator.into(), values }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_is_read() {
        let selector: Selector = " a=1, b == 2,c!=3,d in (4, 5),e notin(6),f,!g,h=".parse().unwrap();
        assert_eq!(selector.to_query(), "a in (1),b in (2),c notin (3),d in (4,5),e notin (6),f,!g,h in ()");
        assert_eq!(selector.to_query().parse(), Ok(selector));
    }

    #[test]
    fn a_key_given_twice_must_hold_twice() {
        let selector: Selector = "a=1,a=2".parse().unwrap();
        assert!(!selector.matches(&[("a".into(), "2".into())].into()));
    }

    #[test]
    fn a_mistake_is_refused_and_never_widens_the_selection() {
        for (text, reason) in [
            ("a=1,", "not a label key"),
            ("a in (1", "must end with ')'"),
            ("a within (1)", "must look like"),
            ("a=b=c", "not a label value"),
            ("a>1", "not a label key"),
        ] {
            assert!(text.parse::<Selector>().unwrap_err().contains(reason), "{text}");
        }
    }
}
