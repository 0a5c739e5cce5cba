//! Ten Deliveries of 10 objects in 5 kinds, with drift repair on, to simulated members 50 ms from a real hub.
//!
//! A change alters all 10 objects of a Delivery. Some members are behind proxies, which can go silent.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Mode, Proxy, Service, Simulator, User, in_parallel, retry, scratch_dir};

use crate::bare_client::{self, Server};
use crate::figure::Figure;
use crate::fixtures::{API_VERSION, NAMESPACE, add_member, delivery, ensure_simulated, source};
use crate::measure::{Cost, create_all, env_number, hub, hub_writes, measure, wait, wait_until_quiet};
use crate::report::median;
use crate::{HUBTENDER, status_writes};

const DELIVERIES: usize = 10;
/// The watches in each member: one for the inventories, and one for each kind.
const WATCHES: usize = 6;
pub const ROUND_TRIP: Duration = Duration::from_millis(50);
/// Two rounds of probes.
const IDLE: Duration = Duration::from_secs(60);
/// The size that most targets are set for.
const TARGET_SIZE: usize = 1000;
const LARGEST_SIZE: usize = 10_000;
/// How many members get a change while the service is down.
const WITH_WORK: usize = 10;
const ROUNDS: usize = 3;

pub struct Fleet {
    size: usize,
    service: Service,
    pub hub: ControlPlane,
    /// For every tenth member, and for the others of even number.
    proxies: [Proxy; 2],
    members: Simulator,
}

pub fn run(size: usize) -> Result<Vec<Figure>> {
    let skips_idle = env_number("BENCH_SKIP_IDLE", 0)? != 0;
    let stay_idle = || {
        sleep(if skips_idle { Duration::ZERO } else { IDLE });
        Ok(())
    };
    let (fleet, first) = Fleet::start(size, 1)?;
    let one = fleet.measure(|| fleet.change(1, "one"))?;
    let (all, recorded) = fleet.record(|| fleet.measure(|| fleet.change(DELIVERIES, "all")))?;
    let drift = fleet.measure(|| fleet.drift())?;
    let (idle, idle_writes) = fleet.count_writes(|| fleet.measure(stay_idle))?;
    // Reconciles continue after the last watch has opened, and their writes must be counted.
    let (restart, restart_writes) =
        fleet.count_writes(|| fleet.restart().and_then(|cost| stay_idle().map(|()| cost)))?;
    let restart_memory = Figure::new("peak memory", fleet.service.usage()?.peak_rss_mib, "MiB");
    let [delivered, watched] = fleet.restart_with_work()?;
    fleet.check()?;
    fleet.stop_service()?;
    let bare = bare_client::measure(&recorded)?;

    let bounded = |figure: Figure, bounds: &[(usize, f64)]| match bounds.iter().find(|(at, _)| *at == size) {
        Some((_, bound)) => figure.at_most(*bound),
        None => figure,
    };
    let memory = [(TARGET_SIZE, 130.0), (LARGEST_SIZE, 1024.0)];
    let requests = Figure::new("hub requests for each member", all.hub_requests().value / size as f64, "");
    let ratio = Figure::new("CPU over the bare client's", all.cpu_seconds / bare, "times");
    let mut figures = vec![
        first.time().of("first delivery"),
        first.cpu().of("first delivery"),
        bounded(one.time(), &[(TARGET_SIZE, 30.0)]).of("one Delivery changes"),
        one.cpu().of("one Delivery changes"),
        one.hub_requests().of("one Delivery changes"),
        all.time().of("all ten change"),
        all.cpu().of("all ten change"),
        Figure::new("CPU of a bare client", bare, "s").of("all ten change"),
        bounded(ratio, &[(TARGET_SIZE, 2.0)]).of("all ten change"),
        bounded(all.hub_requests(), &[(TARGET_SIZE, 2200.0)]).of("all ten change"),
        bounded(requests, &[(TARGET_SIZE, 2.2), (LARGEST_SIZE, 2.2)]).of("all ten change"),
        drift.time().of("each member loses an object"),
        bounded(idle.cpu(), &[(TARGET_SIZE, 1.0)]).of("an idle minute"),
        idle_writes.of("an idle minute"),
        bounded(idle.memory(), &memory),
        bounded(restart.time(), &[(TARGET_SIZE, 5.0)]).of("restart"),
        restart_writes.of("restart"),
        bounded(restart_memory, &memory).of("restart"),
        Figure::new("until they have it", delivered, "s").of("restart with work for 10"),
        Figure::new("until all are watched", watched, "s").of("restart with work for 10"),
    ];
    figures.retain(|figure| !(skips_idle && figure.name.starts_with("an idle minute")));
    Ok(figures)
}

