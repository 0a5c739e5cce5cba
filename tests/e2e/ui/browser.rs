//! The pages in headless Chromium.

use serde_json::json;
use testbed::{Browser, PooledPlane, Ui, User, in_parallel};

use super::helpers::{add_event, add_member, annotation, report, revision, ui_of};
use crate::cli::delivery_helpers::{markers, rolled_out};
use crate::cli::rollout::{staged, unstaged};
use crate::cli::status_helpers::OURS;
use crate::world::{HUBTENDER, assert_mentions, full_hub};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const RIGHT: &str = "\u{e014}";
const IS_GREY: &str = "getComputedStyle(document.querySelector('main')).filter.includes('grayscale')";
const FITS: &str = "document.documentElement.scrollWidth <= innerWidth";

/// A hub with no controller and the members `edge-00` and so on, of which the even ones have `ring=0`.
fn fleet(size: usize) -> (PooledPlane, Ui, Browser) {
    let hub = full_hub();
    in_parallel(0..size, |at| add_member(&hub, &format!("edge-{at:02}"), &json!({"ring": (at % 2).to_string()})));
    let ui = Ui::start(HUBTENDER, &hub.kubeconfig(User::Admin), &[]).unwrap();
    (hub, ui, Browser::start().unwrap())
}

#[test]
fn a_change_keeps_scroll_focus_typed_text_and_selection_and_filters_live_in_the_url() {
    let (hub, ui, browser) = fleet(60);
    browser.open(&ui.url("members"));
    browser.click("a[rel=next]");
    browser.wait_text("#results", &["Page 2 of 2", "edge-59"]);
    browser.press("[name=label]", "ring=0");
    browser.press("[name=q]", "edg");
    browser.wait_text("#results", &["30 of 60 members"]);
    assert_eq!(browser.evaluate("location.search"), "?q=edg&label=ring%3D0");
    browser.evaluate("scrollTo(0, 300)");
    report(&hub, "edge-00", Some("it is down"));
    browser.wait_text("tbody tr", &["edge-00", "Unreachable", "it is down"]);
    let state =
        "[scrollY, document.activeElement.name, document.activeElement.value, document.activeElement.selectionStart]";
    assert_eq!(browser.evaluate(state), json!([300, "q", "edg", 3]));

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('td.message'))");
    report(&hub, "edge-58", Some("so is this"));
    browser.wait_text("tbody tr:nth-child(2)", &["edge-58", "so is this"]);
    assert_eq!(browser.evaluate("getSelection().toString().trim()"), "it is down");

    browser.open(&ui.url(""));
    // As in a large fleet, whose cells come without names.
    browser.evaluate("document.querySelector('.cells a + a').removeAttribute('aria-label')");
    browser.press(".cells a", RIGHT);
    let focused = "document.activeElement.getAttribute('aria-label') ?? document.activeElement.textContent";
    browser.wait_true(&format!("({focused}) == 'default/edge-02'"));
    report(&hub, "edge-02", Some("and this"));
    browser.wait_text("#band-unreachable", &["edge-02"]);
    assert_eq!(browser.evaluate(focused), "edge-02");
    browser.press(".cells a", TAB);
    assert_eq!(browser.evaluate("document.activeElement.closest('#map')"), json!(null));
    browser.press(".cells a", ENTER);
    browser.wait_text("#why", &["Member default/edge-01 is ready"]);
    report(&hub, "edge-01", Some("now this one"));
    browser.wait_text("#why", &["is not ready", "now this one"]);
    assert_eq!(browser.errors().unwrap(), [""; 0]);
}

#[test]
fn more_windows_than_connections_follow_changes_and_say_when_the_process_is_gone() {
    let (hub, mut ui, browser) = fleet(1);
    let open = |kind| browser.add(kind).inspect(|_| browser.open(&ui.url("members"))).unwrap();
    let all: Vec<_> = ["tab", "tab"].into_iter().chain(["window"; 7]).map(open).collect();
    report(&hub, "edge-00", Some("it is down"));
    for handle in &all {
        browser.switch_to(handle).unwrap();
        browser.wait_text("#results", &["it is down"]);
        browser.wait_true(&format!("!{IS_GREY}"));
    }
    ui.signal("STOP").unwrap();
    browser.wait_text("header", &["Stale"]);
    assert_eq!(browser.evaluate(IS_GREY), true);
    ui.signal("CONT").unwrap();
    browser.wait_text("header", &["Live"]);

    hub.stop();
    browser.wait_text("#banners", &["The hub does not answer", "Do not trust"]);
    assert_eq!(browser.evaluate(IS_GREY), true);
    hub.restart().unwrap();
    browser.wait_text("header", &["Live"]);
    drop(ui);
    browser.wait_text("#ended", &["no longer updated"]);
}

