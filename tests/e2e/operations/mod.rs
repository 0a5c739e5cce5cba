//! Running in production: certificates, several replicas, and uninstalling.

mod certificates;
mod installed;
mod replicas;
mod uninstall;
