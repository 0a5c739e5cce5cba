//! How much one source may cost. Each refusal names its limit.

use super::Fault;

const MIB: usize = 1 << 20;
const MAX_BYTES: usize = 16 * MIB;
const MAX_OBJECTS: usize = 5_000;
const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 2_000_000;
/// Room for the densest real payload: 16 MiB of CRDs as bare JSON, with no descriptions.
pub const MAX_PARSED: usize = 384 * MIB;
/// How much is built of a source that is not yet known to be within the limits.
const ON_TRUST: usize = 24 * MIB;
/// Starting a parser takes as long as building this much, so that empty documents are not free.
const SECTION_WEIGHT: usize = 4096;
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
    is_wary: bool,
}

impl Budget {
    /// A budget that turns to [counting](Self::only_counts) once the source proves large.
    pub fn wary() -> Self {
        Self { is_wary: true, ..Self::default() }
    }

    /// Whether values are now dropped as they are read, so that a refusal takes little memory.
    pub fn only_counts(&self) -> bool {
        self.is_wary && self.parsed > ON_TRUST
    }

    pub fn is_exceeded(&self) -> bool {
        self.objects > MAX_OBJECTS || self.nodes > MAX_NODES || self.copied > MAX_COPIED || self.parsed > MAX_PARSED
    }

    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        within(self.bytes <= MAX_BYTES, 1, || {
            format!("the source is over the limit of {} MiB; split it into several sources", MAX_BYTES / MIB)
        })
    }

    pub fn spend_object(&mut self, line: usize) -> Result<(), Fault> {
        self.objects += 1;
        within(self.objects <= MAX_OBJECTS, line, || {
            format!("the source is over the limit of {MAX_OBJECTS} objects; split it into several sources")
        })
    }

    pub fn spend_section(&mut self, line: usize) -> Result<(), Fault> {
        self.spend_parsed(SECTION_WEIGHT, line)
    }

    /// `weight` is the node's own, without what it holds.
    pub fn spend_node(&mut self, weight: usize, line: usize) -> Result<(), Fault> {
        self.spend_parsed(weight, line)?;
        self.nodes += 1;
        within(self.nodes <= MAX_NODES, line, || {
            format!("the source is over the limit of {MAX_NODES} keys and values; split it into several sources")
        })
    }

    fn spend_parsed(&mut self, weight: usize, line: usize) -> Result<(), Fault> {
        self.parsed += weight;
        within(self.parsed <= MAX_PARSED, line, || {
            format!("once parsed, the source is over the limit of {} MiB; split it into several", MAX_PARSED / MIB)
        })
    }

    /// Whether that much text may be parsed once more. If not, its syntax error stands.
    pub fn may_reread(&mut self, bytes: usize) -> bool {
        self.reread += bytes;
        self.reread <= MAX_REREAD
    }

    /// Pays for a copy before it is made.
    pub fn spend_copy(&mut self, weight: usize, line: usize) -> Result<(), Fault> {
        self.copied += weight;
        within(self.copied <= MAX_COPIED, line, || {
            format!("anchors and aliases expand past the limit of {} MiB; use fewer of them", MAX_COPIED / MIB)
        })?;
        self.spend_parsed(weight, line)
    }
}

pub(super) fn check_depth(depth: usize, line: usize) -> Result<(), Fault> {
    if depth <= MAX_DEPTH { Ok(()) } else { Err(too_deep(line)) }
}

pub(super) fn too_deep(line: usize) -> Fault {
    Fault::new(line, format!("values are nested past the limit of {MAX_DEPTH} levels; flatten them"))
}

fn within(holds: bool, line: usize, message: impl FnOnce() -> String) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::new(line, message())) }
}
