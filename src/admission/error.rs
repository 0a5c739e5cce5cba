//! Why a request gets no review. These are HTTP errors and not denials, so the webhook's failure policy applies.

use http::StatusCode;

use super::memory::Busy;

/// No variant quotes the request.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the body is over the limit of {0} MiB")]
    TooLarge(usize),
    #[error("once parsed, the review is over the limit of {0} MiB")]
    TooLargeParsed(usize),
    #[error("{0} is over the limit of {1} KiB")]
    FieldTooLarge(&'static str, usize),
    #[error("an object reaches the limit of 128 levels of nesting")]
    TooDeep,
    #[error("the body did not arrive within {0} s")]
    TooSlow(u64),
    #[error("the body was cut off")]
    Truncated,
    #[error("the body is not an AdmissionReview: {problem} (line {line}, column {column})")]
    NotAReview { problem: &'static str, line: usize, column: usize },
    #[error("the body is not an AdmissionReview of {0}")]
    WrongVersion(&'static str),
    #[error("the body is not an AdmissionReview: an object holds a malformed string or number, or a reserved key")]
    MalformedObject,
    #[error("{0}")]
    Busy(#[from] Busy),
    #[error("the review took over {0} s")]
    Timeout(u64),
    #[error("the review failed unexpectedly")]
    Panicked,
}

impl RequestError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) | Self::TooLargeParsed(_) | Self::FieldTooLarge(..) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::TooDeep
            | Self::Truncated
            | Self::NotAReview { .. }
            | Self::WrongVersion(_)
            | Self::MalformedObject => StatusCode::BAD_REQUEST,
            Self::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Timeout(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::Panicked => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
