//! Access to member clusters: kubeconfigs, one connection to each cluster, and the controllers' sessions on it.

mod connection;
pub mod kubeconfig;
mod member;
mod pool;
mod probe;
mod session;
mod source_watch;

pub use connection::ConnectionState;
pub use kubeconfig::KubeconfigRef;
pub use member::Member;
pub use pool::Pool;
pub use probe::{Connected, Unreachable, connect_once, probe, read_identity};
pub use session::{Permit, Session, Users};
pub use source_watch::source_watch;
