//! Access to member clusters: kubeconfigs, one connection to each cluster, and the controllers' sessions on it.

mod connection;
pub mod kubeconfig;
mod login;
mod member;
pub mod plugin;
mod pool;
mod probe;
mod reference;
mod session;
mod source_watch;
mod tokens;

pub use connection::ConnectionState;
pub use login::{Connector, own_client};
pub use member::Member;
pub use pool::Pool;
pub use probe::{Connected, Unreachable, probe, read_identity};
pub use reference::{KubeconfigRef, SecretKey};
pub use session::{Permit, Session, Users};
pub use source_watch::source_watch;
