//! A chart of 20 objects: beside the same objects as plain YAML in simulated members, and beside Helm in real ones.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, FileServer, Service, Simulator, User, binaries, in_parallel, retry};

use crate::HUBTENDER;
use crate::figure::Figure;
use crate::fixtures::{API_VERSION, NAMESPACE, add_member, delivery, ensure_simulated, source};
use crate::measure::{Cost, create_all, hub, measure, wait, wait_until_quiet};
use crate::report::median;

const SIMULATED: usize = 1000;
const REAL: usize = 20;
const ROUND_TRIP: Duration = Duration::from_millis(50);
const ROUNDS: usize = 3;
/// The watches in each member: one for the inventories, and one for each kind.
const WATCHES: usize = 6;
/// As most charts do, it asks for the cluster's version.
const SHARED: &str = "{{ semverCompare `>=1.20-0` .Capabilities.KubeVersion.Version }}";
const PRIVATE: &str = "{{ randAlphaNum 24 }}";

struct Fleet {
    size: usize,
    service: Service,
    hub: ControlPlane,
    repository: FileServer,
}

fn objects(name: &str, edition: &str) -> Vec<Value> {
    let half = |it| Simulator::payload(NAMESPACE, &format!("{name}-{it}"), edition);
    ["x", "y"].into_iter().flat_map(half).map(|(_, object)| object).collect()
}

/// `edition` is a template for an annotation of each object.
fn chart(name: &str, edition: &str) -> Vec<u8> {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    let documents: String = objects(name, edition).iter().map(|object| format!("---\n{object:#}\n")).collect();
    testbed::chart(&[("chart/Chart.yaml", &metadata), ("chart/templates/all.yaml", &documents)])
}

pub fn run_simulated() -> Result<Vec<Figure>> {
    let members = Simulator::start(SIMULATED, ROUND_TRIP)?;
    let fleet = Fleet::start(SIMULATED, |member| members.kubeconfig(member, members.address()))?;
    // The first Delivery also opens the watches.
    fleet.deliver_plain("warm-up")?;
    let (mut plain, mut charts) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        plain.push(fleet.deliver_plain(&format!("plain-{round}"))?.seconds);
        charts.push(fleet.deliver_chart(&format!("chart-{round}"), SHARED)?.seconds);
    }
    let [plain, shared] = [plain, charts].map(|seconds| median(&seconds).unwrap_or(f64::NAN));
    let renders = fleet.renders();
    let private = fleet.deliver_chart("private", PRIVATE)?;
    let private_renders = fleet.renders() - renders;

    let writes = members.writes();
    fleet.service.kill();
    wait("the old watches end", || Ok(members.watches() == 0))?;
    fleet.service.restart()?;
    wait("every member is watched", || Ok(members.watches() == SIMULATED * WATCHES))?;
    wait("the members are left alone", || {
        let before = members.requests();
        wait_until_quiet(&fleet.hub)?;
        // Probes go on.
        Ok(members.requests() - before < SIMULATED / 2)
    })?;
    ensure_simulated(&members)?;
    Ok(vec![
        Figure::new("time", plain, "s").of("plain YAML"),
        Figure::new("time", shared, "s").of("equal inputs"),
        Figure::new("times that of plain YAML", shared / plain, "").at_most(1.3).of("equal inputs"),
        Figure::new("renders", renders / ROUNDS as f64, "").at_most(2.0).of("equal inputs"),
        private.time().of("private renders"),
        private.cpu().of("private renders"),
        Figure::new("renders", private_renders, "").of("private renders"),
        Figure::new("renders", fleet.renders(), "").at_most(0.0).of("restart"),
        Figure::count("writes to the members", members.writes() - writes).at_most(0.0).of("restart"),
    ])
}

pub fn run_beside_helm() -> Result<Vec<Figure>> {
    let mut members = Vec::new();
    for _ in 0..REAL / 2 {
        members.extend(in_parallel(["member"; 2], ControlPlane::start));
    }
    let members = members.into_iter().collect::<Result<Vec<_>>>()?;
    let fleet = Fleet::start(REAL, |member| members[member].kubeconfig(User::Hubtender))?;
    let shared = fleet.deliver_chart("shared", SHARED)?;
    let private = fleet.deliver_chart("private", PRIVATE)?;

    let home = testbed::scratch_dir("helm")?;
    std::fs::write(home.join("chart.tgz"), chart("helm", SHARED))?;
    let before = cpu_of_children()?;
    for member in &members {
        let mut helm = Command::new(binaries::helm()?);
        helm.env_clear().env("HOME", &home).env("KUBECONFIG", member.kubeconfig_path(User::Admin)).current_dir(&home);
        let output = helm.args(["upgrade", "--install", "helm", "chart.tgz", "--namespace", NAMESPACE]).output()?;
        ensure!(output.status.success(), "helm failed: {}", String::from_utf8_lossy(&output.stderr));
    }
    let helm = cpu_of_children()? - before;
    Ok(vec![
        Figure::new("CPU", helm, "s").of("helm upgrade --install"),
        shared.cpu().of("equal inputs"),
        Figure::new("times less CPU than Helm", helm / shared.cpu_seconds, "").at_least(5.0).of("equal inputs"),
        private.cpu().of("private renders"),
    ])
}

/// That of the children which have ended. The API servers are still running.
fn cpu_of_children() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit_once(')').context("no name in stat")?.1.split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

impl Fleet {
    fn start(size: usize, kubeconfig: impl Fn(usize) -> Value + Sync) -> Result<Self> {
        let hub = hub()?;
        create_all(size, |member| add_member(&hub, &format!("edge-{member}"), &kubeconfig(member)))?;
        let fleet =
            Self { size, service: Service::start(HUBTENDER, &hub, &[])?, hub, repository: FileServer::start()? };
        retry("a Delivery is admitted", || fleet.hub.api().dry_run().create(&delivery("probe")));
        let up = || fleet.service.metric(r#"hubtender_member_connections{state="up"}"#);
        wait("every member is reached", || Ok(up() == Some(size as f64)))?;
        wait_until_quiet(&fleet.hub)?;
        Ok(fleet)
    }

    fn renders(&self) -> f64 {
        self.service.metric(r#"hubtender_renders_total{tool="helm"}"#).unwrap_or(0.0)
    }

    fn deliver_plain(&self, name: &str) -> Result<Cost> {
        self.hub.api().create(&source(name, &objects(name, "true")))?;
        self.deliver(name, &delivery(name))
    }

    fn deliver_chart(&self, name: &str, edition: &str) -> Result<Cost> {
        self.repository.add_chart(chart(name, edition));
        let mut delivery = delivery(name);
        let from = json!({"url": self.repository.url(), "chart": name, "version": "1.0.0"});
        delivery["spec"]["sources"] =
            json!([{"kind": "Helm", "name": name, "from": from, "helm": {"namespace": NAMESPACE}}]);
        self.deliver(name, &delivery)
    }

    /// From the create until the Delivery counts every member as healthy. The CPU includes that of the renders.
    fn deliver(&self, name: &str, delivery: &Value) -> Result<Cost> {
        let all = self.hub.api().objects(API_VERSION, "Delivery").within(NAMESPACE);
        measure(
            || self.service.usage(),
            &self.hub,
            || {
                self.hub.api().create(delivery)?;
                wait("every member has it", || Ok(all.get(name)?["status"]["members"]["healthy"] == self.size))
            },
        )
    }
}
