//! ClusterResourceSets, from a set on the hub to objects in its clusters.

mod aborted_applies;
mod bindings;
mod conditions;
mod connections;
mod deletion;
mod delivery;
mod handover;
mod pausing;
mod payloads;
mod secrecy;
mod strategies;
