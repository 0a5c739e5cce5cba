//! Input past each of the service's limits, and a hub on which to send it to a service with little memory.

mod cases;
mod member;

use std::io::{Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub use self::cases::{Case, Input, expressions, members, most_values, reviews, sources};
pub use self::member::{Endless, EndlessMember};
use crate::capi::{Capi, kubeconfig_secret};
use crate::http::Client;
use crate::{ControlPlane, PooledPlane, Service, User, crds, retry};

const VERSION: &str = "hubtender.dev/v1alpha1";
const NAMESPACE: &str = "default";
const GOOD: &str = "good";

/// A hub, a [capped](Service::CAPPED) service, and a Delivery that works. The hub is its own good member.
#[derive(Debug)]
pub struct CappedHub {
    /// The service under test.
    pub service: Service,
    hub: PooledPlane,
    client: Client,
    names: AtomicUsize,
}

/// Bad input that has been sent, and stays on the hub until this is dropped.
#[derive(Debug)]
pub struct Sent<'a> {
    /// From sending it until the refusal was seen.
    pub took: Duration,
    capped: &'a CappedHub,
    name: String,
    _member: Option<EndlessMember>,
}

impl CappedHub {
    /// Starts everything, and waits until the good Delivery is served.
    pub fn start(binary: impl AsRef<Path>) -> Result<Self> {
        let hub = ControlPlane::start("hub")?;
        crds::install_all(hub.api(), binary.as_ref())?;
        Self::on(hub.into(), binary)
    }

    /// As [`Self::start`], on a hub that has every CRD.
    pub fn on(hub: PooledPlane, binary: impl AsRef<Path>) -> Result<Self> {
        let service = Service::start(binary, &hub, &[Service::CAPPED])?;
        let client = Service::webhook_client(hub.api(), "hubtender-system")?;
        let capped = Self { service, hub, client, names: AtomicUsize::new(0) };
        capped.join(GOOD, &capped.hub.kubeconfig(User::Admin));
        capped.deliver(GOOD, GOOD, GOOD);
        capped.assert_serves();
        Ok(capped)
    }

    /// Sends a case, and waits for a refusal that names its limit. Panics with the last answer if none comes.
    #[track_caller]
    pub fn assert_refuses(&self, case: &Case) -> Sent<'_> {
        let name = self.name();
        let mut member = None;
        let mut started = Instant::now();
        match &case.input {
            Input::Review(..) | Input::Request(_) => {}
            Input::Source(packed) => {
                // Admission would deny a Delivery whose source is already there.
                self.deliver(&name, GOOD, &name);
                started = Instant::now();
                self.put("v1", "ConfigMap", &name, json!({"binaryData": {"a.gz": BASE64_STANDARD.encode(packed)}}));
            }
            Input::Kubeconfig(text) => {
                self.put("v1", "Secret", &format!("{name}-kubeconfig"), json!({"stringData": {"value": text}}));
                self.add_member(&name);
            }
            Input::Member(endless) => {
                let kubeconfig = member.insert(EndlessMember::start(*endless).expect("a server")).kubeconfig();
                self.deliver(&name, &name, GOOD);
                started = Instant::now();
                self.join(&name, &kubeconfig);
            }
        }
        retry(&format!("{} is refused with {:?}", case.name, case.limit), || {
            let answer = self.answer(&case.input, &name)?;
            ensure!(answer.contains(case.limit), "{answer:.2000}");
            Ok(())
        });
        Sent { took: started.elapsed(), capped: self, name, _member: member }
    }

    /// Waits until a good review is patched, and an edit to the good Delivery reaches its member.
    #[track_caller]
    pub fn assert_serves(&self) {
        let review = cases::review(&Capi::from_env().set(NAMESPACE, GOOD, &json!({"a": "b"}), &[GOOD]).to_string());
        retry("a good review is patched", || {
            let answer = self.post("/mutate/clusterresourceset", &review)?;
            ensure!(answer.starts_with("200") && answer.contains("JSONPatch"), "{answer}");
            Ok(())
        });
        let data = json!({"value": self.name()});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "delivered"}, "data": data});
        self.put("v1", "ConfigMap", GOOD, json!({"data": {"a": object.to_string()}}));
        let maps = self.hub.api().objects("v1", "ConfigMap").within(NAMESPACE);
        maps.wait("delivered", "has the edit", |map| map["data"] == data);
    }

    /// Posts to a webhook, and returns the status and the body.
    pub fn post(&self, route: &str, body: &str) -> Result<String> {
        let answer = self.client.post(&format!("https://{}{route}", self.service.webhook_address()), body)?;
        Ok(format!("{} {}", answer.status(), answer.body()))
    }

    /// Writes bytes to the webhooks' port. Reading the result waits for the answer.
    pub fn begin(&self, request: &[u8]) -> Result<impl Read + use<>> {
        let mut stream = self.client.connect(self.service.webhook_address())?;
        stream.write_all(request).and_then(|()| stream.flush())?;
        Ok(stream)
    }

    /// Adds a Member, which the Deliveries for `name` select.
    pub fn join(&self, name: &str, kubeconfig: &Value) {
        retry("the kubeconfig is stored", || self.hub.api().apply(&kubeconfig_secret(NAMESPACE, name, kubeconfig)));
        self.add_member(name);
    }

    /// The status of a Member or Delivery, as text.
    pub fn status(&self, kind: &str, name: &str) -> String {
        let object = self.hub.api().objects(VERSION, kind).within(NAMESPACE).get(name);
        object.map_or_else(|error| error.to_string(), |object| object["status"].to_string())
    }

    fn answer(&self, input: &Input, name: &str) -> Result<String> {
        Ok(match input {
            Input::Review(route, body) => self.post(route, body)?,
            Input::Request(request) => rest(self.begin(request)?),
            Input::Source(_) => self.status("Delivery", name),
            Input::Kubeconfig(_) | Input::Member(_) => self.status("Member", name),
        })
    }

    fn add_member(&self, name: &str) {
        let spec = json!({"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}});
        self.put(VERSION, "Member", name, json!({"metadata": {"labels": {"name": name}}, "spec": spec}));
    }

    fn deliver(&self, name: &str, member: &str, source: &str) {
        let spec = json!({
            "memberSelector": {"matchLabels": {"name": member}},
            "sources": [{"kind": "ConfigMap", "name": source, "template": true}],
            "defaultNamespace": NAMESPACE,
        });
        self.put(VERSION, "Delivery", name, json!({"spec": spec}));
    }

    fn put(&self, api_version: &str, kind: &str, name: &str, mut object: Value) {
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        object["metadata"]["namespace"] = NAMESPACE.into();
        retry(&format!("{kind} {name} is stored"), || self.hub.api().apply(&object));
    }

    fn name(&self) -> String {
        format!("case-{}", self.names.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        for kind in ["Delivery", "Member"] {
            let _ = self.capped.hub.api().objects(VERSION, kind).within(NAMESPACE).delete(&self.name);
        }
    }
}

/// All that a server says before it closes, which it may do without a TLS goodbye.
pub fn rest(mut stream: impl Read) -> String {
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}