#[test]
fn text_from_clusters_stays_text_and_the_pages_work_on_a_phone_and_without_the_script() {
    let (hub, ui, browser) = fleet(2);
    let text = format!("</p><img src=x onerror=alert(1)><script>alert(2)</script>{}", "x".repeat(200));
    report(&hub, "edge-00", Some(&text));
    add_event(&hub, "edge-00", "<b>", &text);
    browser.resize(375, 700).unwrap();
    for (page, places) in
        [("", &["#attention"][..]), ("members", &["#results"]), ("m/default/edge-00", &["#cause", "#why", "#events"])]
    {
        browser.open(&ui.url(page));
        places.iter().for_each(|place| drop(browser.wait_text(place, &[&text])));
        assert_eq!(browser.evaluate("document.querySelectorAll('main :is(img, script, b)').length"), 0);
        assert_eq!(browser.evaluate(FITS), true, "{page}");
    }
    assert_eq!(browser.errors().unwrap(), [""; 0]);

    browser.devtools("Emulation.setScriptExecutionDisabled", &json!({"value": true})).unwrap();
    browser.open(&ui.url("members"));
    browser.press("[name=q]", &format!("edge-01{ENTER}"));
    browser.wait_text("#results", &["1 of 2 members"]);
    browser.click("tbody a");
    browser.click("#why a");
    browser.wait_text("#part", &["edge-01 is ready"]);
}

#[test]
fn a_stage_is_approved_and_a_delivery_is_paused_resumed_and_rolled_back() {
    let scene = staged();
    let (ui, browser, first) = (ui_of(&scene, &["--allow-actions"]), Browser::start().unwrap(), revision(&scene));
    browser.open(&ui.url(""));
    browser.wait_text("#approvals", &["No approval"]);
    scene.put_marker("app", "<b>two");
    browser.click("#approvals a[href*='action=stage']");
    browser.wait_text("main", &["Approve stage prod?", &revision(&scene), "-  value: one", "<b>two"]);
    assert!(annotation(&scene, "approve-stage").is_null());
    browser.click("#confirm");
    browser.wait_text("#pipeline li:nth-child(2)", &["prod", "Passed", "1 of 1 healthy"]);
    assert_eq!(scene.delivered(1).get("app").unwrap()["data"]["value"], "<b>two");
    browser.wait_text("#versions", &["current", "2 members", "edge-1"]);
    browser.wait_text("#changes", &["-  value: one"]);
    browser.click("#changes summary");
    // The diff is now loaded again, as if time had passed.
    browser.evaluate("document.querySelector('#changes pre').replaceChildren()");
    browser.wait_true("(self['diff-part'].dataset.stamp = Date.now()) && !!document.querySelector('#changes ins')");
    assert_eq!(browser.evaluate("document.querySelector('#changes details').open"), false);
    browser.click(&format!("[name=to] [value='{first}']"));
    browser.wait_text("#changes", &["No changes."]);

    for (action, state) in [("pause", "Paused"), ("resume", "Ready"), ("rollback", "Attention")] {
        browser.click(&format!(".heading a[href*='action={action}']"));
        browser.click("#confirm");
        browser.wait_text("h1", &["app", state]);
        assert_eq!(annotation(&scene, "paused").is_string(), action == "pause");
    }
    scene.wait_marker(1, "app", "one");
    browser.wait_text("#history tbody tr", &[&first, "current, by rollback"]);
    browser.wait_text("#why", &["--to-revision"]);
    browser
        .devtools(
            "Browser.grantPermissions",
            &json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        )
        .unwrap();
    browser.click("#why .copy");
    browser.wait_true(
        "navigator.clipboard.readText().then((text) => text.startsWith('hubtender rollout undo delivery/app'))",
    );
    browser.resize(375, 700).unwrap();
    assert_eq!(browser.evaluate(FITS), true);
    assert_eq!(browser.errors().unwrap(), [""; 0]);
}

#[test]
fn a_prune_is_approved_with_its_objects_on_the_screen_and_an_old_confirmation_fails() {
    let scene = unstaged();
    let (ui, browser, ns) = (ui_of(&scene, &["--allow-actions"]), Browser::start().unwrap(), &scene.ns);
    let review = |value| {
        scene.put_source("app", &markers(&scene, &[("a", value)]));
        (0..2).for_each(|member| drop(scene.wait_marker(member, "a", value)));
        scene.on_hub(OURS, "Delivery").wait("app", "holds deletes on its revision", |it| {
            let (held, revision) = (&it["status"]["held"][0], it["status"]["revision"].as_str().unwrap());
            held["memberCount"] == 2 && held["approval"].as_str().is_some_and(|it| it.starts_with(revision))
        });
    };
    review("1");
    browser.open(&ui.url(&format!("delivery/{ns}/app")));
    browser.wait_text("#approvals", &["in 2 members"]);
    browser.click("a[href*='action=prune']");
    let shown =
        browser.wait_text("main", &[&format!("ConfigMap {ns}/b"), &format!("ConfigMap {ns}/c"), "edge-0", "edge-1"]);
    assert_mentions(&shown, &["2 objects would be deleted", &revision(&scene)]);
    let old = revision(&scene);
    review("2");
    scene.on_hub(OURS, "Delivery").wait("app", "has a new revision", |it| it["status"]["revision"] != old);
    browser.click("#confirm");
    browser.wait_text("main", &["The action failed", &format!("its revision has changed from {old}")]);
    assert!(scene.delivered(0).exists("b"));

    browser.click("main a.button");
    browser.click(&format!("a[href*='action=prune&target={0}&revision={0}']", revision(&scene)));
    browser.click("#confirm");
    browser.wait_text("#done", &["You approved the deletes"]);
    rolled_out(&scene, "app").exits(0);
    assert!(!scene.delivered(0).exists("b") && !scene.delivered(1).exists("c"));
}
