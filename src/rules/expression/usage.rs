//! Limits what rendering several templates may cost together, such as all those of a Delivery in one member.

const MAX_STEPS: usize = 20_000_000;
/// The steps that an ordinary template may need, for example to match one pattern. Steps beyond this have a tighter
/// limit.
const ORDINARY_STEPS: usize = 50_000;
const MAX_EXTRA_STEPS: usize = 1_000_000;
const MAX_SIZE: usize = 128 << 20;
const MAX_RESULTS: usize = 64 << 20;

/// What the renders so far have used together.
#[derive(Default)]
pub struct Spent {
    pub(super) steps: usize,
    pub(super) extra_steps: usize,
    pub(super) size: usize,
    pub(super) results: usize,
}

impl Spent {
    /// Adds what one more render used, and checks the limits.
    pub(super) fn add(&mut self, more: &Self) -> Result<(), String> {
        self.steps += more.steps;
        self.extra_steps += more.steps.saturating_sub(ORDINARY_STEPS);
        self.size += more.size;
        self.results += more.results;
        self.check()
    }

    /// Fails if the total is over a limit.
    pub(super) fn check(&self) -> Result<(), String> {
        let limit = if self.steps > MAX_STEPS {
            format!("{MAX_STEPS} steps")
        } else if self.extra_steps > MAX_EXTRA_STEPS {
            format!("{MAX_EXTRA_STEPS} steps beyond {ORDINARY_STEPS} each")
        } else if self.size > MAX_SIZE {
            format!("{} MiB read and built", MAX_SIZE >> 20)
        } else if self.results > MAX_RESULTS {
            format!("{} MiB of results", MAX_RESULTS >> 20)
        } else {
            return Ok(());
        };
        Err(format!("together the templates are over the limit of {limit}; compute less"))
    }
}
