//! Finds a Helm release of a chart's name in a member, and takes it from Helm.
//!
//! After a plain takeover, `helm uninstall` would still delete the objects. Helm finds its releases by a label, so
//! changing that label makes `uninstall` and `upgrade` fail harmlessly, and changing it back undoes the adoption.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::json;

use crate::{
    api::{Key, Metadata, secret::Secret},
    rules::{delivery::gzip::unpack, helm::options::ReleaseName, selector::Selector},
    runtime::{ApiError, Client, WatchSpec, blocking::BLOCKING},
};

const OWNER: &str = "owner";
const HELM: &str = "helm";
const ADOPTED: &str = "hubtender";
const RELEASE_LIMIT: usize = 32 << 20;

/// The Secrets in which Helm keeps the versions of one release.
pub struct HelmRelease(Vec<Metadata>);

impl HelmRelease {
    pub async fn find(member: &Client, release: &ReleaseName) -> Result<Self, ApiError> {
        let secrets = WatchSpec::all(Secret::kind()).in_namespace(&release.namespace).metadata_only();
        let listed = member.list(&WatchSpec { labels: Selector::with_label("name", &release.name), ..secrets }).await?;
        let prefix = format!("sh.helm.release.v1.{}.v", release.name);
        let is_version = |it: &Metadata| it.name.starts_with(&prefix) && it.label(OWNER) == Some(HELM);
        let mut versions: Vec<_> = listed.into_iter().map(|secret| secret.metadata).filter(is_version).collect();
        versions.sort_by_key(|it| it.label("version").and_then(|it| it.parse::<u64>().ok()));
        // `helm uninstall --keep-history` leaves the Secrets, and no objects.
        if versions.last().is_some_and(|newest| newest.label("status") == Some("uninstalled")) {
            versions.clear();
        }
        Ok(Self(versions))
    }

    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    /// What Helm last applied, as YAML. `None` if that cannot be decoded.
    pub async fn manifest(&self, member: &Client) -> Result<Option<String>, ApiError> {
        let deployed = self.0.iter().rfind(|version| version.label("status") == Some("deployed"));
        let Some(key) = deployed.or(self.0.last()).map(|it| Key::new(&it.namespace, &it.name)) else { return Ok(None) };
        let Some(secret) = member.get::<Secret>(&Secret::kind(), &key).await? else { return Ok(None) };
        Ok(BLOCKING.run(move || manifest_in(&secret)).await)
    }

    /// The oldest goes first, so that an interruption never leaves Helm with an old version as its newest.
    pub async fn take(&self, member: &Client) -> Result<(), ApiError> {
        for version in &self.0 {
            member.patch(&Secret::kind(), version, json!({"metadata": {"labels": {OWNER: ADOPTED}}})).await?;
        }
        Ok(())
    }
}

/// The manifest in the Secret of one version of a release. It can block.
pub fn manifest_in(secret: &Secret) -> Option<String> {
    #[derive(Deserialize)]
    struct Stored {
        manifest: String,
    }
    let packed = BASE64_STANDARD.decode(secret.get("release").ok()??).ok()?;
    Some(serde_json::from_slice::<Stored>(&unpack(&packed, RELEASE_LIMIT).ok()?).ok()?.manifest)
}
