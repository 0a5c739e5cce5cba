//! Work that was done in a member, and whose reply or report was lost.

use std::time::Duration;

use testbed::{Fault, FaultProxy, Mode, Proxy, eventually};

use super::*;

impl Fleet {
    /// With one Member, `edge`, behind a fault proxy.
    pub(super) fn behind_a_fault_proxy() -> (Self, FaultProxy) {
        let fleet = Self(Scene::shared());
        let plane = &MEMBERS[0];
        let proxy = FaultProxy::start(plane, &plane.token(User::Hubtender), 0).unwrap();
        proxy.grant("token");
        fleet.join("edge", &plane.kubeconfig_for(proxy.address(), "token"));
        (fleet, proxy)
    }

    /// A proxy in front of the hub, and the flag that sends a service through it.
    pub(super) fn hub_proxy(&self) -> (FaultProxy, String) {
        let hub = &self.world.hub;
        let proxy = FaultProxy::start(hub, &hub.token(User::Hubtender), 0).unwrap();
        proxy.grant("token");
        let kubeconfig = testbed::scratch_dir("hub-proxy").unwrap().join("kubeconfig");
        std::fs::write(&kubeconfig, hub.kubeconfig_for(proxy.address(), "token").to_string()).unwrap();
        (proxy, format!("--kubeconfig={}", kubeconfig.display()))
    }

    /// Leaves things as a kill would between delivering and reporting that on the Member.
    fn deliver_unreported(&self, names: &[&str]) {
        for name in names {
            self.deliver(name, &maps(name), json!({"onWithdraw": "Delete", "withdrawAfter": "1s"}));
            self.annotate(name, "approve-prune", &self.wait_delivered(name, ""));
        }
        self.service().kill();
        self.fleet_members().patch_status("edge", &json!({"deliveries": null})).unwrap();
    }
}

#[test]
fn a_member_that_is_neither_selected_nor_reported_is_withdrawn_from_only_with_approval() {
    let fleet = Fleet(Scene::own(&[]));
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.deliver_unreported(&["stays", "goes"]);
    fleet.label("edge", json!({"fleet": null}));
    fleet.all().delete("goes").unwrap();
    // A hub that is restored from before the label looks just like this, the earlier approval of the prune included.
    for _ in 0..2 {
        fleet.service().restart().unwrap();
        for name in ["stays", "goes"] {
            fleet.wait_detail("edge", name, "AheadOfHub", &["no record of selecting it", "/restored"]);
        }
    }
    assert_eq!(fleet.deleted(), [""; 0]);
    for name in ["stays", "goes"] {
        fleet.annotate(name, "approve-stage", &format!("{}/restored", revision(&fleet.all().get(name).unwrap())));
    }
    fleet.all().wait_gone("goes");
    assert!(!fleet.delivered(0).exists("goes"), "the Delivery was released before its object had gone");
    fleet.delivered(0).wait_gone("stays");
}

#[test]
fn a_member_that_may_not_list_inventories_is_not_asked_for_ever() {
    let fleet = Fleet(Scene::own(&[]));
    let network = Proxy::start(MEMBERS[0].address(), Duration::ZERO).unwrap();
    fleet.deliver("app", &maps("a"), json!({"memberSelector": {"matchLabels": {"fleet": "other"}}}));
    fleet.wait_state("app", "NoMembers", &[]);
    fleet.join("edge", &MEMBERS[0].kubeconfig_for(network.address(), &MEMBERS[0].token(User::Unprivileged)));
    fleet.service().restart().unwrap();
    let failures = || fleet.service().metric(r#"hubtender_watch_failures_total{kind="secrets"}"#);
    eventually("the list is refused", failures, Option::is_some);
    eventually("the connection is let go", || network.open_connections(), |open| *open == 0);
}

#[test]
fn a_deleted_delivery_waits_for_a_member_that_is_down_and_whose_report_was_lost() {
    let fleet = Fleet(Scene::own(&[]));
    let plane = &MEMBERS[0];
    let network = Proxy::start(plane.address(), Duration::ZERO).unwrap();
    fleet.join("edge", &plane.kubeconfig_for(network.address(), &plane.token(User::Hubtender)));
    fleet.deliver_unreported(&["app"]);
    network.set_mode(Mode::Refuse);
    fleet.all().delete("app").unwrap();
    fleet.service().restart().unwrap();
    fleet.wait_state("app", "Withdrawing", &["Member edge", "unreachable"]);

    // One that began under this process is known never to have reached the member.
    fleet.deliver("later", &maps("later"), json!({"onWithdraw": "Delete"}));
    fleet.wait_state("later", "Unreachable", &["Member edge"]);
    fleet.all().delete("later").unwrap();
    fleet.all().wait_gone("later");

    network.set_mode(Mode::Forward);
    fleet.all().wait_gone("app");
    assert!(!fleet.delivered(0).exists("app"));
}

#[test]
fn a_member_that_stops_matching_is_withdrawn_from_although_its_first_reconcile_never_ended() {
    let (fleet, proxy) = Fleet::behind_a_fault_proxy();
    let inventory = format!("hubtender.hub.{}.app", fleet.ns);
    // The inventory is created and the object applied; only the record of that fails.
    proxy.fail_writes(Some((Fault::Conflict, &inventory)));
    fleet.deliver("app", &maps("a"), json!({"withdrawAfter": "1s"}));
    eventually("the reconcile loses its race", || proxy.injected(Fault::Conflict), |count| *count > 0);
    fleet.label("edge", json!({"fleet": null}));
    fleet.all().wait("app", "selects nobody", |it| it["status"]["members"]["matched"] == 0);
    proxy.fail_writes(None);
    MEMBERS[0].api().objects("v1", "Secret").within("kube-system").wait_gone(&inventory);
}

#[test]
fn an_object_that_was_put_back_without_a_reply_is_still_pruned() {
    let (fleet, proxy) = Fleet::behind_a_fault_proxy();
    fleet.deliver("app", &maps("a b lost"), json!({}));
    fleet.wait_delivered("app", "");
    proxy.fail_writes(Some((Fault::LostReply, "/configmaps/lost")));
    fleet.delivered(0).delete("lost").unwrap();
    eventually("the repair's reply is lost", || proxy.injected(Fault::LostReply), |count| *count > 0);
    fleet.put("app", &maps("a b"));
    fleet.delivered(0).wait_gone("lost");
}

#[test]
fn a_conflict_does_not_pass_for_a_replacement_being_valid() {
    let (fleet, proxy) = Fleet::behind_a_fault_proxy();
    let frozen = |value| {
        let mut frozen = asking("recreate", map("frozen", value));
        frozen["immutable"] = json!(true);
        [frozen]
    };
    fleet.deliver("app", &frozen("1"), json!({}));
    fleet.wait_delivered("app", "");
    proxy.fail_writes(Some((Fault::Conflict, "dryRun=All")));
    fleet.put("app", &frozen("2"));
    eventually("the dry run is refused", || proxy.injected(Fault::Conflict), |count| *count > 0);
    fleet.wait_state("app", "ApplyFailed", &["injected conflict"]);
    assert_eq!(fleet.deleted(), [""; 0]);
    proxy.fail_writes(None);
    fleet.wait_marker(0, "frozen", "2");
}
