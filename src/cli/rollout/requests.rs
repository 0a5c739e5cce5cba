//! `hubtender rollout approve` and `undo`.

use super::{
    args::DeliveryArgs,
    prune,
    result::{confirm, refusal},
};
use crate::{
    cli::{exit::Outcome, output::warn},
    view::rollout::requests::{CHANGED, CONFLICT_RETRIES, Request, Rollout},
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender rollout approve delivery/cni -n fleet
  hubtender rollout approve cni --stage prod --revision 3f9c2a71b0de
  hubtender rollout approve cni --prune --dry-run
  hubtender rollout approve cni --prune

Deletes are approved only by --prune. If none are held, it approves the current revision in advance.")]
pub struct ApproveArgs {
    #[command(flatten)]
    delivery: DeliveryArgs,
    /// The stage, which need not be waiting yet [default: the one that the rollout is in]
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// List the deletes that members hold, and approve those instead
    #[arg(long, conflicts_with = "stage")]
    prune: bool,
    /// Refuse unless this is the current revision or, with --prune, one on which deletes are held
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    /// Say what would be approved, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender rollout undo delivery/cni -n fleet
  hubtender rollout undo cni --to-revision 3f9c2a71b0de

Rolling back to the sources' own revision ends a rollback.")]
pub struct UndoArgs {
    #[command(flatten)]
    delivery: DeliveryArgs,
    /// A revision from `rollout history` [default: the last that passed, else the last that has not failed]
    #[arg(long, value_name = "REVISION")]
    to_revision: Option<String>,
    /// Say where it would go, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn approve(args: ApproveArgs) -> Outcome {
    if args.prune {
        return prune::approve(&args.delivery.connect().await?, args.revision.as_deref(), args.dry_run).await;
    }
    let decide = |rollout: &Rollout| match &args.revision {
        Some(named) if *named != rollout.revision => Err(format!("its revision is {}, not {named}", rollout.revision)),
        _ => rollout.approve_stage(args.stage.as_deref()),
    };
    annotate(&args.delivery, args.dry_run, decide).await
}

pub async fn undo(args: UndoArgs) -> Outcome {
    annotate(&args.delivery, args.dry_run, |rollout| rollout.undo(args.to_revision.as_deref())).await
}

/// Writes the annotation that `decide` returns. After a conflict it reads the Delivery and decides again.
async fn annotate(
    args: &DeliveryArgs,
    is_dry_run: bool,
    decide: impl Fn(&Rollout) -> Result<Request, String>,
) -> Outcome {
    let handle = args.connect().await?;
    let mut first: Option<Request> = None;
    for _ in 0..CONFLICT_RETRIES {
        let delivery = handle.read().await?;
        let decided = Rollout::of(&delivery).and_then(|rollout| decide(&rollout));
        let decided = decided.map_err(|cause| refusal(&handle, &cause))?;
        // A retry must not approve a revision that has arrived since the command began.
        if first.as_ref().is_some_and(|first| first.value != decided.value) {
            break;
        }
        let Request { annotation, value, message, warning } = first.insert(decided);
        if handle.try_annotate(&delivery, annotation, value.as_deref(), is_dry_run).await? {
            warning.iter().for_each(|warning| warn(warning));
            return confirm(&handle, message, Vec::new(), is_dry_run);
        }
    }
    Err(refusal(&handle, CHANGED))
}
