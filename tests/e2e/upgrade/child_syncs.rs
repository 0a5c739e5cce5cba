//! ChildSyncs go on with the children that the release made.

use serde_json::{Value, json};

use super::fleet::{config_maps, objects, set_value, wait_value};
use super::release::{service_of, wait_for_value_2};
use super::swap::upgraded;

#[test]
fn an_edited_child_is_put_back() {
    let fleet = &upgraded().fleet;
    let child = "drifting-child";
    let deployments = objects(&fleet.canary, "apps/v1", "Deployment");
    let secrets = objects(&fleet.canary, "v1", "Secret");
    let cpu = "/spec/template/spec/containers/0/resources/requests/cpu";
    set_value(&fleet.hub, child, "edited");
    secrets.patch(child, &json!({"stringData": {"value": "edited"}})).unwrap();
    deployments.json_patch(child, &json!([{"op": "replace", "path": cpu, "value": "200m"}])).unwrap();

    wait_value(&fleet.hub, child, "1");
    secrets.wait(child, "holds 1", |secret| secret["data"]["value"] == "MQ==");
    deployments.wait(child, "requests 100m", |it| it.pointer(cpu).and_then(Value::as_str) == Some("100m"));
    let written = upgraded().written(&fleet.canary, "drifting");
    assert_eq!(written, ["deployments/drifting-child", "secrets/drifting-child"]);
}

#[test]
fn a_changed_parent_updates_its_children_in_place() {
    let fleet = &upgraded().fleet;
    let uids = || {
        let children = [
            config_maps(&fleet.hub).get("changed-child"),
            objects(&fleet.canary, "v1", "Secret").get("changed-child"),
            objects(&fleet.canary, "v1", "Service").get(&service_of(fleet, "changed")),
            objects(&fleet.canary, "apps/v1", "Deployment").get("changed-child"),
        ];
        children.map(|child| child.unwrap()["metadata"]["uid"].take())
    };
    let before = uids();
    set_value(&fleet.hub, "changed", "2");
    wait_for_value_2(fleet, "changed");
    assert_eq!(uids(), before);
}

#[test]
fn a_deleted_parent_takes_its_children() {
    let fleet = &upgraded().fleet;
    let service = service_of(fleet, "deleted");
    config_maps(&fleet.hub).delete("deleted").unwrap();
    config_maps(&fleet.hub).wait_gone("deleted");
    assert!(!config_maps(&fleet.hub).exists("deleted-child"));
    assert!(!objects(&fleet.canary, "v1", "Secret").exists("deleted-child"));
    assert!(!objects(&fleet.canary, "v1", "Service").exists(&service));
    assert!(!objects(&fleet.canary, "apps/v1", "Deployment").exists("deleted-child"));
}
