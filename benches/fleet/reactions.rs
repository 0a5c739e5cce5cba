//! How soon one change is answered, with one member on loopback. Each figure is the slowest of ten objects.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Service, retry};

use crate::HUBTENDER;
use crate::child_sync::{OURS, config_map, config_map_sync, hub_and_member};
use crate::measure::{Measurement, measure};

const OBJECTS: usize = 10;
const NAMESPACE: &str = "synced";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edited {
    DeliveredObject,
    Child,
    Parent,
}

pub fn run(what: Edited) -> Result<Measurement> {
    let planes = hub_and_member()?;
    let (hub, member) = (&planes[0], &planes[1]);
    planes.iter().try_for_each(|plane| plane.api().create_namespace(NAMESPACE).map(drop))?;
    let service = Service::start(HUBTENDER, hub, &[])?;
    let names: Vec<String> = (0..OBJECTS).map(|index| format!("map-{index}")).collect();
    let objects: Vec<Value> = names.iter().map(|name| config_map(NAMESPACE, name)).collect();
    let setup = if what == Edited::DeliveredObject { delivery(&objects) } else { sync(&objects) };
    for object in setup {
        retry("it is admitted", || hub.api().create(&object));
    }

    let maps = |plane: &ControlPlane| plane.api().objects("v1", "ConfigMap").within(NAMESPACE);
    names.iter().for_each(|name| drop(maps(member).wait_present(name)));
    let (edited, expected) = match what {
        Edited::Parent => (hub, json!("edited")),
        _ => (member, objects[0]["data"]["value"].clone()),
    };
    let react = |name: &String| {
        maps(edited).patch(name, &json!({"data": {"value": "edited"}}))?;
        let started = Instant::now();
        while maps(member).get(name)?["data"]["value"] != expected {
            ensure!(started.elapsed() < testbed::timeout(), "the edit of {name} got no answer");
            sleep(Duration::from_millis(5));
        }
        Ok(())
    };
    names
        .iter()
        .map(|name| measure(&service, hub, &planes[1..], || react(name)))
        .try_fold(None, slower)?
        .context("no objects")
}

fn slower(slowest: Option<Measurement>, next: Result<Measurement>) -> Result<Option<Measurement>> {
    let next = next?;
    Ok(Some(slowest.filter(|slowest| slowest.seconds > next.seconds).unwrap_or(next)))
}

fn delivery(objects: &[Value]) -> Vec<Value> {
    let mut source = config_map("default", "payload");
    source["data"]["value"] = json!(objects).to_string().into();
    let spec = json!({
        "memberSelector": {"matchLabels": {"fleet": "all"}},
        "sources": [{"kind": "ConfigMap", "name": "payload"}],
    });
    vec![
        source,
        json!({"apiVersion": OURS, "kind": "Delivery", "metadata": {"name": "bench", "namespace": "default"}, "spec": spec}),
    ]
}

fn sync(parents: &[Value]) -> Vec<Value> {
    let mut sync = config_map_sync();
    sync["spec"]["child"]["template"]["metadata"] = json!({"name": "${parent.metadata.name}"});
    [parents, &[sync]].concat()
}
