//! `hubtender status`

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc;

use serde_json::{Value, json};
use testbed::cli::{Ran, command};
use testbed::{Port, User, eventually};

use super::status_helpers::{deliver, refused, wait_shown};
use crate::world::{HUBTENDER, MEMBERS, Scene, assert_mentions};

#[test]
fn members_are_shown_against_their_sets_and_deliveries_worst_first() {
    let scene = Scene::shared();
    scene.cluster("a-good", 0);
    scene.cluster("b-refusing", 1);
    scene.bare_cluster("c-dead");
    scene.put_marker("base", "1");
    scene.apply_once("base", &["base"]);
    scene.put_source("app", &refused(&scene));
    deliver(&scene, "app", &json!({"memberSelector": {"matchLabels": {"name": "b-refusing"}}}));

    let settled =
        ["3 members in NS: 1 failed, 1 unreachable, 1 ready", "2/3", "next: hubtender why delivery/app -n NS"];
    let text = wait_shown(&scene, &["status"], &settled).exits(0).stdout;
    let rows = text.lines().skip(2).take(4).map(|row| row.split_whitespace().filter(|word| !word.starts_with("v1.")));
    let rows: Vec<_> = rows.map(|row| row.take(5).collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "MEMBER STATE VERSION base app",
        "b-refusing Failed ok FAILED delivery/app:",
        "c-dead Unreachable - ? -",
        "a-good Ready ok -",
    ];
    assert_eq!(rows, expected, "{text}");
    assert!(!text.contains('\x1b'), "colour went into a pipe: {text}");

    let one = scene.cli(&["status", "-l", "name in (a-good)", "-o", "json"]).exits(0).json();
    assert_eq!(one["members"].as_array().unwrap().len(), 1);
    assert_eq!(one["members"][0]["sets"], json!({"base": {"state": "Ready"}}));
    let yaml = scene.cli(&["status", "-l", "name=a-good", "-o", "yaml"]).exits(0).stdout;
    assert_eq!(testbed::parse_yaml(&yaml).unwrap()[0]["members"], one["members"]);
    assert_mentions(&scene.cli(&["status", "-n", "kube-public"]).stdout, &["0 members in kube-public"]);
    wait_shown(&scene, &["status", "-A", "-o", "wide"], &["NS/a-good", "crs/NS/base"]);
}

#[test]
fn a_watch_shows_each_change() {
    let scene = Scene::shared();
    scene.bare_cluster("edge");
    let mut watch = scene.command(&["status", "--watch", "-o", "json"]).stdout(Stdio::piped()).spawn().unwrap();
    let (stdout, (sender, frames)) = (watch.stdout.take().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let values = serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter::<Value>();
        values.map_while(Result::ok).try_for_each(|frame| sender.send(frame["members"][0]["state"].clone()))
    });
    let shows = |state: &str| std::iter::from_fn(|| frames.recv_timeout(testbed::timeout()).ok()).any(|it| it == state);
    let was_down = shows("Unreachable");
    scene.put_kubeconfig("edge", &MEMBERS[0].kubeconfig(User::Hubtender));
    let came_up = was_down && shows("Ready");
    watch.kill().unwrap();
    watch.wait().unwrap();
    assert_eq!((was_down, came_up), (true, true));
}

#[test]
fn a_watch_ends_when_its_reader_does() {
    let scene = Scene::shared();
    let mut watch = scene.command(&["status", "-w"]).stdout(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(watch.stdout.take().unwrap()).lines().next();
    assert_mentions(&first.unwrap().unwrap(), &["0 members"]);
    let mut added = 0;
    let change = || {
        added += 1;
        scene.bare_cluster(&format!("edge-{added}"));
        watch.try_wait().unwrap()
    };
    assert_eq!(eventually("the watch ends", change, Option::is_some).unwrap().code(), Some(141));
}

#[test]
fn a_hub_that_cannot_be_read_is_not_an_empty_fleet() {
    let scene = Scene::shared();
    let kubeconfig = scene.world.hub.kubeconfig_path(User::Unprivileged);
    let forbidden = Ran::of(&mut command(HUBTENDER, Some(&kubeconfig), &["status"]), b"").exits(3);
    assert_mentions(&forbidden.stderr, &["members.hubtender.dev", "may not list"]);

    let closed = Port::reserve().unwrap();
    let path = testbed::scratch_dir("cli").unwrap().join("kubeconfig");
    std::fs::write(&path, scene.world.hub.kubeconfig_for(closed.address(), "token").to_string()).unwrap();
    for args in [&["status"][..], &["why", "member/a"], &["doctor"]] {
        let dead = scene.cli(&[args, &["--kubeconfig", path.to_str().unwrap()]].concat()).exits(3);
        assert_mentions(&dead.stderr, &["the hub", "cannot connect"]);
    }
    assert_mentions(&scene.cli(&["status", "-l", "a in (b"]).exits(2).stderr, &["must end with ')'"]);
}

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let scene = Scene::shared();
    let folder = testbed::scratch_dir("plugins").unwrap();
    std::os::unix::fs::symlink(HUBTENDER, folder.join("kubectl-hubtender")).unwrap();
    scene.bare_cluster("edge");
    wait_shown(&scene, &["status"], &["1 unreachable"]);
    let kubectl = testbed::binaries::path("kubectl").unwrap();
    let kubeconfig = scene.world.hub.kubeconfig_path(User::Admin);
    let run =
        |args: &[&str]| Ran::of(command(&kubectl, Some(&kubeconfig), args).env("PATH", &folder), b"").exits(0).stdout;
    assert_mentions(&run(&["hubtender", "status", "-n", &scene.ns]), &["next: kubectl hubtender why "]);
    assert_mentions(&run(&["hubtender", "why", "--help"]), &["Usage: kubectl hubtender why", "Examples:"]);
}
