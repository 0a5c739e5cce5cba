//! `hubtender rollout approve --prune`: lists the deletes that members hold, and approves exactly those.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::result::{confirm, refusal};
use crate::{
    api::delivery::APPROVE_PRUNE,
    cli::{
        exit::{Failure, Outcome},
        output::{Line, Tone, warn},
    },
    rules::delivery::Annotations,
    view::{
        Error,
        held::Held,
        rollout::{
            DeliveryHandle, Holds, is_behind,
            requests::{CHANGED, CONFLICT_RETRIES, PruneDecision},
        },
    },
};

/// How long to wait for holds that are about to be reported.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MEMBERS_SHOWN: usize = 8;

pub async fn approve(handle: &DeliveryHandle, revision: Option<&str>, is_dry_run: bool) -> Outcome {
    let Some(mut holds) = settled(handle).await? else {
        return confirm(handle, "it has been deleted, and nothing needed approval", Vec::new(), is_dry_run);
    };
    // This is decided once, so a retry never approves what was not held when the list was made.
    let decision = PruneDecision::of(&holds, revision).map_err(|cause| refusal(handle, &cause))?;
    for _ in 0..CONFLICT_RETRIES {
        let value = decision.annotation(&holds).map_err(|cause| refusal(handle, &cause))?;
        if handle.try_annotate(&holds.delivery, APPROVE_PRUNE, Some(&value), is_dry_run).await? {
            decision.warnings.iter().for_each(|warning| warn(warning));
            let list = Held::joined(&decision.groups).iter().flat_map(lines).collect();
            return confirm(handle, &decision.message, list, is_dry_run);
        }
        holds = Holds::read(handle).await?;
    }
    Err(refusal(handle, CHANGED))
}

/// The holds, once the service has caught up with the user's last step or [`PATIENCE`] has run out. `None` if the
/// Delivery's deletion finished meanwhile.
async fn settled(handle: &DeliveryHandle) -> Result<Option<Holds>, Failure> {
    let deadline = Instant::now() + PATIENCE;
    let mut holds = Holds::read(handle).await?;
    let uid = holds.delivery.metadata.uid.clone();
    let mut caught_up_at = None;
    loop {
        let metadata = &holds.delivery.metadata;
        // The status of a paused or deleted Delivery does not follow its sources.
        let is_idle = metadata.is_deleting() || Annotations::of(metadata).paused;
        if caught_up_at.is_none() && (is_idle || !is_behind(handle, &holds.delivery).await?) {
            caught_up_at = Some(holds.status.revision.clone());
        }
        if metadata.uid != uid || caught_up_at.as_ref().is_some_and(|revision| *revision != holds.status.revision) {
            return Err(refusal(handle, CHANGED));
        }
        if Instant::now() >= deadline || (caught_up_at.is_some() && !holds.expects_more(Timestamp::now())) {
            if caught_up_at.is_none() {
                warn("the service has not seen the latest change yet, so this is about the state before it");
            }
            return Ok(Some(holds));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        holds = match Holds::read(handle).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            holds => holds?,
        };
    }
}

fn lines(held: &Held) -> Vec<Line> {
    let heading = Line::from("  ").with(Tone::Bad, "delete ").plain(held.heading(MEMBERS_SHOWN));
    let objects = held.listed_objects().into_iter().map(|object| format!("    {object}").into());
    [heading].into_iter().chain(objects).collect()
}
