//! Compiles the expressions of several templates, such as all those of a Delivery, and limits their total size.

use std::{collections::HashMap, sync::Arc};

use super::instrument::Expression;

const MAX_USES: usize = 100_000;
const MAX_TEXT: usize = 256 << 10;
/// A shorter expression counts as this long, because starting the parser takes as long as parsing this many bytes.
const MIN_CHARGED_TEXT: usize = 16;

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

    /// Lifts the limits. A stored revision was accepted once, and must still load if the limits have since become
    /// tighter.
    pub fn unlimited(self) -> Self {
        Self { is_limited: false, ..self }
    }

    /// Whether a limit has been exceeded. The expression that exceeded it has got the error.
    pub fn is_over_limit(&self) -> bool {
        self.is_limited && (self.uses > MAX_USES || self.text > MAX_TEXT)
    }

    pub(super) fn expression(&mut self, source: &str) -> Result<Arc<Expression>, Vec<String>> {
        Expression::check_length(source).map_err(|problem| vec![problem])?;
        let known = self.known.get(source).cloned();
        self.uses += 1;
        self.text += if known.is_some() { 0 } else { source.len().max(MIN_CHARGED_TEXT) };
        if self.is_over_limit() {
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
