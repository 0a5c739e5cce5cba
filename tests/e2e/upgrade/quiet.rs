//! The upgrade itself changes nothing.

use testbed::Service;

use super::swap::upgraded;

#[test]
fn nothing_is_written_to_a_member() {
    for member in ["canary", "prod"] {
        let writes = upgraded().first_writes[member].iter().map(|write| format!("{} {}", write.verb, write.uri));
        assert_eq!(writes.collect::<Vec<_>>(), [""; 0], "in {member}");
    }
}

#[test]
fn no_secret_and_no_child_is_written_on_the_hub() {
    let writes = upgraded().first_writes["hub"].iter();
    let unwanted = writes.filter(|write| write.resource == "secrets" || write.name.ends_with("-child"));
    assert_eq!(unwanted.map(|write| format!("{} {}", write.verb, write.uri)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn revisions_keep_their_names_and_rollouts_their_progress() {
    let before = &upgraded().before;
    let after = &upgraded().after;
    assert_eq!(before.revision_secrets.len(), 10, "{:?}", before.revision_secrets);
    assert_eq!(after.revision_secrets, before.revision_secrets);
    for (name, was) in &before.delivery_statuses {
        let is = &after.delivery_statuses[name];
        for field in ["/revision", "/sourceRevision", "/history", "/stage", "/stages", "/conditions/0/reason"] {
            assert_eq!(is.pointer(field), was.pointer(field), "status{field} of Delivery {name}");
        }
    }
}

#[test]
fn members_report_what_they_did_before() {
    let before = &upgraded().before.member_reports;
    assert_eq!(before.keys().collect::<Vec<_>>(), ["canary", "prod"]);
    for (member, reports) in before {
        for (delivery, was) in reports.as_object().unwrap() {
            let is = &upgraded().after.member_reports[member][delivery];
            for field in ["state", "revision", "target", "reason"] {
                assert_eq!(is[field], was[field], "{field} of Delivery {delivery} in {member}");
            }
        }
    }
}

#[test]
fn parents_keep_their_children_and_their_marks() {
    for (name, was) in &upgraded().before.parent_metadata {
        let is = &upgraded().after.parent_metadata[name];
        for field in ["annotations", "finalizers"] {
            assert_eq!(is[field], was[field], "{field} of parent {name}");
        }
    }
}

#[test]
fn the_certificate_stays_and_is_served() {
    let upgraded = upgraded();
    assert_eq!(upgraded.after.certificate["metadata"], upgraded.before.certificate["metadata"]);
    assert!(upgraded.after.certificate["data"] == upgraded.before.certificate["data"], "the key pair changed");
    for (name, client_config) in &upgraded.before.webhooks {
        assert_eq!(upgraded.after.webhooks.get(name), Some(client_config), "the URL and CA of {name}");
    }
    let client = Service::webhook_client(upgraded.fleet.hub.api(), "hubtender-system").unwrap();
    client.get(&format!("https://{}/", upgraded.service.webhook_address())).expect("the stored CA is trusted");
}
