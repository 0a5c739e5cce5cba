//! What a Delivery's spec and annotations may be, and what they mean.

mod annotations;
mod dependencies;
pub mod gzip;
pub mod health;
mod policy;
pub mod rollout;

pub use annotations::Annotations;
pub use dependencies::check_dependencies;
pub use policy::Policy;
#[cfg(test)]
pub use policy::tests::policy;
