//! The health of built-in kinds.

use super::*;

fn workload(api_version: &str, kind: &str, extra: Value) -> Value {
    let mut object = deployment("work", "work");
    json_patch::merge(&mut object, &json!({"apiVersion": api_version, "kind": kind, "spec": extra}));
    object
}

#[test]
fn each_built_in_kind_is_healthy_only_once_its_status_says_so() {
    let fleet = Fleet::new();
    let job = json!({"selector": null, "template": {"spec": {"restartPolicy": "Never"}}});
    let at = "2026-01-01T00:00:00Z";
    let met = |name| json!({"type": name, "status": "True"});
    let mut complete = json!({"startTime": at, "completionTime": at, "succeeded": 1, "conditions": [met("Complete")]});
    // Kubernetes 1.31 and later want this condition first; earlier versions refuse it.
    if MEMBERS[0].api().request("GET", "/version", None).unwrap()["minor"] != "30" {
        complete["conditions"] = json!([met("SuccessCriteriaMet"), met("Complete")]);
    }
    let scheduled = json!({
        "observedGeneration": 1, "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2,
        "numberMisscheduled": 0, "numberReady": 2, "numberAvailable": 2,
    });
    let replicated = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1});
    let cases = [
        ("daemons", workload("apps/v1", "DaemonSet", json!({})), scheduled),
        ("stateful", workload("apps/v1", "StatefulSet", json!({"serviceName": "work"})), replicated),
        ("job", workload("batch/v1", "Job", job), complete),
        ("claim", claim("work"), json!({"phase": "Bound"})),
    ];
    for (name, object, status) in cases {
        let api_version = object["apiVersion"].as_str().unwrap();
        let kind = object["kind"].as_str().unwrap();
        fleet.deliver(name, std::slice::from_ref(&object), json!({}));
        fleet.wait_detail("edge", name, "NotHealthyYet", &[kind]);
        fleet.in_member(0, api_version, kind).patch_status("work", &status).unwrap();
        fleet.wait_delivered(name, "");
    }
}
