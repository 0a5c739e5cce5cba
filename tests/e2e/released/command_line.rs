//! The commands and their flags, as `-h` declares them, and the exit codes.

use std::process::Stdio;

use testbed::cli::{Ran, command};
use testbed::pins::{Facts, assert_kept};

use crate::world::{HUBTENDER, offline};

/// The short help of a command, on a screen so wide that no line wraps.
fn help(words: &[&str]) -> String {
    Ran::of(command(HUBTENDER, None, words).arg("-h").env("COLUMNS", "10000"), b"").exits(0).stdout
}

/// The lines under a heading such as `Commands:`, without their indentation.
fn section(help: &str, is_heading: impl Fn(&str) -> bool) -> Vec<&str> {
    let blocks = help.split("\n\n").filter_map(|block| block.split_once(":\n"));
    blocks.filter(|(heading, _)| is_heading(heading)).flat_map(|(_, body)| body.lines().map(str::trim)).collect()
}

/// The text of each note such as `[default: 5m]`.
fn notes<'a>(line: &'a str, label: &str) -> Vec<&'a str> {
    let opening = format!("[{label}: ");
    line.split(&opening).skip(1).filter_map(|rest| Some(rest.split_once(']')?.0)).collect()
}

/// Adds what a line such as `-o, --output <FORMAT>  The format [possible values: json]` says about `name`.
fn add_argument(facts: &mut Facts, name: &str, line: &str) {
    for variable in notes(line, "env") {
        facts.insert(format!("{name} env {}", variable.trim_end_matches('=')));
    }
    // A default of several words is prose, which may be reworded.
    for default in notes(line, "default").into_iter().filter(|default| !default.contains(' ')) {
        facts.insert(format!("{name} default {default}"));
    }
    for value in notes(line, "possible values").into_iter().flat_map(|list| list.split(", ")) {
        facts.insert(format!("{name} accepts {value}"));
    }
}

fn add_flag(facts: &mut Facts, command: &str, usage: &str, line: &str) {
    let syntax = line.split("  ").next().unwrap();
    let words: Vec<_> = syntax.split([' ', ',', '[']).collect();
    let long = words.iter().find(|word| word.starts_with("--")).expect(line);
    let name = format!("{command} {long}");
    let shape = match (syntax.contains('['), syntax.contains('<')) {
        (true, _) => "takes an optional value",
        (false, true) => "takes a value",
        (false, false) => "is a switch",
    };
    facts.insert(format!("{name} {shape}"));
    if words[0] != *long {
        facts.insert(format!("{name} short {}", words[0]));
    }
    if usage.split(' ').any(|word| word == *long) {
        facts.insert(format!("{command} requires {long}"));
    }
    add_argument(facts, &name, line);
}

fn add_command(facts: &mut Facts, words: &[&str]) {
    let help = help(words);
    let command = [&["hubtender"], words].concat().join(" ");
    let usage = help.lines().find(|line| line.starts_with("Usage:")).expect(&help);
    facts.insert(format!("{command} is a command"));
    for (index, line) in section(&help, |heading| heading == "Arguments").into_iter().enumerate() {
        let argument = format!("argument {}", index + 1);
        facts.insert(format!("{command} {argument} exists"));
        if line.starts_with('<') {
            facts.insert(format!("{command} requires {argument}"));
        }
        add_argument(facts, &format!("{command} {argument}"), line);
    }
    for line in section(&help, |heading| heading != "Examples") {
        if line.starts_with('-') && !line.starts_with("-h, --help") {
            add_flag(facts, &command, usage, line);
        }
    }
    for line in section(&help, |heading| heading == "Commands") {
        let subcommand = line.split(' ').next().unwrap();
        if subcommand != "help" {
            add_command(facts, &[words, &[subcommand]].concat());
        }
    }
}

#[test]
fn commands_and_flags_stay() {
    let mut facts = Facts::new();
    add_command(&mut facts, &[]);
    assert_kept("flags", &facts);
}

#[test]
fn exit_codes_stay() {
    let cases = [
        "check -f examples/deliveries/gateway.yaml",
        "check -f examples/addon-labels/long-name.yaml",
        "check -f examples/addon-labels/long-name.yaml --strict",
        "check -f tests/files/mistakes",
        "check --no-such-flag",
        // The help leaves this flag out.
        "check -R -f examples/deliveries",
        "check --recursive -f examples/deliveries",
        "diff -R -f examples/deliveries --kubeconfig no-such-file",
        "diff --recursive -f examples/deliveries --kubeconfig no-such-file",
        "completions bash",
        "crds",
        "diff -f examples/deliveries/gateway.yaml --kubeconfig no-such-file",
        "doctor --kubeconfig no-such-file",
        "import crs/app --kubeconfig no-such-file",
        "rollout status app --kubeconfig no-such-file",
        "run --kubeconfig no-such-file --webhook-bind 127.0.0.1:0 --http-bind 127.0.0.1:0",
        "status --kubeconfig no-such-file",
        "uninstall --kubeconfig no-such-file",
        "why no-kind",
        "why delivery/app --kubeconfig no-such-file",
    ];
    let mut facts = Facts::new();
    for case in cases {
        let args: Vec<_> = case.split(' ').collect();
        facts.insert(format!("{case} exits {}", offline(&args, b"").code.expect(case)));
    }

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = command(HUBTENDER, None, &["crds"]).stdout(writer).stderr(Stdio::null()).status().unwrap();
    facts.insert(format!("crds into a closed pipe exits {}", status.code().expect("no signal ends it")));
    assert_kept("exit-codes", &facts);
}
