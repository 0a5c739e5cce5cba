//! Reads which of a crate's files import from which.

use std::collections::{BTreeMap, BTreeSet};

use syn::{Attribute, ItemMod, ItemUse, Macro, UseTree, Visibility, visit, visit::Visit};

/// A path from the crate's root, such as `["runtime", "client"]`.
pub type ModulePath = Vec<String>;
/// Pairs of modules, each of which is a file: the one that imports, and the one that defines what is imported.
pub type Imports = BTreeSet<(ModulePath, ModulePath)>;

/// `read` returns the source of a module. The root's own imports are left out.
pub fn of_crate(read: &dyn Fn(&[String]) -> String) -> Imports {
    let mut files = BTreeMap::new();
    let mut pending = vec![ModulePath::new()];
    while let Some(module) = pending.pop() {
        let mut file = File::default();
        file.visit_file(&syn::parse_file(&read(&module)).unwrap());
        pending.extend(file.submodules.iter().map(|name| [&module[..], std::slice::from_ref(name)].concat()));
        files.insert(module, file);
    }
    let mut imports = Imports::new();
    for (module, file) in &files {
        let targets = file.paths.iter().filter_map(|path| defining_file(&files, module, path));
        imports.extend(targets.map(|target| (module.clone(), target)));
    }
    imports.retain(|(from, to)| from != to && !from.is_empty() && !to.is_empty());
    imports
}

/// Follows a path as written in `module`, through any re-exports. `None` if it leads to a local name or another crate.
fn defining_file(files: &BTreeMap<ModulePath, File>, module: &[String], path: &[String]) -> Option<ModulePath> {
    let first = path.first()?;
    if !["crate", "self", "super"].contains(&first.as_str()) && !files[module].submodules.contains(first) {
        return None;
    }
    let mut current = module.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let file = &files[&current];
        match segment.as_str() {
            "crate" => current.clear(),
            "super" => drop(current.pop()),
            "self" => {}
            // A module and a re-exported function may share a name. Either leads into that module.
            _ if file.submodules.contains(segment) => current.push(segment.clone()),
            _ => {
                let Some(target) = file.re_exports.get(segment) else { break };
                return defining_file(files, &current, &[target, &path[index + 1..]].concat());
            }
        }
    }
    Some(current)
}

/// What one file declares and mentions, outside its test code.
#[derive(Default)]
struct File {
    /// The modules that it declares and that have files of their own.
    submodules: Vec<String>,
    /// The path behind each name in a `pub use`.
    re_exports: BTreeMap<String, Vec<String>>,
    /// Every path in a `use`, in code or in a macro's arguments.
    paths: Vec<Vec<String>>,
}

impl File {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_public: bool) {
        let extended = |segment: &syn::Ident| [prefix, &[segment.to_string()]].concat();
        let (path, name) = match tree {
            UseTree::Path(step) => return self.add_use(&extended(&step.ident), &step.tree, is_public),
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add_use(prefix, item, is_public)),
            UseTree::Glob(_) => return self.paths.push(prefix.to_vec()),
            UseTree::Name(leaf) => (extended(&leaf.ident), &leaf.ident),
            UseTree::Rename(leaf) => (extended(&leaf.ident), &leaf.rename),
        };
        if is_public {
            self.re_exports.insert(name.to_string(), path.clone());
        }
        self.paths.push(path);
    }
}

impl Visit<'_> for File {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        match item.content {
            _ if is_test_only(&item.attrs) => {}
            None => self.submodules.push(item.ident.to_string()),
            Some(_) => visit::visit_item_mod(self, item),
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_test_only(&item.attrs) {
            self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // One segment alone is a local name, or the `super` of `pub(super)`.
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no fixed syntax, so paths are picked out of their text.
    fn visit_macro(&mut self, call: &Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
        let paths = words.filter(|word| word.contains("::"));
        self.paths.extend(paths.map(|path| path.split("::").map(Into::into).collect()));
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|it| it.path().is_ident("cfg")).flat_map(|it| it.meta.require_list());
    conditions.map(|it| it.tokens.to_string()).any(|it| it == "test" || it == "fuzzing" || it.starts_with("all (test"))
}
