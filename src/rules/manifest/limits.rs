//! Limits on the time and memory that parsing one source may take. Each error names the limit that was exceeded.

use super::error::LineError;

const MIB: usize = 1 << 20;
const MAX_BYTES: usize = 16 * MIB;
const MAX_OBJECTS: usize = 5_000;
const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 2_000_000;
/// Room for the densest real payload: 16 MiB of CRDs as bare JSON, with no descriptions.
pub const MAX_PARSED: usize = 384 * MIB;
/// A scan builds this much of a source, and only counts the rest.
const MAX_BUILT_IN_SCAN: usize = 24 * MIB;
/// What each section is charged, so that a flood of empty documents reaches a limit. Starting a parser takes about as
/// long as building this many bytes.
const SECTION_SIZE: usize = 4096;
const MAX_COPIED: usize = 32 * MIB;
const MAX_REREAD: usize = 8 * MIB;

/// What a source has used so far, over all its keys.
#[derive(Default)]
pub(super) struct Budget {
    bytes: usize,
    objects: usize,
    nodes: usize,
    copied: usize,
    reread: usize,
    parsed: usize,
    is_scan: bool,
}

impl Budget {
    /// A budget that [only counts](Self::only_counts) once the source has proved to be large.
    pub fn for_scan() -> Self {
        Self { is_scan: true, ..Self::default() }
    }

    /// Whether the parser should drop values as it reads them, so that refusing a source takes little memory.
    pub fn only_counts(&self) -> bool {
        self.is_scan && self.parsed > MAX_BUILT_IN_SCAN
    }

    pub fn is_exceeded(&self) -> bool {
        self.objects > MAX_OBJECTS || self.nodes > MAX_NODES || self.copied > MAX_COPIED || self.parsed > MAX_PARSED
    }

    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), LineError> {
        self.bytes += bytes;
        check_limit(self.bytes <= MAX_BYTES, 1, || {
            format!("the source is over the limit of {} MiB; split it into several sources", MAX_BYTES / MIB)
        })
    }

    pub fn spend_object(&mut self, line: usize) -> Result<(), LineError> {
        self.objects += 1;
        check_limit(self.objects <= MAX_OBJECTS, line, || {
            format!("the source is over the limit of {MAX_OBJECTS} objects; split it into several sources")
        })
    }

    pub fn spend_section(&mut self, line: usize) -> Result<(), LineError> {
        self.spend_parsed(SECTION_SIZE, line)
    }

    /// `size` is that of the node alone, without its children.
    pub fn spend_node(&mut self, size: usize, line: usize) -> Result<(), LineError> {
        self.spend_parsed(size, line)?;
        self.nodes += 1;
        check_limit(self.nodes <= MAX_NODES, line, || {
            format!("the source is over the limit of {MAX_NODES} keys and values; split it into several sources")
        })
    }

    fn spend_parsed(&mut self, size: usize, line: usize) -> Result<(), LineError> {
        self.parsed += size;
        check_limit(self.parsed <= MAX_PARSED, line, || {
            format!("once parsed, the source is over the limit of {} MiB; split it into several", MAX_PARSED / MIB)
        })
    }

    /// Whether `bytes` of text may be parsed again after a repair. If not, the syntax error is reported.
    pub fn may_reread(&mut self, bytes: usize) -> bool {
        self.reread += bytes;
        self.reread <= MAX_REREAD
    }

    /// Charges for a copy before it is made.
    pub fn spend_copy(&mut self, size: usize, line: usize) -> Result<(), LineError> {
        self.copied += size;
        check_limit(self.copied <= MAX_COPIED, line, || {
            format!("anchors and aliases expand past the limit of {} MiB; use fewer of them", MAX_COPIED / MIB)
        })?;
        self.spend_parsed(size, line)
    }
}

pub(super) fn check_depth(depth: usize, line: usize) -> Result<(), LineError> {
    if depth <= MAX_DEPTH { Ok(()) } else { Err(too_deep(line)) }
}

pub(super) fn too_deep(line: usize) -> LineError {
    LineError::new(line, format!("values are nested past the limit of {MAX_DEPTH} levels; flatten them"))
}

fn check_limit(holds: bool, line: usize, message: impl FnOnce() -> String) -> Result<(), LineError> {
    if holds { Ok(()) } else { Err(LineError::new(line, message())) }
}
