//! Reads and writes one Delivery's inventory during one reconcile. The inventory is a Secret in the member that lists
//! the objects which the Delivery has applied there. Every update is conditional on its `resourceVersion`.

use std::sync::Arc;

use super::{
    inventories::Concerning,
    scope::{Scope, Stop},
};
use crate::{
    api::{Object, delivery::Reason},
    delivery::{
        findings::Findings,
        inventory::Inventory,
        inventory_decoder::{self, TooLarge},
        release::Release,
        releases::{Prepared, store},
    },
    runtime::{ApiError, Client},
};

pub struct InventoryStore<'a> {
    scope: &'a Scope<'a>,
    /// The Secret as last read or written, and what it holds.
    stored: Option<(Arc<Object>, Inventory)>,
}

impl<'a> InventoryStore<'a> {
    /// Reads the inventory from the member's watch.
    pub fn open(scope: &'a Scope<'a>) -> Result<Self, Stop> {
        let secret = scope.cluster.inventories.of(&scope.desired.owner);
        let stored = secret.map(|secret| Inventory::decode(&secret).map(|inventory| (secret, inventory))).transpose();
        Ok(Self {
            scope,
            stored: stored.map_err(|damaged| Stop::blocked(Reason::InventoryFailed, damaged.to_string()))?,
        })
    }

    /// The inventory as stored, even if it was copied from another cluster.
    pub fn stored(&self) -> Option<&Inventory> {
        self.stored.as_ref().map(|(_, inventory)| inventory)
    }

    /// The inventory, if it describes this cluster.
    pub fn current(&self) -> Option<&Inventory> {
        self.stored().filter(|inventory| inventory.is_of(&self.scope.cluster.identity))
    }

    /// Writes `inventory`, if it differs from the stored one.
    pub async fn save(&mut self, inventory: &Inventory) -> Result<(), Stop> {
        if self.stored() == Some(inventory) {
            return Ok(());
        }
        if self.stored().is_some_and(|stored| stored.releases.len() > inventory.releases.len()) {
            self.delete_renders(&inventory.releases).await?;
        }
        let cluster = self.scope.cluster;
        let secret = self.stored.as_ref().map(|(secret, _)| &**secret);
        if secret.is_none() {
            self.prepare_first_write()?;
        } else if inventory.revision.is_none() {
            // The member's report will name no revision, so only this flag tells a withdrawal that the Secret exists.
            self.set_may_have_inventory()?;
        }
        let written = inventory.write(&self.writer(), self.namespace(), secret).await;
        // These prove that the Secret was not created. After another error, such as a timeout, it may exist.
        let was_refused = |error: &ApiError| error.code() == Some(403) || matches!(error, ApiError::CalledOff);
        if secret.is_none() && written.as_ref().is_err_and(was_refused) {
            self.reset_may_have_inventory();
        }
        let written = written.map_err(|error| self.stop_for(error))?;
        cluster.inventories.watch.record_write(written.clone());
        self.stored = Some((Arc::new(written), inventory.clone()));
        Ok(())
    }

    /// Stores the renders that are new. Call this before saving an inventory that names them.
    pub async fn save_renders(&self, releases: &[Prepared]) -> Result<(), Stop> {
        // A watch that lags would have the slot that is in use overwritten.
        if self.stored.is_some() && releases.iter().any(|prepared| prepared.unstored.is_some()) {
            self.list_others(&Concerning::nothing()).await?;
        }
        for Prepared { release, unstored, .. } in releases {
            let Some(render) = unstored else { continue };
            let owner = &self.scope.desired.owner;
            store::write(&self.writer(), self.namespace(), owner, release, render)
                .await
                .map_err(|error| self.stop_for(error))?;
        }
        Ok(())
    }

    async fn delete_renders(&self, staying: &[Release]) -> Result<(), Stop> {
        let (writer, owner) = (self.writer(), &self.scope.desired.owner);
        Box::pin(store::delete(&writer, self.namespace(), owner, staying)).await.map_err(|error| self.stop_for(error))
    }

    pub async fn delete(&self) -> Result<(), Stop> {
        let Some((secret, inventory)) = &self.stored else { return Ok(()) };
        if !inventory.releases.is_empty() {
            self.delete_renders(&[]).await?;
        }
        let kind = self.scope.cluster.inventories.watch.kind();
        self.writer().delete(kind, &secret.metadata).await.map_err(|error| self.stop_for(error))
    }

