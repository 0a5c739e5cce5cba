//! Which revision a member gets, and what it holds for that member.

use std::{sync::Arc, time::Duration};

use super::super::{
    blocking,
    board::Book,
    visit::{Stop, Visit},
};
use crate::{
    api::{
        Key,
        delivery::{DeliveryStatus, MemberDelivery, Reason, State},
    },
    delivery::{
        history::{ReadError, Stored},
        revision::Revision,
    },
    sources::RenderedObject,
};

/// A dependency's report calls back at once. This covers another installation's, and costs no request.
const DEPENDENCY_RECHECK: Duration = Duration::from_secs(5);

impl Visit<'_> {
    /// The target once the rollout and the dependencies allow it, and until then what the member has.
    pub(super) fn choose(&mut self) -> Result<Stored, Stop> {
        let (orders, held) = (&self.brief.orders, self.inventory.revision.as_str());
        let next = match orders.target() {
            Some(target) if self.brief.is_admitted => Some(target.name.as_str()),
            _ => self.brief.for_joiner.as_deref().filter(|name| held.is_empty() && orders.stored(name).is_some()),
        };
        if let Some(next) = next.filter(|next| *next != held) {
            self.findings.target = Some(next.into());
            let awaited = orders.policy.spec.depends_on.iter().find(|name| !self.is_healthy_here(name));
            let Some(awaited) = awaited else { return self.stored_revision(next) };
            let message = format!("it waits for Delivery {awaited} to be healthy on this member");
            self.findings.again_in(DEPENDENCY_RECHECK);
            if held.is_empty() {
                return Err(Stop::Found(Reason::Dependency, message));
            }
            self.findings.add(Reason::Dependency, message);
        }
        if held.is_empty() {
            return Err(Stop::Found(Reason::NotReached, "the rollout has not reached it".into()));
        }
        self.stored_revision(held)
    }

    fn stored_revision(&self, name: &str) -> Result<Stored, Stop> {
        self.brief.orders.stored(name).cloned().ok_or_else(|| missing(name, &ReadError::Missing))
    }

    /// Whether another Delivery is healthy in this member, on its current revision.
    fn is_healthy_here(&self, name: &str) -> bool {
        let (key, member) = (Key::new(&self.brief.orders.metadata.namespace, name), &self.brief.known.member);
        let is_good = |report: &MemberDelivery, target: &str| {
            report.state == State::Healthy && report.revision.as_deref() == Some(target)
        };
        let on_board = |book: &mut Book| {
            let (orders, place) = (book.orders.as_ref()?, book.places.get(&member.metadata().name)?);
            let is_current = book.is_settled() && place.epoch == orders.epoch;
            Some(is_current && is_good(place.report.as_ref()?, &orders.target()?.name))
        };
        let in_status = || {
            let target = self.fleet.deliveries.get(&key)?.status::<DeliveryStatus>().ok()?.revision?;
            Some(is_good(member.status.deliveries.get(name)?, &target))
        };
        self.fleet.board.with(&key, on_board).unwrap_or_else(in_status).unwrap_or(false)
    }

    pub(super) async fn render(&mut self, name: &str) -> Result<(Arc<Revision>, Vec<Arc<RenderedObject>>), Stop> {
        let revision = self.brief.orders.revision(&self.fleet.context.hub, name).await.map_err(|error| {
            self.findings.must_retry = true;
            missing(name, &error)
        })?;
        if let Some(items) = revision.fixed() {
            return Ok((revision, items));
        }
        let values = self.fleet.values(&self.brief.known);
        let values =
            values.ok_or_else(|| Stop::Found(Reason::Dependency, "it waits for its Cluster to exist".into()))?;
        let rendered = blocking(move || revision.render(&values).map(|items| (revision, items))).await;
        rendered.map_err(|fault| Stop::Found(Reason::TemplateFailed, fault))
    }
}

fn missing(name: &str, error: &ReadError) -> Stop {
    Stop::Found(Reason::RevisionMissing, format!("revision {name}: {error}; the member is left as it is"))
}
