//! Prints what `uninstall` does, one line for each change.

use std::io::Write;

pub fn print_change(is_dry_run: bool, object: &str, change: &str) {
    print_line(&format!("{object}: {}{change}", if is_dry_run { "would " } else { "" }));
}

/// Ignores a write error, so that a closed pipe does not stop the uninstall halfway.
pub fn print_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
