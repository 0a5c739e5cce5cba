//! Finds etcd, kube-apiserver, kube-controller-manager, kubectl, Helm and other programs, installing them if need be.
//!
//! In order: `KUBEBUILDER_ASSETS`, `PATH`, conda-forge, the projects' own releases. What is installed is kept in
//! `hubtender-testbed` under the user's cache folder.

mod debian;
mod programs;
mod registry;
mod releases;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use programs::Program;
pub use registry::registry;

const DEFAULT_VERSION: &str = "1.34.3";
const KUBERNETES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kubectl"];
/// Pinned, since the plain manifests must come out the same everywhere.
const HELM_VERSION: &str = "4.2.0";

/// A named way to fill `<prefix>/bin`.
type Installer<'a> = (&'a str, &'a dyn Fn(&Path) -> Result<()>);

/// The path of etcd or a Kubernetes program. The error says what was tried.
pub fn path(program: &str) -> Result<PathBuf> {
    static INSTALLED: LazyLock<Result<PathBuf>> = LazyLock::new(install_kubernetes);
    if let Some(found) = on_this_machine(program).filter(|found| program == "etcd" || has_pinned_version(found)) {
        return Ok(found);
    }
    let bin = INSTALLED.as_ref().map_err(|error| {
        anyhow!("no suitable {program} is in KUBEBUILDER_ASSETS or PATH, and installing it failed:\n{error:#}")
    })?;
    Ok(bin.join(program))
}

/// The path of Helm: `TESTBED_HELM`, or the pinned version, which is installed if need be.
pub fn helm() -> Result<PathBuf> {
    static HELM: LazyLock<Result<PathBuf>> = LazyLock::new(|| {
        if let Some(chosen) = env::var_os("TESTBED_HELM").filter(|chosen| !chosen.is_empty()) {
            return Ok(chosen.into());
        }
        let is_pinned = |helm: &PathBuf| prints_version(helm, &["version", "--short"], HELM_VERSION);
        if let Some(found) = on_this_machine("helm").filter(is_pinned) {
            return Ok(found);
        }
        let folder = format!("helm-{HELM_VERSION}");
        let packages = [format!("kubernetes-helm={HELM_VERSION}")];
        let download = |prefix: &Path| releases::Releases::official().install_helm(HELM_VERSION, prefix);
        Ok(install(&folder, &["helm"], &packages, &download)?.join("helm"))
    });
    HELM.as_ref().cloned().map_err(|error| anyhow!("installing Helm {HELM_VERSION} failed:\n{error:#}"))
}

/// The path of the pinned kustomize, which is installed if need be.
pub fn kustomize() -> Result<PathBuf> {
    static KUSTOMIZE: LazyLock<Result<PathBuf>> = LazyLock::new(|| Program::Kustomize.path());
    KUSTOMIZE.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}

