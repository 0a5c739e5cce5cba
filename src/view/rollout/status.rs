//! `hubtender rollout status`. The JSON form is a released interface.
//!
//! A source can change without changing its Delivery, so a status counts as the end only if its revision is the one
//! that the sources make now. Otherwise `kubectl apply && hubtender rollout status` would pass on the last rollout.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tokio::{sync::Notify, time::Instant};

use crate::{
    api::{
        Key, Object,
        condition::{Condition, READY},
        delivery::{DeliverySpec, DeliveryStatus, LAST_STAGE, StageStatus, State},
        member::{MEMBER, MemberStatus},
    },
    cli::{
        exit::{Exit, Failure, Outcome},
        flags::{Format, OutputArgs},
        output::{Line, Table, Tone, bar, warn},
        rollout::{DeliveryArgs, Located},
    },
    delivery::{
        revision::Revision,
        rollback::{Choice, choose},
    },
    rules::delivery::Annotations,
    runtime::{ApiError, WatchSpec},
    sources::SourcesError,
    view::{finding::Advice, lookup::required},
};

/// For the sources and Members, which are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(3);
const BAR_WIDTH: usize = 16;
/// Reasons that waiting does not cure.
const STOPPED: [&str; 5] = ["InvalidSpec", "RollbackInvalid", "DependencyCycle", "Paused", "Withdrawing"];

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl apply -f calico-source.yaml && hubtender rollout status delivery/cni -n fleet --timeout 30m
  hubtender rollout status cni --watch=false -o json

Exits 0 once the sources' revision is delivered, and 1 if the rollout has failed or is not done in time.")]
pub struct Args {
    #[command(flatten)]
    delivery: DeliveryArgs,
    /// Wait for the end, through soaks and approvals
    #[arg(short, long, default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL")]
    watch: bool,
    /// Give up after this long, as in 90s or 30m [default: never]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Progressing,
    Done,
    Failed,
}

#[derive(PartialEq, Eq, Serialize)]
struct View {
    state: Phase,
    reason: String,
    message: String,
    revision: Option<String>,
    stages: Vec<Stage>,
    #[serde(skip)]
    problems: Vec<String>,
}

#[derive(PartialEq, Eq, Serialize)]
struct Stage {
    name: String,
    members: usize,
    updated: usize,
    healthy: usize,
    #[serde(skip)]
    standing: String,
}

pub async fn run(args: Args) -> Outcome {
    let (at, advice) = (args.delivery.locate().await?, args.delivery.hub.advice());
    let deadline = args.timeout.filter(|it| !it.is_zero()).and_then(|timeout| Instant::now().checked_add(timeout));
    let mut delivery = Arc::new(at.read().await?);
    let changed = Arc::new(Notify::new());
    let watch = args.watch.then(|| at.hub.watch(WatchSpec::one(at.kind.clone(), &at.key)));
    let notify = changed.clone();
    let _subscription = watch.as_ref().map(|watch| watch.on_event(move |_| notify.notify_one()));
    let is_text = matches!(args.output.output, None | Some(Format::Wide));
    let (mut shown, mut outage) = (None, None);
    loop {
        let view = View::of(&at, &delivery).await?;
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let (state, is_last) = (view.state, view.state != Phase::Progressing || is_late || !args.watch);
        let is_due = if is_text { shown.as_ref() != Some(&view) } else { is_last };
        if is_due {
            let gap = shown.is_some().then(Line::default);
            args.output.print(&view, |_| gap.into_iter().chain(view.lines(&at.key, &advice)).collect())?;
        }
        let Some(watch) = watch.as_ref().filter(|_| !is_last) else {
            if is_late && state == Phase::Progressing {
                warn("the rollout is not done within --timeout, and goes on");
            }
            return Ok(Exit::found_if(state != Phase::Done));
        };
        shown = Some(view);
        let next = Instant::now() + LOOK_AGAIN;
        let _ = tokio::time::timeout_at(deadline.map_or(next, |deadline| deadline.min(next)), changed.notified()).await;
        match (watch.error(), watch.get(&at.key)) {
            (Some(error), _) if !error.suggests_outage() => {
                return Err(Failure::Unable(format!("cannot watch it: {error}")));
            }
            (Some(error), _) if outage.as_ref() != Some(&error) => {
                warn(&format!("still trying the hub: {}", outage.insert(error)))
            }
            (None, Some(now)) => delivery = now,
            (None, None) if watch.is_listed() => delivery = Arc::new(at.read().await?),
            _ => {}
        }
    }
}

impl View {
    async fn of(at: &Located, delivery: &Object) -> Result<Self, Failure> {
        let status: DeliveryStatus = delivery.status()?;
        let ready = Condition::find(&status.conditions, READY);
        let ready = ready.filter(|_| status.observed_generation == Some(delivery.metadata.generation));
        let reason = ready.and_then(|ready| ready.reason.as_deref()).unwrap_or_default();
        let is_ready = ready.is_some_and(|ready| ready.status == "True");
        let is_failing = ["Halted", "SourceUnusable"].contains(&reason)
            || (ready.is_some() && has_failed_member(at, &status).await?);
        let is_stale =
            ready.is_none() || ((is_ready || is_failing) && !is_current(at, delivery, &status, reason).await?);
        let state = match () {
            () if is_stale => Phase::Progressing,
            () if is_ready => Phase::Done,
            () if is_failing || STOPPED.contains(&reason) => Phase::Failed,
            () => Phase::Progressing,
        };
        let (reason, message) = match ready.and_then(|ready| ready.message.as_deref()).filter(|_| !is_stale) {
            Some(message) => (reason, message),
            None => ("Pending", "the service has not seen the latest change yet"),
        };
        let unsaid = status.problems.iter().filter(|problem| !is_stale && !message.contains(&problem.message));
        Ok(Self {
            state,
            problems: unsaid.map(|it| format!("{}: {:?}: {}", it.member, it.reason, it.message)).collect(),
            stages: stages(&status, reason),
            reason: reason.into(),
            message: message.into(),
            revision: status.revision.clone(),
        })
    }

