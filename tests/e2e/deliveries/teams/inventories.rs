//! Inventories in a namespace other than kube-system.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use testbed::{FileServer, eventually};

use super::*;

/// The names of the Secrets in a namespace of the first member that belong to this fleet's Deliveries.
fn stored(fleet: &Fleet, namespace: &str) -> Vec<String> {
    let secrets = MEMBERS[0].api().objects("v1", "Secret").within(namespace).list().unwrap();
    let owner = format!("hub/{}/", fleet.ns);
    let is_ours = |it: &&Value| {
        it["metadata"]["annotations"]["hubtender.dev/delivery"].as_str().is_some_and(|it| it.starts_with(&owner))
    };
    secrets.iter().filter(is_ours).map(|it| it["metadata"]["name"].as_str().unwrap().into()).collect()
}

fn keep_in(fleet: &Fleet, namespace: Option<&str>) {
    fleet.fleet_members().patch("edge", &json!({"spec": {"inventoryNamespace": namespace}})).unwrap();
}

#[test]
fn a_change_of_namespace_moves_inventories_and_renders_and_touches_no_object() {
    let (fleet, server) = (Fleet::new(), FileServer::start().unwrap());
    let template = fleet.marker("random", "{{ randAlpha 12 }}");
    let metadata = "{apiVersion: v2, name: app, version: 1.0.0}";
    server.add_chart(testbed::chart(&[("app/Chart.yaml", metadata), ("app/templates/a.yaml", &template)]));
    let chart = json!({"kind": "Helm", "name": "app", "from": {"url": server.url(), "chart": "app"}});
    fleet.hub().create(&fleet.delivery("chart", &json!({"sources": [chart]}))).unwrap();
    fleet.deliver("app", &maps("a b c"), json!({}));
    let first = fleet.wait_delivered("app", "");
    fleet.wait_delivered("chart", "");
    let (secrets, random, writes) = (stored(&fleet, "kube-system"), fleet.value(0, "random"), fleet.member_writes(0));
    assert_eq!(secrets.len(), 3, "{secrets:?}");

    let other = format!("{}-inventories", fleet.ns);
    for (from, to) in [("kube-system", Some(other.as_str())), (&other, None)] {
        keep_in(&fleet, to);
        eventually("the originals are gone", || stored(&fleet, from), Vec::is_empty);
        assert_eq!(stored(&fleet, to.unwrap_or("kube-system")), secrets);
    }
    keep_in(&fleet, Some(&other));
    eventually("the originals are gone", || stored(&fleet, "kube-system"), Vec::is_empty);
    assert_eq!(fleet.member_writes(0), writes);

    fleet.delivered(0).delete("random").unwrap();
    assert_eq!(fleet.delivered(0).wait_present("random")["data"]["value"], random);
    fleet.put("app", &maps("a b"));
    fleet.wait_delivered("app", &first);
    fleet.delivered(0).wait_gone("c");
    assert_eq!(fleet.deleted(), ["c"]);
}

#[test]
fn inventories_that_unpack_to_too_much_are_reported_and_fail_no_update() {
    let fleet = Fleet(Scene::own(&[]));
    fleet.join("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    keep_in(&fleet, Some(&fleet.ns));
    fleet.deliver("app", &maps("a"), json!({}));
    let first = fleet.wait_delivered("app", "");

    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&vec![b' '; 12 << 20]).unwrap();
    let data = json!({"inventory.json.gz": BASE64_STANDARD.encode(packer.finish().unwrap())});
    let names = ["one", "two", "three", "four"];
    for name in names {
        let metadata = json!({
            "name": name, "namespace": fleet.ns, "labels": {"hubtender.dev/inventory-of": "other"},
            "annotations": {"hubtender.dev/format": "1", "hubtender.dev/claims": "true"},
        });
        let kind = "hubtender.dev/inventory";
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data});
        MEMBERS[0].api().create(&secret).unwrap();
    }
    let parts =
        ["cannot tell what is contested", &format!("inventories in namespace {} take more than 256 MiB", fleet.ns)];
    fleet.wait_detail("edge", "app", "Contested", &parts);
    fleet.put("app", &[map("a", "2")]);
    fleet.wait_delivered("app", &first);
    assert_eq!(fleet.value(0, "a"), "2");

    for name in names {
        fleet.in_member(0, "v1", "Secret").delete(name).unwrap();
    }
    fleet.all().wait("app", "has no problem", |delivery| delivery["status"]["problems"].is_null());
}

#[test]
fn inventories_that_cannot_be_read_where_they_are_stop_the_delivery() {
    let fleet = Fleet::new();
    fleet.deliver("app", &maps("a"), json!({}));
    fleet.wait_delivered("app", "");
    fleet.fleet_members().wait("edge", "reports", |it| it["status"]["deliveries"]["app"]["revision"].is_string());
    account(&fleet.ns, "tenant", &["*"]);
    // With only another token, the open watch would go on.
    let mut tenant = kubeconfig_of(&fleet.ns, "tenant");
    tenant["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1".into();
    fleet.put_kubeconfig("edge", &tenant);
    fleet.wait_detail("edge", "app", "InventoryFailed", &["kube-system, its inventoryNamespace", "forbidden"]);
    keep_in(&fleet, Some(&fleet.ns));
    fleet.wait_state(
        "app",
        "InventoryFailed",
        &["cannot move the inventories from namespace kube-system", "forbidden"],
    );
    assert_eq!(stored(&fleet, &fleet.ns), [""; 0]);

    fleet.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    eventually("the original is gone", || stored(&fleet, "kube-system"), Vec::is_empty);
    assert_eq!(stored(&fleet, &fleet.ns).len(), 1);
}

#[test]
fn an_object_that_an_inventory_in_another_namespace_holds_is_not_taken() {
    let (first, second) = (Fleet::new(), Fleet::new());
    keep_in(&second, Some(&second.ns));
    first.deliver("app", &maps("a b c"), json!({"drift": "Report"}));
    let revision = first.wait_delivered("app", "");
    second.deliver("app", &[map("a", "2")], json!({"defaultNamespace": first.ns}));
    second.wait_state("app", "ApplyFailed", &["through an inventory in namespace kube-system"]);
    assert_eq!(first.value(0, "a"), "1");

    first.put("app", &maps("b c"));
    first.wait_delivered("app", &revision);
    let taken = first.wait_marker(0, "a", "2");
    assert_eq!(taken["metadata"]["annotations"]["hubtender.dev/inventory-namespace"], second.ns);
}

#[test]
fn an_update_names_each_members_own_inventory_namespace() {
    let fleet = Fleet::new();
    fleet.join("other", &MEMBERS[1].kubeconfig(User::Hubtender));
    keep_in(&fleet, Some(&fleet.ns));
    fleet.deliver("app", &[map("a", "1")], json!({}));
    let first = fleet.wait_delivered("app", "");
    fleet.put("app", &[map("a", "2")]);
    fleet.wait_delivered("app", &first);
    let named = |member| {
        fleet.wait_marker(member, "a", "2")["metadata"]["annotations"]["hubtender.dev/inventory-namespace"].clone()
    };
    assert_eq!([named(0), named(1)], [json!(fleet.ns), Value::Null]);
}
