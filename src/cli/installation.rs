//! The flags that say which installation is meant and what it serves. `run`, `doctor` and `uninstall` share them.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::{flags::dns_label, hub::Hub};
use crate::{
    controllers::Controller,
    registration::{DEFAULT_NAME, Installation},
    rules::{
        hash::sha256_hex,
        names::check_label_value,
        resource_set::{SetScope, Takeover},
        watch_scope::WatchScope,
    },
};

const DEFAULT_NAMESPACE: &str = "hubtender-system";
/// The controllers whose work can be split between installations.
const SPLIT: [Controller; 3] = [Controller::ResourceSets, Controller::Deliveries, Controller::NestedReadiness];

#[derive(clap::Args, Default)]
pub struct InstallationArgs {
    /// Names the Lease, Secret, Service and webhook configurations [default: hubtender, with a suffix made from
    /// --watch-namespace and --watch-filter]
    #[arg(long, env = "HUBTENDER_NAME", value_parser = dns_label, value_name = "NAME")]
    name: Option<String>,
    /// Holds the Lease, the certificate Secret and the Service [default: the pod's, else hubtender-system]
    #[arg(long, env = "HUBTENDER_NAMESPACE", value_parser = dns_label, value_name = "NAME")]
    namespace: Option<String>,
    /// The controllers, each of which runs once its CRDs exist [default: all; with --watch-namespace or --watch-filter,
    /// only those that they split]
    #[arg(long, env = "HUBTENDER_CONTROLLERS", value_enum, value_delimiter = ',', value_name = "NAMES")]
    controllers: Vec<Controller>,
    /// Which ClusterResourceSets are taken over from Cluster API
    #[arg(long, env = "HUBTENDER_CLUSTER_RESOURCE_SETS", value_enum, default_value_t, value_name = "WHICH")]
    cluster_resource_sets: Takeover,
    /// Only the sets, Deliveries and nested clusters in this namespace
    #[arg(long, env = "HUBTENDER_WATCH_NAMESPACE", value_parser = dns_label, value_name = "NAME")]
    watch_namespace: Option<String>,
    /// Only the sets, Deliveries and nested clusters whose cluster.x-k8s.io/watch-filter label has this value
    #[arg(long, env = "HUBTENDER_WATCH_FILTER", value_parser = label_value, value_name = "VALUE")]
    watch_filter: Option<String>,
}

impl InstallationArgs {
    pub fn named(name: Option<String>, namespace: Option<String>) -> Self {
        Self { name, namespace, ..Self::default() }
    }

    pub fn installation(&self, hub: &Hub) -> Installation {
        let namespace = self.namespace.as_ref().or(hub.pod_namespace.as_ref());
        Installation { name: self.name(), namespace: namespace.map_or(DEFAULT_NAMESPACE, String::as_str).into() }
    }

    pub fn sets(&self) -> SetScope {
        let filter = self.watch_filter.clone().filter(|filter| !filter.is_empty());
        let watch = WatchScope { namespace: self.watch_namespace.clone(), filter };
        SetScope { watch, takeover: self.cluster_resource_sets }
    }

    pub fn controllers(&self) -> Vec<Controller> {
        let all: BTreeSet<_> = Controller::value_variants().iter().copied().collect();
        all.into_iter().filter(|controller| self.runs(*controller)).collect()
    }

    pub fn runs(&self, controller: Controller) -> bool {
        if self.controllers.is_empty() {
            return self.suffix().is_none() || SPLIT.contains(&controller);
        }
        self.controllers.contains(&controller)
    }

    fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("{DEFAULT_NAME}{}", self.suffix().unwrap_or_default()))
    }

    /// A hash of `--watch-namespace` and `--watch-filter`, for the default name. `None` if neither is set.
    fn suffix(&self) -> Option<String> {
        let WatchScope { namespace, filter } = self.sets().watch;
        let parts = [namespace.unwrap_or_default(), filter.unwrap_or_default()];
        parts.iter().any(|part| !part.is_empty()).then(|| format!("-{:.8}", sha256_hex(&parts)))
    }
}

fn label_value(text: &str) -> Result<String, String> {
    check_label_value(text).map(|()| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scoped(namespace: Option<&str>, filter: Option<&str>) -> InstallationArgs {
        let watch_namespace = namespace.map(Into::into);
        let watch_filter = filter.map(Into::into);
        InstallationArgs { watch_namespace, watch_filter, ..InstallationArgs::default() }
    }

    #[test]
    fn each_watch_scope_has_a_stable_name_of_its_own() {
        assert_eq!(scoped(None, Some("")).name(), "hubtender");
        assert_eq!(scoped(Some("a"), None).name(), "hubtender-6aa98e17");
        assert_ne!(scoped(Some("a"), None).name(), scoped(None, Some("a")).name());
        assert_eq!(InstallationArgs { name: Some("blue".into()), ..scoped(Some("a"), None) }.name(), "blue");
    }

    #[test]
    fn a_scoped_installation_runs_only_the_controllers_that_can_be_split() {
        assert!(scoped(None, None).runs(Controller::Cleanup));
        assert!(
            scoped(None, Some("a")).runs(Controller::Deliveries) && !scoped(None, Some("a")).runs(Controller::Cleanup)
        );
    }
}
