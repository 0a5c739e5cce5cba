//! Generates docs/reference from the code, and fails when it is stale. `make docs` rewrites it.

use std::{fmt::Write, fs, path::Path};

use clap::CommandFactory;
use serde_json::{Value, json};
use testbed::cli::assert_current;

fn page(title: &str, from: &str) -> String {
    format!("# {title}\n\nGenerated from {from} by `make docs`.\n")
}

/// Text as one cell of a table.
fn cell(text: &str) -> String {
    let parts = text.split('`').enumerate().map(|(at, part)| match at % 2 {
        0 => part.replace('<', "&lt;").replace('*', "\\*").replace('$', "\\$"),
        _ => part.into(),
    });
    parts.collect::<Vec<_>>().join("`").replace('|', "\\|").replace('\n', " ")
}

fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

fn type_of(schema: &Value) -> String {
    let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match (choices.map(code).collect::<Vec<_>>().join(", "), schema["type"].as_str()) {
        (choices, _) if !choices.is_empty() => choices,
        (_, Some("array")) => format!("list of {}", type_of(&schema["items"])),
        _ if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        (_, Some(name)) => name.into(),
        (_, None) => "integer or string".into(),
    }
}

fn fields(text: &mut String, path: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}{name}");
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let default = if is_required { "required".into() } else { field.get("default").map(code).unwrap_or_default() };
        let meaning = cell(field["description"].as_str().unwrap_or_default());
        writeln!(text, "| `{path}` | {} | {default} | {meaning} |", type_of(field)).unwrap();
        for (step, inner) in [(".", field), ("[].", &field["items"]), (".*.", &field["additionalProperties"])] {
            fields(text, &format!("{path}{step}"), inner);
        }
    }
}

#[test]
fn the_resources_page_is_current() {
    let mut text = page("Resources", "the CustomResourceDefinitions");
    for definition in crate::api::definitions() {
        let spec = &definition.spec;
        let version = &spec.versions[0];
        let schema = &json!(version.schema)["openAPIV3Schema"];
        let short: String =
            spec.names.short_names.iter().flatten().map(|name| format!(", short name `{name}`")).collect();
        let scope = if spec.scope == "Cluster" { "cluster-scoped" } else { "namespaced" };
        writeln!(text, "\n## {}\n\n{}\n", spec.names.kind, schema["description"].as_str().unwrap()).unwrap();
        writeln!(text, "`{}/{}`, {scope}{short}.\n", spec.group, version.name).unwrap();
        text += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
        fields(&mut text, "", schema);
    }
    assert_current("docs/reference/resources.md", &text);
}

fn flag(arg: &clap::Arg) -> String {
    let takes_value = arg.get_action().takes_values();
    let value = arg.get_value_names().and_then(<[_]>::first).filter(|_| takes_value).map(ToString::to_string);
    let long = arg.get_long().map(|long| format!("--{long}"));
    let name = arg.get_short().map(|short| format!("-{short},")).into_iter().chain(long).chain(value);
    let defaults = arg.get_default_values().iter().filter(|_| takes_value).map(|value| code(value.display()));
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let (meaning, described_default) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let default: String = defaults.chain([cell(described_default.trim_end_matches(']'))]).collect();
    let choices: Vec<_> = arg.get_possible_values().iter().map(|value| code(value.get_name())).collect();
    let choices = if choices.is_empty() || !takes_value { String::new() } else { format!(": {}", choices.join(", ")) };
    let variable = arg.get_env().map(|name| code(name.display())).unwrap_or_default();
    format!("| `{}` | {variable} | {default} | {}{choices} |\n", name.collect::<Vec<_>>().join(" "), cell(meaning))
}