    fn lines(&self, key: &Key, advice: &Advice) -> Vec<Line> {
        let tone = match self.state {
            Phase::Progressing => Tone::Warn,
            Phase::Done => Tone::Good,
            Phase::Failed => Tone::Bad,
        };
        let revision = self.revision.as_ref().map(|revision| format!(", revision {revision}")).unwrap_or_default();
        let title =
            Line::toned(Tone::Strong, format!("Delivery {key}")).plain(revision).plain(": ").with(tone, &self.reason);
        let mut table = Table::new(["STAGE", "PROGRESS", "HEALTHY", "UPDATED", "STATE"]);
        for Stage { name, members, updated, healthy, standing } in &self.stages {
            let [bar, healthy, updated] =
                [bar(*healthy, *members, BAR_WIDTH), format!("{healthy}/{members}"), format!("{updated}/{members}")];
            table.row([name, &bar, &healthy, &updated, standing].map(Line::from));
        }
        let command =
            |verb: &str| advice.hubtender(&format!("rollout {verb} -n {} delivery/{}", key.namespace, key.name), "");
        let pinned = self.revision.as_deref().unwrap_or_default();
        let next = match self.reason.as_str() {
            "AwaitingApproval" => Some(format!("To go on: {} --revision {pinned}", command("approve"))),
            "PruneHeld" => Some(format!("To delete them: {} --prune --revision {pinned}", command("approve"))),
            "Halted" => Some(format!("To go back: {}", command("undo"))),
            _ => None,
        };
        let table = if self.stages.is_empty() { Vec::new() } else { table.lines() };
        let words = [&self.message].into_iter().chain(&self.problems).chain(&next).map(Line::from);
        [title].into_iter().chain(table).chain(words).collect()
    }
}

/// Without `spec.rollout`, all members are in one stage.
fn stages(status: &DeliveryStatus, reason: &str) -> Vec<Stage> {
    let whole = status.members.iter().filter(|_| status.stages.is_empty()).map(|counts| StageStatus {
        name: "all".into(),
        members: counts.matched,
        updated: counts.updated,
        healthy: counts.healthy,
        ..StageStatus::default()
    });
    let stage = |stage: StageStatus| {
        let is_here = status.stages.is_empty() || status.stage.as_ref() == Some(&stage.name);
        let standing = if is_here {
            reason
        } else if stage.passed || status.stage.is_none() {
            "Passed"
        } else {
            "Waiting"
        };
        let [members, updated, healthy] =
            [stage.members, stage.updated, stage.healthy].map(|it| it.try_into().unwrap_or(0));
        Stage { name: stage.name, members, updated, healthy, standing: standing.into() }
    };
    let listed = status.stages.iter().filter(|stage| stage.name != LAST_STAGE || stage.members > 0).cloned();
    listed.chain(whole).map(stage).collect()
}

/// Whether a member has failed on this very revision, and not on the one that it is to replace.
async fn has_failed_member(at: &Located, status: &DeliveryStatus) -> Result<bool, Failure> {
    for problem in status.problems.iter().filter(|problem| problem.reason.state() == State::Failed) {
        let key = Key::new(&at.key.namespace, &problem.member);
        let member = at.hub.get::<Object>(&required(&at.hub, &MEMBER).await?, &key).await?;
        let report = member.and_then(|member| member.status::<MemberStatus>().ok()?.deliveries.remove(&at.key.name));
        if report.is_some_and(|it| it.state == State::Failed && [it.revision, it.target].contains(&status.revision)) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn is_current(at: &Located, delivery: &Object, status: &DeliveryStatus, reason: &str) -> Result<bool, Failure> {
    let (spec, requests) = (delivery.spec::<DeliverySpec>()?, Annotations::of(&delivery.metadata));
    let source = match source_revision(at, &spec).await {
        Err(error) if error.code() == Some(403) => {
            warn(&format!("this may be about earlier sources, which cannot be read: {error}"));
            status.source_revision.clone().filter(|_| reason != "SourceUnusable")
        }
        source => source?,
    };
    let is_stored = |name: &str| status.history.iter().any(|entry| entry.revision == name);
    Ok(match (choose(&requests, source.as_deref(), is_stored), &source) {
        (_, None) => reason == "SourceUnusable",
        _ if reason == "SourceUnusable" => false,
        (Choice::Rollback(to), _) => status.revision.as_deref() == Some(to),
        (Choice::Invalid(_), _) => false,
        _ => status.revision == source,
    })
}

/// `None` if the sources make none.
async fn source_revision(at: &Located, spec: &DeliverySpec) -> Result<Option<String>, ApiError> {
    match Revision::load(&at.hub, &at.key.namespace, spec, |_| None).await {
        Ok((revision, _)) => Ok(Some(revision.name)),
        Err(SourcesError::Unusable(_)) => Ok(None),
        Err(SourcesError::Unreadable(_, error)) => Err(error),
    }
}
