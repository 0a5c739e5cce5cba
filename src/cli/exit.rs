//! How a command ends. The codes are an interface: scripts tell "found a problem" from "could not look" by them.

use std::process::ExitCode;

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
    /// It found a problem or a difference.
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
    /// `run` or `uninstall` failed. They report no findings, so they use exit code 1 for this.
    Service(String),
    Usage(String),
    /// The command could not do its job, as when the hub does not answer.
    Unable(String),
    ClosedPipe,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unable(error.to_string())
    }
}

impl Failure {
    pub fn service(error: impl std::fmt::Display) -> Self {
        Self::Service(error.to_string())
    }

    /// What to tell the user. A closed pipe is not reported.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Service(message) | Self::Usage(message) | Self::Unable(message) => Some(message),
            Self::ClosedPipe => None,
        }
    }
}

pub fn code(outcome: &Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(Exit::Success) => 0,
        Ok(Exit::Found) | Err(Failure::Service(_)) => 1,
        Err(Failure::Usage(_)) => 2,
        Err(Failure::Unable(_)) => 3,
        Err(Failure::ClosedPipe) => 141,
    })
}
