//! Reads a request's body within limits on its size, its time, and the memory of all requests together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::{error::RequestError, memory::Reservation};

const LIMIT_MIB: usize = 7;
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(mut body: Body) -> Result<(Vec<u8>, Reservation), RequestError> {
    let deadline = Instant::now() + TIMEOUT;
    let outcome =
        timeout_at(deadline, collect(&mut body)).await.unwrap_or(Err(RequestError::TooSlow(TIMEOUT.as_secs())));
    // Read the rest of the body. Closing with unread bytes resets the connection, so a client that is still sending
    // would never see the error. This needs a reservation too, which bounds the number of such requests.
    if matches!(outcome, Err(RequestError::TooLarge(_) | RequestError::Busy(_)))
        && let Ok(_reservation) = Reservation::new()
    {
        let _ = timeout_at(deadline, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    outcome
}

async fn collect(body: &mut Body) -> Result<(Vec<u8>, Reservation), RequestError> {
    if body.size_hint().lower() > (LIMIT_MIB << 20) as u64 {
        return Err(RequestError::TooLarge(LIMIT_MIB));
    }
    let mut bytes = Vec::new();
    let mut reservation = Reservation::new()?;
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| RequestError::Truncated)?.into_data() else { continue };
        if bytes.len() + data.len() > LIMIT_MIB << 20 {
            return Err(RequestError::TooLarge(LIMIT_MIB));
        }
        reservation.grow(data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, reservation))
}
