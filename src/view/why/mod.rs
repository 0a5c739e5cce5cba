//! `hubtender why`: from a symptom to its cause to the next step. It writes nothing.
//!
//! What cannot be read becomes a finding of its own, and never a claim that something is missing.

mod cleanup;
mod deliveries;
mod members;
mod nested;
mod parents;
mod payloads;
mod sets;
mod terminating;

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    api::{
        CustomKind, Kind, Object, capi, child_sync::CHILD_SYNC, cleanup_policy::CLEANUP_POLICY, delivery::DELIVERY,
        member::MEMBER, nested::NESTED_CLUSTER,
    },
    cli::{
        exit::{Exit, Failure, Outcome},
        flags::{NamespaceArgs, OutputArgs},
        hub::HubArgs,
        target::Target,
    },
    rules::selector::Selector,
    runtime::Client,
    view::{
        finding::{Advice, Finding, Level},
        fleet::{Fleet, Queries, Resource, Snapshot},
        lookup,
    },
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender why delivery/cni -n fleet
  hubtender why crs/baseline
  hubtender why member/edge-1
  hubtender why nestedcluster/tenant
  hubtender why databases.example.org/orders    # a ChildSync's parent
  hubtender why ns/fleet-member-edge-1          # or anything else that is stuck terminating

It exits 1 if something is wrong or waiting.")]
pub struct Args {
    /// The object, of any kind
    #[arg(value_name = "KIND/NAME")]
    target: Target,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    hub: HubArgs,
}

/// One object, and the picture of its namespace. Explaining from it is pure.
struct Subject {
    kind: Kind,
    object: Arc<Object>,
    seen: Snapshot,
    fleet: Fleet,
    advice: Advice,
    now: Timestamp,
    /// How many names a list shows.
    names_shown: usize,
}

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let (client, namespace) = (&hub.client, args.namespace.on(&hub));
    let kind = resolve(client, &args.target).await?;
    let object = Arc::new(lookup::fetch(client, &kind, namespace, &args.target.name).await?);
    let seen = Queries::find(client, namespace).await?.list(client).await?;
    let mut case = Subject::new(kind, object, seen, args.hub.advice(), Timestamp::now());
    if args.output.output.is_some() {
        case.names_shown = usize::MAX;
    }
    let finding = explain(client, &case).await;
    args.output.print(&finding, |is_wide| finding.lines(is_wide))?;
    Ok(Exit::found_if(finding.level < Level::Fine))
}

async fn resolve(hub: &Client, target: &Target) -> Result<Kind, Failure> {
    if let Some(known) = target.known()
        && let Some(kind) = lookup::served(hub, &known).await?
    {
        return Ok(kind);
    }
    let ((word, group), all) = (target.word_and_group(), hub.discover_all().await?);
    let named = all.kinds.into_iter().filter(|found| found.is_called(word)).map(|found| found.kind);
    let mut named: Vec<_> = named.filter(|kind| group.is_none_or(|group| group == kind.group())).collect();
    match &named[..] {
        [] => {
            let gaps: String = all.failed.iter().map(|failure| format!("; {failure}")).collect();
            Err(Failure::Unable(format!("the hub serves no kind called {}{gaps}", target.kind)))
        }
        [first, _, ..] if !first.group().is_empty() => {
            let names = named.iter().map(Kind::to_string).collect::<Vec<_>>().join(" or ");
            Err(Failure::Usage(format!("{} could be {names}; write one of those", target.kind)))
        }
        _ => Ok(named.swap_remove(0)),
    }
}

async fn explain(hub: &Client, case: &Subject) -> Finding {
    let mut causes = match () {
        () if case.is(&capi::RESOURCE_SET) => sets::explain(case, sets::check_sources(hub, case).await),
        () if case.is(&DELIVERY) => deliveries::explain(case),
        () if case.is(&MEMBER) || case.is(&capi::CLUSTER) => members::explain(case),
        () if case.is(&NESTED_CLUSTER) => nested::explain(hub, case).await,
        () if case.is(&CHILD_SYNC) => parents::explain_sync(case),
        () if case.is(&CLEANUP_POLICY) => cleanup::explain_policy(case),
        () => Vec::new(),
    };
    causes.extend(parents::explain(hub, case).await);
    if case.object.metadata.is_deleting() {
        causes.extend(terminating::explain(hub, case).await);
    }
    case.conclude(causes)
}

