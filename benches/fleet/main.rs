//! Times the service on real API servers. Run it with `make bench`; an argument picks workloads by name.
//!
//! To add a workload, write a module and list it in [`WORKLOADS`].

mod addon_labels;
mod child_sync;
mod fan_out;
mod measure;
mod reactions;

use anyhow::{Result, ensure};
use measure::Measurement;
use reactions::Edited;

const HUBTENDER: &str = env!("CARGO_BIN_EXE_hubtender");

type Workload = (&'static str, fn() -> Result<Measurement>);

const WORKLOADS: &[Workload] = &[
    ("add-on labels", addon_labels::run),
    ("child sync", child_sync::run),
    ("fan-out, ApplyOnce", || fan_out::run("ApplyOnce")),
    ("fan-out, Reconcile", || fan_out::run("Reconcile")),
    ("reaction, drift", || reactions::run(Edited::DeliveredObject)),
    ("reaction, child", || reactions::run(Edited::Child)),
    ("reaction, parent", || reactions::run(Edited::Parent)),
];

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let chosen: Vec<_> = WORKLOADS.iter().filter(|(name, _)| name.contains(&filter)).collect();
    ensure!(!chosen.is_empty(), "no workload's name holds {filter:?}");
    if cfg!(debug_assertions) {
        println!("This is a debug build: the figures say little.\n");
    }
    println!(
        "| Workload             |     Time |  Peak RSS |      CPU | Hub requests | Member requests | Against a bare client |"
    );
    println!(
        "|----------------------|---------:|----------:|---------:|-------------:|----------------:|----------------------:|"
    );
    for (name, workload) in chosen {
        let Measurement { seconds, peak_rss_mib, cpu_seconds, hub_requests, member_requests, bare_seconds } =
            workload()?;
        let against = bare_seconds.map(|bare| format!("{:.2} x {bare:.2} s", seconds / bare)).unwrap_or_default();
        println!(
            "| {name:20} | {seconds:6.2} s | {peak_rss_mib:5.1} MiB | {cpu_seconds:6.2} s | {hub_requests:12} \
             | {member_requests:15} | {against:>21} |"
        );
    }
    Ok(())
}
