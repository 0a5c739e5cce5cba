//! `-f`: the objects in a user's files, each with its place. Reading goes on past a document that does not parse.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::exit::Failure;
use crate::{
    api::{
        CustomKind, Key, Metadata,
        capi::{SourceKind, SourceRef},
        kind::group_of,
    },
    rules::manifest::{Manifest, Outline, ParseError, decode, parse_file},
};

const SIZE_LIMIT_MIB: u64 = 256;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub struct FileArgs {
    /// A file, a directory with all below it, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Directories are always read recursively; accepted because kubectl needs it
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

#[derive(Default)]
pub struct Files {
    pub documents: Vec<Document>,
    /// Each has its file as its key.
    pub errors: Vec<ParseError>,
    /// Documents that are other tools' settings.
    pub skipped: usize,
}

/// An object, and where it was written.
pub struct Document {
    pub manifest: Manifest,
    /// With the default namespace if it names none, whatever its kind.
    pub key: Key,
    text: Arc<str>,
}

impl FileArgs {
    /// Fails if a path cannot be read, or if there is nothing at all, as when the command before a pipe has failed.
    pub fn read(&self, default_namespace: &str) -> Result<Files, Failure> {
        let (mut found, mut seen, mut files) = (Vec::new(), HashSet::new(), Files::default());
        for path in &self.paths {
            collect(path, false, &mut seen, &mut found).map_err(|(path, error)| unreadable(&path, &error))?;
        }
        for (path, is_mixed) in found {
            files.add(&name_of(&path), &read_bytes(&path)?, is_mixed, default_namespace);
        }
        if files.documents.is_empty() && files.errors.is_empty() {
            let hint = "in a directory, only .yaml, .yml and .json files are read";
            return Err(Failure::Unable(format!("-f names no Kubernetes objects; {hint}")));
        }
        Ok(files)
    }
}

/// Adds each file once, with whether it was only found in a directory. Links are followed, and cannot loop.
fn collect(
    path: &Path,
    is_inside: bool,
    seen: &mut HashSet<PathBuf>,
    found: &mut Vec<(PathBuf, bool)>,
) -> Result<(), (PathBuf, io::Error)> {
    let is_manifest =
        path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end.eq_ignore_ascii_case(known)));
    let is_directory = path != "-" && path.is_dir();
    if (is_inside && !is_directory && !is_manifest) || !seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()))
    {
        return Ok(());
    }
    if !is_directory {
        found.push((path.into(), is_inside));
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| (path.to_owned(), error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| collect(&entry.path(), true, seen, found))
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "<stdin>".into() } else { path.display().to_string() }
}

/// A whole file, or standard input for `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Failure> {
    let (mut bytes, limit) = (Vec::new(), SIZE_LIMIT_MIB << 20);
    let read = if path == "-" {
        io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    if read.map_err(|error| unreadable(path, &error))? as u64 == limit {
        return Err(unreadable(path, &format!("it is over the limit of {SIZE_LIMIT_MIB} MiB")));
    }
    Ok(bytes)
}

fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> Failure {
    Failure::Unable(format!("cannot read {}: {cause}", name_of(path)))
}

impl Files {
    fn add(&mut self, name: &str, bytes: &[u8], is_mixed: bool, default_namespace: &str) {
        let text: Arc<str> = match decode(name, bytes) {
            Ok(text) => text.into(),
            Err(error) => return self.errors.push(error),
        };
        let file = parse_file(name, &text, is_mixed);
        self.errors.extend(file.errors);
        self.skipped += file.skipped;
        self.documents.extend(file.manifests.into_iter().map(|manifest| {
            let namespace = manifest.namespace.as_deref().unwrap_or(default_namespace);
            Document {
                key: Key::new(namespace, manifest.name.clone().unwrap_or_default()),
                text: text.clone(),
                manifest,
            }
        }));
    }

    pub fn of_kind(&self, kind: CustomKind) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(move |document| document.is(&kind))
    }

    /// Every definition of a source.
    pub fn sources<'a>(&'a self, namespace: &'a str, source: &'a SourceRef) -> impl Iterator<Item = &'a Document> {
        self.documents.iter().filter(move |document| {
            document.key.name == source.name
                && document.key.namespace == namespace
                && document.source_kind() == Some(source.kind)
        })
    }
}

impl Document {
    pub fn object(&self) -> &Value {
        &self.manifest.object
    }

    pub fn group(&self) -> &str {
        group_of(&self.manifest.api_version)
    }

    pub fn is(&self, kind: &CustomKind) -> bool {
        self.manifest.kind == kind.kind && self.group() == kind.group
    }

    pub fn source_kind(&self) -> Option<SourceKind> {
        match (self.manifest.api_version.as_str(), self.manifest.kind.as_str()) {
            ("v1", "ConfigMap") => Some(SourceKind::ConfigMap),
            ("v1", "Secret") => Some(SourceKind::Secret),
            _ => None,
        }
    }

    /// Malformed metadata reads as none but the key.
    pub fn metadata(&self) -> Metadata {
        let written = Metadata::deserialize(&self.object()["metadata"]).unwrap_or_default();
        Metadata { name: self.key.name.clone(), namespace: self.key.namespace.clone(), ..written }
    }

    /// The spec as a server would store it, which is without its nulls.
    pub fn spec<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(without_nulls(&self.object()["spec"])).ok()
    }

    pub fn outline(&self) -> Option<Outline> {
        Outline::of(&self.text, self.manifest.line, &self.key.name)
    }

    /// Its kind and name, with its namespace if that was written.
    pub fn title(&self) -> String {
        let namespace = self.manifest.namespace.as_deref().unwrap_or_default();
        format!("{} {}", self.manifest.kind, Key::new(namespace, &self.key.name))
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.manifest.key, self.manifest.line)
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