impl Subject {
    fn new(kind: Kind, object: Arc<Object>, seen: Snapshot, advice: Advice, now: Timestamp) -> Self {
        let fleet = Fleet::of(&seen, &Selector::default(), now);
        Self { kind, object, seen, fleet, advice, now, names_shown: 4 }
    }

    fn is(&self, kind: &CustomKind) -> bool {
        self.kind.kind == kind.kind && self.kind.group() == kind.group
    }

    fn name(&self) -> &str {
        &self.object.metadata.name
    }

    fn namespace(&self) -> &str {
        &self.object.metadata.namespace
    }

    fn why(&self, target: &str) -> String {
        self.advice.hubtender(&format!("why {target}"), self.namespace())
    }

    fn kubectl(&self, words: &str) -> String {
        self.advice.kubectl(words, self.namespace())
    }

    fn doctor(&self) -> String {
        self.advice.hubtender("doctor", "")
    }

    fn conclude(&self, mut causes: Vec<Finding>) -> Finding {
        let subject = format!("{} {}", self.kind.kind, self.object.key());
        let has_causes = !causes.is_empty();
        // A tenant may not list the cluster-scoped kinds, and should not be told that all is unwell for it.
        let level = |warning| match self.seen.unread.iter().find(|(_, text)| *text == warning) {
            Some((part, _)) if *part >= Resource::Syncs || !has_causes => Level::Note,
            _ => Level::Warning,
        };
        causes.extend(self.fleet.warnings.iter().map(|warning| level(warning).says(warning)));
        let finding = Level::Fine.says("").because(causes);
        let symptom = match (self.object.metadata.deletion_timestamp, finding.level) {
            (Some(since), _) => {
                format!(
                    "has been terminating for {}",
                    crate::view::wording::span(self.now.as_second() - since.as_second())
                )
            }
            (None, _) if finding.causes.iter().all(|cause| cause.level == Level::Note) => {
                "is not terminating, and hubtender has nothing to do for it".into()
            }
            (None, Level::Problem) => "is not ready".into(),
            (None, Level::Warning) => "needs attention".into(),
            (None, Level::Waiting) => "is waiting".into(),
            (None, Level::Fine | Level::Note) => "is ready".into(),
        };
        Finding { message: format!("{subject} {symptom}"), ..finding }
    }
}

#[cfg(test)]
mod tests {
    use testbed::cli::assert_snapshot;

    use super::*;
    use crate::{cli::output::render, view::fleet::samples};

    fn case(members: usize, part: Resource, kind: &CustomKind, index: usize) -> Subject {
        let seen = samples::fleet(members, 1);
        let (object, api_version) = (seen.all(part)[index].clone(), format!("{}/v1", kind.group));
        let kind = Kind { api_version, kind: kind.kind.into(), plural: kind.plural.into(), namespaced: true };
        Subject::new(kind, object, seen, samples::advice(), samples::now())
    }

    fn shown(case: &Subject, causes: Vec<Finding>) -> String {
        render(&case.conclude(causes).lines(false), false)
    }

    #[test]
    fn the_tree_is_as_short_for_a_thousand_members_as_for_three() {
        for members in [3, 1000] {
            let (set, delivery) = (
                case(members, Resource::Sets, &capi::RESOURCE_SET, 0),
                case(members, Resource::Deliveries, &DELIVERY, 0),
            );
            let trees =
                [shown(&set, sets::explain(&set, Vec::new())), shown(&delivery, deliveries::explain(&delivery))];
            assert_snapshot(&format!("why/{members}-members"), &trees.join("\n"));
        }
    }

    #[test]
    fn the_json_stays_as_released() {
        let member = case(3, Resource::Members, &MEMBER, 2);
        let finding = member.conclude(members::explain(&member));
        assert_snapshot("why/member-json", &(serde_json::to_string_pretty(&finding).unwrap() + "\n"));
    }

    #[test]
    fn clusters_that_cannot_be_read_are_not_a_selector_miss() {
        let Subject { kind, object, mut seen, advice, now, .. } = case(3, Resource::Sets, &capi::RESOURCE_SET, 0);
        seen.lists.remove(&Resource::Clusters);
        seen.unread.insert(Resource::Clusters, "cannot read clusters".into());
        let set = Subject::new(kind, object, seen, advice, now);
        let text = shown(&set, sets::explain(&set, Vec::new()));
        assert!(text.contains("! cannot read clusters") && !text.contains("matches no"), "{text}");
    }
}
