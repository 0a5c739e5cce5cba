//! Reads the sources that hold manifests, for the controllers, admission and the commands.

mod cache;

pub use cache::{Address, LoadError, Loaded, PayloadError, Sources, content_of, fetch, parse};
