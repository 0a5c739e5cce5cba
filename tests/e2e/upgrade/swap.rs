//! Runs the release, replaces it with today's binary, and waits until that has reconciled everything.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::{ControlPlane, Request, Service, crds};

use super::fleet::{Fleet, NAMESPACE, config_map, config_maps, objects, writes};
use super::release::{CHILD_SYNCS, PARENTS, populate, wait_for_children};
use crate::released::webhook_entries;
use crate::world::{HUBTENDER, confine};

const STALE: &str = "written by the test while no process ran";

/// A fleet that the release has served, and that today's binary serves now.
pub struct Upgraded {
    pub fleet: Fleet,
    pub service: Service,
    /// The hub as the release left it.
    pub before: Snapshot,
    /// The hub once today's binary had reconciled everything.
    pub after: Snapshot,
    /// What today's binary had written by then, by the name of the cluster.
    pub first_writes: BTreeMap<String, Vec<Request>>,
    /// How many writes the release made, by the name of the cluster.
    release_writes: BTreeMap<String, usize>,
}

/// What the hub stores. Each map is by the object's name.
pub struct Snapshot {
    pub delivery_statuses: BTreeMap<String, Value>,
    pub member_reports: BTreeMap<String, Value>,
    pub revision_secrets: BTreeSet<String>,
    pub parent_metadata: BTreeMap<String, Value>,
    pub certificate: Value,
    pub webhooks: BTreeMap<String, Value>,
}

/// Upgrades the fleet on the first call.
pub fn upgraded() -> &'static Upgraded {
    static UPGRADED: LazyLock<Upgraded> = LazyLock::new(upgrade);
    UPGRADED.service.show_log_on_failure("");
    &UPGRADED
}

impl Upgraded {
    /// The objects in a cluster whose names start with `prefix` and that today's binary has tried to write.
    pub fn written(&self, plane: &ControlPlane, prefix: &str) -> Vec<String> {
        let since = writes(plane).split_off(self.release_writes[plane.name()]);
        let matching = since.iter().filter(|write| write.name.starts_with(prefix));
        let names: BTreeSet<_> = matching.map(|write| format!("{}/{}", write.resource, write.name)).collect();
        names.into_iter().collect()
    }
}

fn upgrade() -> Upgraded {
    let release = build_release();
    let fleet = Fleet::start();
    crds::install_all(fleet.hub.api(), &release).unwrap();
    confine(&fleet.hub);
    // The service runs through a link, so that it keeps its addresses when the binary changes.
    let link = testbed::scratch_dir("upgrade").unwrap().join("hubtender");
    symlink(&release, &link).unwrap();
    let service = Service::start(&link, &fleet.hub, &[]).unwrap();
    fleet.capi.wait_for_admission(fleet.hub.api());
    populate(&fleet);
    assert!(service.terminate().success());

    let planes = [&fleet.hub, &fleet.canary, &fleet.prod];
    let release_writes: BTreeMap<_, _> = planes.map(|plane| (plane.name().to_owned(), writes(plane).len())).into();
    assert!(release_writes.values().all(|count| *count > 0), "an audit log is empty: {release_writes:?}");
    let before = Snapshot::of(&fleet);
    make_reports_stale(&fleet, &before);

    crds::install(fleet.hub.api(), &crds::own(HUBTENDER.as_ref()).unwrap()).unwrap();
    std::fs::remove_file(&link).unwrap();
    symlink(HUBTENDER, &link).unwrap();
    service.restart().unwrap();
    wait_until_reconciled(&fleet, &before);

    let after = Snapshot::of(&fleet);
    let since = |plane: &ControlPlane| (plane.name().to_owned(), writes(plane).split_off(release_writes[plane.name()]));
    let first_writes = planes.map(since).into();
    Upgraded { fleet, service, before, after, first_writes, release_writes }
}

fn build_release() -> PathBuf {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/upgrade/build");
    let output = Command::new(script).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{script} could not build the release");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// Spoils text on the hub that only a reconcile puts right: one piece for each Delivery, for each Delivery in each
/// member, and for each child. A quiet process gives no other sign of what it has looked at.
fn make_reports_stale(fleet: &Fleet, before: &Snapshot) {
    for (name, status) in &before.delivery_statuses {
        let mut conditions = status["conditions"].clone();
        conditions[0]["message"] = STALE.into();
        fleet.deliveries().patch_status(name, &json!({"conditions": conditions})).unwrap();
    }
    for (member, reports) in &before.member_reports {
        for delivery in reports.as_object().into_iter().flat_map(|reports| reports.keys()) {
            fleet.members().patch_status(member, &json!({"deliveries": {delivery: {"message": STALE}}})).unwrap();
        }
    }
    let annotations: BTreeMap<_, _> = CHILD_SYNCS.map(|sync| (format!("example.org/{sync}"), Value::Null)).into();
    for parent in PARENTS {
        config_maps(&fleet.hub).patch(parent, &json!({"metadata": {"annotations": annotations}})).unwrap();
    }
}

fn wait_until_reconciled(fleet: &Fleet, before: &Snapshot) {
    // A held prune reports `Pruning` until every Delivery has read its sources.
    let is_fresh = |object: &Value| [STALE, "\"Pruning\""].iter().all(|it| !object["status"].to_string().contains(it));
    for member in before.member_reports.keys() {
        fleet.members().wait(member, "has a fresh report of every Delivery", is_fresh);
    }
    for delivery in before.delivery_statuses.keys() {
        fleet.deliveries().wait(delivery, "has a fresh status", is_fresh);
    }
    wait_for_children(fleet);

    // One reconcile serves all of a cluster's sets. This set has no objects, and comes last by name and by age.
    fleet.apply(&config_map("zz-sentinel", json!({"payload": "# no objects"})));
    fleet.apply(&fleet.capi.set(NAMESPACE, "zz-sentinel", &json!({"fleet": "all"}), &["zz-sentinel"]));
    fleet.wait_applied("zz-sentinel", 2);
}

impl Snapshot {
    fn of(fleet: &Fleet) -> Self {
        let hub = fleet.hub.api();
        let revisions = objects(&fleet.hub, "v1", "Secret").list_labelled("hubtender.dev/revision-of").unwrap();
        let client_config = |entry: Value| (entry["name"].to_string(), entry["clientConfig"].clone());
        let webhooks = webhook_entries(hub).into_iter().map(client_config).collect();
        let parents = config_maps(&fleet.hub).list_labelled("role=parent").unwrap();
        Self {
            delivery_statuses: by_name(&fleet.deliveries().list().unwrap(), "/status"),
            member_reports: by_name(&fleet.members().list().unwrap(), "/status/deliveries"),
            revision_secrets: by_name(&revisions, "/type").into_keys().collect(),
            parent_metadata: by_name(&parents, "/metadata"),
            certificate: hub.objects("v1", "Secret").within("hubtender-system").get("hubtender-webhook-tls").unwrap(),
            webhooks,
        }
    }
}

/// One part of each object that has it.
fn by_name(objects: &[Value], pointer: &str) -> BTreeMap<String, Value> {
    let part = |object: &Value| Some((object["metadata"]["name"].as_str()?.into(), object.pointer(pointer)?.clone()));
    objects.iter().filter_map(part).collect()
}
