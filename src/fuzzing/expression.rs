//! Fuzzes templates. The input is a template string or, if it is not UTF-8, [choices](super::choices) that build one.

use serde_json::{Value, json};

use super::choices;
use crate::rules::{cause::Cause, expression::Template};

/// Only a variable holds it, so only a leak can put it in a message.
const SECRET: &str = "zq7xk9";

pub fn check(input: &[u8]) -> bool {
    let built = |_| format!("${{{}}}", choices::expression(&mut input.iter().copied(), 0));
    let text = &*String::from_utf8(input.into()).unwrap_or_else(built);
    let escaped = text.replace("${", "$${");
    assert_eq!(render(&escaped).map(|mut it| it["field"].take()), Ok(text.into()), "escaped text is literal");
    let outcome = render(text);
    assert_eq!(outcome, render(text), "the same variables give the same result");
    match &outcome {
        Ok(rendered) => {
            let mut around = rendered.clone();
            around.as_object_mut().expect("a map stays a map").remove("field");
            assert_eq!(around, json!({"before": [1], "later": "db"}), "a value changes nothing around it");
            assert!(text.trim().starts_with("${") || rendered["field"].is_string(), "text stays text");
        }
        Err(causes) => causes.iter().for_each(|Cause { field, message }| {
            assert_eq!(field, "t.field", "{message}");
            assert!(!message.to_lowercase().contains(SECRET) || text.to_lowercase().contains(SECRET), "{message}");
            assert!(!message.ends_with("write it another way"), "the interpreter panicked: {message}");
        }),
    }
    outcome.is_ok()
}

fn render(text: &str) -> Result<Value, Vec<Cause>> {
    let template = Template::compile(&json!({"before": [1], "field": text, "later": "db"}), "t", &["p"])?;
    let variable = json!({
        "name": "dé-b", "size": 3, "large": u64::MAX, "half": 0.5, "none": null, "secret": SECRET,
        "list": [2, 1, 2], "words": ["b", SECRET], "map": {"a": 1, "b": {"c": [true]}, SECRET: SECRET},
    });
    template.render(&[("p", &variable)]).map_err(|cause| vec![cause])
}
