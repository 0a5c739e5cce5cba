//! The fields of the CRDs that `hubtender crds` prints, and the chart's values.

use serde_json::Value;
use testbed::pins::{Facts, assert_kept};
use testbed::{crds, parse_yaml};

use super::values::{entries, items, plain};
use crate::world::HUBTENDER;

/// Adds the type, choices, default and required fields of `schema`, and of all below it. `$ref` points into `root`.
fn add_schema(facts: &mut Facts, path: &str, schema: &Value, root: &Value) {
    if let Some(reference) = schema["$ref"].as_str() {
        return add_schema(facts, path, root.pointer(reference.trim_start_matches('#')).expect(reference), root);
    }
    if let Some(name) = schema["type"].as_str() {
        facts.insert(format!("{path} is {name}"));
    }
    for extension in ["x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"] {
        if schema[extension] == true {
            facts.insert(format!("{path} is {extension}"));
        }
    }
    facts.extend(items(&schema["enum"]).filter_map(Value::as_str).map(|choice| format!("{path} accepts {choice}")));
    facts.extend(items(&schema["required"]).map(|field| format!("{path} requires {}", plain(field))));
    facts.extend(schema.get("default").map(|default| format!("{path} default {default}")));
    for (name, field) in entries(&schema["properties"]) {
        add_schema(facts, &format!("{path}.{name}"), field, root);
    }
    for (step, inner) in [("[]", &schema["items"]), (".*", &schema["additionalProperties"])] {
        if inner.is_object() {
            add_schema(facts, &format!("{path}{step}"), inner, root);
        }
    }
}

#[test]
fn crd_fields_stay() {
    let mut facts = Facts::new();
    for crd in crds::own(HUBTENDER.as_ref()).unwrap() {
        let spec = &crd["spec"];
        let kind = plain(&spec["names"]["kind"]);
        facts.insert(format!("{kind} is {} {}", plain(&spec["scope"]), plain(&crd["metadata"]["name"])));
        for (field, label) in [("shortNames", "short name"), ("categories", "category")] {
            facts.extend(items(&spec["names"][field]).map(|name| format!("{kind} {label} {}", plain(name))));
        }
        for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
            let name = format!("{kind}/{}", plain(&version["name"]));
            let columns = items(&version["additionalPrinterColumns"]);
            facts.extend(columns.map(|column| format!("{name} column {}", plain(&column["name"]))));
            facts.extend(entries(&version["subresources"]).map(|(key, _)| format!("{name} subresource {key}")));
            add_schema(&mut facts, &name, &version["schema"]["openAPIV3Schema"], &Value::Null);
        }
    }
    assert_kept("crds", &facts);
}

fn add_defaults(facts: &mut Facts, path: &str, value: &Value) {
    if entries(value).next().is_none() {
        facts.insert(format!("{path} default {value}"));
    }
    for (name, inner) in entries(value) {
        add_defaults(facts, &format!("{path}.{name}"), inner);
    }
}

#[test]
fn chart_values_stay() {
    let schema: Value = serde_json::from_str(include_str!("../../../manifests/chart/values.schema.json")).unwrap();
    let defaults = parse_yaml(include_str!("../../../manifests/chart/values.yaml")).unwrap();
    let mut facts = Facts::new();
    add_schema(&mut facts, "values", &schema, &schema);
    add_defaults(&mut facts, "values", &defaults[0]);
    // Helm fills a value that has a default, so requiring one asks nothing of the user.
    facts.retain(|fact| {
        let Some((parent, field)) = fact.split_once(" requires ") else { return true };
        let pointer = format!("{}/{field}", parent.trim_start_matches("values").replace('.', "/"));
        defaults[0].pointer(&pointer).is_none()
    });
    assert_kept("chart-values", &facts);
}
