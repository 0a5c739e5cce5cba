//! What several templates may cost together, such as all of a Delivery's. A limit on each would not bound their sum.

use std::{collections::HashMap, sync::Arc};

use super::compile::Expression;

const MAX_USES: usize = 100_000;
const MAX_TEXT: usize = 256 << 10;
/// Starting the parser takes as long as parsing this much.
const LEAST_TEXT: usize = 16;
const MAX_STEPS: usize = 20_000_000;
/// What an ordinary template may need, as for one pattern. Steps beyond that have a tighter limit.
const ORDINARY_STEPS: usize = 50_000;
const MAX_EXTRA_STEPS: usize = 1_000_000;
const MAX_SIZE: usize = 128 << 20;
const MAX_RESULTS: usize = 64 << 20;

/// Compiles each distinct expression once, for templates that have the same variables.
pub struct Compiler<'a> {
    variables: &'a [&'a str],
    known: HashMap<String, Result<Arc<Expression>, Vec<String>>>,
    uses: usize,
    text: usize,
    is_limited: bool,
}

impl<'a> Compiler<'a> {
    /// For expressions that may read `variables`.
    pub fn new(variables: &'a [&'a str]) -> Self {
        Self { variables, known: HashMap::new(), uses: 0, text: 0, is_limited: true }
    }

    /// For what was accepted and stored once, which must open whatever the limits are now.
    pub fn unlimited(self) -> Self {
        Self { is_limited: false, ..self }
    }

    /// Whether a limit has been passed, and reported.
    pub fn is_spent(&self) -> bool {
        self.is_limited && (self.uses > MAX_USES || self.text > MAX_TEXT)
    }

    pub(super) fn expression(&mut self, source: &str) -> Result<Arc<Expression>, Vec<String>> {
        Expression::check_length(source).map_err(|problem| vec![problem])?;
        let known = self.known.get(source).cloned();
        self.uses += 1;
        self.text += if known.is_some() { 0 } else { source.len().max(LEAST_TEXT) };
        if self.is_spent() {
            let limits = format!("{MAX_USES} expressions, or {} KiB of different ones", MAX_TEXT >> 10);
            return Err(vec![format!("together the templates are over the limit of {limits}; use fewer")]);
        }
        known.unwrap_or_else(|| {
            let compiled = Expression::compile(source, self.variables).map(Arc::new);
            self.known.insert(source.into(), compiled.clone());
            compiled
        })
    }
}

/// What renders have used so far.
#[derive(Default)]
pub struct Spent {
    pub(super) steps: usize,
    pub(super) extra_steps: usize,
    pub(super) size: usize,
    pub(super) results: usize,
}

impl Spent {
    /// Adds one render, which had a budget of its own.
    pub(super) fn add(&mut self, more: &Self) -> Result<(), String> {
        self.steps += more.steps;
        self.extra_steps += more.steps.saturating_sub(ORDINARY_STEPS);
        self.size += more.size;
        self.results += more.results;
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
