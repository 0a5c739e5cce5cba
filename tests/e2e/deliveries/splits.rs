//! Two installations that share one hub, and Deliveries that pass from one to the other.

use testbed::capi::Capi;
use testbed::{Service, eventually};

use super::*;
use crate::world::{Ban, HUBTENDER, World, full_hub};

const FILTER: &str = "cluster.x-k8s.io/watch-filter";
const WITH_MEMBERS: &str = "--controllers=members,deliveries";

/// A namespace on a hub of its own. Its service runs only `members`, until a test restarts it.
fn hub() -> Fleet {
    Fleet(Scene::within(World::as_admin(full_hub(), Capi::from_env(), &["--controllers=members"])))
}

fn wait_running(service: &Service) {
    service.wait_controller("deliveries", true);
}

/// How many objects this process has `applied`, `repaired` or `pruned`.
fn count(service: &Service, action: &str) -> f64 {
    service.metric(&format!("hubtender_delivery_objects_total{{action=\"{action}\"}}")).unwrap_or_default()
}

impl Fleet {
    fn install(&self, args: &[&str]) -> Service {
        let service = Service::start(HUBTENDER, &self.world.hub, args).unwrap();
        wait_running(&service);
        service
    }

    fn deliver_by(&self, filter: &str, name: &str, objects: &[Value], changes: &Value) {
        self.put(name, objects);
        let mut delivery = self.delivery(name, changes);
        delivery["metadata"]["labels"] = json!({FILTER: filter});
        self.hub().create(&delivery).unwrap();
    }

    fn hand_to(&self, filter: &str) -> Result<Value, testbed::ApiError> {
        self.all().patch("app", &json!({"metadata": {"labels": {FILTER: filter}}}))
    }

    /// The writes to the first member for this namespace's Deliveries, with those of their inventories.
    fn writes_to_member(&self) -> Vec<String> {
        let is_ours = |it: &testbed::Request| it.namespace == self.ns || it.name.contains(&self.ns);
        let writes =
            MEMBERS[0].audit().matching(|it| it.user == User::Hubtender.name() && it.is_write() && is_ours(it));
        writes.iter().map(|write| format!("{} {}", write.verb, write.name)).collect()
    }

    #[track_caller]
    fn wait_healthy(&self, delivery: &str, revision: &str) {
        self.fleet_members().wait("edge", &format!("reports {delivery} as healthy"), |member| {
            let report = &member["status"]["deliveries"][delivery];
            report["state"] == "Healthy" && report["revision"] == revision && report["reason"].is_null()
        });
    }

    /// Runs `handing_over`, after which `new` must serve `app`. A repair shows that it has looked at every object, and
    /// must be the only write.
    #[track_caller]
    fn assert_moves_without_a_write(&self, new: &Service, handing_over: impl FnOnce()) {
        let (before, status) = (self.writes_to_member().len(), self.all().get("app").unwrap()["status"].take());
        handing_over();
        let repaired = count(new, "repaired");
        self.edit("a", "edited");
        eventually("the new installation repairs", || count(new, "repaired"), |now| *now == repaired + 1.0);
        assert_eq!(self.value(0, "a"), "1");
        assert_eq!(self.writes_to_member()[before..], ["patch a"]);
        assert_eq!(self.all().get("app").unwrap()["status"], status);
    }

    /// Makes `names` the payload of `app`, which must add one object and drop one, and sees who does that.
    #[track_caller]
    fn assert_changed_only_by(&self, new: &Service, old: &Service, names: &str) {
        let counts = |service| ["applied", "pruned"].map(|action| count(service, action));
        let (by_new, by_old) = (counts(new), counts(old));
        let before = revision(&self.all().get("app").unwrap());
        self.put("app", &maps(names));
        self.wait_healthy("app", &self.wait_delivered("app", &before));
        assert_eq!((counts(new), counts(old)), (by_new.map(|count| count + 1.0), by_old));
        let left = self.delivered(0).list().unwrap();
        assert_eq!(Vec::from_iter(left.iter().map(|map| map["metadata"]["name"].as_str().unwrap())).join(" "), names);
    }

    /// Changes two Deliveries in turn. Each is given by its namespace, its name, and what the Member's status calls it.
    /// An installation that undid the other's report would cause more writes.
    #[track_caller]
    fn assert_share_the_status(&self, deliveries: [(&Self, &str, &str); 2]) {
        self.fleet_members().wait("edge", "is reachable", |member| ready(member)["status"] == "True");
        let accepted = || self.hub_writes().into_iter().filter(|it| it.resource == "members/status" && it.code == 200);
        let before = accepted().count();
        for round in ["2", "3"] {
            for (home, name, reported_as) in deliveries {
                let earlier = revision(&home.all().get(name).unwrap());
                home.put(name, &[map(name, round)]);
                self.wait_healthy(reported_as, &home.wait_delivered(name, &earlier));
            }
        }
        assert_eq!(accepted().count() - before, 4, "one write for each change");
    }
}

