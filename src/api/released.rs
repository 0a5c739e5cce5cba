//! Tests that the released reasons stay, and the keys that turn a behaviour on.
//!
//! No cheap scenario makes the service show all of them, so these tests read the types. tests/e2e/released has the rest.

use std::fmt::Display;

use schemars::{JsonSchema, schema_for};
use serde::de::DeserializeOwned;
use serde_json::Value;
use testbed::pins::{Facts, assert_kept};

use super::{capi, child_sync, cleanup_policy, condition::READY, delivery, marks, member, nested, ocm};

/// Every string that a schema lists, in any of the forms that an enum's schema takes.
fn choices(schema: &Value) -> Vec<String> {
    let mut found = Vec::new();
    match schema {
        Value::Array(items) => found.extend(items.iter().flat_map(choices)),
        Value::Object(fields) => {
            let listed = schema["enum"].as_array().into_iter().flatten().chain(fields.get("const"));
            found.extend(listed.filter_map(Value::as_str).map(String::from));
            found.extend(fields.values().flat_map(choices));
        }
        _ => {}
    }
    found
}

/// The variants of an enum whose `Display` prints the serialized form.
fn serialized<T: JsonSchema>() -> Vec<String> {
    choices(schema_for!(T).as_value())
}

/// The variants of an enum as `Display` prints them.
fn displayed<T: JsonSchema + DeserializeOwned + Display>() -> Vec<String> {
    let display = |name: String| serde_json::from_value::<T>(name.into()).unwrap().to_string();
    serialized::<T>().into_iter().map(display).collect()
}

#[test]
fn reasons_stay() {
    let delivery_events = [delivery::EventReason::Abandoned, delivery::EventReason::MemberGone];
    let legacy_condition = format!("{} (v1beta1)", capi::RESOURCES_APPLIED);
    let all = [
        ("ChildSync", READY, serialized::<child_sync::ReadyReason>()),
        ("ChildSync", "Event", serialized::<child_sync::EventReason>()),
        ("CleanupPolicy", READY, serialized::<cleanup_policy::PolicyReason>()),
        ("CleanupPolicy", "Event", serialized::<cleanup_policy::CleanupEventReason>()),
        ("Cluster", "Event", serialized::<member::MemberEventReason>()),
        ("ClusterResourceSet", capi::RESOURCES_APPLIED, serialized::<capi::SetReason>()),
        ("ClusterResourceSet", &legacy_condition, serialized::<capi::SetFailureReason>()),
        ("ClusterResourceSet", "Event", serialized::<capi::SetEventReason>()),
        ("Delivery", READY, displayed::<delivery::ReadyReason>()),
        ("Delivery", "Event", delivery_events.iter().map(ToString::to_string).collect()),
        ("ManagedCluster", "Event", serialized::<ocm::AddOnEventReason>()),
        ("Member", READY, displayed::<member::MemberReason>()),
        ("Member", member::LABELS_COPIED, serialized::<member::LabelsReason>()),
        ("Member", "status.deliveries", displayed::<delivery::Reason>()),
        ("NestedCluster", "Event", serialized::<nested::NestedEventReason>()),
    ];
    let mut facts = Facts::new();
    for (kind, shown_in, reasons) in all {
        facts.extend(reasons.iter().map(|reason| format!("{kind} {shown_in} reason {reason}")));
    }
    assert_kept("reasons", &facts);
}

#[test]
fn the_keys_that_turn_a_behaviour_on_stay() {
    let keys = [
        ("ClusterResourceSet label", marks::MANAGED),
        ("Delivery annotation", delivery::APPROVE_PRUNE),
        ("Delivery annotation", delivery::APPROVE_STAGE),
        ("Delivery annotation", delivery::ROLLBACK),
        ("Lease annotation", marks::UNINSTALLED),
        ("any annotation", marks::PAUSED),
        ("delivered object annotation", delivery::KEEP),
        ("delivered object annotation", delivery::RECREATE),
        ("delivered object annotation", delivery::SUSPEND),
        ("parent annotation", marks::KEEP_CHILDREN),
    ];
    assert_kept("switches", &keys.iter().map(|(on, key)| format!("{on} {key}")).collect());
}
