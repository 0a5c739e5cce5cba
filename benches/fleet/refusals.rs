//! How soon input over a limit is refused, and the peak memory of a fresh process that has handled only that input.

use anyhow::Result;
use testbed::hostile::{self, CappedHub};

use crate::HUBTENDER;
use crate::figure::Figure;

/// A refusal in a status is polled for, which adds up to half the time or 0.25 s.
pub fn run() -> Result<Vec<Figure>> {
    let capped = CappedHub::start(HUBTENDER)?;
    let cases = [hostile::reviews(), hostile::sources(), hostile::expressions(), hostile::members()];
    let mut figures = Vec::new();
    for case in cases.into_iter().flatten().chain([hostile::most_values()]) {
        capped.service.restart()?;
        capped.assert_serves();
        let sent = capped.assert_refuses(&case);
        figures.push(Figure::new("time", sent.took.as_secs_f64(), "s").of(case.name));
        figures.push(Figure::new("peak memory", capped.service.usage()?.peak_rss_mib, "MiB").of(case.name));
    }
    Ok(figures)
}
