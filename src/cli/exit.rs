//! How a command ends. The codes are an interface: scripts tell "found a problem" from "could not look" by them.

use std::process::ExitCode;

use super::output::{self, Line, Tone};

pub const HELP: &str = "\
Exit codes:
  0    success, and nothing found wrong
  1    the command found a problem or a difference; for run and uninstall, any failure
  2    bad usage
  3    the command could not do its job, as when the hub does not answer
  141  the reader of the output went away";

pub type Outcome = Result<Exit, Failure>;

/// The answer of a command that did its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Found,
}

impl Exit {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Success }
    }
}

/// Why a command has no answer. Any error converts to one with `?`.
#[derive(Debug)]
pub enum Failure {
    /// `run` or `uninstall` failed.
    Service(String),
    Usage(String),
    Unable(String),
    ClosedPipe,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unable(error.to_string())
    }
}

/// The outcome of a command that has no findings, and so exits 1 when it fails.
pub fn of_service(result: Result<(), impl std::fmt::Display>) -> Outcome {
    result.map(|()| Exit::Success).map_err(|error| Failure::Service(error.to_string()))
}

/// Reports a failure on standard error.
pub fn finish(outcome: Outcome) -> ExitCode {
    let (code, message) = match outcome {
        Ok(Exit::Success) => return ExitCode::SUCCESS,
        Ok(Exit::Found) => return 1.into(),
        Err(Failure::ClosedPipe) => return 141.into(),
        Err(Failure::Service(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
        Err(Failure::Unable(message)) => (3, message),
    };
    output::note(&Line::toned(Tone::Bad, "error:").plain(" ").plain(message));
    code.into()
}
