//! The size and time of each page of `hubtender ui`, and how soon it shows a change, on the fleet of `deliveries`.
//!
//! `BENCH_MEMBERS` sets the fleet's size. `BENCH_SCREENSHOTS` names a folder for a picture of each page.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Browser, Ui, User};

use crate::HUBTENDER;
use crate::deliveries::Fleet;
use crate::figure::Figure;
use crate::fixtures::{API_VERSION, NAMESPACE};
use crate::measure::{env_number, wait, wait_until_quiet};

const ROUNDS: usize = 5;
const PAGES: [(&str, &str); 7] = [
    ("overview", ""),
    ("members", "members"),
    ("search", "members?q=edge-1&label=fleet%3Dall"),
    ("rollouts", "rollouts"),
    ("Delivery", "delivery/default/addon-0"),
    ("Member", "m/default/edge-0"),
    ("hub", "hub"),
];
/// A page loads these after it is shown.
const PARTS: [(&str, &str); 4] = [
    ("why", "why?of=delivery/default/addon-0"),
    ("Events", "events?of=delivery/default/addon-0"),
    ("diff", "diff/default/addon-0"),
    ("doctor", "doctor"),
];

pub fn run() -> Result<Vec<Figure>> {
    let (fleet, _) = Fleet::start(env_number("BENCH_MEMBERS", 5000)?, 1)?;
    fleet.change(1, "second")?;
    wait_until_quiet(&fleet.hub)?;
    let start = Instant::now();
    let ui = Ui::start(HUBTENDER, &fleet.hub.kubeconfig(User::Admin), &[])?;
    wait("the hub is read", || Ok(ui.get("")?.status() == 200))?;
    let mut figures = vec![Figure::new("until the first page", start.elapsed().as_secs_f64(), "s")];
    for (name, page) in PAGES {
        let [size, time] = fetch(&ui, page)?;
        figures.extend([size.at_most(300.0).of(name), time.at_most(200.0).of(name)]);
    }
    for (name, part) in PARTS {
        let [size, time] = fetch(&ui, part)?.map(|figure| figure.of(&format!("{name}, loaded later")));
        figures.extend([size.at_most(300.0), time]);
    }
    figures.push(follow(&fleet, &ui)?);
    figures.push(Figure::new("peak memory", ui.usage()?.peak_rss_mib, "MiB"));
    if let Some(folder) = std::env::var_os("BENCH_SCREENSHOTS").filter(|it| !it.is_empty()) {
        take_screenshots(&ui, folder.into())?;
    }
    Ok(figures)
}

fn fetch(ui: &Ui, page: &str) -> Result<[Figure; 2]> {
    let (mut bytes, mut seconds) = (0, 0_f64);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let response = ui.get(page)?;
        seconds = seconds.max(start.elapsed().as_secs_f64());
        ensure!(response.status() == 200, "{page}: {}", response.body());
        bytes = response.body().len();
    }
    Ok([Figure::new("size", bytes as f64 / 1000.0, "KB"), Figure::new("slowest of five", seconds * 1000.0, "ms")])
}

/// From a write to a Member, until the stream has announced it and the page that is then fetched shows it.
fn follow(fleet: &Fleet, ui: &Ui) -> Result<Figure> {
    let members = fleet.hub.api().objects(API_VERSION, "Member").within(NAMESPACE);
    let mut changes = ui.changes()?;
    let (mut version, mut seconds) = (changes.version()?, 0_f64);
    for round in 0..ROUNDS {
        members.patch("edge-0", &json!({"metadata": {"labels": {"round": round.to_string()}}}))?;
        let start = Instant::now();
        loop {
            let announced = changes.version()?;
            if std::mem::replace(&mut version, announced) != announced
                && ui.get("m/default/edge-0")?.body().contains(&format!("round={round}"))
            {
                break;
            }
            ensure!(start.elapsed() < testbed::timeout(), "the change was not shown");
        }
        seconds = seconds.max(start.elapsed().as_secs_f64());
    }
    Ok(Figure::new("a change reaches an open page: slowest of five", seconds, "s").at_most(2.0))
}

fn take_screenshots(ui: &Ui, folder: PathBuf) -> Result<()> {
    std::fs::create_dir_all(&folder)?;
    let browser = Browser::start()?;
    for (name, page) in PAGES {
        browser.open(&ui.url(page));
        browser.wait_true("!document.querySelector('.loading')");
        browser.screenshot(&folder.join(format!("{}.png", name.to_lowercase())))?;
    }
    Ok(())
}
