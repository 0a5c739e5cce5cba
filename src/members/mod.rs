//! Member clusters, and one connection to each.

pub mod kubeconfig;
mod link;
mod member;
mod pool;

pub use link::{Link, LinkState, Unreachable, read_identity};
pub use member::Member;
pub use pool::{KubeconfigRef, Pool};
