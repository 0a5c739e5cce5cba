//! What a Delivery would do in a Member once its rollout gets there, by the controller's own plans.
//!
//! A namespace's Deliveries are weighed together, so an object moved between two is neither pruned nor contested.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    change::{Action, Change},
    overlay::{Confidential, OBJECTS_AT_ONCE, Overlay, Subject},
};
use crate::{
    api::{
        Object,
        capi::CLUSTER,
        delivery::{DELIVERY, DeliverySource, DeliverySpec, Drift, OnWithdraw, SUSPEND},
    },
    apply::Desired,
    clusters::{Connected, Member},
    delivery::{
        history,
        inventory::{self, Inventory, ObjectId, Owner, Standing},
        live::{self, Live},
        placement::{self, Placed, Placement, immutable_fields},
        plan::{self, Holdings, Step},
        preview,
        prune::{self, Fate, Found},
        revision::Revision,
        rollback::{Choice, choose},
    },
    rules::{
        delivery::{Annotations, Policy},
        selector::Selector,
    },
    runtime::Client,
    sources::{SourcesError, Values},
    view::{Error, lookup::required},
};

pub struct Planned {
    pub title: String,
    name: String,
    /// The others matter only for the objects that they would take over.
    is_affected: bool,
    /// On the hub now. A Member's status can lag behind it.
    old_selector: Option<Selector>,
    owner: Owner,
    policy: Policy,
    requests: Annotations,
    revision: Revision,
    confidential: Arc<Confidential>,
}

/// The namespace's Deliveries; none unless the files affect one.
pub async fn planned(overlay: &Overlay<'_>, hub_name: &str) -> Result<Vec<Planned>, Error> {
    let sources = |it: &Object| it.spec::<DeliverySpec>().unwrap_or_default().sources;
    let is_affected =
        |it: &Subject| it.is_in_files || sources(&it.object).iter().any(|source| overlay.changes(&source.reference()));
    let (subjects, mut all) = (overlay.subjects(DELIVERY).await?, Vec::new());
    // Shared, as an object can move from one Delivery's Secret to another's ConfigMap.
    let listed = subjects.iter().filter(|it| is_affected(it)).flat_map(|it| &it.live).flat_map(|live| sources(live));
    let confidential = Arc::new(overlay.confidential(listed.map(|it| DeliverySource::reference(&it)).collect()).await?);
    for subject in subjects.iter().filter(|_| subjects.iter().any(is_affected)) {
        let (metadata, is_affected) = (&subject.object.metadata, is_affected(subject));
        let (title, requests) = (format!("Delivery {}", metadata.key()), Annotations::of(metadata));
        let (policy, revision) = match delivered(overlay, &subject.object, &requests).await {
            Ok(delivered) => delivered,
            Err(cause) if is_affected => return Err(Error::Unusable(format!("{title}: {cause}"))),
            Err(_) => continue,
        };
        let is_idle = requests.paused || metadata.is_deleting();
        if is_affected && is_idle {
            overlay.warn(&format!("{title} is not compared, as it is paused or being deleted"));
        }
        let confidential = confidential.clone();
        let (name, owner) = (metadata.name.clone(), Owner::new(hub_name, &metadata.key()));
        let is_affected = is_affected && !is_idle;
        let old_selector =
            subject.live.as_ref().and_then(|live| Some(live.spec::<DeliverySpec>().ok()?.member_selector));
        all.push(Planned { title, name, is_affected, old_selector, owner, policy, requests, revision, confidential });
    }
    Ok(if all.iter().any(|it| it.is_affected) { all } else { Vec::new() })
}

async fn delivered(
    overlay: &Overlay<'_>,
    delivery: &Object,
    requests: &Annotations,
) -> Result<(Policy, Revision), Error> {
    let joined =
        |causes: Vec<_>| Error::Unusable(causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
    let policy = Policy::of(delivery.spec()?).map_err(joined)?;
    let loaded =
        Revision::load(overlay.hub, overlay.namespace, &policy.spec, |source| overlay.replacement(source)).await;
    let (revision, _) = loaded.map_err(|error| match error {
        SourcesError::Unreadable(source, error) => Error::Unusable(format!("cannot read {source}: {error}")),
        SourcesError::Unusable(message) => Error::Unusable(message),
    })?;
    let Choice::Rollback(to) = choose(requests, Some(&revision.name), |_| true) else { return Ok((policy, revision)) };
    let rolled_back = history::read(overlay.hub, &delivery.key(), to).await;
    Ok((policy, rolled_back.map_err(|error| Error::Unusable(format!("it is rolled back to {to}, and {error}")))?))
}

impl Planned {
    fn selects(&self, member: &Member) -> Option<bool> {
        member.matches(&self.policy.spec.member_selector)
    }

    /// Whether the member would be equipped or withdrawn from. Unknown labels lead to neither.
    pub fn is_due_in(&self, member: &Member) -> bool {
        let has_it = member.status.deliveries.contains_key(&self.name)
            || self.old_selector.as_ref().is_some_and(|old| member.matches(old) == Some(true));
        self.is_affected && self.selects(member).is_some_and(|selects| selects || has_it)
    }
}

/// One member, as far as all its Deliveries share it.
pub struct Site<'a> {
    client: Client,
    member: &'a Member,
    values: Values,
    deliveries: &'a [Planned],
    inventories: Vec<Inventory>,
}

