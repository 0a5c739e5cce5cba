//! `hubtender diff`: what changed sources and specs would create, change and prune in each member.
//!
//! The controllers' own plans say what is due, and each member's API server says what that comes to. The hub is only
//! read, and members are reached through clients that make every write a dry run.

mod change;
mod deliveries;
mod overlay;
mod report;
mod sets;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, stream};

use self::{
    change::{Action, Change},
    overlay::Overlay,
    report::{Report, Visit},
};
use crate::{
    api::{
        Key, Object,
        capi::{BINDING, CLUSTER, RESOURCE_SET, cluster_is_paused},
        delivery::DELIVERY,
        member::MEMBER,
    },
    cli::{
        check::{self, TakeoverArgs},
        exit::{Exit, Failure, Outcome},
        files::FileArgs,
        flags::{NamespaceArgs, OutputArgs, SelectorArgs, dns_label},
        hub::HubArgs,
        output::{self, warn},
    },
    clusters::{self, Connected, KubeconfigRef, Member},
    resource_set::Binding,
    rules::selector::Selector,
    runtime::Client,
    view::{
        files::{Document, Files},
        wording::{counted, some_of},
    },
};

const MEMBERS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hubtender diff -n fleet -f calico-source.yaml
  kustomize build overlays/prod | hubtender diff -f - -l ring=0
  hubtender diff -f delivery.yaml -o json

It connects to each member from here, with the kubeconfig on the hub, and writes nothing.
Exits 0 with no difference, 1 with one, and 3 if a member could not be compared.")]
pub struct Args {
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    selector: SelectorArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// The service's --hub-name
    #[arg(long, env = "HUBTENDER_HUB_NAME", default_value = "hub", value_parser = dns_label, value_name = "NAME")]
    hub_name: String,
    #[command(flatten)]
    sets: TakeoverArgs,
    #[command(flatten)]
    hub: HubArgs,
}

/// What the files affect in one namespace.
struct Work {
    sets: Vec<sets::Planned>,
    deliveries: Vec<deliveries::Planned>,
    clusters: HashMap<String, Arc<Object>>,
    bindings: HashMap<String, Arc<Object>>,
    members: Vec<Member>,
}

/// One cluster to visit. Sets reach it as a Cluster, and Deliveries as a Member.
enum Stop<'a> {
    Cluster(&'a Work, &'a Object),
    Member(&'a Work, &'a Member),
}

pub async fn run(args: Args) -> Outcome {
    let hub = args.hub.connect().await?;
    let files = args.files.read(args.namespace.on(&hub))?;
    refuse_faults(&files, &args).await?;
    let (hub, mut works) = (&hub.client, Vec::new());
    let namespaces: BTreeSet<_> =
        files.documents.iter().filter(|it| is_compared(it)).map(|it| &it.key.namespace).collect();
    for namespace in namespaces {
        works.extend(Work::gather(&Overlay { hub, files: &files, namespace, on_warning: &warn }, &args).await?);
    }
    let selector = args.selector.selector();
    let stops: Vec<_> = works.iter().flat_map(|work| work.stops(&selector)).collect();
    let progress = output::progress_bar("members compared", stops.len());
    let visiting = stream::iter(&stops).map(|stop| stop.visit(hub, &args.hub_name)).buffer_unordered(MEMBERS_AT_ONCE);
    let visits: Vec<Visit> = visiting.inspect(|_| progress.inc(1)).concat().await;
    drop(progress);

    let compared: BTreeSet<_> = stops.iter().map(Stop::key).collect();
    let report = Report::of(visits, compared.len());
    args.output.print(&report, |is_wide| report.lines(is_wide))?;
    if report.has(|action| action == Action::Unknown) {
        return Err(Failure::Unable("the diff is incomplete; leave a member out with -l".into()));
    }
    Ok(Exit::found_if(report.has(|_| true)))
}

fn is_compared(document: &Document) -> bool {
    document.source_kind().is_some() || document.is(&RESOURCE_SET) || document.is(&DELIVERY)
}

/// Files that the hub would refuse, or that say two things about one object, have no one diff.
async fn refuse_faults(files: &Files, args: &Args) -> Result<(), Failure> {
    let report = check::examine(files, &args.sets.scope()).await;
    report.error_lines().for_each(|line| output::note(&line));
    if report.errors > 0 {
        return Err(Failure::Unable(format!("the files have {}", counted(report.errors, "error"))));
    }
    let mut firsts = BTreeMap::new();
    for document in files.documents.iter().filter(|it| is_compared(it)) {
        let first = firsts.entry((&document.manifest.kind, &document.key)).or_insert(document);
        if first.object() != document.object() {
            let (title, first, second) = (document.title(), first.place(), document.place());
            return Err(Failure::Unable(format!("{first} and {second} define {title} differently; pass only one")));
        }
    }
    let ignored: BTreeSet<_> =
        files.documents.iter().filter(|it| !is_compared(it)).map(|it| &it.manifest.kind).collect();
    if !ignored.is_empty() {
        let kinds = some_of(&Vec::from_iter(ignored), 5);
        warn(&format!("only sources, ClusterResourceSets and Deliveries are compared, not: {kinds}"));
    }
    Ok(())
}

