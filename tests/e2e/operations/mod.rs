//! Running in production: certificates, several replicas, and uninstalling.

mod certificates;
pub mod installed;
mod replicas;
mod uninstall;
