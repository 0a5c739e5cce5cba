//! The hub as both halves read it: its client, and the watches on Deliveries, Members, Clusters and revisions.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Namespace;
use parking_lot::{RwLock, RwLockReadGuard};

use super::{cluster_versions::ClusterVersions, notifications::Notifier};
use crate::{
    api::{
        Key, Kind, Metadata, Object,
        delivery::{EventReason, MemberDelivery},
    },
    clusters::Member,
    controllers::context::Context,
    delivery::{
        cluster_version::ConvertError,
        history::{self, History},
        members::{LabeledMember, Members},
        revision::Revision,
    },
    rules::delivery::platform::PlatformNamespaces,
    runtime::{Client, Watch, WatchSpec, events::Severity, interner::Interner},
    sources::Values,
};

const SHORTEST_BATCH_DELAY: Duration = Duration::from_millis(100);
const STATUS_DELAY_FOR_EACH_MEMBER: Duration = Duration::from_millis(1);
const LONGEST_STATUS_DELAY: Duration = Duration::from_secs(10);

pub struct Hub {
    pub context: Arc<Context>,
    pub deliveries: Watch,
    pub member_watch: Watch,
    /// `None` without Cluster API.
    pub clusters: Option<Watch>,
    pub revisions: Watch,
    /// `None` without `--platform-namespaces`.
    pub namespaces: Option<Watch>,
    pub cluster_versions: Arc<ClusterVersions>,
    pub notifier: Notifier,
    /// The Members that are not being deleted, decoded once for all reconciles.
    members: RwLock<Members>,
    /// Most members report the same, so the Members and the exchange share one copy of each report.
    pub reports: Interner<MemberDelivery>,
}

impl Hub {
    pub fn new(
        context: Arc<Context>,
        deliveries: Watch,
        member_watch: Watch,
        clusters: Option<Watch>,
        revisions: Watch,
        cluster_versions: Arc<ClusterVersions>,
    ) -> Self {
        let watch_namespaces = || context.hub.watch(WatchSpec::all(Kind::of::<Namespace>()).metadata_only());
        let namespaces = (!context.settings.platform_namespaces.0.is_empty()).then(watch_namespaces);
        Self {
            notifier: Notifier::new(&context.settings.hub_name, context.settings.notify_url_file.clone()),
            context,
            deliveries,
            member_watch,
            clusters,
            revisions,
            namespaces,
            cluster_versions,
            members: RwLock::default(),
            reports: Interner::default(),
        }
    }

    pub fn client(&self) -> &Client {
        &self.context.hub
    }

    /// The name under which members know this hub.
    pub fn name(&self) -> &str {
        &self.context.settings.hub_name
    }

    pub fn platform(&self) -> &PlatformNamespaces {
        &self.context.settings.platform_namespaces
    }

    /// Where a member's inventories are to be.
    pub fn wanted_inventory_namespace<'a>(&'a self, member: &'a Member) -> &'a str {
        member.spec.inventory_namespace.as_ref().unwrap_or(&self.context.settings.inventory_namespace)
    }

    /// Where a member's inventories are now.
    pub fn inventory_namespace<'a>(&'a self, member: &'a Member) -> &'a str {
        member.inventory_namespace(self.name(), &self.context.settings.inventory_namespace)
    }

    /// `None` if there is no such Delivery, or another installation serves it.
    pub fn delivery(&self, key: &Key) -> Option<Arc<Object>> {
        self.deliveries.get(key).filter(|delivery| self.context.settings.watch_scope.covers(&delivery.metadata))
    }

    /// Whether the hub has no such Delivery. Outside `--watch-namespace`, this installation cannot tell.
    pub fn is_known_to_lack(&self, delivery: &Key) -> bool {
        self.context.settings.watch_scope.covers_namespace(&delivery.namespace)
            && self.deliveries.get(delivery).is_none()
    }

    pub fn history<'a>(&'a self, delivery: &'a Metadata) -> History<'a> {
        let cluster_version = self.clusters.as_ref().map(|clusters| clusters.kind().version());
        History { hub: self.client(), watch: &self.revisions, delivery, cluster_version }
    }

