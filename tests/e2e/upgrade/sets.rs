//! ClusterResourceSets go on from the Bindings that the release wrote.

use super::fleet::{NAMESPACE, config_maps, wait_value};
use super::swap::upgraded;

#[test]
fn a_changed_source_is_applied_again_only_under_reconcile() {
    let fleet = &upgraded().fleet;
    fleet.put_source("once", &["once"], "2");
    fleet.put_source("reconciled", &["reconciled"], "2");
    for member in [&fleet.canary, &fleet.prod] {
        wait_value(member, "reconciled", "2");
        assert_eq!(upgraded().written(member, "once"), [""; 0]);
    }
}

#[test]
fn a_binding_goes_with_its_cluster() {
    let fleet = &upgraded().fleet;
    assert!(fleet.bindings().exists("retired"));
    fleet.capi.clusters(fleet.hub.api(), NAMESPACE).delete("retired").unwrap();
    fleet.bindings().wait_gone("retired");
    assert!(config_maps(&fleet.prod).exists("retired"));
}

#[test]
fn a_binding_goes_with_its_last_set() {
    let fleet = &upgraded().fleet;
    assert!(fleet.bindings().exists("spare"));
    fleet.sets().delete("spare").unwrap();
    fleet.sets().wait_gone("spare");
    assert!(!fleet.bindings().exists("spare"));
    assert!(config_maps(&fleet.prod).exists("spare"));
}
