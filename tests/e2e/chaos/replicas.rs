//! Two replicas of the service, and checks of their logs and metrics.

use std::sync::Arc;

use testbed::{Service, eventually, in_parallel};

use super::environment::Environment;
use super::secrecy::assert_no_secret;
use crate::world::HUBTENDER;

pub struct Replicas {
    pair: [Arc<Service>; 2],
}

impl Replicas {
    pub fn start(env: &Environment, lease: &str) -> Self {
        let kubeconfig = format!("--kubeconfig={}", env.kubeconfig_path().display());
        let args = [&kubeconfig, "--lease-duration", lease, "--log-level=debug"];
        let binary = std::env::var("FAULTS_BINARY").unwrap_or_else(|_| HUBTENDER.into());
        let pair = [(); 2].map(|()| env.installed.replica_of(&binary, &args));
        pair.iter().for_each(|replica| replica.wait_ready().unwrap());
        Self { pair }
    }

    /// Waits until one leads, and returns it and the other.
    pub fn roles(&self) -> (&Service, &Service) {
        let leads = || self.pair.iter().position(|replica| replica.metric("hubtender_leader") == Some(1.0));
        let leader = eventually("a replica leads", leads, Option::is_some).unwrap();
        self.pair[leader].show_log_on_failure("");
        (&self.pair[leader], &self.pair[1 - leader])
    }

    /// How often either has taken the lead.
    pub fn terms(&self) -> usize {
        self.pair.iter().map(|replica| replica.log().matches(" leading identity=").count()).sum()
    }

    /// Both still run, no reconcile has panicked, and no log or metric shows a Secret.
    pub fn check(&self) {
        for replica in &self.pair {
            let log = replica.log();
            assert_no_secret("a log", &log);
            assert_eq!(log.lines().find(|line| line.contains("panicked")), None);
            check_metrics(replica);
        }
    }

    /// Ends both, and starts them again after `work`.
    pub fn stop_for(&self, work: impl FnOnce()) {
        self.check();
        in_parallel(&self.pair, |replica| assert!(replica.terminate().success()));
        work();
        in_parallel(&self.pair, |replica| replica.restart().unwrap());
    }

    pub fn stop(self) {
        self.check();
        self.pair.iter().for_each(|replica| assert!(replica.terminate().success()));
    }
}

/// For a process that is about to end, since its metrics end with it.
pub fn check_metrics(replica: &Service) {
    assert_no_secret("a metric", replica.get("/metrics").expect("the replica still runs").body());
}
