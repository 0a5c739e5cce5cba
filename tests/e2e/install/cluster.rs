//! Any cluster that a kubeconfig file reaches as its administrator: the testbed's, or kind's.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::{Api, binaries, scratch_dir};

use super::{helm, run, text};

pub struct Cluster {
    pub api: Api,
    pub path: PathBuf,
    cache: PathBuf,
    kubeconfig: Value,
}

impl Cluster {
    /// Makes an account for the tests, since their client takes only tokens.
    pub fn connect(path: PathBuf) -> Self {
        let cache = scratch_dir("kubectl").unwrap();
        let kubectl = |line: &str| run(kubectl(&path, &cache).args(line.split(' '))).unwrap();
        kubectl("create serviceaccount installer --namespace=kube-system");
        kubectl(
            "create clusterrolebinding installer --clusterrole=cluster-admin --serviceaccount=kube-system:installer",
        );
        let token = kubectl("create token installer --namespace=kube-system --duration=2h").trim().to_owned();
        let mut kubeconfig: Value = serde_json::from_str(&kubectl("config view --raw --minify --output=json")).unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": token});
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let ca = BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"])).unwrap();
        let api = Api::new(text(&cluster["server"]), &String::from_utf8(ca).unwrap(), &token).unwrap();
        Self { api, path, cache, kubeconfig }
    }

    /// A kubeconfig for those who reach the cluster at `server`.
    pub fn kubeconfig_at(&self, server: &str) -> Value {
        let mut kubeconfig = self.kubeconfig.clone();
        kubeconfig["clusters"][0]["cluster"]["server"] = server.into();
        kubeconfig
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        run(kubectl(&self.path, &self.cache).args(args)).unwrap_or_else(|failure| panic!("{failure}"))
    }

    #[track_caller]
    pub fn helm(&self, namespace: &str, args: &[&str]) -> String {
        run(helm().env("KUBECONFIG", &self.path).args(["--namespace", namespace]).args(args))
            .unwrap_or_else(|failure| panic!("{failure}"))
    }
}

fn kubectl(kubeconfig: &Path, cache: &Path) -> Command {
    let mut command = Command::new(binaries::path("kubectl").unwrap());
    command.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", cache).env_remove("KUBECTL_EXTERNAL_DIFF");
    command
}
