//! Member clusters, and one connection to each.

pub mod kubeconfig;
mod link;
mod pool;

pub use link::{Link, LinkState, read_identity};
pub use pool::{KubeconfigRef, Pool};
