//! Log flags. Logs go to standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::output;

#[derive(clap::Args)]
pub struct LogArgs {
    /// How log lines are written
    #[arg(long, env = "HUBTENDER_LOG_FORMAT", value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    log_format: Format,
    /// The least level that is logged: error, warn, info or debug
    #[arg(long, env = "HUBTENDER_LOG_LEVEL", default_value_t = LevelFilter::INFO, value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    pub fn install(&self) {
        // Libraries stay off at every level, since some of them log bodies and headers.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
        let has_colour = output::has_colour(&std::io::stderr());
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(has_colour).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}
