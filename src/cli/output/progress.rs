//! Progress bars: a live one on standard error, and a fixed one for a table's cell.

use indicatif::{ProgressBar, ProgressStyle};

/// A bar that is drawn only on a terminal, and erased when it is dropped.
pub fn progress_bar(label: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {msg}").expect("the template is valid");
    let progress = ProgressBar::new(total as u64).with_style(style.progress_chars("█░")).with_message(label);
    progress.tick();
    progress
}

/// A bar of `width` columns, which is full only when all is done.
pub fn bar(done: usize, total: usize, width: usize) -> String {
    let filled = (done.min(total) * width).checked_div(total).unwrap_or(width);
    "█".repeat(filled) + &"░".repeat(width - filled)
}