    fn namespace(&self) -> &str {
        &self.scope.cluster.inventories.namespace
    }

    fn writer(&self) -> Client {
        self.scope.cluster.client.with_brake(&self.scope.brakes.inventory)
    }

    /// The other Deliveries' inventories, from the watch.
    pub fn cached_others(&self, needed: &Concerning<'_>) -> Result<Vec<Inventory>, Stop> {
        self.decode_others(&self.scope.cluster.inventories.cached(needed))
    }

    /// Those of the other Deliveries that want an object which they do not hold, from the watch.
    pub fn others_with_claims(&self) -> Result<Vec<Inventory>, TooLarge> {
        inventory_decoder::others(&self.scope.cluster.inventories.with_claims(), &self.scope.desired.owner)
    }

    /// Lists the other Deliveries' inventories from the member's API server. Fails with [`Stop::Stale`] if the list
    /// shows that this Delivery's own has changed since it was read.
    pub async fn list_others(&self, needed: &Concerning<'_>) -> Result<Vec<Inventory>, Stop> {
        let (owner, cluster) = (&self.scope.desired.owner, self.scope.cluster);
        let all = Box::pin(cluster.inventories.live(&cluster.client, owner, needed))
            .await
            .map_err(|error| self.stop_for(error))?;
        let own = owner.inventory_key(self.namespace());
        let listed = all.iter().find(|secret| secret.metadata.name == own.name);
        if listed.map(|secret| &*secret.metadata.resource_version) != self.version() {
            return Err(Stop::Stale);
        }
        self.decode_others(&all)
    }

    fn decode_others(&self, secrets: &[Arc<Object>]) -> Result<Vec<Inventory>, Stop> {
        inventory_decoder::others(secrets, &self.scope.desired.owner)
            .map_err(|error| Stop::Blocked(Findings::of(Reason::InventoryFailed, error.to_string()).retrying()))
    }

    /// The `resourceVersion` of the Secret as last read or written.
    pub fn version(&self) -> Option<&str> {
        self.stored.as_ref().map(|(secret, _)| &*secret.metadata.resource_version)
    }

    /// Flags in the member's report that it may have an inventory. This precedes the create, whose reply may be lost.
    ///
    /// The flag is set first, and the Delivery is checked for deletion second. The rollout reconciler does the reverse:
    /// it publishes a deletion, and then reads the reports. So it cannot remove the finalizer while this write goes
    /// ahead.
    fn prepare_first_write(&self) -> Result<(), Stop> {
        let Scope { half, pair, .. } = self.scope;
        self.set_may_have_inventory()?;
        let desired = half.published(&pair.delivery_key()).and_then(|published| published.desired);
        if desired.is_none_or(|desired| desired.metadata.is_deleting()) {
            self.reset_may_have_inventory();
            return Err(Stop::Stale);
        }
        Ok(())
    }

    fn set_may_have_inventory(&self) -> Result<(), Stop> {
        self.scope.half.exchange.reports.write().get_mut(self.scope.pair).ok_or(Stop::Stale)?.may_have_inventory = true;
        Ok(())
    }

    /// Undoes [`Self::set_may_have_inventory`] when the Secret was certainly not created, so that a deletion of the
    /// Delivery does not wait for this member.
    fn reset_may_have_inventory(&self) {
        if let Some(report) = self.scope.half.exchange.reports.write().get_mut(self.scope.pair) {
            // The flag stays set if it was set before this reconcile, or the start-up scan has found an inventory
            // since.
            report.may_have_inventory = self.scope.report.may_have_inventory || report.is_unreported;
        }
        self.scope.half.requeue_rollout(self.scope.pair.delivery_key());
    }

    fn stop_for(&self, error: ApiError) -> Stop {
        let key = self.scope.desired.owner.inventory_key(self.namespace());
        if error.is_stale_write(&key.name) || matches!(error, ApiError::CalledOff) {
            return Stop::Stale;
        }
        match error.without_values() {
            error if error.suggests_outage() => Stop::Outage(error),
            error => Stop::Blocked(
                Findings::of(Reason::InventoryFailed, format!("its inventory, Secret {key}: {error}")).retrying(),
            ),
        }
    }
}
