//! A progress bar on standard error, drawn only on a terminal and erased when dropped.

use std::io::{self, Write};

use parking_lot::Mutex;

use super::is_interactive;

const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    what: &'static str,
    total: usize,
    done: Mutex<usize>,
}

impl Progress {
    pub fn start(what: &'static str, total: usize) -> Self {
        let progress = Self { what, total, done: Mutex::new(0) };
        progress.advance(0);
        progress
    }

    pub fn advance(&self, steps: usize) {
        let mut done = self.done.lock();
        *done += steps;
        draw(&format!("{} {done}/{} {}", bar(*done, self.total, 24), self.total, self.what));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        draw("");
    }
}

fn draw(text: &str) {
    if is_interactive(&io::stderr()) {
        let _ = write!(io::stderr(), "{ERASE_LINE}{text}");
    }
}

/// A bar of `width` columns, which is full only when all is done.
pub fn bar(done: usize, total: usize, width: usize) -> String {
    let filled = (done.min(total) * width).checked_div(total).unwrap_or(width);
    "█".repeat(filled) + &"░".repeat(width - filled)
}
