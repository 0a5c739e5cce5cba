//! Reads a request's body within limits on its size, its time, and the memory of all bodies together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

const LIMIT_MIB: usize = 7;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Bodies up to this size need no share of the budget, so that large ones cannot keep ordinary ones out.
const SMALL: usize = 128 << 10;
static BUDGET: Semaphore = Semaphore::const_new(64 << 20);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is over the limit of {LIMIT_MIB} MiB")]
    TooLarge,
    #[error("the body did not arrive within {} s", TIMEOUT.as_secs())]
    TooSlow,
    #[error("the body was cut off")]
    Broken,
    #[error("too many large requests are under way; try again")]
    Busy,
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
        }
    }
}

/// A body's share of the budget. Hold it for as long as the body, or what was parsed from it.
pub type Share = Vec<SemaphorePermit<'static>>;

pub async fn read(mut body: Body) -> Result<(Vec<u8>, Share), BodyError> {
    let deadline = Instant::now() + TIMEOUT;
    let outcome = timeout_at(deadline, collect(&mut body)).await.unwrap_or(Err(BodyError::TooSlow));
    if matches!(outcome, Err(BodyError::TooLarge | BodyError::Busy)) {
        // Closing on unread bytes resets the connection, and a client that is still sending would never see why.
        let _ = timeout_at(deadline, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    outcome
}

async fn collect(body: &mut Body) -> Result<(Vec<u8>, Share), BodyError> {
    if body.size_hint().lower() > (LIMIT_MIB << 20) as u64 {
        return Err(BodyError::TooLarge);
    }
    let (mut bytes, mut share) = (Vec::new(), Share::new());
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
        if bytes.len() + data.len() > LIMIT_MIB << 20 {
            return Err(BodyError::TooLarge);
        }
        bytes.extend_from_slice(&data);
        while bytes.len() > (share.len() + 1) * SMALL {
            share.push(BUDGET.try_acquire_many(SMALL as u32).map_err(|_| BodyError::Busy)?);
        }
    }
    Ok((bytes, share))
}