fn unknown(cause: impl ToString) -> Change {
    Change::of_member(Action::Unknown, cause)
}

impl<'a> Site<'a> {
    pub async fn open(
        hub: &Client,
        reached: Connected,
        member: &'a Member,
        cluster: Option<&Arc<Object>>,
        deliveries: &'a [Planned],
    ) -> Result<Self, Change> {
        let cluster = match cluster {
            Some(cluster) => Some(
                cluster.to_value(&required(hub, &CLUSTER).await.map_err(|_| unknown("its Cluster cannot be read"))?),
            ),
            None => None,
        };
        let values = Values::new(member.metadata(), &member.labels(), cluster);
        let stored = reached.client.list(&inventory::all()).await;
        let mut inventories = Vec::new();
        for secret in stored.map_err(|error| unknown(format!("cannot list the inventories: {error}")))? {
            match Inventory::decode(&secret) {
                Ok(inventory) if inventory.is_of(&reached.identity) => inventories.push(inventory),
                Err(damaged)
                    if deliveries.iter().any(|it| it.is_affected && it.owner.inventory_key() == secret.key()) =>
                {
                    return Err(unknown(damaged));
                }
                _ => {}
            }
        }
        Ok(Self { client: reached.client, member, values, deliveries, inventories })
    }

    pub async fn changes(&self, delivery: &Planned) -> Result<Vec<Change>, Change> {
        let Planned { owner, policy, revision, .. } = delivery;
        let client = self.client.with_field_manager(&live::field_manager(owner.hub()));
        let client = client.impersonating(self.member.acting_user(policy.spec.service_account.as_ref()).as_deref());
        let stored = self.inventories.iter().find(|it| it.owner == *owner).cloned();
        let mut inventory = stored.unwrap_or_else(|| Inventory { owner: owner.clone(), ..Inventory::default() });
        let others = self.others(owner);
        if delivery.selects(self.member) != Some(true) {
            inventory.objects = plan::entries(&inventory.objects, &Placement::default(), &[]);
            let after = humantime::format_duration(policy.withdraw_after);
            let why = format!("{after} after the member stops being selected");
            let deletes = policy.on_withdraw == OnWithdraw::Delete;
            return self.removals(&client, delivery, &inventory, &others, deletes, Some(why)).await;
        }
        let items = revision.render(&self.values).map_err(|fault| Change::of_member(Action::Fail, fault))?;
        let placement =
            placement::place(&client, &items, revision.default_namespace.as_deref()).await.map_err(unknown)?;
        let applying = Applying {
            client: &client,
            delivery,
            entries: inventory.objects.iter().map(|entry| (&entry.id, entry)).collect(),
            holdings: Holdings::of(&others),
            batch: placement.placed.iter().map(|placed| &placed.item.desired).collect(),
        };
        let outcomes = stream::iter(&placement.placed).map(|placed| applying.object(placed)).buffered(OBJECTS_AT_ONCE);
        let (steps, changes): (Vec<_>, Vec<_>) = outcomes.try_collect().await?;
        let faults = placement.faults.iter().map(|fault| Change::of_member(Action::Fail, fault));
        let mut changes: Vec<Change> = changes.into_iter().flatten().chain(faults).collect();

        inventory.objects = plan::entries(&inventory.objects, &placement, &steps);
        let is_blocked = changes.iter().any(|change| change.action > Action::Release);
        let why = is_blocked.then(|| "once everything else has been applied".into());
        changes.extend(self.removals(&client, delivery, &inventory, &others, policy.prunes, why).await?);
        Ok(changes)
    }

    /// Those of `ids` that a Delivery would want here.
    fn wanted_by(&self, delivery: &Planned, ids: &[ObjectId]) -> HashSet<ObjectId> {
        let is_here = delivery.selects(self.member) != Some(false);
        if is_here {
            delivery.revision.wanted_of(ids, Some(&self.values)).into_iter().collect()
        } else {
            HashSet::new()
        }
    }

