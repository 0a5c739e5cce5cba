//! One Delivery on a hub, which the rollout commands read again and again.

use crate::{
    api::{Key, Kind, Object, delivery::DELIVERY},
    runtime::Client,
    view::{Error, lookup},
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
}
