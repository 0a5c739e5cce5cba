//! Chaos testing: random changes to a fleet under injected faults, checked against a model. `faults` has the test.

mod checker;
mod disruptions;
mod environment;
mod faults;
mod footprint;
mod model;
mod replicas;
mod secrecy;
mod users;
