//! Parses a source's values, building at most one large source at a time.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::rules::manifest::{Manifest, ParseError, ScannedSource, scan_source};

/// Held while a large source is built, because each can take a good part of the process's memory.
static BUILDING_LARGE_SOURCE: Mutex<()> = Mutex::new(());

/// The objects of a source, in order of key and then of document, or one error for each broken key.
///
/// It can wait for another thread, so call it from a blocking pool.
pub fn parse_source(data: &BTreeMap<String, Vec<u8>>) -> Result<Vec<Manifest>, Vec<ParseError>> {
    match scan_source(data)? {
        ScannedSource::Small(manifests) => Ok(manifests),
        ScannedSource::Large(source) => {
            let _guard = BUILDING_LARGE_SOURCE.lock();
            source.build()
        }
    }
}