#[test]
fn a_label_moves_a_delivery_with_no_write_to_a_member_whichever_installation_is_down() {
    let fleet = hub();
    let [blue, green] = ["--watch-filter=blue", "--watch-filter=green"].map(|filter| fleet.install(&[filter]));
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.label("edge", json!({FILTER: "blue"}));
    // A withdrawal would delete at once, so an installation that took the move for one would be caught.
    fleet.deliver_by("blue", "app", &maps("a b c d"), &json!({"onWithdraw": "Delete", "withdrawAfter": "1s"}));
    fleet.wait_healthy("app", &fleet.wait_delivered("app", ""));
    let series = format!(r#"hubtender_delivery_state{{namespace="{}",name="app",state="Delivered"}}"#, fleet.ns);
    let wait_serving = |service: &Service, is_serving: bool| {
        eventually("it has seen the label", || service.metric(&series), |now| now.is_some() == is_serving);
    };

    // Both run, and the Member is relabelled first.
    fleet.assert_moves_without_a_write(&green, || {
        fleet.label("edge", json!({FILTER: "green"}));
        fleet.hand_to("green").unwrap();
        wait_serving(&blue, false);
    });
    fleet.assert_changed_only_by(&green, &blue, "a b c e");

    // The old one is down, and comes back to find the Delivery gone. The Member is relabelled last.
    green.kill();
    fleet.assert_moves_without_a_write(&blue, || {
        fleet.hand_to("blue").unwrap();
        fleet.label("edge", json!({FILTER: "blue"}));
        green.restart().unwrap();
        wait_running(&green);
    });
    fleet.assert_changed_only_by(&blue, &green, "a b c f");

    // The new one is down, so it cannot review the Delivery. One that is not installed yet has no webhook.
    green.kill();
    assert_mentions(&fleet.hand_to("green").unwrap_err().message, &["failed calling webhook"]);
    fleet.assert_moves_without_a_write(&green, || {
        fleet.hand_to("red").unwrap();
        wait_serving(&blue, false);
        green.restart_with(&["--watch-filter=red"]).unwrap();
    });
    fleet.assert_changed_only_by(&green, &blue, "a b c g");
    assert_eq!(fleet.deleted(), ["d", "e", "f"]);
}

#[test]
fn a_delivery_that_is_handed_over_finds_the_member_that_its_old_installation_never_reported() {
    let fleet = hub();
    let [blue, _green] = ["--watch-filter=blue", "--watch-filter=green"].map(|filter| fleet.install(&[filter]));
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.deliver_by("blue", "app", &maps("a"), &json!({"onWithdraw": "Delete", "withdrawAfter": "1s"}));
    fleet.wait_healthy("app", &fleet.wait_delivered("app", ""));
    blue.kill();
    fleet.fleet_members().patch_status("edge", &json!({"deliveries": null})).unwrap();
    fleet.label("edge", json!({"fleet": null}));
    fleet.hand_to("green").unwrap();
    fleet.wait_detail("edge", "app", "AheadOfHub", &["no record of selecting it"]);
    assert_eq!(fleet.deleted(), [""; 0]);
}

#[test]
fn an_installation_that_has_not_seen_the_handover_deletes_nothing() {
    let fleet = hub();
    let (proxy, through_it) = fleet.hub_proxy();
    let _blue = fleet.install(&["--watch-filter=blue", &through_it]);
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.deliver_by("blue", "app", &maps("a"), &json!({"onWithdraw": "Delete", "withdrawAfter": "1s"}));
    fleet.wait_delivered("app", "");
    // The withdrawal is then under way, and tries again by itself.
    let probe = |api: &testbed::Api| api.objects("v1", "ConfigMap").within(&fleet.ns).delete("a");
    let ban = Ban::start(MEMBERS[0].api(), (&fleet.ns, "configmaps"), &["DELETE"], probe);
    fleet.label("edge", json!({"fleet": null}));
    fleet.approve("app", &fleet.wait_held("app", "Unselected"));
    fleet.wait_detail("edge", "app", "PruneFailed", &[Ban::MESSAGE]);

    proxy.hold_events_of("/deliveries");
    fleet.hand_to("green").unwrap();
    // Only the check before a delete reads the Member. The first of two may have begun earlier.
    let checks = || proxy.forwarded(&fleet.fleet_members().path("edge").unwrap());
    let tries_after_two_checks = || {
        for _ in 0..2 {
            let before = checks();
            // An edit ends the backoff.
            fleet.edit("a", &before.to_string());
            eventually("it has asked the hub", checks, |now| *now > before);
        }
        fleet.deleted().len()
    };
    assert_eq!(tries_after_two_checks(), tries_after_two_checks());
    ban.lift();
}

#[test]
fn two_labels_share_a_member_and_a_dependency_crosses_between_them() {
    let fleet = hub();
    let _both = ["--watch-filter=blue", "--watch-filter=green"].map(|filter| fleet.install(&[filter]));
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    fleet.deliver_by("green", "app", &maps("app"), &json!({"dependsOn": ["base"]}));
    fleet.wait_detail("edge", "app", "Dependency", &["base"]);
    fleet.deliver_by("blue", "base", &maps("base"), &json!({}));
    for name in ["base", "app"] {
        fleet.wait_healthy(name, &fleet.wait_delivered(name, ""));
    }
    fleet.assert_share_the_status([(&fleet, "base", "base"), (&fleet, "app", "app")]);
}

#[test]
fn a_namespaces_installation_leaves_the_reports_of_a_platforms_installation_alone() {
    let team = hub();
    let platform = Fleet(Scene::within(team.world.clone()));
    let _own = team.install(&["--watch-namespace", &team.ns]);
    let platforms = team.install(&["--watch-filter=platform", "--platform-namespaces", &platform.ns]);
    team.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    team.deliver("app", &maps("app"), json!({}));
    platform.deliver_by("platform", "base", &maps("base"), &json!({"namespaceSelector": {}}));
    let base = format!("{}/base", platform.ns);
    team.wait_healthy("app", &team.wait_delivered("app", ""));
    team.wait_healthy(&base, &platform.wait_delivered("base", ""));
    team.assert_share_the_status([(&platform, "base", &base), (&team, "app", "app")]);

    // Each leaves an inventory behind. The team's is reported second, and must not replace the platform's.
    let leave = |home: &Fleet, name: &str, expected: &[&str]| {
        let leaving = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
        home.all().patch(name, &json!({"metadata": {"annotations": leaving}})).unwrap();
        home.all().delete(name).unwrap();
        team.fleet_members().wait("edge", &format!("reports the inventories of {expected:?}"), |member| {
            let unserved = member["status"]["unservedInventories"].as_array().into_iter().flatten();
            unserved.map(|it| it["delivery"].as_str().unwrap()).eq(expected.iter().copied())
        });
    };
    leave(&platform, "base", &[&base]);
    platforms.kill();
    leave(&team, "app", &["app", &base]);
}

#[test]
fn each_namespace_has_an_installation_that_knows_no_other_and_two_swap_with_no_write_to_a_member() {
    let first = hub();
    let second = Fleet(Scene::within(first.world.clone()));
    let serve = |service: &Service, name: &str, fleet: &Fleet| {
        service.restart_with(&["--name", name, WITH_MEMBERS, "--watch-namespace", &fleet.ns]).unwrap();
        wait_running(service);
    };
    let (one, two) = (first.service(), &first.install(&["--name=two", WITH_MEMBERS, "--watch-namespace", &second.ns]));
    one.kill();
    let earlier = first.world.hub.audit().requests(User::Hubtender).len();
    serve(one, "hubtender", &first);
    for fleet in [&first, &second] {
        fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
        fleet.deliver("app", &maps("a b c d"), json!({}));
        fleet.wait_healthy("app", &fleet.wait_delivered("app", ""));
        fleet.fleet_members().wait("edge", "is reachable", |member| ready(member)["status"] == "True");
    }
    for service in [one, two] {
        assert_eq!(service.metric(r#"hubtender_member_connections{state="up"}"#), Some(1.0));
    }
    let requests = first.world.hub.audit().requests(User::Hubtender);
    let held = ["members", "deliveries", "clusters", "secrets", "configmaps"];
    let is_hub_wide = |it: &&testbed::Request| it.namespace.is_empty() && held.contains(&it.resource.as_str());
    assert_eq!(requests[earlier..].iter().find(is_hub_wide), None);

    second.assert_moves_without_a_write(one, || {
        first.assert_moves_without_a_write(two, || {
            one.kill();
            serve(two, "two", &first);
            serve(one, "hubtender", &second);
        });
    });
    first.assert_changed_only_by(two, one, "a b c e");
    second.assert_changed_only_by(one, two, "a b c e");
}