/// How much 100 or 500 silent members slow the others. They go silent just before each change, so the service has not
/// noticed.
pub fn run_with_silence() -> Result<Vec<Figure>> {
    let (fleet, _) = Fleet::start(TARGET_SIZE, 2)?;
    let mut figures = Vec::new();
    let shares = [
        (1, ["the 900, while all answer", "the 900, beside 100 silent", "slower by"], 10.0),
        (2, ["the 500, while all answer", "the 500, beside 500 silent", "slower by, with half silent"], 20.0),
    ];
    for (proxies, [answering_name, silent_name, slower_name], bound) in shares {
        for (step, changed) in [("one Delivery changes", 1), ("all ten change", DELIVERIES)] {
            let mut seconds = [Vec::new(), Vec::new()];
            for (round, mode) in (0..ROUNDS).flat_map(|round| [(round, Mode::Forward), (round, Mode::Silent)]) {
                let edition = format!("{proxies}-{changed}-{round}-{mode:?}");
                let taken = fleet.time_responsive_members(proxies, mode, changed, &edition)?;
                seconds[usize::from(mode == Mode::Silent)].push(taken);
            }
            let [all_answering, silent] = seconds.map(|seconds| median(&seconds).unwrap_or(f64::NAN));
            figures.extend([
                Figure::new(answering_name, all_answering, "s").of(step),
                Figure::new(silent_name, silent, "s").of(step),
                Figure::new(slower_name, (silent / all_answering - 1.0) * 100.0, "%").at_most(bound).of(step),
            ]);
        }
    }
    fleet.check()?;
    Ok(figures)
}

fn name(delivery: usize) -> String {
    format!("addon-{delivery}")
}

/// The paths and objects of a Delivery. `edition` is an annotation on each object, so a new one changes them all.
fn payload(delivery: usize, edition: &str) -> (Vec<String>, Vec<Value>) {
    Simulator::payload(NAMESPACE, &name(delivery), edition).into_iter().unzip()
}

/// The URL paths of a Delivery's objects, which are the same in every edition.
fn paths(delivery: usize) -> Vec<String> {
    payload(delivery, "any").0
}

/// Which of the first `proxies` proxies a member is behind.
fn proxy_of(member: usize, proxies: usize) -> Option<usize> {
    [10, 2][..proxies].iter().position(|every| member.is_multiple_of(*every))
}

