//! A tour of hubtender on real API servers, which checks all that it shows. Run it with `make demo`.
//!
//! With `--playground` a fleet of [`stores`] joins afterwards, and everything stays up. To add a chapter, write a module
//! and list it in [`CHAPTERS`].

mod addon_labels;
mod charts;
mod child_sync;
mod cleanup;
mod deliveries;
mod nested_readiness;
mod resource_sets;
mod stage;
mod status;
mod stores;
mod ui;

use anyhow::{Result, bail};
use stage::Stage;

type Chapter = (&'static str, fn(&Stage) -> Result<()>);

const CHAPTERS: &[Chapter] = &[
    ("A ClusterResourceSet reaches every matching cluster", resource_sets::deliver),
    ("A change to its source follows", resource_sets::change),
    ("Mistakes are denied, with every cause", resource_sets::deny),
    ("The command line says what is wrong, and why", status::explain),
    ("A ManagedCluster shows its add-ons as labels", addon_labels::label),
    ("A chart from a registry is installed, with each member's own values and keys", charts::install),
    ("A new version in its range is rolled out", charts::upgrade),
    ("A Delivery repairs drift, and prunes", deliveries::repair_and_prune),
    ("A bad revision stops at the canary, and is rolled back", deliveries::halt_and_roll_back),
    ("A Delivery follows an add-on label", deliveries::follow_addon),
    ("A ChildSync copies a Secret to a member, and collects it", child_sync::copy_secret),
    ("A custom resource becomes a Deployment, whose readiness flows back", child_sync::run_website),
    ("A NestedCluster becomes ready with its control plane", nested_readiness::become_ready),
    ("A departed Fleet member is released", cleanup::release),
];

fn main() -> Result<()> {
    let playground = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--playground") => true,
        Some(other) => bail!("unknown argument {other:?}; the only one is --playground"),
    };
    println!("Starting a hub, two member clusters and hubtender on loopback...");
    let stage = Stage::start()?;
    for (index, (title, chapter)) in CHAPTERS.iter().enumerate() {
        println!("\n== {}. {title}", index + 1);
        chapter(&stage)?;
    }
    println!("\nEverything above was checked.");
    if playground {
        println!("\n== A fleet to look after");
        let _stores = stores::open(&stage)?;
        stage.print_access()?;
        ui::serve(&stage)?;
    }
    Ok(())
}
