//! One simulated member has 30 or 300 Deliveries of 10 objects, and each of them drops one object.
//!
//! A prune must look at what the member's other Deliveries hold, so its cost can grow with their number.

use anyhow::Result;
use testbed::{Service, Simulator, retry};

use crate::HUBTENDER;
use crate::deliveries::ROUND_TRIP;
use crate::figure::Figure;
use crate::fixtures::{API_VERSION, NAMESPACE, add_member, delivery, ensure_simulated, source};
use crate::measure::{create_all, hub, measure, wait, wait_until_quiet};

/// CPU time is counted in hundredths of a second, which is too coarse for one round of 30.
const ROUNDS: usize = 3;

pub fn run() -> Result<Vec<Figure>> {
    let (few, many) = (cpu_seconds(30)?, cpu_seconds(300)?);
    Ok(vec![
        Figure::new("one prune in each of 30 Deliveries: CPU", few, "s"),
        Figure::new("one prune in each of 300 Deliveries: CPU", many, "s"),
        Figure::new("CPU of 300 over that of 30", many / few, "times").at_most(12.0),
    ])
}

/// The mean of the rounds.
fn cpu_seconds(deliveries: usize) -> Result<f64> {
    let hub = hub()?;
    let members = Simulator::start(1, ROUND_TRIP)?;
    add_member(&hub, "edge", &members.kubeconfig(0, members.address()))?;
    let service = Service::start(HUBTENDER, &hub, &[])?;
    retry("a Delivery is admitted", || hub.api().dry_run().create(&delivery("probe")));
    let name = |index| format!("addon-{index}");
    let payload = |index| Simulator::payload(NAMESPACE, &name(index), "first");
    let drop_first = |dropped| {
        create_all(deliveries, |index| {
            let objects: Vec<_> = payload(index).into_iter().skip(dropped).map(|(_, object)| object).collect();
            Ok(hub.api().apply(&source(&name(index), &objects)).map(drop)?)
        })
    };
    drop_first(0)?;
    create_all(deliveries, |index| Ok(hub.api().create(&delivery(&name(index))).map(drop)?))?;
    let all = hub.api().objects(API_VERSION, "Delivery").within(NAMESPACE);
    for index in 0..deliveries {
        wait("it is delivered", || Ok(all.get(&name(index))?["status"]["members"]["healthy"] == 1))?;
    }
    wait_until_quiet(&hub)?;
    let mut seconds = 0.0;
    for round in 0..ROUNDS {
        let prune = || {
            drop_first(round + 1)?;
            let mut paths = (0..deliveries).map(|index| payload(index).swap_remove(round).0);
            paths.try_for_each(|path| wait("it is pruned", || Ok(members.object(0, &path).is_none())))
        };
        seconds += measure(|| service.usage(), &hub, prune)?.cpu_seconds;
    }
    ensure_simulated(&members)?;
    Ok(seconds / ROUNDS as f64)
}