impl Work {
    async fn gather(overlay: &Overlay<'_>, args: &Args) -> Result<Option<Self>, Failure> {
        let sets = sets::affected(overlay, &args.sets.scope()).await?;
        let deliveries = deliveries::planned(overlay, &args.hub_name).await?;
        if sets.is_empty() && deliveries.is_empty() {
            warn(&format!("the files affect no active set or Delivery in namespace {}", overlay.namespace));
            return Ok(None);
        }
        let by_name = |all: Vec<Arc<Object>>| all.into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
        let bindings = if sets.is_empty() { Vec::new() } else { overlay.list(&BINDING).await? };
        let members = if deliveries.is_empty() { Vec::new() } else { overlay.list(&MEMBER).await? };
        let members = members.into_iter().filter(|it| !it.metadata.is_deleting()).map(Member::of);
        let (clusters, bindings) = (by_name(overlay.list(&CLUSTER).await?), by_name(bindings));
        Ok(Some(Self { sets, deliveries, clusters, bindings, members: members.collect::<Result<_, _>>()? }))
    }

    fn stops<'a>(&'a self, only: &'a Selector) -> impl Iterator<Item = Stop<'a>> {
        let clusters = self.clusters.values().filter(|cluster| {
            only.matches(&cluster.metadata.labels) && self.sets.iter().any(|set| set.matches(&cluster.metadata))
        });
        let members = self.members.iter().filter(|member| {
            member.matches(only) == Some(true) && self.deliveries.iter().any(|it| it.is_due_in(member))
        });
        clusters.map(|it| Stop::Cluster(self, it)).chain(members.map(|it| Stop::Member(self, it)))
    }
}

impl Stop<'_> {
    fn key(&self) -> Key {
        match self {
            Self::Cluster(_, cluster) => cluster.key(),
            Self::Member(_, member) => member.metadata().key(),
        }
    }

    async fn visit(&self, hub: &Client, hub_name: &str) -> Vec<Visit> {
        let visit = |by: &String, changes| Visit { by: by.clone(), member: self.key().name, changes };
        let mut visits = Vec::new();
        match self {
            Self::Cluster(work, cluster) => {
                let reached = reach(hub, &KubeconfigRef::of_cluster(&cluster.key()), cluster_is_paused(cluster)).await;
                let record = Binding::of(work.bindings.get(&cluster.metadata.name).map(|binding| &**binding));
                for set in work.sets.iter().filter(|set| set.matches(&cluster.metadata)) {
                    let changes = match (&reached, &record) {
                        (Ok(reached), Ok(record)) => {
                            set.changes(reached, hub_name, &cluster.metadata, record.clone()).await
                        }
                        (Err(change), _) => vec![change.clone()],
                        (_, Err(error)) => vec![Change::of_member(Action::Unknown, format!("its Binding: {error}"))],
                    };
                    visits.push(visit(&set.title, changes));
                }
            }
            Self::Member(work, member) => {
                let cluster = work.clusters.get(&member.metadata().name).filter(|_| member.may_have_cluster());
                let is_paused = member.spec.paused || cluster.is_some_and(|cluster| cluster_is_paused(cluster));
                let site = match reach(hub, &member.kubeconfig(), is_paused).await {
                    Ok(reached) => deliveries::Site::open(hub, reached, member, cluster, &work.deliveries).await,
                    Err(change) => Err(change),
                };
                for delivery in work.deliveries.iter().filter(|delivery| delivery.is_due_in(member)) {
                    let changes = match &site {
                        Ok(site) => site.changes(delivery).await,
                        Err(change) => Err(change.clone()),
                    };
                    visits.push(visit(&delivery.title, changes.unwrap_or_else(|change| vec![change])));
                }
            }
        }
        visits
    }
}

async fn reach(hub: &Client, kubeconfig: &KubeconfigRef, is_paused: bool) -> Result<Connected, Change> {
    if is_paused {
        return Err(Change::of_member(Action::Skip, "it is paused, and gets nothing until it is resumed"));
    }
    let reached =
        clusters::connect_once(hub, kubeconfig).await.map_err(|cause| Change::of_member(Action::Unknown, cause))?;
    Ok(Connected { client: reached.client.dry_run(), ..reached })
}
