//! Writes what commands print. Renderers are pure functions that return [`Line`]s, and this module writes them.
//!
//! A line cannot hold a control character, so text from a cluster cannot move the cursor or forge a row. `anstream`
//! decides whether a stream gets colour. A closed pipe ends the command quietly, with [`Failure::ClosedPipe`].

mod diff;
mod finding;
mod line;
mod progress;
mod table;
mod tree;

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice, stream::RawStream};
use serde::Serialize;

use super::exit::Failure;
use crate::rules::escape;

pub use self::{
    diff::diff_lines,
    finding::finding_lines,
    line::{Line, Tone},
    progress::{bar, progress_bar},
    table::Table,
};

/// True for a terminal that supports colour. `NO_COLOR`, `CLICOLOR` and `CLICOLOR_FORCE` override that.
pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Whether standard output can be cleared and redrawn. This does not depend on colour.
pub fn can_redraw() -> bool {
    anstream::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The columns and rows of standard output, if it is a terminal.
pub fn screen() -> Option<(usize, usize)> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, height)| (width.0.into(), height.0.into()))
}

/// Lines as one text.
pub fn render(lines: &[Line], has_colour: bool) -> String {
    lines.iter().map(|line| line.render(has_colour) + "\n").collect()
}

pub fn print(lines: &[Line]) -> Result<(), Failure> {
    print_verbatim(&render(lines, has_colour(&io::stdout())))
}

/// One line on standard error.
pub fn note(line: &Line) {
    let _ = writeln!(io::stderr(), "{}", line.render(has_colour(&io::stderr())));
}

pub fn warn(text: &str) {
    note(&Line::toned(Tone::Warn, "warning:").plain(" ").plain(text));
}

pub fn error(text: &str) {
    note(&Line::toned(Tone::Bad, "error:").plain(" ").plain(text));
}

pub fn print_json(data: &impl Serialize) -> Result<(), Failure> {
    print_verbatim(&(escape_in_json(&serde_json::to_string_pretty(data)?) + "\n"))
}

pub fn print_yaml(data: &impl Serialize) -> Result<(), Failure> {
    let yaml = serde_saphyr::to_string(data)?;
    // JSON is YAML too, and has an escape for the characters that the YAML writer left unescaped.
    if yaml.contains(|c| c != '\n' && line::is_unsafe(c)) { print_json(data) } else { print_verbatim(&yaml) }
}

/// Prints without escaping. The text must be escaped already, or hold nothing from a cluster or a file.
pub fn print_verbatim(text: &str) -> Result<(), Failure> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::Unable(format!("cannot write the output: {error}")),
    })
}

/// Escapes the unsafe characters that serde_json leaves as they are, which are those above U+001F.
fn escape_in_json(json: &str) -> String {
    escape::in_json(json, |c| c != '\n' && line::is_unsafe(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_control_characters() {
        let text = "a\u{9b}2J\u{202e}\u{1b}é";
        let json = escape_in_json(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""a\u009b2J\u202e\u001bé""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
