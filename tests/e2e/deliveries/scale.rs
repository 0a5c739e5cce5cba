//! Fleets larger than real API servers would fit.

use std::time::Duration;

use serde_json::json;
use testbed::Simulator;

use super::Fleet;
use crate::world::Scene;

#[test]
fn a_fleet_may_outnumber_the_open_files_that_the_process_starts_with() {
    const MEMBERS: usize = 60;
    let fleet = Fleet(Scene::own(&["ulimit -Sn 40"]));
    let members = Simulator::start(MEMBERS, Duration::ZERO).unwrap();
    (0..MEMBERS).for_each(|at| fleet.join(&format!("edge-{at}"), &members.kubeconfig(at, members.address())));
    let (paths, objects): (Vec<_>, Vec<_>) = Simulator::payload("default", "addon", "1").into_iter().unzip();
    fleet.deliver("addon", &objects, json!({}));
    fleet.wait_state("addon", "Delivered", &["60 of 60 members are healthy"]);
    assert!((0..MEMBERS).all(|at| paths.iter().all(|path| members.object(at, path).is_some())));
    assert_eq!(members.unserved(), [""; 0], "the benchmarks rely on the simulator serving every call");
}