impl Fleet {
    /// Also returns the cost of the first delivery, to Members that are already connected.
    pub fn start(size: usize, proxies_in_use: usize) -> Result<(Self, Cost)> {
        let hub = hub()?;
        let members = Simulator::start(size, ROUND_TRIP)?;
        let proxy = || Proxy::start(members.address(), Duration::ZERO);
        let proxies = [proxy()?, proxy()?];
        create_all(size, |member| {
            let address = proxy_of(member, proxies_in_use).map_or(members.address(), |at| proxies[at].address());
            add_member(&hub, &format!("edge-{member}"), &members.kubeconfig(member, address))
        })?;
        let fleet = Self { size, service: Service::start(HUBTENDER, &hub, &[])?, hub, proxies, members };
        retry("a Delivery is admitted", || fleet.hub.api().dry_run().create(&delivery("probe")));
        let up = || fleet.service.metric(r#"hubtender_member_connections{state="up"}"#);
        wait("every member is reached", || Ok(up() == Some(size as f64)))?;
        wait_until_quiet(&fleet.hub)?;
        let first = fleet.measure(|| {
            fleet.edit(DELIVERIES, "first")?;
            (0..DELIVERIES).try_for_each(|index| fleet.hub.api().create(&delivery(&name(index))).map(drop))?;
            fleet.wait_delivered(DELIVERIES, "first")
        })?;
        Ok((fleet, first))
    }

    fn measure(&self, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
        measure(|| self.service.usage(), &self.hub, work)
    }

    fn count_writes(&self, step: impl FnOnce() -> Result<Cost>) -> Result<(Cost, Figure)> {
        let writes = || hub_writes(&self.hub) + self.members.writes();
        let before = writes();
        let cost = step()?;
        Ok((cost, Figure::count("writes to the hub and the members", writes() - before).at_most(0.0)))
    }

    /// Also returns the writes that the service made during `step`, to the hub and to the members.
    fn record(&self, step: impl FnOnce() -> Result<Cost>) -> Result<(Cost, [Server; 2])> {
        let folder = scratch_dir("writes")?;
        let hub = Server { kubeconfig: self.hub.kubeconfig(User::Admin), journal: folder.join("hub") };
        let kubeconfig = self.members.kubeconfig(0, self.members.address());
        let members = Server { kubeconfig, journal: folder.join("members") };
        let step = || self.members.record(&members.journal, step);
        Ok((status_writes::record(&self.hub, "edge-0", &hub.journal, step)?, [hub, members]))
    }

    fn edit(&self, deliveries: usize, edition: &str) -> Result<()> {
        for index in 0..deliveries {
            self.hub.api().apply(&source(&name(index), &payload(index, edition).1))?;
        }
        Ok(())
    }

    pub fn change(&self, deliveries: usize, edition: &str) -> Result<()> {
        self.edit(deliveries, edition)?;
        self.wait_delivered(deliveries, edition)
    }

    /// Waits until every member has this version of the objects, and each Delivery counts all members as healthy.
    fn wait_delivered(&self, deliveries: usize, edition: &str) -> Result<()> {
        self.wait_applied(0..self.size, deliveries, edition)?;
        let all = self.hub.api().objects(API_VERSION, "Delivery");
        let is_done = |it: &Value| it["status"]["members"]["healthy"] == self.size;
        wait("every Delivery counts every member", || Ok(all.list()?.iter().all(is_done)))
    }

    /// Checks only the last object to be applied. [`Self::check`] checks the others, outside the timed part.
    fn wait_applied(&self, members: impl Iterator<Item = usize>, deliveries: usize, edition: &str) -> Result<()> {
        let last: Vec<_> = (0..deliveries).filter_map(|index| paths(index).pop()).collect();
        self.wait_edition(members, &last, edition)
    }

    fn wait_edition(&self, members: impl Iterator<Item = usize>, paths: &[String], edition: &str) -> Result<()> {
        for (member, path) in members.flat_map(|member| paths.iter().map(move |path| (member, path))) {
            wait("a member holds the change", || Ok(self.edition(member, path) == edition))?;
        }
        Ok(())
    }

    fn edition(&self, member: usize, path: &str) -> Value {
        self.members.object(member, path).map_or(Value::Null, |it| it["metadata"]["annotations"]["edition"].clone())
    }

    fn drift(&self) -> Result<()> {
        let path = &paths(0)[0];
        ensure!((0..self.size).all(|member| self.members.delete(member, path)), "an object was missing already");
        (0..self.size).try_for_each(|member| wait("it is repaired", || Ok(self.members.object(member, path).is_some())))
    }

    /// The clock runs until the new process watches every kind in every member.
    fn restart(&self) -> Result<Cost> {
        self.stop_service()?;
        self.service.restart()?;
        self.measure(|| self.wait_watched())
    }

    /// An eleventh Delivery, to a few members from all over the fleet, changes while the service is down. Returns the
    /// seconds from when it is ready until they have the change, and until it watches every member.
    fn restart_with_work(&self) -> Result<[f64; 2]> {
        let few = || (1..=WITH_WORK).map(|nth| nth * self.size / WITH_WORK - 1);
        let members = self.hub.api().objects(API_VERSION, "Member").within(NAMESPACE);
        for member in few() {
            members.patch(&format!("edge-{member}"), &json!({"metadata": {"labels": {"work": "due"}}}))?;
        }
        let edit = |edition| self.hub.api().apply(&source(&name(DELIVERIES), &payload(DELIVERIES, edition).1));
        let wait_applied = |edition| self.wait_edition(few(), &paths(DELIVERIES), edition);
        let mut eleventh = delivery(&name(DELIVERIES));
        eleventh["spec"]["memberSelector"] = json!({"matchLabels": {"work": "due"}});
        edit("before")?;
        self.hub.api().create(&eleventh)?;
        wait_applied("before")?;
        wait_until_quiet(&self.hub)?;

        self.stop_service()?;
        edit("while down")?;
        self.service.restart()?;
        let start = Instant::now();
        let seconds = in_parallel([true, false], |is_work| {
            if is_work { wait_applied("while down") } else { self.wait_watched() }?;
            anyhow::Ok(start.elapsed().as_secs_f64())
        });
        let seconds = seconds.into_iter().collect::<Result<Vec<_>>>()?;
        Ok([seconds[0], seconds[1]])
    }

    fn stop_service(&self) -> Result<()> {
        self.service.kill();
        wait("the old watches end", || Ok(self.members.watches() == 0))
    }

    fn wait_watched(&self) -> Result<()> {
        wait("every member is watched", || Ok(self.members.watches() == self.size * WATCHES))
    }

    fn time_responsive_members(&self, proxies: usize, mode: Mode, deliveries: usize, edition: &str) -> Result<f64> {
        let set_mode = |mode| self.proxies[..proxies].iter().for_each(|proxy| proxy.set_mode(mode));
        set_mode(mode);
        let start = Instant::now();
        self.edit(deliveries, edition)?;
        self.wait_applied((0..self.size).filter(|member| proxy_of(*member, proxies).is_none()), deliveries, edition)?;
        let seconds = start.elapsed().as_secs_f64();
        set_mode(Mode::Forward);
        self.wait_delivered(deliveries, edition)?;
        wait_until_quiet(&self.hub)?;
        Ok(seconds)
    }

    fn check(&self) -> Result<()> {
        ensure_simulated(&self.members)?;
        for paths in (0..DELIVERIES).map(paths) {
            let wanted = self.edition(0, &paths[paths.len() - 1]);
            for (member, path) in (0..self.size).flat_map(|member| paths.iter().map(move |path| (member, path))) {
                ensure!(self.edition(member, path) == wanted, "member {member} lacks edition {wanted} of {path}");
            }
        }
        Ok(())
    }
}