fn commands(text: &mut String, path: &str, parent: &clap::Command) {
    for command in parent.get_subcommands().filter(|command| command.get_name() != "help" && !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        writeln!(text, "\n## {path}\n\n{}.", command.get_about().unwrap()).unwrap();
        let flags: String = command.get_arguments().filter(|arg| arg.get_id() != "help").map(flag).collect();
        if !flags.is_empty() {
            write!(text, "\n| Argument | Variable | Default | Meaning |\n|---|---|---|---|\n{flags}").unwrap();
        }
        command.get_after_help().iter().for_each(|help| writeln!(text, "\n```text\n{help}\n```").unwrap());
        commands(text, &path, command);
    }
}

#[test]
fn the_flags_page_is_current() {
    let mut command = super::Cli::command();
    command.build();
    let mut text = page("Commands and flags", "the command line's definition");
    writeln!(text, "\n```text\n{}\n```", super::exit::HELP).unwrap();
    commands(&mut text, "hubtender", &command);
    assert_current("docs/reference/flags.md", &text);
}

fn sources(folder: &Path) -> String {
    let read = |path: &Path| if path.is_dir() { sources(path) } else { fs::read_to_string(path).unwrap() };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| !path.ends_with("reference.rs")).collect();
    paths.sort();
    paths.iter().map(|path| read(path) + "\0").collect()
}

/// The labels at the first use of a metric, in its own file or else anywhere.
fn labels(name: &str, code: [&str; 2]) -> Vec<String> {
    let uses = |code: &str| Some(code.split_once(&format!("{name}.get_or_create"))?.1.split_once("])")?.0.to_owned());
    let list = code.into_iter().find_map(|code| uses(&code.split_whitespace().collect::<String>())).unwrap_or_default();
    list.split("(\"").skip(1).filter_map(|pair| Some(self::code(pair.split_once("\",")?.0))).collect()
}

/// The labels of a metric that is declared with a struct for them.
fn label_fields(declared: &str, file: &str) -> Option<Vec<String>> {
    let name = declared.split_once("Family<")?.1.split_once(',')?.0;
    let fields = file.split_once(&format!("struct {name} {{"))?.1.split_once('}')?.0;
    Some(fields.lines().filter_map(|line| Some(code(line.trim().split_once(':')?.0))).collect())
}

/// Metrics register themselves on first use, so only the source knows them all.
#[test]
fn the_metrics_page_is_current() {
    let all = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let mut rows = Vec::new();
    for file in all.split('\0') {
        for item in file.split("static ").skip(1) {
            let Some((head, body)) = item.split_once(" =") else { continue };
            let body = body.split_once(";\n").map_or(body, |(body, _)| body);
            let Some((_, call)) = body.split_once("register(").or_else(|| body.split_once("timings(")) else {
                continue;
            };
            let (name, declared) = head.split_once(": ").unwrap();
            let texts: Vec<_> = call.split('"').collect();
            let (kind, suffix) = match declared {
                "Timings" => ("histogram", ""),
                _ if declared.contains("Counter") => ("counter", "_total"),
                _ => ("gauge", ""),
            };
            let labels = label_fields(declared, file).unwrap_or_else(|| {
                let labels = labels(name, [file, &all]);
                let expected =
                    declared.chars().find_map(|c| c.to_digit(10)).unwrap_or(u32::from(declared == "Timings"));
                assert_eq!(labels.len(), expected as usize, "the labels of {name}: {labels:?}");
                labels
            });
            let metric = texts[1];
            let labels = labels.join(", ");
            let help = cell(texts[3]);
            rows.push(format!("| `hubtender_{metric}{suffix}` | {kind} | {labels} | {help} |\n"));
        }
    }
    let qualified = all.matches("metrics::register(").count() + all.matches("metrics::timings(").count();
    assert!(rows.len() > qualified, "a metric is registered outside a static, and so is missing from the page");
    rows.sort();
    let head = "\n`/metrics` on `--http-bind` serves them. Most appear on first use.\n\n\
                | Metric | Type | Labels | Meaning |\n|---|---|---|---|\n";
    assert_current("docs/reference/metrics.md", &(page("Metrics", "the source") + head + &rows.concat()));
}
