//! `-f`: the objects in a user's files, each with its place. Reading goes on past a document that does not parse.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::exit::Failure;
use crate::view::files::Files;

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
