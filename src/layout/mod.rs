//! Tests that keep the layout: imports point down the list of layers, and the files of a folder form no circle.
//!
//! An import of a re-exported item counts against the file that defines the item. Test code is exempt.

mod imports;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use imports::{Imports, ModulePath};

/// The folders of `src`. Each may import only from those after it.
const LAYERS: [&str; 16] = [
    "cli",
    "web",
    "server",
    "view",
    "admission",
    "tls",
    "controllers",
    "registration",
    "delivery",
    "resource_set",
    "sources",
    "apply",
    "clusters",
    "runtime",
    "rules",
    "api",
];

fn upward_imports(imports: &Imports) -> Vec<String> {
    let layer = |module: &ModulePath| {
        let position = LAYERS.iter().position(|layer| *layer == module[0]);
        position.unwrap_or_else(|| panic!("add {} to LAYERS", module[0]))
    };
    let upward = imports.iter().filter(|(from, to)| layer(to) < layer(from));
    upward.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::"))).collect()
}

/// Each circle, as the files and subfolders of one folder that are in it.
fn circles(imports: &Imports) -> BTreeSet<Vec<String>> {
    let mut graph = BTreeMap::<String, BTreeSet<String>>::new();
    for (from, to) in imports {
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        // The entry of the deepest common folder that holds the module. The folder's own module is its mod.rs.
        let entry = |module: &ModulePath| {
            format!("{}/{}", module[..depth].join("/"), module.get(depth).map_or("mod", String::as_str))
        };
        if depth > 0 {
            graph.entry(entry(from)).or_default().insert(entry(to));
        }
    }
    let reachable: BTreeMap<_, _> = graph.keys().map(|entry| (entry, reachable_from(&graph, entry))).collect();
    let reaches = |from: &String, to: &String| reachable.get(from).is_some_and(|entries| entries.contains(to));
    let circle_through = |entry| graph.keys().filter(move |other| reaches(entry, other) && reaches(other, entry));
    graph.keys().map(|entry| circle_through(entry).cloned().collect::<Vec<_>>()).filter(|it| !it.is_empty()).collect()
}

fn reachable_from<'a>(graph: &'a BTreeMap<String, BTreeSet<String>>, start: &'a String) -> BTreeSet<&'a String> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(entry) = pending.pop() {
        pending.extend(graph.get(entry).into_iter().flatten().filter(|next| reached.insert(*next)));
    }
    reached
}

#[test]
fn imports_point_down_the_layers_and_form_no_circle() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let imports = imports::of_crate(&|module| {
        let path = src.join(if module.is_empty() { "lib".into() } else { module.join("/") });
        fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs"))).unwrap()
    });
    assert!(imports.iter().any(|(from, to)| from[0] == "cli" && to[0] == "api"), "the sources were not read");
    assert_eq!(upward_imports(&imports), Vec::<String>::new());
    assert_eq!(circles(&imports), BTreeSet::new());
}

/// The imports of a small crate in which `rules/a.rs` holds `source`.
fn imports_with(source: &str) -> Imports {
    imports::of_crate(&|module| {
        let text = match module.join("/").as_str() {
            "" => "mod cli; mod rules;",
            "cli" => "pub fn main() {}",
            "rules" => "mod a; mod b; pub use b::B; pub fn entry() { a::run() }",
            "rules/a" => source,
            "rules/b" => "use super::a::run; pub struct B;",
            other => panic!("{other} was read"),
        };
        text.into()
    })
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for source in [
        "use crate::{cli::{self as commands}};",
        "use super::super::cli::*;",
        "fn run() { crate::cli::main() }",
        "fn run() { println!(\"{:?}\", (crate::cli::main(), 1)) }",
    ] {
        assert_eq!(upward_imports(&imports_with(source)), ["rules::a imports cli"], "{source}");
    }
}

#[test]
fn a_circle_is_found_through_a_re_export_or_a_mod_file() {
    let found = |source| Vec::from_iter(circles(&imports_with(source)));
    assert_eq!(found("use super::B;"), [["rules/a", "rules/b"]]);
    assert_eq!(found("use super::entry;"), [["rules/a", "rules/b", "rules/mod"]]);
}

#[test]
fn test_code_may_import_anything() {
    let imports = imports_with("#[cfg(test)] mod tests; #[cfg(test)] mod more { use crate::{cli, rules::B}; }");
    assert!(upward_imports(&imports).is_empty() && circles(&imports).is_empty());
}
