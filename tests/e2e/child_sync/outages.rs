use serde_json::json;
use testbed::Mode;

use super::{Family, OURS};
use crate::world::{Scene, assert_mentions};

#[test]
fn a_changed_target_moves_the_child_even_from_a_cluster_that_is_down() {
    let family = Family::of(Scene::shared());
    let proxy = family.proxy_m0();
    family.create_sync(&json!({}));
    family.placed("a", 0);
    proxy.set_mode(Mode::Refuse);
    family.set("a", "member", "m1");
    family.wait_marker(1, "a-child", "1");
    family.wait_problem("member m0");
    assert!(family.delivered(0).exists("a-child"));
    proxy.set_mode(Mode::Forward);
    family.delivered(0).wait_gone("a-child");

    family.change_sync(&json!({"child": {"member": null, "template": {"metadata": {"name": "renamed"}}}}));
    family.parents().wait_present("renamed");
    family.delivered(1).wait_gone("a-child");
    family.wait_status(&json!({"synced": 1}));
}

#[test]
fn a_silent_member_delays_only_its_own_parents() {
    let family = Family::of(Scene::shared());
    let proxy = family.proxy_m0();
    family.create_sync(&json!({}));
    family.placed("first", 0);
    proxy.set_mode(Mode::Silent);
    // More than the passes that can run at once.
    (0..70).for_each(|at| drop(family.hub().create(&family.manifest(&format!("p{at}"), "m0")).unwrap()));
    family.placed("elsewhere", 1);
    let has_begun = |parent: &&serde_json::Value| parent["metadata"]["annotations"].to_string().contains("-child");
    let begun = family.parents().list().unwrap().iter().filter(has_begun).count();
    assert!(begun < 64, "the silent member has held up {begun} passes");
    proxy.set_mode(Mode::Forward);
    family.wait_status(&json!({"synced": 72}));
}

#[test]
fn a_member_that_lingers_in_deletion_holds_no_parent_while_it_cannot_be_used() {
    let family = Family::start(&json!({}));
    family.placed("a", 0);
    let members = family.on_hub(OURS, "Member");
    members.patch("m0", &json!({"metadata": {"finalizers": ["example.org/hold"]}, "spec": {"paused": true}})).unwrap();
    family.wait_problem("it is paused");
    family.parents().delete("a").unwrap();
    members.delete("m0").unwrap();
    family.parents().wait_gone("a");
    assert!(family.delivered(0).exists("a-child"));
}

#[test]
fn a_parent_is_released_when_its_member_is_deleted_and_the_child_stays() {
    let family = Family::of(Scene::shared());
    let proxy = family.proxy_m0();
    family.create_sync(&json!({}));
    family.placed("a", 0);
    proxy.set_mode(Mode::Refuse);
    family.parents().delete("a").unwrap();
    family.wait_problem("member m0");
    assert!(family.parents().exists("a"));
    family.on_hub(OURS, "Member").delete("m0").unwrap();
    family.parents().wait_gone("a");
    assert_mentions(&family.wait_event("a", "ChildLeft"), &["a-child", "no such Member"]);
    assert!(family.delivered(0).exists("a-child"));
}
