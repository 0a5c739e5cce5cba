//! Summarizes a workload's runs, for the printed table and for the JSON file.

use serde::Serialize;

use crate::figure::{Figure, Target};

pub const HEAD: &str = "\
| Workload          | Figure                                                 |                     Median (range) | Target                 |           Peer | Times better |
|-------------------|--------------------------------------------------------|-----------------------------------:|------------------------|---------------:|-------------:|";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    workload: &'static str,
    figure: String,
    unit: &'static str,
    /// In the order of the runs.
    values: Vec<f64>,
    median: f64,
    target: Option<Target>,
    met: Option<bool>,
    peer_values: Vec<f64>,
    times_better_than_peer: Option<f64>,
}

/// One row for each figure. Every run has the same figures in the same order.
pub fn rows(workload: &'static str, runs: &[Vec<Figure>]) -> Vec<Row> {
    let row = |(index, first): (usize, &Figure)| {
        let values: Vec<f64> = runs.iter().map(|run| run[index].value).collect();
        let peer_values: Vec<f64> = runs.iter().filter_map(|run| run[index].peer).collect();
        let ours = median(&values)?;
        let is_rate = matches!(first.target, Some(Target::AtLeast(_)));
        Some(Row {
            workload,
            figure: first.name.clone(),
            unit: first.unit,
            median: ours,
            target: first.target,
            met: first.target.map(|target| target.is_met_by(ours)),
            times_better_than_peer: median(&peer_values).map(|peer| if is_rate { ours / peer } else { peer / ours }),
            values,
            peer_values,
        })
    };
    runs.first().into_iter().flatten().enumerate().filter_map(row).collect()
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let with_unit = |value| format!("{} {}", number(value), self.unit).trim_end().to_owned();
        let mut ours = with_unit(self.median);
        let all = sorted(&self.values);
        if let [low, .., high] = all[..] {
            ours += &format!(" ({} to {})", number(low), number(high));
        }
        let verdict = if self.met == Some(true) { "met" } else { "MISSED" };
        let target = match self.target {
            Some(Target::AtMost(bound)) => format!("<= {}, {verdict}", number(bound)),
            Some(Target::AtLeast(bound)) => format!(">= {}, {verdict}", number(bound)),
            None => String::new(),
        };
        let peer = median(&self.peer_values).map(with_unit).unwrap_or_default();
        let ratio = self.times_better_than_peer.map(number).unwrap_or_default();
        write!(f, "| {:17} | {:54} | {ours:>34} | {target:22} | {peer:>14} | {ratio:>12} |", self.workload, self.figure)
    }
}

fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

pub fn median(values: &[f64]) -> Option<f64> {
    let all = sorted(values);
    Some(all.get(all.len() / 2)?.midpoint(all[(all.len() - 1) / 2]))
}
