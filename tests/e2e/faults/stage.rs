//! A hub and two members, each behind a saboteur, with what stays the same throughout the run.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use testbed::capi::kubeconfig_secret;
use testbed::{ControlPlane, PooledPlane, Saboteur, User, addons, in_parallel};

use super::model::{APPS, FLEET, HUB, MANAGED_CLUSTERS, MEMBERS, PARENTS, SITES};
use super::secrecy::IN_TOKENS;
use crate::operations::installed::Installed;
use crate::world::{empty_cluster, full_hub};

/// The hub's namespace for payloads that are always refused. Apart, their retries cannot hide a lost wake-up.
pub const REFUSED: &str = "refused";
/// A token file is read once a minute, so the token that it held must outlast that, as a kubelet's does.
const HUB_TOKEN_OVERLAP: Duration = Duration::from_secs(90);

pub struct Stage {
    pub installed: Installed,
    members: Vec<PooledPlane>,
    /// By site.
    pub saboteurs: Vec<Saboteur>,
    /// By site: the number of its present token.
    tokens: [AtomicU32; SITES.len()],
    /// The hub's earlier tokens that are still accepted, and when each was replaced.
    replaced: Mutex<VecDeque<(Instant, String)>>,
    dir: PathBuf,
    journal: File,
}

impl Stage {
    pub fn start(rng: &mut Rng) -> Self {
        let installed = Installed::on(full_hub());
        let members = in_parallel(MEMBERS, |_| empty_cluster());
        let tokens = members.iter().map(|member| (member, member.token(User::Hubtender)));
        let tokens = [(&installed.hub, installed.hub.confined_token())].into_iter().chain(tokens);
        let saboteurs = tokens.map(|(plane, token)| Saboteur::start(plane, &token, rng.u64(..)).unwrap()).collect();
        let dir = testbed::scratch_dir("faults").unwrap();
        let journal = File::options().create(true).append(true).open(dir.join("journal.log")).unwrap();
        let (tokens, replaced) = Default::default();
        let stage = Self { installed, members, saboteurs, tokens, replaced, dir, journal };
        stage.furnish();
        stage
    }

    pub fn plane(&self, site: usize) -> &ControlPlane {
        if site == HUB { &self.installed.hub } else { &self.members[site - 1] }
    }

    /// Records what the run does, to be read beside the logs.
    pub fn note(&self, what: impl std::fmt::Display) {
        (&self.journal).write_all(format!("{} {what}\n", jiff::Timestamp::now()).as_bytes()).unwrap();
    }

    /// The file through which replicas reach the hub.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    pub fn token(&self, site: usize) -> String {
        format!("{IN_TOKENS}-{site}-{}", self.tokens[site].load(Ordering::Relaxed))
    }

    /// Has a member accept a new token, and returns the kubeconfig Secrets that hand it to the service.
    pub fn issue_member_token(&self, site: usize) -> [Value; 2] {
        let kubeconfig = self.plane(site).kubeconfig_for(self.saboteurs[site].address(), &self.issue(site));
        [FLEET, REFUSED].map(|namespace| kubeconfig_secret(namespace, SITES[site], &kubeconfig))
    }

    /// Replaces the replicas' token file, and revokes the tokens whose overlap is over.
    pub fn rotate_hub_token(&self) {
        let (old, next) = (self.token(HUB), self.dir.join("token.next"));
        fs::write(&next, self.issue(HUB)).unwrap();
        fs::rename(next, self.dir.join("token")).unwrap();
        let mut replaced = self.replaced.lock().unwrap();
        replaced.push_back((Instant::now(), old));
        while let Some((_, token)) = replaced.pop_front_if(|(at, _)| at.elapsed() > HUB_TOKEN_OVERLAP) {
            self.saboteurs[HUB].revoke(&token);
        }
    }

    fn issue(&self, site: usize) -> String {
        self.tokens[site].fetch_add(1, Ordering::Relaxed);
        self.saboteurs[site].grant(&self.token(site));
        self.token(site)
    }

    fn furnish(&self) {
        let (hub, capi) = (self.plane(HUB).api(), self.installed.capi);
        for namespace in [FLEET, REFUSED].into_iter().chain(MANAGED_CLUSTERS) {
            hub.create_namespace(namespace).unwrap();
        }
        for (site, namespace) in (0..SITES.len()).flat_map(|site| [(site, APPS), (site, PARENTS)]) {
            self.plane(site).api().create_namespace(namespace).unwrap();
        }
        for site in MEMBERS {
            self.issue_member_token(site).iter().for_each(|secret| drop(hub.apply(secret).unwrap()));
            capi.create_cluster(hub, FLEET, SITES[site], &json!({"fleet": "all"})).unwrap();
        }
        capi.create_cluster(hub, REFUSED, SITES[MEMBERS[0]], &json!({"fleet": "all"})).unwrap();
        for name in MANAGED_CLUSTERS {
            addons::create_cluster(hub, name, &json!({"bystander": "true"})).unwrap();
        }
        self.rotate_hub_token();
        let mut kubeconfig = self.plane(HUB).kubeconfig_for(self.saboteurs[HUB].address(), "");
        kubeconfig["users"][0]["user"] = json!({"tokenFile": self.dir.join("token")});
        fs::write(self.kubeconfig_path(), kubeconfig.to_string()).unwrap();
    }
}
