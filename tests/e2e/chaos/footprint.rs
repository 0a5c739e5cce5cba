//! Whether a process's memory, tasks and sockets stay flat.

use std::fs;

use testbed::Service;

/// What is measured, and by how much it may grow.
const MEASURES: [(&str, f64); 3] = [("resident MiB", 2.0), ("tasks", 4.0), ("sockets", 2.0)];

/// One value for each of [`MEASURES`].
pub type Sample = [f64; 3];

pub fn sample(replica: &Service) -> Sample {
    let process = format!("/proc/{}", replica.process_id().expect("the replica runs"));
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let resident_kib: f64 = resident.trim_end_matches("kB").trim().parse().unwrap();
    let files = fs::read_dir(format!("{process}/fd")).unwrap().filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    let sockets = files.filter(|target| target.to_string_lossy().starts_with("socket:")).count();
    [resident_kib / 1024.0, replica.metric("hubtender_tasks").expect("the gauge of tasks"), sockets as f64]
}

/// Compares the medians of the second and the last fifth of the samples; the first is warm-up. The error also names
/// every measure.
pub fn flatness(samples: &[Sample]) -> Result<String, String> {
    let fifth = samples.len() / 5;
    if fifth == 0 {
        return Err(format!("{} samples are too few", samples.len()));
    }
    let mut lines = Vec::new();
    let mut is_flat = true;
    for (index, (name, allowed)) in MEASURES.into_iter().enumerate() {
        let [early, late] = [&samples[fifth..2 * fifth], &samples[samples.len() - fifth..]].map(|window| {
            let mut values: Vec<_> = window.iter().map(|sample| sample[index]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        });
        let has_grown = late - early > allowed;
        is_flat &= !has_grown;
        lines.push(format!("{name} {} from {early:.1} to {late:.1}", if has_grown { "grew" } else { "went" }));
    }
    if is_flat { Ok(lines.join("; ")) } else { Err(lines.join("; ")) }
}

#[test]
fn a_slow_leak_is_told_from_warm_up_and_spikes() {
    let series = |tasks: fn(f64) -> f64| (0..50).map(|at| [30.0, tasks(at.into()), 5.0]).collect::<Vec<_>>();
    flatness(&series(|at| if at == 48.0 { 500.0 } else { at.min(9.0) * 10.0 })).unwrap();
    let leak = flatness(&series(|at| 40.0 + at / 5.0)).unwrap_err();
    assert!(leak.contains("tasks grew from 43.0 to 49.0") && leak.contains("sockets went"), "{leak}");
}
