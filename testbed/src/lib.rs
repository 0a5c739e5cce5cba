//! Real Kubernetes control planes on loopback, for hubtender's tests, demo and benchmarks.
//!
//! Everything here blocks, and can be shared between threads. Every child process and scratch file goes when this
//! process does, however it ends.
//!
//! ```no_run
//! use testbed::{ControlPlane, Service};
//!
//! # fn main() -> anyhow::Result<()> {
//! let hub = ControlPlane::start("hub")?;
//! testbed::crds::install_all(hub.api(), "target/debug/hubtender".as_ref())?;
//! let service = Service::start("target/debug/hubtender", &hub, &["--cluster-resource-sets", "all"])?;
//! let secrets = hub.api().objects("v1", "Secret").within("hubtender-system");
//! secrets.wait("hubtender-webhook-tls", "holds a CA", |secret| secret["data"]["ca.crt"].is_string());
//! assert!(service.terminate().success());
//! # Ok(()) }
//! ```
//!
//! | Variable | Default | Meaning |
//! |---|---|---|
//! | `KUBEBUILDER_ASSETS` | | a folder searched for the Kubernetes binaries before `PATH` |
//! | `TESTBED_KUBERNETES_VERSION` | `1.34.3` | the version to run |
//! | `TESTBED_HELM` | Helm 4.2.0 | the path of another Helm |
//! | `TESTBED_CAPI` | `capi-latest` | Cluster API's CRDs: `capi-latest` (v1beta2) or `capi-v1.7` (v1beta1) |
//! | `TESTBED_CRDS` | `testbed/crds` | a folder of upstream's CRDs to use instead of the stand-ins |
//! | `TESTBED_PAYLOADS` | | a folder of real manifests to deliver as well |
//! | `TESTBED_CHARTS` | | a folder of real charts, as `<name>-<version>.tgz`, to compare with Helm |
//! | `TESTBED_CHROMIUM` | from `PATH` | the path of Chromium or Chrome; `chromedriver` must be in `PATH` |
//! | `TESTBED_TIMEOUT` | `90` | seconds before a wait fails |
//! | `TESTBED_KEEP` | | when set, the scratch folder with every log is kept |

pub mod addons;
mod api;
mod audit;
pub mod binaries;
mod browser;
pub mod capi;
mod charts;
pub mod cli;
mod control_plane;
pub mod crds;
mod etcd;
mod fault_proxy;
mod file_server;
mod forward_proxy;
mod git_server;
pub mod hostile;
pub mod http;
mod node;
mod objects;
mod peer;
pub mod pins;
mod pki;
mod pod;
mod pool;
mod port;
mod process;
mod proxy;
mod registry;
mod service;
mod simulator;
mod snapshot;
mod ui;
mod wait;

pub use api::{Api, ApiError, parse_yaml};
pub use audit::{Audit, Request};
pub use browser::Browser;
pub use charts::chart;
pub use control_plane::{ControlPlane, User};
pub use fault_proxy::{Fault, FaultProxy};
pub use file_server::{Answer, FileServer, Received};
pub use forward_proxy::ForwardProxy;
pub use git_server::GitServer;
pub use node::Node;
pub use objects::Objects;
pub use peer::Peer;
pub use pki::provider as tls_provider;
pub use pod::Pod;
pub use pool::PooledPlane;
pub use port::Port;
pub use process::{Usage, scratch_dir};
pub use proxy::{Mode, Proxy};
pub use registry::{CosignKey, Registry, SignatureFormat};
pub use service::Service;
pub use simulator::{Simulator, journal};
pub use ui::{Changes, Ui};
pub use wait::{eventually, in_parallel, retry, timeout};
