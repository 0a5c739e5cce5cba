//! The YAML event parser, with the options that every reader here uses.

use serde_saphyr::granit_parser::{Options, Parser, StrInput};

pub(super) fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.disallow_directives = true;
    Parser::new_from_str_with_options(text, options)
}
