//! Why a request gets no verdict. These are HTTP errors and not denials, so the entry's failure policy decides.

use http::StatusCode;

use super::memory::Busy;

/// None quotes the request.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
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
    Broken,
    #[error("the body is not an AdmissionReview{0}")]
    NoReview(String),
    #[error("{0}")]
    Busy(#[from] Busy),
    #[error("the review took over {0} s")]
    Timeout(u64),
    #[error("the review failed unexpectedly")]
    Panicked,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) | Self::TooLargeParsed(_) | Self::FieldTooLarge(..) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::TooDeep | Self::Broken | Self::NoReview(_) => StatusCode::BAD_REQUEST,
            Self::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Timeout(_) => StatusCode::GATEWAY_TIMEOUT,
            Self::Panicked => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}
