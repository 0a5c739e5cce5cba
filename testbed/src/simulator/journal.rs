//! A file of the writes that the simulated members received, so that another client can send the same ones.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write as _};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// One write, as it arrived.
#[derive(Debug, Deserialize, Serialize)]
pub struct Write {
    /// The bearer token, which names the member.
    pub token: String,
    /// `POST`, `PUT`, `PATCH` or `DELETE`.
    pub method: String,
    /// The path and query.
    pub uri: String,
    /// The header of that name.
    pub content_type: String,
    /// The header of that name.
    pub accept: String,
    /// The whole body.
    pub body: String,
}

/// Writes in a file, one on each line. Those of a large fleet take a gigabyte.
#[derive(Debug)]
pub struct Journal(BufWriter<File>);

impl Journal {
    /// Starts an empty file.
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self(BufWriter::with_capacity(1 << 20, File::create(path)?)))
    }

    /// Adds one write.
    pub fn add(&mut self, write: &Write) -> Result<()> {
        serde_json::to_writer(&mut self.0, write)?;
        Ok(self.0.write_all(b"\n")?)
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    /// The writes in a file, oldest first.
    pub fn read(path: &Path) -> Result<Vec<Write>> {
        BufReader::new(File::open(path)?).lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect()
    }
}
