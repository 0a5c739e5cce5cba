//! The CRDs of a test hub: upstream's kinds, and the service's own.
//!
//! Each folder of `testbed/crds` is one group of small stand-ins, and every hub gets them all. To add a kind, add a
//! file. With `TESTBED_CRDS` set, the folder of the same name there is read instead.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::capi::Capi;
use crate::wait::poll;
use crate::{Api, parse_yaml};

const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crds");

/// Installs every group, with the Cluster API flavour that the environment picks, and what `hubtender crds` prints.
pub fn install_all(api: &Api, hubtender: &Path) -> Result<()> {
    let mut all = own(hubtender)?;
    all.extend(group(Capi::from_env().folder())?);
    for entry in fs::read_dir(STAND_INS)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with("capi-") {
            all.extend(group(&name)?);
        }
    }
    install(api, &all)
}

/// What `hubtender crds` prints.
pub fn own(hubtender: &Path) -> Result<Vec<Value>> {
    let output = Command::new(hubtender).arg("crds").output().with_context(|| format!("running {hubtender:?}"))?;
    ensure!(output.status.success(), "`hubtender crds` failed: {}", String::from_utf8_lossy(&output.stderr));
    parse_yaml(&String::from_utf8(output.stdout)?)
}

/// The CRDs of one group, such as `capi-latest`.
pub fn group(name: &str) -> Result<Vec<Value>> {
    let dir = folder_from_env("TESTBED_CRDS").unwrap_or_else(|| STAND_INS.into()).join(name);
    let mut crds = Vec::new();
    for (file, text) in yaml_files(&dir)? {
        crds.extend(parse_yaml(&text).with_context(|| format!("parsing {file}"))?);
    }
    Ok(crds)
}

/// Applies CRDs and waits until each is served.
pub fn install(api: &Api, crds: &[Value]) -> Result<()> {
    for crd in crds {
        api.apply(crd).with_context(|| format!("applying CRD {}", crd["metadata"]["name"]))?;
    }
    for spec in crds.iter().map(|crd| &crd["spec"]) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut versions = spec["versions"].as_array().into_iter().flatten();
        let stored = versions.find(|version| version["storage"] == true).context("a CRD has no stored version")?;
        let kind = text(&spec["names"]["kind"]);
        let objects = api.objects(&format!("{}/{}", text(&spec["group"]), text(&stored["name"])), &kind);
        poll(|| objects.list()).map_err(|error| anyhow!("{kind} is not served: {error}"))?;
    }
    Ok(())
}

/// Deletes CRDs and waits until they are gone.
pub fn remove(api: &Api, crds: &[Value]) -> Result<()> {
    let installed = api.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    for name in crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()) {
        installed.delete(name)?;
        installed.wait_gone(name);
    }
    Ok(())
}

/// The name and text of each manifest in `testbed/payloads`, and in `TESTBED_PAYLOADS` if that is set.
pub fn payloads() -> Result<Vec<(String, String)>> {
    let mut payloads = yaml_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("payloads"))?;
    if let Some(dir) = folder_from_env("TESTBED_PAYLOADS") {
        payloads.extend(yaml_files(&dir)?);
    }
    Ok(payloads)
}

/// A relative path counts from the workspace's root, since Cargo runs each package's tests in that package's folder.
fn folder_from_env(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).filter(|folder| !folder.is_empty())?;
    Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder))
}

fn yaml_files(dir: &Path) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("reading {}", dir.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".yaml") {
            files.push((name, fs::read_to_string(entry.path())?));
        }
    }
    ensure!(!files.is_empty(), "{} holds no .yaml file", dir.display());
    files.sort();
    Ok(files)
}
