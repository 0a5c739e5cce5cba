//! Child processes and scratch files that cannot outlive this process.
//!
//! Destructors do not run for statics or on SIGKILL. So a small shell waits on a pipe whose other end only we hold,
//! and cleans up when the kernel closes it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};

use crate::wait::poll;

/// Execs the program, so the process id is the program's own. A subshell kills it if the pipe closes before a line
/// is written.
const GUARDED_EXEC: &str = r#"exec 3<&0; (read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;
/// The pause lets the guarded processes die first, so that none writes a new file.
const CLEANUP: &str = r#"read -r _; sleep 1; rm -rf "$1""#;

/// A new empty folder that is removed when this process ends.
pub fn scratch_dir(name: &str) -> Result<PathBuf> {
    static ROOT: LazyLock<Result<(PathBuf, Option<Child>)>> = LazyLock::new(scratch_root);
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let (root, _) = ROOT.as_ref().map_err(|error| anyhow::anyhow!("making a scratch folder: {error:#}"))?;
    let dir = root.join(format!("{}-{name}", MADE.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&dir).with_context(|| format!("creating {}", dir.display()))?;
    Ok(dir)
}

fn scratch_root() -> Result<(PathBuf, Option<Child>)> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let root = tempfile::Builder::new().prefix("hubtender-testbed-").permissions(private).tempdir()?.keep();
    if std::env::var_os("TESTBED_KEEP").is_some() {
        eprintln!("testbed: keeping {}", root.display());
        return Ok((root, None));
    }
    let mut cleanup = Command::new("sh");
    cleanup.args(["-c", CLEANUP, "cleanup"]).arg(&root);
    // In a group of its own, Ctrl-C does not reach it.
    cleanup.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok((root, Some(cleanup.spawn()?)))
}

/// What a running process has consumed.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The most resident memory it has had, in MiB.
    pub peak_rss_mib: f64,
    /// User and system time, in seconds, with that of the children which it has waited for.
    pub cpu_seconds: f64,
}

impl Usage {
    /// That of the process with this id.
    pub fn of(id: u32) -> Result<Self> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let read = |file| fs::read_to_string(format!("/proc/{id}/{file}"));
        let status = read("status")?;
        let stat = read("stat")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        let peak_kib: f64 = peak.trim_end_matches("kB").trim().parse()?;
        let (_, after_name) = stat.rsplit_once(')').context("no name in stat")?;
        let ticks = after_name.split_whitespace().skip(11).take(4).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(Self { peak_rss_mib: peak_kib / 1024.0, cpu_seconds: ticks / TICKS_PER_SECOND })
    }
}

/// A child that is killed when dropped, or when this process ends.
#[derive(Debug)]
pub(crate) struct Process {
    name: String,
    child: Child,
    guard: Option<ChildStdin>,
    log: PathBuf,
}

impl Process {
    /// Runs the command's program, arguments and environment, appending its output to `log`.
    pub fn spawn(command: &Command, log: &Path) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let output = File::options().create(true).append(true).open(log)?;
        let mut shell = Command::new("sh");
        shell.args(["-c", GUARDED_EXEC, "guard"]).arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        shell.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        let mut child = shell.spawn().with_context(|| format!("starting {name}"))?;
        Ok(Self { name, guard: child.stdin.take(), child, log: log.to_owned() })
    }

    /// Waits for `probe` to pass, and gives up at once if the process exits.
    pub fn wait_until(&mut self, what: &str, mut probe: impl FnMut() -> Result<()>) -> Result<()> {
        let outcome = poll(|| match self.exit_status() {
            Some(status) => Ok(Some(status)),
            None => probe().map(|()| None),
        });
        let cause = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(status)) => format!("it ended with {status}"),
            Err(error) => format!("{error:#}"),
        };
        bail!("{} did not become {what}: {cause}\n{}", self.name, tail(&self.log, ""))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        self.disarm_guard();
        Some(status)
    }

    pub fn signal(&mut self, signal: &str) -> Result<()> {
        ensure!(self.exit_status().is_none(), "{} has already ended\n{}", self.name, tail(&self.log, ""));
        let script = format!("kill -s {signal} {}", self.child.id());
        ensure!(Command::new("sh").args(["-c", &script]).status()?.success(), "`{script}` failed");
        Ok(())
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.child.id())
    }

    pub fn memory_cap_mib(&self) -> Result<u64> {
        let limits = fs::read_to_string(format!("/proc/{}/limits", self.child.id()))?;
        let soft = limits.lines().find_map(|line| line.strip_prefix("Max data size")?.split_whitespace().next());
        Ok(soft.context("no data size")?.parse::<u64>()? >> 20)
    }

    /// Once the child is reaped its id may be given to another process, which the guard must not kill.
    fn disarm_guard(&mut self) {
        if let Some(mut guard) = self.guard.take() {
            let _ = guard.write_all(b"\n");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.disarm_guard();
        let _ = self.child.wait();
    }
}

/// The last lines of a log that contain `needle`.
pub(crate) fn tail(log: &Path, needle: &str) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().filter(|line| line.contains(needle)).collect();
    format!("--- end of {} ---\n{}", log.display(), lines[lines.len().saturating_sub(25)..].join("\n"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_child_is_killed_when_our_end_of_its_pipe_closes() {
        let log = scratch_dir("guard").unwrap().join("log");
        let mut process = Process::spawn(Command::new("sleep").arg("600"), &log).unwrap();
        // This is all that the guard sees of our death.
        process.guard = None;
        let status = crate::eventually("the child ends", || process.exit_status(), Option::is_some);
        assert_eq!(status.unwrap().signal(), Some(9));
    }

    #[test]
    fn a_child_that_ends_early_is_reported_with_its_output() {
        let log = scratch_dir("early").unwrap().join("log");
        let mut process = Process::spawn(Command::new("sh").args(["-c", "echo bad flag; exit 3"]), &log).unwrap();
        let error = process.wait_until("ready", || bail!("not yet")).unwrap_err().to_string();
        assert!(error.contains("exit status: 3") && error.contains("bad flag"), "{error}");
    }
}
