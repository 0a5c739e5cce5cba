//! A hub as the manifests leave it: empty webhook configurations, and a Service in front of the ready replicas.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::capi::Capi;
use testbed::{Objects, PooledPlane, Port, Service, eventually};

use crate::world::{HUBTENDER, capi_hub, confine, under_traffic};

pub const NAMESPACE: &str = "hubtender-system";
pub const MUTATING: &str = "MutatingWebhookConfiguration";
pub const VALIDATING: &str = "ValidatingWebhookConfiguration";
pub const ADMISSION: &str = "admissionregistration.k8s.io/v1";

type Endpoints = Mutex<Vec<Weak<Service>>>;

pub struct Installed {
    pub hub: PooledPlane,
    pub capi: Capi,
    port: Port,
    endpoints: Arc<Endpoints>,
}

impl Installed {
    pub fn start() -> Self {
        Self::on(capi_hub(Capi::from_env()))
    }

    /// On a hub that has at least Cluster API's CRDs.
    pub fn on(hub: PooledPlane) -> Self {
        let capi = Capi::from_env();
        confine(&hub);
        let metadata = json!({"name": "hubtender", "namespace": NAMESPACE});
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        hub.api().create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).unwrap();
        let installed = Self { hub, capi, port: Port::reserve().unwrap(), endpoints: Arc::default() };
        let listener = TcpListener::bind(installed.port.address()).unwrap();
        let endpoints = installed.endpoints.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(forward(client, &endpoints))));
        installed
    }

    /// Creates the configurations anew, as a fresh install does.
    pub fn ship_configurations(&self) {
        for (kind, name) in [(VALIDATING, "hubtender"), (MUTATING, "hubtender-kinds"), (MUTATING, "hubtender")] {
            let _ = self.configurations(kind).delete(name);
            self.hub.api().create(&json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": name}})).unwrap();
        }
    }

    /// Starts a replica behind the Service, without waiting for it.
    pub fn replica(&self, args: &[&str]) -> Arc<Service> {
        self.replica_of(HUBTENDER, args)
    }

    /// As [`Self::replica`], with another build.
    pub fn replica_of(&self, binary: &str, args: &[&str]) -> Arc<Service> {
        let port = format!("--webhook-service-port={}", self.port.address().port());
        let args = [&[Service::IN_CLUSTER, "--leader-elect=true", &port], args].concat();
        let replica = Arc::new(Service::spawn(binary, &self.hub, &args).unwrap());
        self.endpoints.lock().unwrap().push(Arc::downgrade(&replica));
        replica
    }

    pub fn configurations(&self, kind: &str) -> Objects {
        self.hub.api().objects(ADMISSION, kind)
    }

    pub fn own(&self, api_version: &str, kind: &str) -> Objects {
        self.hub.api().objects(api_version, kind).within(NAMESPACE)
    }

    /// Waits until every validating entry has a bundle that `holds` accepts.
    #[track_caller]
    pub fn wait_bundles(&self, holds: impl Fn(&str) -> bool) {
        self.configurations(VALIDATING).wait("hubtender", "has the right bundles", |live| {
            let entries = live["webhooks"].as_array();
            entries
                .is_some_and(|entries| entries.iter().all(|entry| holds(&decoded(&entry["clientConfig"]["caBundle"]))))
        });
    }

    pub fn under_traffic(&self, disturbance: impl FnOnce()) {
        under_traffic(self.hub.api(), disturbance);
    }
}

fn forward(client: TcpStream, endpoints: &Endpoints) -> io::Result<()> {
    let replicas: Vec<_> = endpoints.lock().unwrap().iter().filter_map(Weak::upgrade).collect();
    let ready = replicas.iter().find(|replica| replica.get("/readyz").is_ok_and(|answer| answer.status() == 200));
    let server = TcpStream::connect(ready.ok_or(io::ErrorKind::NotConnected)?.webhook_address())?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        to.set_nodelay(true)?;
        thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Write)
        });
    }
    Ok(())
}

pub fn decoded(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap()).unwrap()
}

#[track_caller]
pub fn wait_leading(replica: &Service, is_leading: bool) {
    let wanted = Some(f64::from(u8::from(is_leading)));
    eventually("its leadership changes", || replica.metric("hubtender_leader"), |value| *value == wanted);
}

#[track_caller]
pub fn wait_log(replica: &Service, text: &str) {
    eventually(&format!("the log says {text:?}"), || replica.log(), |log| log.contains(text));
}
