//! Runs the commands of docs/getting-started.md, and checks that they print what the page shows.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines below it are its output. An output
//! line of `...` matches any number of lines. A command must exit with 0, unless it ends in the comment `# exits 1`.
//! A `yaml` block is saved under the file name in its first line.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use testbed::cli::Ran;
use testbed::{ControlPlane, Pod, Port, User, binaries, retry, scratch_dir};

use crate::world::{HUBTENDER, MEMBERS};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const NAMESPACE: &str = "hubtender-system";
const RELEASE: &str = "hubtender";
/// These commands change nothing, and print state that the controllers write in the background, so they are retried.
const REPORTS: [&str; 3] = ["hubtender doctor", "hubtender status", "hubtender why"];

#[test]
fn each_command_prints_what_the_page_shows() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/getting-started.md")).unwrap();
    let hub = ControlPlane::start("getting-started").unwrap();
    let shell = Shell::new(&hub, &MEMBERS[0]);
    for block in code_blocks(&page, "yaml") {
        let name = block.lines().next().and_then(|line| line.strip_prefix("# ")).expect("a comment names the file");
        fs::write(shell.dir.join(name), block).unwrap();
    }

    let mut replica = None;
    for step in code_blocks(&page, "console").flat_map(steps) {
        if REPORTS.iter().any(|report| step.command.starts_with(report)) {
            retry("the command prints what the page shows", || shell.check(&step));
        } else {
            shell.check(&step).unwrap_or_else(|mismatch| panic!("{mismatch}"));
        }
        if step.command.starts_with("helm install") {
            replica = Some(Replica::start(&hub));
        }
    }
    assert!(replica.expect("the page installs the chart").pod.stop().unwrap().success());
}

/// A command on the page, and the output that the page shows for it.
struct Step<'a> {
    command: String,
    output: Vec<&'a str>,
}

/// The contents of the page's code blocks in one language.
fn code_blocks<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.filter_map(move |(tag, block)| {
        assert!(["console", "yaml"].contains(&tag), "this test would skip a block tagged {tag:?}");
        (tag == language).then_some(block)
    })
}

fn steps(block: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for line in block.lines() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push(Step { command: command.into(), output: Vec::new() }),
            (None, Some(step)) if step.command.ends_with('\\') => step.command += &format!("\n{line}"),
            (None, Some(step)) => step.output.push(line),
            (None, None) => panic!("output before any command: {line}"),
        }
    }
    steps
}

/// Whether `printed` is `shown`, where a shown `...` stands for any number of lines.
fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..])),
        [line, rest @ ..] => printed.first() == Some(line) && matches(rest, &printed[1..]),
    }
}

/// The reader's shell: a directory with what the page asks for, and none of the developer's settings.
struct Shell {
    dir: PathBuf,
    hub_kubeconfig: PathBuf,
    /// The member's real address and version, each with the example that the page shows in its place.
    examples: [(String, &'static str); 2],
}

impl Shell {
    fn new(hub: &ControlPlane, member: &ControlPlane) -> Self {
        let dir = scratch_dir("getting-started-shell").unwrap();
        fs::create_dir(dir.join("bin")).unwrap();
        for (name, target) in [
            ("bin/helm", binaries::helm().unwrap()),
            ("bin/kubectl", binaries::path("kubectl").unwrap()),
            ("bin/hubtender", HUBTENDER.into()),
            ("manifests", Path::new(ROOT).join("manifests")),
            ("edge-1.kubeconfig", member.kubeconfig_path(User::Admin)),
        ] {
            symlink(target, dir.join(name)).unwrap();
        }
        let version = member.api().request("GET", "/version", None).unwrap();
        let examples = [
            (member.address().to_string(), "edge-1.example.org:6443"),
            (version["gitVersion"].as_str().unwrap().to_owned(), "v1.34.3"),
        ];
        Self { dir, hub_kubeconfig: hub.kubeconfig_path(User::Admin), examples }
    }

    /// Runs the step's command, and compares its exit code and output with the page.
    fn check(&self, step: &Step) -> Result<(), String> {
        let path = format!("{}:{}", self.dir.join("bin").display(), std::env::var("PATH").unwrap());
        // Several of the page's commands would wait for ever if hubtender did not do its part.
        let mut shell = Command::new("timeout");
        shell.arg(testbed::timeout().as_secs().to_string());
        shell.args(["sh", "-c", &format!("exec 2>&1\n{}", step.command)]).current_dir(&self.dir).env_clear();
        shell.env("PATH", path).env("HOME", &self.dir).env("KUBECONFIG", &self.hub_kubeconfig);
        let ran = Ran::of(&mut shell, b"");

        let printed = self.examples.iter().fold(ran.stdout, |text, (real, example)| text.replace(real, example));
        let code = i32::from(step.command.ends_with("# exits 1"));
        if ran.code == Some(code) && matches(&step.output, &printed.lines().collect::<Vec<_>>()) {
            return Ok(());
        }
        let shown = step.output.join("\n");
        Err(format!(
            "$ {}\n--- the page, exit {code}\n{shown}\n--- printed, exit {:?}\n{printed}",
            step.command, ran.code
        ))
    }
}

/// One replica of the chart's Deployment, run as a local process because the hub has no nodes.
struct Replica {
    pod: Pod,
    _ports: [Port; 2],
}

impl Replica {
    /// Starts the replica, points the Service at it, and reports the Deployment as available once the replica is ready.
    fn start(hub: &ControlPlane) -> Self {
        let webhook = Port::reserve().unwrap();
        let http = Port::reserve().unwrap();
        let addresses = [
            ("0.0.0.0:9443".into(), webhook.address().to_string()),
            ("0.0.0.0:8080".into(), http.address().to_string()),
            ("--webhook-service-port=443".into(), format!("--webhook-service-port={}", webhook.address().port())),
        ];
        let to_loopback = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        hub.api().objects("v1", "Service").within(NAMESPACE).patch(RELEASE, &to_loopback).unwrap();

        let deployments = hub.api().objects("apps/v1", "Deployment").within(NAMESPACE);
        let deployment = deployments.get(RELEASE).unwrap();
        let mut pod =
            Pod::start(HUBTENDER, hub, NAMESPACE, &deployment["spec"]["template"]["spec"], &addresses).unwrap();
        pod.wait_probe(&format!("http://{}/readyz", http.address())).unwrap();

        let replicas = &deployment["spec"]["replicas"];
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": replicas,
            "updatedReplicas": replicas,
            "readyReplicas": replicas,
            "availableReplicas": replicas,
        });
        deployments.patch_status(RELEASE, &status).unwrap();
        Self { pod, _ports: [webhook, http] }
    }
}
