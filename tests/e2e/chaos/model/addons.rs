//! Add-ons that come, go and change their health, on a few ManagedClusters.

use fastrand::Rng;
use serde_json::{Value, json};
use testbed::addons::{PREFIX, status};

use super::{Expectation, Expected, HUB, Id, Write};

pub const MANAGED_CLUSTERS: [&str; 2] = ["managed-1", "managed-2"];
const NAMES: [&str; 3] = ["logs", "policy", "search"];
/// The status of `Available`, and the label's value for it.
const STATES: [(&str, &str); 3] = [("True", "available"), ("False", "unhealthy"), ("Unknown", "unreachable")];

/// The label that each cluster must have for each add-on.
#[derive(Default)]
pub struct Addons([[Option<&'static str>; NAMES.len()]; MANAGED_CLUSTERS.len()]);

impl Addons {
    pub fn change(&mut self, rng: &mut Rng) -> Vec<Write> {
        let cluster = rng.usize(..MANAGED_CLUSTERS.len());
        let name = rng.usize(..NAMES.len());
        let addon = json!({
            "apiVersion": "addon.open-cluster-management.io/v1alpha1", "kind": "ManagedClusterAddOn", "spec": {},
            "metadata": {"name": NAMES[name], "namespace": MANAGED_CLUSTERS[cluster]},
        });
        let state = STATES.get(rng.usize(..=STATES.len()));
        self.0[cluster][name] = state.map(|(_, label)| *label);
        let Some((available, _)) = state else { return vec![Write::Delete(HUB, addon)] };
        let mut reported = addon.clone();
        reported["status"] = status("Available", available);
        vec![Write::Apply(HUB, addon), Write::Status(reported)]
    }

    pub fn expect(&self) -> impl Iterator<Item = Expectation> {
        MANAGED_CLUSTERS.into_iter().zip(self.0).map(|(cluster, values)| {
            let mut labels: Value =
                NAMES.iter().zip(values).map(|(name, it)| (format!("{PREFIX}{name}"), it)).collect();
            labels["bystander"] = json!("true");
            Id::new(HUB, "managedclusters", "", cluster).expects(Expected::Has(json!({"metadata": {"labels": labels}})))
        })
    }
}
