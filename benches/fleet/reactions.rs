//! How soon the service reacts to one edit, with one member on loopback. Each figure is the slowest of ten objects.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Service, retry};

use crate::HUBTENDER;
use crate::child_sync::{config_map_sync, hub_and_member};
use crate::figure::Figure;
use crate::fixtures::{config_map, delivery, source};

const OBJECTS: usize = 10;
const NAMESPACE: &str = "synced";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edited {
    DeliveredObject,
    Child,
    Parent,
}

pub fn run() -> Result<Vec<Figure>> {
    Ok(vec![
        Figure::new("an edited object is repaired", slowest(Edited::DeliveredObject)?, "s").at_most(2.0),
        Figure::new("an edited child is put back", slowest(Edited::Child)?, "s").at_most(1.0),
        Figure::new("a parent's edit reaches its child", slowest(Edited::Parent)?, "s").at_most(1.0),
    ])
}

fn slowest(what: Edited) -> Result<f64> {
    let planes = hub_and_member()?;
    let hub = &planes[0];
    let member = &planes[1];
    planes.iter().try_for_each(|plane| plane.api().create_namespace(NAMESPACE).map(drop))?;
    let _service = Service::start(HUBTENDER, hub, &[])?;
    let names: Vec<String> = (0..OBJECTS).map(|index| format!("map-{index}")).collect();
    let objects: Vec<Value> = names.iter().map(|name| config_map(NAMESPACE, name)).collect();
    let setup = if what == Edited::DeliveredObject {
        vec![source("bench", &objects), delivery("bench")]
    } else {
        sync(&objects)
    };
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
        Ok(started.elapsed().as_secs_f64())
    };
    names.iter().try_fold(0.0, |slowest, name| Ok(react(name)?.max(slowest)))
}

fn sync(parents: &[Value]) -> Vec<Value> {
    let mut sync = config_map_sync();
    sync["spec"]["child"]["template"]["metadata"] = json!({"name": "${parent.metadata.name}"});
    [parents, &[sync]].concat()
}
