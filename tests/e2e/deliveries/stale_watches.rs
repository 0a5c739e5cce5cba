//! Writes and deletes that are planned while a member's watches lag.

use super::*;

#[test]
fn an_update_needs_no_read_and_still_respects_what_the_watch_has_not_shown() {
    let (fleet, proxy) = Fleet::behind_a_fault_proxy();
    let names = ["plain", "labelled", "suspended", "deleted"];
    let at = |value| {
        let mut web = deployment("web", "web");
        web["spec"]["template"]["spec"]["serviceAccountName"] = json!("web");
        web["spec"]["replicas"] = json!(if value == "3" { 2 } else { 1 });
        names.map(|name| map(name, value)).into_iter().chain([web]).collect::<Vec<_>>()
    };
    fleet.deliver("app", &at("1"), json!({}));
    fleet.make_available("web");
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &at("2"));
    let second = fleet.wait_delivered("app", &first);
    // Events arrive in order, so a repair shows that the watch has them all.
    fleet.edit("labelled", "drift");
    fleet.wait_marker(0, "labelled", "2");

    proxy.hold_events(true);
    let change = |name, metadata| fleet.delivered(0).patch(name, &json!({"metadata": metadata})).unwrap();
    change("labelled", json!({"labels": {"team": "a"}}));
    change("suspended", json!({"annotations": {"hubtender.dev/suspend": "true"}}));
    fleet.delivered(0).delete("deleted").unwrap();
    let calls = || proxy.forwarded(&format!("/api/v1/namespaces/{}/configmaps/plain", fleet.ns));
    let before = calls();
    fleet.put("app", &at("3"));
    // The other is the Deployment, which the watch still shows in its healthy version.
    fleet.wait_state("app", "RollingOut", &["suspended: its update waits on", "(and 1 more)"]);
    assert_eq!(names.map(|name| fleet.value(0, name)), ["3", "3", "2", "3"]);
    assert_eq!(fleet.delivered(0).get("labelled").unwrap()["metadata"]["labels"]["team"], "a");
    assert_eq!(calls() - before, 1, "one apply, and no read");

    proxy.hold_events(false);
    fleet.make_available("web");
    change("suspended", json!({"annotations": {"hubtender.dev/suspend": null}}));
    fleet.wait_delivered("app", &second);
    assert_eq!(fleet.value(0, "suspended"), "3");
}

#[test]
fn a_prune_sees_a_claim_that_the_watch_of_inventories_has_not_shown() {
    let (fleet, proxy) = Fleet::behind_a_fault_proxy();
    fleet.deliver("app", &maps("a b c wanted unwanted"), json!({}));
    fleet.wait_delivered("app", "");
    // A team in another namespace of the hub has its own connection to the same cluster.
    let other = Fleet::new();
    other.deliver("app", &maps("own"), json!({"defaultNamespace": fleet.ns}));
    other.wait_delivered("app", "");

    proxy.hold_events(true);
    other.put("app", &maps("own wanted"));
    other.wait_detail("edge", "app", "Conflict", &["wanted: it belongs to Delivery"]);
    let uid = || fleet.delivered(0).get("wanted").unwrap()["metadata"]["uid"].take();
    let before = uid();
    other.annotate("app", "paused", "true");
    other.wait_state("app", "Paused", &[]);
    fleet.put("app", &maps("a b c"));
    fleet.wait_detail("edge", "app", "Contested", &["wanted waits for another Delivery"]);
    assert_eq!(fleet.deleted(), ["unwanted"]);
    assert_eq!(uid(), before);
}
