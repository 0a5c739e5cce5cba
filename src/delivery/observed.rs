//! What has been read of one member, and of the hub, as input to the planner.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    dependents::Dependent,
    desired::DesiredState,
    history::StoredRevision,
    inventory::{Inventory, ObjectId},
    live::{self, LiveObject},
    members::{LabeledMember, Members},
    releases::Prepared,
    resolve::ResolvedObject,
    windows::ClosedWindow,
};
use crate::{
    apply::ignored,
    apply::{EarlierWriter, drift},
    rules::delivery::health::Health,
    rules::delivery::ignore::FieldPath,
    runtime::ApiError,
};

pub struct Observed {
    pub now: Timestamp,
    pub member: Arc<LabeledMember>,
    /// The cluster's identity, if the credentials may read it.
    pub identity: Option<String>,
    /// Another Member that the inventory names, and that may still lead to this cluster.
    pub previous_member: Option<Arc<LabeledMember>>,
    /// The other Members that lead to this cluster. Only a withdrawal needs them.
    pub duplicates: Vec<Arc<LabeledMember>>,
    /// The first Delivery in `dependsOn` that is not healthy on this member.
    pub unhealthy_dependency: Option<String>,
    /// The Deliveries in the cluster that depend on this one. Only a withdrawal needs them.
    pub dependents: Vec<Dependent>,
    /// What keeps a new revision from the member now. `diff` leaves it out, and so shows what is to come.
    pub closed_window: Option<ClosedWindow>,
    /// When the Member was last seen to be selected, even if its cluster was unreachable then.
    pub last_selected_at: Option<Timestamp>,
    /// The cluster may have an inventory that the watch does not show yet, as after a write whose reply was lost.
    pub may_have_inventory: bool,
    /// The cluster has an inventory, but the hub has no record of having selected it.
    pub is_unreported: bool,
    /// `None` until the planner has asked for it.
    pub revision: Option<Arc<ObservedRevision>>,
    pub other_inventories: OtherInventories,
}

impl Observed {
    /// The planner's input before any revision or other inventory has been read.
    pub fn new(member: Arc<LabeledMember>, identity: Option<String>, now: Timestamp) -> Self {
        Self {
            now,
            member,
            identity,
            previous_member: None,
            duplicates: Vec::new(),
            unhealthy_dependency: None,
            dependents: Vec::new(),
            closed_window: None,
            last_selected_at: None,
            may_have_inventory: false,
            is_unreported: false,
            revision: None,
            other_inventories: OtherInventories::Unread,
        }
    }

    /// Sets `previous_member` and `duplicates`. `inventory` is the Delivery's in this cluster.
    pub fn find_other_members(&mut self, members: &Members, desired: &DesiredState, inventory: Option<&Inventory>) {
        let named = inventory.and_then(Inventory::member_key);
        self.previous_member = members.previous(&self.member, named, &self.identity);
        // This reads every Member, so it is left out where the planner does not use it.
        if !desired.may_select(&self.member) {
            self.duplicates = members.duplicates(&self.member, &self.identity);
        }
    }
}

/// The inventories of the other Deliveries in the cluster, or at least those that name an object of the revision. Decoding
/// them is costly, so the planner asks when it needs them.
pub enum OtherInventories {
    Unread,
    /// From a watch, which may lag.
    Cached(Vec<Inventory>),
    /// Just listed.
    Live(Vec<Inventory>),
}

impl OtherInventories {
    pub fn all(&self) -> &[Inventory] {
        match self {
            Self::Unread => &[],
            Self::Cached(all) | Self::Live(all) => all,
        }
    }

    pub fn are_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }
}

/// A revision as rendered for the member, with the present state of each of its objects.
#[derive(Clone)]
pub struct ObservedRevision {
    pub stored: StoredRevision,
    /// It has expressions, so its objects can change while the revision stays the same.
    pub is_templated: bool,
    /// In the revision's order.
    pub objects: Vec<(ResolvedObject, ObservedObject)>,
    /// A message for each object that could not be resolved or read. Those objects are not in `objects`.
    pub faults: Vec<String>,
    /// The objects among those faults that it has no claim to, such as those that its account may not write.
    pub forbidden: Vec<ObjectId>,
    /// Its charts, in order.
    pub releases: Vec<Prepared>,
    /// A message for each patch or omission that matches no object.
    pub unmatched: Vec<String>,
}

#[derive(Clone)]
pub struct ObservedObject {
    /// `None` if it does not exist.
    pub live: Option<LiveObject>,
    /// It is from a watch, which may lag. A write must be conditional on its version.
    pub is_cached: bool,
    pub health: Health,
    /// An installer, a set or a create of ours may own fields that an apply removes only once they are taken over.
    pub needs_adoption: bool,
    /// Who has taken which of the manifest's fields, if it has been compared and has lost any.
    pub drift: Option<String>,
    /// The JSON Pointers of the fields that differ from the manifest's.
    pub drifted_paths: Vec<String>,
    /// Set while the object has been repaired so often that the next repair must wait this long.
    pub repair_backoff: Option<Duration>,
}

impl ObservedObject {
    pub const ABSENT: Self = Self {
        live: None,
        is_cached: false,
        health: Health::Healthy,
        needs_adoption: false,
        drift: None,
        drifted_paths: Vec::new(),
        repair_backoff: None,
    };

    /// Reads a whole object. Its health is left for the caller to assess, since that can block.
    pub fn of(object: &Value, hub: &str) -> Result<Self, ApiError> {
        let live = LiveObject::of(object)?;
        let needs_adoption = EarlierWriter::Anyone.may_hold_fields(object, &live::field_manager(hub));
        Ok(Self { live: Some(live), needs_adoption, ..Self::ABSENT })
    }

    /// Compares the whole object, which this was read from, with the `manifest` that is sent for it.
    pub fn compare(&mut self, manifest: &Value, ignored: &[FieldPath], object: &Value, hub: &str) {
        let (manager, manifest) = (&live::field_manager(hub), &*ignored::with_live_values(manifest, ignored, object));
        self.drift = drift::describe(manifest, object, manager);
        if self.drift.is_some() {
            self.drifted_paths = drift::differing_paths(manifest, object, manager);
        }
        // Others own the ignored fields, and any atomic list that holds one.
        self.drift.take_if(|_| !ignored.is_empty() && self.drifted_paths.is_empty());
        if let Some(live) = &mut self.live {
            live.marks.has_lost_nothing = self.drift.is_none();
        }
    }

    /// What has happened to an object that has drifted, such as "changed by kubectl-edit in data.level".
    pub fn describe_drift(&self) -> String {
        match (&self.live, &self.drift) {
            (None, _) => "deleted".into(),
            (_, Some(drift)) => drift.clone(),
            (_, None) => "replaced".into(),
        }
    }
}