    /// The other inventories, once their Deliveries have let go of what the files take from them.
    fn others(&self, own: &Owner) -> Vec<Inventory> {
        let mut others: Vec<_> = self.inventories.iter().filter(|it| it.owner != *own).cloned().collect();
        for other in &mut others {
            let Some(delivery) = self.deliveries.iter().find(|it| it.is_affected && it.owner == other.owner) else {
                continue;
            };
            let wanted = self.wanted_by(delivery, &other.with_standing(Standing::Held).cloned().collect::<Vec<_>>());
            let held = other.objects.iter_mut().filter(|entry| entry.standing == Standing::Held);
            held.filter(|entry| !wanted.contains(&entry.id)).for_each(|entry| entry.standing = Standing::Dropped);
        }
        others
    }

    async fn removals(
        &self,
        client: &Client,
        delivery: &Planned,
        inventory: &Inventory,
        others: &[Inventory],
        deletes: bool,
        when: Option<String>,
    ) -> Result<Vec<Change>, Change> {
        let dropped: Vec<_> = inventory.objects.iter().filter(|it| it.standing == Standing::Dropped).cloned().collect();
        let ids: Vec<_> = dropped.iter().map(|entry| entry.id.clone()).collect();
        let rivals = self.deliveries.iter().filter(|it| !ids.is_empty() && it.owner != delivery.owner);
        let awaited = rivals.flat_map(|rival| self.wanted_by(rival, &ids)).collect();
        let found = prune::find(client, dropped).await.map_err(unknown)?;
        let prune::Plan { fates, guard } = prune::plan(inventory, &found, others, &awaited);
        let guard = guard.filter(|_| !delivery.requests.approves_prune(&delivery.revision.name));
        let held = guard.map(|why| format!("only after `hubtender rollout approve --prune`, because {why}"));
        let change = |(Found { entry, .. }, fate): (&Found, Fate)| {
            let (action, note) = match fate {
                Fate::Gone | Fate::Terminating => return None,
                Fate::HandOver => (Action::Release, Some("another Delivery takes it over".into())),
                Fate::Release => {
                    (Action::Release, Some("it stays: it is kept, is not ours, or holds something that stays".into()))
                }
                _ if !deletes => (Action::Release, Some("it stays in the cluster, unmanaged".into())),
                Fate::Suspended => (Action::Skip, Some(format!("it is not pruned while it has {SUSPEND}"))),
                Fate::Delete => (Action::Prune, held.clone()),
            };
            let notes: Vec<String> = note.into_iter().chain(when.clone()).collect();
            Some(Change { note: (!notes.is_empty()).then(|| notes.join("; ")), ..Change::new(action, &entry.id) })
        };
        Ok(found.iter().zip(fates).filter_map(change).collect())
    }
}

struct Applying<'a> {
    client: &'a Client,
    delivery: &'a Planned,
    entries: HashMap<&'a ObjectId, &'a inventory::Entry>,
    holdings: Holdings<'a>,
    batch: Vec<&'a Desired>,
}

impl Applying<'_> {
    async fn object(&self, placed: &Placed) -> Result<(Step, Option<Change>), Change> {
        let (Planned { owner, policy, confidential, .. }, id) = (self.delivery, &placed.id);
        let unread = |error| Change::new(Action::Unknown, id).noting(error);
        let object = if placed.is_served {
            self.client.get::<Value>(&placed.kind, &id.key()).await.map_err(unread)?
        } else {
            None
        };
        let live = object.as_ref().map(Live::of).transpose().map_err(unread)?;
        let step = plan::step(owner, placed, self.entries.get(id).copied(), live.as_ref(), &self.holdings);
        let noted = |action, note: String| Some(Change::new(action, id).noting(note));
        let change = match &step {
            Step::InSync | Step::Suspended { is_due: false } => None,
            Step::Drifted if policy.drift != Drift::Repair => None,
            Step::Suspended { .. } => noted(Action::Skip, format!("its update waits while it has {SUSPEND}")),
            Step::Terminating => noted(Action::Create, "once its deletion has finished".into()),
            Step::Taken(other) => noted(Action::Fail, format!("it belongs to Delivery {other}")),
            Step::Apply | Step::Drifted => {
                let preview = preview::of_placed(self.client, placed, owner, object, &self.batch).await;
                let is_recreated = placed.item.may_recreate() && live.is_some_and(|live| live.is_marked_by(owner));
                match preview.as_ref().err().and_then(immutable_fields) {
                    Some(fields) if is_recreated => {
                        noted(Action::Recreate, format!("it is deleted first, as {fields} cannot be changed"))
                    }
                    Some(fields) => noted(Action::Fail, format!("{fields} cannot be changed")),
                    None => Change::of(id, preview.map_err(Into::into), confidential.covers(&placed.item.desired)),
                }
            }
        };
        Ok((step, change))
    }
}
