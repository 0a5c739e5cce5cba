//! ClusterResourceSets, from a set on the hub to objects in its clusters.

mod bindings;
mod conditions;
mod connections;
mod deletion;
mod delivery;
mod handover;
mod interruptions;
mod pausing;
mod payloads;
mod secrecy;
mod strategies;
