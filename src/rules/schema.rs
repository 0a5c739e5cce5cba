//! Checks an object against its OpenAPI schema, as an API server does before it calls any webhook.
//!
//! It covers types, required and unknown fields, enums and bounds, for commands that run without a cluster. No cause
//! quotes a value.

use serde_json::{Map, Value};

use super::cause::Cause;

/// Every way in which the `value` at `field` breaks a structural OpenAPI schema. As on a server, null means absent.
pub fn check(field: &str, value: &Value, schema: &Value) -> Vec<Cause> {
    if let Some(rule) = wrong_type(value, schema).or_else(|| out_of_bounds(value, schema)) {
        return vec![Cause::new(field, rule)];
    }
    match value {
        Value::Object(fields) => check_fields(field, fields, schema),
        Value::Array(items) => (items.iter().enumerate())
            .flat_map(|(index, item)| check(&format!("{field}[{index}]"), item, &schema["items"]))
            .collect(),
        _ => Vec::new(),
    }
}

fn wrong_type(value: &Value, schema: &Value) -> Option<String> {
    let expected = match schema["type"].as_str()? {
        _ if value.is_null() => return None,
        "string" if value.is_object() || value.is_array() => "a string; to hold YAML, start the value with `|`",
        "string" if !value.is_string() => "a string; put quotes around a number or a word such as true, no or on",
        "object" if !value.is_object() => "a mapping",
        "array" if !value.is_array() => "a list",
        "boolean" if !value.is_boolean() => "true or false, without quotes",
        "integer" if !value.is_i64() => "a whole number, without quotes",
        _ => return None,
    };
    Some(format!("must be {expected}"))
}

fn out_of_bounds(value: &Value, schema: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !value.is_null() && !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).filter(|choice| !choice.is_empty()).collect();
        return Some(format!("must be one of {}", choices.join(", ")));
    }
    let (size, [least, most], what) = match value {
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], "the number of items "),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], "the length "),
        _ => (value.as_f64()?, ["minimum", "maximum"], ""),
    };
    let below = schema[least].as_f64().filter(|least| size < *least).map(|least| format!("at least {least}"));
    let above = schema[most].as_f64().filter(|most| size > *most).map(|most| format!("at most {most}"));
    below.or(above).map(|bound| format!("{what}must be {bound}"))
}

fn check_fields(field: &str, fields: &Map<String, Value>, schema: &Value) -> Vec<Cause> {
    let below = |name: &str| if field.is_empty() { name.to_owned() } else { format!("{field}.{name}") };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(|name| fields.get(*name).is_none_or(Value::is_null));
    let mut causes: Vec<_> = missing.map(|name| Cause::new(below(name), "is required; add it")).collect();
    let is_closed = schema["x-kubernetes-preserve-unknown-fields"] != true;
    for (name, value) in fields {
        match (schema["properties"].get(name), schema["properties"].as_object()) {
            (Some(schema), _) => causes.extend(check(&below(name), value, schema)),
            (None, Some(known)) if is_closed => {
                let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                causes.push(Cause::new(below(name), format!("is unknown; the fields here are {known}")));
            }
            _ => causes.extend(check(&format!("{field}[{name}]"), value, &schema["additionalProperties"])),
        }
    }
    causes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_is_named_and_no_value_is_quoted() {
        let schema = json!({"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string"},
            "mode": {"type": "string", "enum": ["On", "Off"]},
            "list": {"type": "array", "items": {"type": "integer", "maximum": 3}},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            "open": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {}},
        }});
        let value = json!({
            "name": null, "mode": "hunter2", "list": [3, 4, "5"], "labels": {"a": true}, "open": {"x": 1}, "typo": 1,
        });
        let causes = check("spec", &value, &schema);
        let fields: Vec<_> = causes.iter().map(|cause| cause.field.trim_start_matches("spec.")).collect();
        assert_eq!(fields, ["name", "labels[a]", "list[1]", "list[2]", "mode", "typo"]);
        assert_eq!(causes[4].message, "must be one of On, Off");
    }
}