    pub fn members(&self) -> RwLockReadGuard<'_, Members> {
        self.members.read()
    }

    pub fn member(&self, key: &Key) -> Option<Arc<LabeledMember>> {
        self.members().0.get(key).cloned()
    }

    /// The Members that a Delivery in this namespace may select. It never reads, reports on or writes to any other.
    pub fn members_in_reach_of(&self, namespace: &str) -> Vec<Arc<LabeledMember>> {
        match self.platform().includes(namespace) {
            true => self.members().0.values().cloned().collect(),
            false => self.members().in_namespace(namespace).cloned().collect(),
        }
    }

    /// Decodes a Member again after it changed. Returns whether the change can affect what is delivered to it.
    pub fn refresh_member(&self, key: &Key) -> bool {
        let mut members = self.members.write();
        let object = self.member_watch.get(key).filter(|member| !member.metadata.is_deleting());
        let namespace = self.namespaces.as_ref().and_then(|all| all.get(&Key::cluster_scoped(&key.namespace)));
        let label = |mut member: Member| {
            member.status.deliveries.values_mut().for_each(|report| *report = self.reports.share(report.clone()));
            // No Delivery reads these, and a fleet has many.
            (member.status.conditions, member.status.labels) = Default::default();
            LabeledMember::new(member, namespace.as_deref())
        };
        let Some(new) = object.and_then(|object| Member::of(object).ok()).map(label) else {
            members.0.remove(key);
            return true;
        };
        members.0.insert(key.clone(), new.clone()).is_none_or(|old| {
            old.labels != new.labels
                || old.namespace_labels != new.namespace_labels
                || old.member.status.inventory_namespaces != new.member.status.inventory_namespaces
                || old.member.spec != new.member.spec
                || old.member.metadata().annotations != new.member.metadata().annotations
                || old.member.metadata().owner_references != new.member.metadata().owner_references
        })
    }

    /// The Member's Cluster API Cluster.
    pub fn cluster_of(&self, member: &LabeledMember) -> Option<Arc<Object>> {
        self.clusters.as_ref()?.get(&member.key()).filter(|_| member.member.may_have_cluster())
    }

    /// What the templates of one of a Delivery's revisions see in a member.
    pub async fn values(
        &self,
        member: &LabeledMember,
        delivery: &Key,
        revision: &Revision,
    ) -> Result<Values, ConvertError> {
        let Some((cluster, clusters)) = self.cluster_of(member).zip(self.clusters.as_ref()) else {
            return member.values(None).ok_or(ConvertError::Missing);
        };
        let version = self.cluster_versions.of(&self.revisions, &history::first_secret(delivery, &revision.name));
        let cluster = match version {
            Some(version) if version != clusters.kind().version() && revision.reads_cluster_body() => {
                self.cluster_versions.read(self.client(), clusters, &cluster, &version).await?
            }
            _ => cluster.to_value(clusters.kind()),
        };
        member.values(Some(cluster)).ok_or(ConvertError::Missing)
    }

    /// How long to collect changes before a Delivery is reconciled. A reconcile reads every Member, so a larger fleet
    /// waits longer.
    pub fn batch_delay(&self) -> Duration {
        (self.status_delay() / 4).max(SHORTEST_BATCH_DELAY)
    }

    /// As [`Self::batch_delay`], for changes that only the Delivery's status waits for.
    pub fn status_delay(&self) -> Duration {
        let members = u32::try_from(self.members().0.len()).unwrap_or(u32::MAX);
        (STATUS_DELAY_FOR_EACH_MEMBER * members).clamp(SHORTEST_BATCH_DELAY, LONGEST_STATUS_DELAY)
    }

    /// Call this once, when the revision has been stored.
    pub fn warn_about(&self, delivery: &Metadata, revision: &Revision) {
        for (source, schema) in
            revision.charts.iter().filter_map(|(_, it)| Some((&it.source, it.chart.open_schema.as_ref()?)))
        {
            let message = format!("{source}: its values are not validated, since {schema:?} refers outside itself");
            self.publish_event(delivery, Severity::Warning, EventReason::SchemaSkipped, &message);
        }
        for hook in &revision.hooks {
            let message = format!("revision {}: {hook}", revision.name);
            self.publish_event(delivery, Severity::Warning, EventReason::HookApplied, &message);
        }
    }

    pub fn publish_event(
        &self,
        delivery: &Metadata,
        severity: Severity,
        reason: impl std::fmt::Display,
        message: &str,
    ) {
        self.context.events.publish(self.deliveries.kind(), delivery, severity, reason, message);
    }
}