/// The variables that give hubtender the pinned Helm and kustomize.
pub fn tool_variables() -> Result<[(&'static str, PathBuf); 2]> {
    Ok([("HUBTENDER_HELM_BINARY", helm()?), ("HUBTENDER_KUSTOMIZE_BINARY", kustomize()?)])
}

fn pinned_version() -> Option<String> {
    let version = env::var("TESTBED_KUBERNETES_VERSION").ok().filter(|version| !version.is_empty())?;
    Some(version.trim_start_matches('v').to_owned())
}

/// Any version will do unless one was asked for.
fn has_pinned_version(program: &Path) -> bool {
    let Some(version) = pinned_version() else { return true };
    let args: &[&str] = if program.ends_with("kubectl") { &["version", "--client"] } else { &["--version"] };
    prints_version(program, args, &version)
}

fn prints_version(program: &Path, args: &[&str], version: &str) -> bool {
    let printed = run(Command::new(program).args(args)).unwrap_or_default();
    printed.split([' ', '\n', '-', '+']).any(|word| word.strip_prefix('v') == Some(version))
}

pub(crate) fn on_this_machine(program: &str) -> Option<PathBuf> {
    let folders = ["KUBEBUILDER_ASSETS", "PATH"].into_iter().filter_map(env::var_os);
    let folders = folders.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn install_kubernetes() -> Result<PathBuf> {
    let version = pinned_version().unwrap_or_else(|| DEFAULT_VERSION.to_owned());
    let packages = [format!("kubernetes-server={version}"), format!("kubernetes-client={version}"), "etcd".to_owned()];
    let download = |prefix: &Path| releases::Releases::official().install(&version, prefix);
    install(&version, &[&KUBERNETES[..], &["etcd"]].concat(), &packages, &download)
}

fn install(
    folder: &str,
    programs: &[&str],
    packages: &[String],
    download: &dyn Fn(&Path) -> Result<()>,
) -> Result<PathBuf> {
    install_once(
        &cache()?,
        folder,
        programs,
        &[
            ("micromamba", &|prefix| from_conda_forge("micromamba", packages, prefix)),
            ("mamba", &|prefix| from_conda_forge("mamba", packages, prefix)),
            ("conda", &|prefix| from_conda_forge("conda", packages, prefix)),
            ("the official releases", download),
        ],
    )
}

fn cache() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?;
    Ok(cache.join("hubtender-testbed"))
}

/// Holds a file lock throughout, and marks only a finished folder, so neither a race nor a crash leaves half of one.
fn install_once(cache: &Path, folder: &str, programs: &[&str], installers: &[Installer]) -> Result<PathBuf> {
    fs::create_dir_all(cache).with_context(|| format!("creating {}", cache.display()))?;
    let lock = File::create(cache.join(format!("{folder}.lock")))?;
    lock.lock()?;
    let prefix = cache.join(folder);
    let bin = prefix.join("bin");
    let finished = prefix.join("finished");
    if finished.exists() {
        return Ok(bin);
    }
    let mut failures = Vec::new();
    for (name, installer) in installers {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let missing = || programs.iter().find(|program| !bin.join(program).is_file());
        match installer(&prefix).map(|()| missing()) {
            Ok(None) => return Ok(fs::write(finished, name).map(|()| bin)?),
            Ok(Some(program)) => failures.push(format!("- {name}: did not provide {program}")),
            Err(error) => failures.push(format!("- {name}: {error:#}")),
        }
    }
    bail!("{}", failures.join("\n"))
}

fn from_conda_forge(tool: &str, packages: &[String], prefix: &Path) -> Result<()> {
    let mut command = Command::new(on_this_machine(tool).context("not in PATH")?);
    eprintln!("testbed: installing {} from conda-forge into {}", packages.join(" "), prefix.display());
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(packages);
    run(&mut command).map(drop)
}

pub(crate) fn run(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("running {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::{in_parallel, scratch_dir};

    fn provide_all(prefix: &Path) -> Result<()> {
        fs::create_dir_all(prefix.join("bin"))?;
        KUBERNETES.iter().chain(&["etcd"]).try_for_each(|name| Ok(fs::write(prefix.join("bin").join(name), "")?))
    }

    #[test]
    fn racing_installs_run_once_and_fall_back_past_a_failure() {
        let cache = scratch_dir("cache").unwrap();
        let runs = AtomicUsize::new(0);
        let counted = |prefix: &Path| {
            runs.fetch_add(1, Ordering::Relaxed);
            provide_all(prefix)
        };
        let install = |_| {
            install_once(&cache, "1.2.3", &KUBERNETES, &[("broken", &|_| bail!("no")), ("good", &counted)]).unwrap()
        };
        assert!(in_parallel(0..8, install).iter().all(|bin| bin.join("kubectl").is_file()));
        assert_eq!(runs.into_inner(), 1);
    }

    #[test]
    fn a_failed_install_says_what_each_way_lacked() {
        let installers: [Installer; 2] = [("first", &|_| bail!("not in PATH")), ("second", &|_| Ok(()))];
        let error = install_once(&scratch_dir("cache").unwrap(), "1.2.3", &KUBERNETES, &installers).unwrap_err();
        assert_eq!(error.to_string(), "- first: not in PATH\n- second: did not provide kube-apiserver");
    }
}
