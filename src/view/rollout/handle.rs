//! One Delivery on a hub, which the rollout commands read again and again.

use std::sync::Arc;

use serde_json::json;

use crate::{
    api::{
        Key, Kind, Object,
        delivery::{DELIVERY, MemberDelivery},
        member::{MEMBER, MemberStatus},
    },
    runtime::{Client, WatchSpec},
    view::{Error, lookup, reach::crosses_namespaces},
};

pub struct DeliveryHandle {
    pub hub: Client,
    pub kind: Kind,
    pub key: Key,
}

impl DeliveryHandle {
    /// Fails if the hub has no Delivery CRD. The Delivery itself is not read yet.
    pub async fn new(hub: Client, key: Key) -> Result<Self, Error> {
        let kind = lookup::required(&hub, &DELIVERY).await?;
        Ok(Self { hub, kind, key })
    }

    pub async fn read(&self) -> Result<Object, Error> {
        lookup::fetch(&self.hub, &self.kind, &self.key.namespace, &self.key.name).await
    }

    /// The name of each Member that reports on it, and that report.
    pub async fn reports(&self) -> Result<Vec<(String, MemberDelivery)>, Error> {
        let is_across = crosses_namespaces(&self.read().await?);
        let within = Some(self.key.namespace.as_str()).filter(|_| !is_across);
        let members = WatchSpec::all(lookup::required(&self.hub, &MEMBER).await?).within(within);
        let report = |member: Object| Some((member.key().name_from(&self.key.namespace), self.report_in(&member)?));
        Ok(self.hub.list(&members).await?.into_iter().filter_map(report).collect())
    }

    pub async fn report(&self, member: &str) -> Result<Option<MemberDelivery>, Error> {
        let kind = lookup::required(&self.hub, &MEMBER).await?;
        let member = self.hub.get::<Object>(&kind, &Key::named_from(&self.key.namespace, member)).await?;
        Ok(member.and_then(|member| self.report_in(&member)))
    }

    /// Returns false if the Delivery has changed since it was read. A `value` of `None` removes the annotation.
    pub async fn try_annotate(
        &self,
        delivery: &Object,
        annotation: &str,
        value: Option<&str>,
        is_dry_run: bool,
    ) -> Result<bool, Error> {
        if delivery.metadata.annotation(annotation) == value {
            return Ok(true);
        }
        let hub = if is_dry_run { self.hub.dry_run() } else { self.hub.clone() };
        match hub.patch(&self.kind, &delivery.metadata, json!({"metadata": {"annotations": {annotation: value}}})).await
        {
            Ok(_) => Ok(true),
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) => Err(self.refusal(&format!("cannot annotate it: {error}"))),
        }
    }

    pub fn refusal(&self, cause: &str) -> Error {
        Error::Unusable(format!("Delivery {}: {cause}", self.key))
    }

    fn report_in(&self, member: &Object) -> Option<MemberDelivery> {
        member
            .status::<MemberStatus>()
            .ok()?
            .deliveries
            .remove(&self.key.name_from(&member.metadata.namespace))
            .map(Arc::unwrap_or_clone)
    }
}
