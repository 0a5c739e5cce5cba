//! Reads a request's body within limits on its size, its time, and the memory of all requests together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::{memory::Share, refusal::Refusal};

const LIMIT_MIB: usize = 7;
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn read(mut body: Body) -> Result<(Vec<u8>, Share), Refusal> {
    let deadline = Instant::now() + TIMEOUT;
    let outcome = timeout_at(deadline, collect(&mut body)).await.unwrap_or(Err(Refusal::TooSlow(TIMEOUT.as_secs())));
    // Closing on unread bytes resets the connection, and a client that is still sending would never see why. Waiting
    // for them takes a share too, or there would be no bound on the requests that wait.
    if matches!(outcome, Err(Refusal::TooLarge(_) | Refusal::Busy(_)))
        && let Ok(_share) = Share::new()
    {
        let _ = timeout_at(deadline, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    outcome
}

async fn collect(body: &mut Body) -> Result<(Vec<u8>, Share), Refusal> {
    if body.size_hint().lower() > (LIMIT_MIB << 20) as u64 {
        return Err(Refusal::TooLarge(LIMIT_MIB));
    }
    let (mut bytes, mut share) = (Vec::new(), Share::new()?);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| Refusal::Broken)?.into_data() else { continue };
        if bytes.len() + data.len() > LIMIT_MIB << 20 {
            return Err(Refusal::TooLarge(LIMIT_MIB));
        }
        share.grow(data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, share))
}
