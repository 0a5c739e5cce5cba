//! The `managedFields` of an object that one manager wrote whole. Drift is read from them.

use serde_json::{Map, Value, json};

pub fn managed(object: &Value, manager: &str, operation: &str, time: &str) -> Value {
    let set = |value: &Value| {
        let mut keys: Map<_, _> =
            value.as_object().into_iter().flat_map(Map::keys).map(|key| (format!("f:{key}"), json!({}))).collect();
        // A create or an update owns the map itself as well.
        if operation == "Update" && !keys.is_empty() {
            keys.insert(".".into(), json!({}));
        }
        Value::from(keys)
    };
    let mut fields = json!({});
    for (name, value) in object.as_object().into_iter().flatten() {
        match name.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => {
                for map in ["labels", "annotations"].into_iter().filter(|map| value[map].is_object()) {
                    fields["f:metadata"][format!("f:{map}")] = set(&value[map]);
                }
            }
            "data" => fields["f:data"] = set(value),
            // All else in the simulated kinds is atomic.
            _ => fields[format!("f:{name}")] = json!({}),
        }
    }
    json!([{
        "manager": manager, "operation": operation, "apiVersion": object["apiVersion"], "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    }])
}
