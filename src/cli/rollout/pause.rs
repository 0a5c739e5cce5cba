//! `hubtender rollout pause` and `resume`.

use super::{
    args::DeliveryArgs,
    result::{confirm, refusal},
};
use crate::{
    cli::{
        exit::{Exit, Outcome},
        output::warn,
    },
    view::rollout::requests::{CHANGED, CONFLICT_RETRIES, Request, pause},
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender rollout pause delivery/cni -n fleet
  hubtender rollout resume cni

They set and remove the annotation hubtender.dev/paused. `resume` exits 1 if Cluster API's pause remains.")]
pub struct Args {
    #[command(flatten)]
    delivery: DeliveryArgs,
    /// Say what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn set(args: Args, pauses: bool) -> Outcome {
    let handle = args.delivery.connect().await?;
    for _ in 0..CONFLICT_RETRIES {
        let delivery = handle.read().await?;
        let Request { annotation, value, message, warning } = pause(&delivery.metadata, pauses);
        if !handle.try_annotate(&delivery, annotation, value.as_deref(), args.dry_run).await? {
            continue;
        }
        if let Some(warning) = warning {
            warn(&warning);
            return Ok(Exit::Found);
        }
        return confirm(&handle, &message, Vec::new(), args.dry_run);
    }
    Err(refusal(&handle, CHANGED))
}
