//! What the tests of the pages share.

use serde_json::{Value, json};
use testbed::{ControlPlane, Objects, Ui, User, retry};

use crate::cli::status_helpers::OURS;
use crate::world::{HUBTENDER, Scene};

/// The pages of the scene's namespace, as the hub's admin.
pub fn ui_of(scene: &Scene, args: &[&str]) -> Ui {
    Ui::start(HUBTENDER, &scene.world.hub.kubeconfig(User::Admin), &[&["-n", &scene.ns], args].concat()).unwrap()
}

/// Waits until a page's HTML passes a check, and returns it.
#[track_caller]
pub fn wait_until(ui: &Ui, page: &str, what: &str, holds: impl Fn(&str) -> bool) -> String {
    retry(&format!("page {page:?} {what}"), || {
        let html = ui.get(page)?.into_body();
        anyhow::ensure!(holds(&html), "{html}");
        Ok(html)
    })
}

#[track_caller]
pub fn wait_page(ui: &Ui, page: &str, parts: &[&str]) -> String {
    wait_until(ui, page, &format!("has {parts:?}"), |html| parts.iter().all(|part| html.contains(part)))
}

/// The Members of `default`, on a hub where no controller runs.
pub fn members(hub: &ControlPlane) -> Objects {
    hub.api().objects(OURS, "Member").within("default")
}

/// Adds a Member that reads as ready, to a hub where no controller runs.
pub fn add_member(hub: &ControlPlane, name: &str, labels: &Value) {
    let metadata = json!({"name": name, "namespace": "default", "labels": labels});
    let spec = json!({"kubeconfigSecretRef": {"name": name}});
    hub.api().create(&json!({"apiVersion": OURS, "kind": "Member", "metadata": metadata, "spec": spec})).unwrap();
    report(hub, name, None);
}

/// Writes the status that a controller would, with the failure to reach the Member if there is one.
pub fn report(hub: &ControlPlane, name: &str, failure: Option<&str>) {
    let (status, reason) = if failure.is_some() { ("False", "Unreachable") } else { ("True", "Reachable") };
    let ready =
        json!({"type": "Ready", "status": status, "reason": reason, "message": failure, "observedGeneration": 1});
    members(hub).patch_status(name, &json!({"conditions": [ready]})).unwrap();
}

/// Records an Event about a Member of `default`.
pub fn add_event(hub: &ControlPlane, member: &str, reason: &str, message: &str) {
    let uid = members(hub).get(member).unwrap()["metadata"]["uid"].take();
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "event-", "namespace": "default"},
        "involvedObject": {"kind": "Member", "namespace": "default", "uid": uid}, "reason": reason, "message": message
    });
    hub.api().create(&event).unwrap();
}

pub fn annotation(scene: &Scene, name: &str) -> Value {
    scene.on_hub(OURS, "Delivery").get("app").unwrap()["metadata"]["annotations"][format!("hubtender.dev/{name}")]
        .take()
}

/// The revision of the Delivery `app`.
pub fn revision(scene: &Scene) -> String {
    scene.on_hub(OURS, "Delivery").get("app").unwrap()["status"]["revision"].as_str().unwrap().into()
}

/// Follows the button on a page whose query starts with `query`, and returns the form that confirms it.
#[track_caller]
pub fn confirmation(ui: &Ui, page: &str, query: &str) -> String {
    let html = wait_page(ui, page, &[query]);
    let link = html.split('"').find(|text| text.starts_with("act/") && text.contains(query)).unwrap();
    let html = wait_page(ui, &link.replace("&amp;", "&"), &["<form"]);
    let field = |input: &str| input.split_once("\">").unwrap().0.replace("\" value=\"", "=");
    html.split("<input type=\"hidden\" name=\"").skip(1).map(field).collect::<Vec<_>>().join("&")
}

/// Sends a form about the Delivery `app` as its page would, and returns the answer.
#[track_caller]
pub fn submit(ui: &Ui, scene: &Scene, form: &str, status: u16) -> String {
    let (url, origin) = (ui.url(&format!("act/{}/app", scene.ns)), format!("http://{}", ui.address()));
    let response = ui.send("POST", &url, &[("origin", &origin)], form).unwrap();
    assert_eq!(response.status(), status, "{}", response.body());
    response.into_body()
}
