//! The pages say when they cannot be trusted, and recover by themselves.

use serde_json::json;
use testbed::{Mode, Proxy, Ui, User, crds};

use super::helpers::{add_member, report, wait_page, wait_until};
use crate::world::{HUBTENDER, OWN_CRDS, empty_cluster, full_hub};

const STALE: &str = "banner stale";

#[test]
fn a_hub_that_refuses_or_goes_silent_is_shown_as_stale_until_it_is_read_again() {
    let hub = full_hub();
    add_member(&hub, "edge", &json!({}));
    let network = Proxy::start(hub.address(), std::time::Duration::ZERO).unwrap();
    network.set_mode(Mode::Refuse);
    let ui = Ui::start(HUBTENDER, &hub.kubeconfig_for(network.address(), &hub.token(User::Admin)), &[]).unwrap();
    wait_page(&ui, "", &["The hub cannot be read", STALE, &network.address().to_string()]);
    network.set_mode(Mode::Forward);
    wait_until(&ui, "", "is fresh", |html| html.contains("1 member") && !html.contains(STALE));

    for mode in [Mode::Silent, Mode::Refuse] {
        network.set_mode(mode);
        if mode == Mode::Refuse {
            network.cut();
        }
        let missed = format!("missed during {mode:?}");
        report(&hub, "edge", Some(&missed));
        let stale = wait_page(&ui, "members", &[STALE, "The hub does not answer", "<title>Stale", "m/default/edge"]);
        assert!(!stale.contains(&missed));
        wait_page(&ui, "events?of=m/default/edge", &["could not be read"]);
        network.set_mode(Mode::Forward);
        wait_until(&ui, "members", "has caught up", |html| html.contains(&missed) && !html.contains(STALE));
    }
}

#[test]
fn an_empty_hub_shows_each_next_step_and_a_missing_controller_is_named() {
    let hub = empty_cluster();
    let ui = Ui::start(HUBTENDER, &hub.kubeconfig(User::Admin), &["--name", "blue"]).unwrap();
    wait_page(&ui, "", &["not installed on this hub", "helm install"]);
    crds::install(hub.api(), &OWN_CRDS).unwrap();
    wait_page(&ui, "", &["No members yet", "hubtender member add"]);
    add_member(&hub, "edge", &json!({}));
    wait_page(&ui, "", &["1 member", "no Lease named blue"]);

    let lease = |renewed: jiff::Timestamp| {
        let spec = json!({"holderIdentity": "pod", "leaseDurationSeconds": 600, "renewTime": format!("{renewed:.6}")});
        let metadata = json!({"name": "blue", "namespace": "default"});
        hub.api()
            .apply(
                &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}),
            )
            .unwrap();
    };
    lease(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1));
    wait_page(&ui, "", &[STALE, "hubtender is not running on the hub"]);
    lease(jiff::Timestamp::now());
    wait_until(&ui, "", "has no banner", |html| !html.contains(STALE) && !html.contains("no Lease"));
}
