//! Measures the service on a real hub. Run it with `make bench`; docs/performance.md gives the method.
//!
//! To add a workload, write a module and list it in [`WORKLOADS`].

mod addon_labels;
mod bare_client;
mod charts;
mod child_sync;
mod deliveries;
mod fan_out;
mod figure;
mod fixtures;
mod idle;
mod measure;
mod pages;
mod process;
mod prunes;
mod reactions;
mod refusals;
mod report;
mod status_writes;
mod webhook;

use anyhow::{Context, Result, ensure};
use figure::Figure;
use serde_json::json;

const HUBTENDER: &str = env!("CARGO_BIN_EXE_hubtender");
const JSON_FILE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench.json");

type Workload = (&'static str, fn() -> Result<Vec<Figure>>);

const WORKLOADS: &[Workload] = &[
    ("fan-out-ApplyOnce", || fan_out::run("ApplyOnce")),
    ("fan-out-Reconcile", || fan_out::run("Reconcile")),
    ("webhook", webhook::run),
    ("idle", idle::run),
    ("100-members", || deliveries::run(100)),
    ("1000-members", || deliveries::run(1000)),
    ("5000-members", || deliveries::run(5000)),
    ("10000-members", || deliveries::run(10_000)),
    ("prunes", prunes::run),
    ("silent-members", deliveries::run_with_silence),
    ("pages-5000", pages::run),
    ("chart-1000-simulated", charts::run_simulated),
    ("chart-20-real", charts::run_beside_helm),
    ("add-on-labels", addon_labels::run),
    ("child-sync", child_sync::run),
    ("reactions", reactions::run),
    ("refusals", refusals::run),
];

fn main() -> Result<()> {
    // The simulator and the bare client have a socket for each member.
    rlimit::increase_nofile_limit(u64::MAX)?;
    if let [_, command, plan] = &Vec::from_iter(std::env::args())[..]
        && command == bare_client::COMMAND
    {
        return bare_client::run(plan.as_ref());
    }
    let filters: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for filter in &filters {
        let names: Vec<_> = WORKLOADS.iter().map(|(name, _)| *name).collect();
        ensure!(names.iter().any(|name| name.contains(filter)), "no workload's name holds {filter:?}: {names:?}");
    }
    let runs = measure::env_number("BENCH_RUNS", std::num::NonZeroUsize::MIN)?;
    process::isolate()?;
    if cfg!(debug_assertions) {
        println!("This is a debug build: the figures say little.\n");
    }
    println!("{}", report::HEAD);
    let cores = std::thread::available_parallelism()?;
    let mut rows = Vec::new();
    for (name, workload) in WORKLOADS {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            let figures = (0..runs.get()).map(|_| workload()).collect::<Result<Vec<_>>>().context(name)?;
            rows.extend(report::rows(name, &figures).into_iter().inspect(|row| println!("{row}")));
            std::fs::write(JSON_FILE, format!("{:#}\n", json!({"format": 1, "cores": cores, "rows": rows})))?;
        }
    }
    println!("\nWritten to {JSON_FILE}");
    Ok(())
}
