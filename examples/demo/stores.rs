//! The playground's fleet of stores, which is left with something of each kind for an operator to attend to.
//!
//! The stores are simulated, since a real API server for each would take 25 GiB. They serve no dry runs.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::capi::kubeconfig_secret;
use testbed::{Api, Mode, Objects, Proxy, Simulator};

use crate::stage::{Stage, kubectl};

const API_VERSION: &str = "hubtender.dev/v1alpha1";
const NAMESPACE: &str = "stores";
const REGIONS: [(&str, [&str; 4]); 3] = [
    ("europe", ["berlin", "lisbon", "milan", "oslo"]),
    ("americas", ["austin", "denver", "lima", "toronto"]),
    ("asia-pacific", ["osaka", "perth", "pune", "seoul"]),
];
/// The ring of each of a city's stores.
const RINGS: [&str; 8] = ["canary", "early", "early", "main", "main", "main", "main", "main"];
const UNREACHABLE: &str = "oslo-7";

/// The stores answer for as long as this lives.
pub struct Stores {
    hub: Api,
    _clusters: Simulator,
    /// The network between the hub and [`UNREACHABLE`].
    link: Proxy,
}

pub fn open(stage: &Stage) -> Result<Stores> {
    let stores = Stores::join(stage.hub.api())?;
    stores.deliver("dns", "1.4.0", &[settings("resolvers", "upstream", "192.0.2.53")], &json!({}))?;
    stores.wait("dns", "Delivered");
    stores.await_stage_approval()?;
    stores.halt_rollout()?;
    stores.await_prune_approval()?;

    stores.link.set_mode(Mode::Refuse);
    let is_down = |member: &Value| member["status"]["conditions"][0]["reason"] == "Unreachable";
    stores.all("Member").wait(UNREACHABLE, "is unreachable", is_down);
    stores.wait("pricing-rules", "AwaitingApproval");
    stores.wait("checkout", "Halted");
    kubectl(&stage.hub, &["get", "deliveries", "-n", NAMESPACE])?;
    println!("\n`checkout` has halted at its canaries, and {UNREACHABLE} is unreachable.");
    println!("The last stage of `pricing-rules` and a prune of `log-shipper` wait for your approval.");
    Ok(stores)
}

fn settings(name: &str, key: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: value}})
}

fn stages(last_approval: &str) -> Value {
    let ring = |name| json!({"name": name, "selector": {"matchLabels": {"ring": name}}});
    json!({"maxUnavailable": "50%", "stages": [ring("canary"), ring("early"), {"name": "main", "approval": last_approval}]})
}

impl Stores {
    fn join(hub: &Api) -> Result<Self> {
        let cities = REGIONS.iter().flat_map(|(region, cities)| cities.map(|city| (region, city)));
        let stores = cities.flat_map(|(region, city)| {
            let store = move |(number, ring)| (format!("{city}-{number}"), json!({"region": region, "ring": ring}));
            (1..).zip(RINGS).map(store)
        });
        let stores: Vec<_> = stores.collect();
        let clusters = Simulator::start(stores.len(), Duration::from_millis(20))?;
        let link = Proxy::start(clusters.address(), Duration::ZERO)?;
        hub.create_namespace(NAMESPACE)?;
        for (index, (name, labels)) in stores.iter().enumerate() {
            let address = if name == UNREACHABLE { link.address() } else { clusters.address() };
            hub.create(&kubeconfig_secret(NAMESPACE, name, &clusters.kubeconfig(index, address)))?;
            let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": labels});
            let spec = json!({"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}});
            hub.create(&json!({"apiVersion": API_VERSION, "kind": "Member", "metadata": metadata, "spec": spec}))?;
        }
        println!("\n{} simulated stores join in the namespace `{NAMESPACE}`.", stores.len());
        Ok(Self { hub: hub.clone(), _clusters: clusters, link })
    }

    fn all(&self, kind: &str) -> Objects {
        self.hub.objects(API_VERSION, kind).within(NAMESPACE)
    }

    /// Creates or changes a Delivery and its source. It goes to every store, unless `fields` of its spec say otherwise.
    fn deliver(&self, name: &str, version: &str, objects: &[Value], fields: &Value) -> Result<()> {
        let mut source = settings(name, "objects.json", &format!("{:#}", json!(objects)));
        source["metadata"]["namespace"] = NAMESPACE.into();
        self.hub.apply(&source)?;
        let mut spec = json!({
            "memberSelector": {"matchExpressions": [{"key": "region", "operator": "Exists"}]},
            "sources": [{"kind": "ConfigMap", "name": name}],
            "defaultNamespace": "default",
        });
        fields.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
        let metadata = json!({"name": name, "namespace": NAMESPACE, "annotations": {"hubtender.dev/version": version}});
        self.hub.apply(&json!({"apiVersion": API_VERSION, "kind": "Delivery", "metadata": metadata, "spec": spec}))?;
        Ok(())
    }

    fn wait(&self, name: &str, state: &str) -> Value {
        self.all("Delivery").wait(name, &format!("is {state}"), |it| it["status"]["conditions"][0]["reason"] == state)
    }

    fn await_stage_approval(&self) -> Result<()> {
        let spec = json!({"rollout": stages("Manual")});
        self.deliver("pricing-rules", "2.7.0", &[settings("pricing", "rounding", "0.01")], &spec)?;
        let first = self.wait("pricing-rules", "AwaitingApproval");
        let approval = format!("{}/main", first["status"]["revision"].as_str().context("no revision")?);
        let approving = json!({"metadata": {"annotations": {"hubtender.dev/approve-stage": approval}}});
        self.all("Delivery").patch("pricing-rules", &approving)?;
        self.wait("pricing-rules", "Delivered");
        self.deliver("pricing-rules", "2.8.0", &[settings("pricing", "rounding", "0.05")], &spec)?;
        self.wait("pricing-rules", "AwaitingApproval");
        Ok(())
    }

    fn halt_rollout(&self) -> Result<()> {
        let (healthy, failed) = ("${object.data.paymentTimeout != '0s'}", "${object.data.paymentTimeout == '0s'}");
        let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "healthy": healthy, "failed": failed});
        let spec = json!({"rollout": stages("Automatic"), "health": {"checks": [check]}});
        for (version, timeout, state) in [("5.1.2", "30s", "Delivered"), ("5.2.0", "0s", "Halted")] {
            self.deliver("checkout", version, &[settings("checkout", "paymentTimeout", timeout)], &spec)?;
            self.wait("checkout", state);
        }
        Ok(())
    }

    /// A prune of more than half of a Delivery's objects is held.
    fn await_prune_approval(&self) -> Result<()> {
        let inputs =
            ["tills", "scanners", "scales", "kiosks"].map(|it| settings(&format!("logs-{it}"), "level", "info"));
        let spec = json!({"memberSelector": {"matchLabels": {"region": "asia-pacific"}}});
        self.deliver("log-shipper", "0.9.1", &inputs, &spec)?;
        self.wait("log-shipper", "Delivered");
        self.deliver("log-shipper", "0.10.0", &inputs[..1], &spec)?;
        self.all("Delivery").wait("log-shipper", "holds a prune", |it| it["status"]["held"][0].is_object());
        Ok(())
    }
}
