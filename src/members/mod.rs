//! Member clusters, and one connection to each.

pub mod kubeconfig;
mod link;
mod member;
mod pool;

pub use link::{Link, LinkState, Reached, Unreachable, reach_once, read_identity, visit};
pub use member::Member;
pub use pool::{KubeconfigRef, Pool};
