//! A Member as the controllers that use it see it.

use std::{collections::BTreeMap, sync::Arc};

use super::kubeconfig::KubeconfigRef;
use crate::{
    api::{
        Key, Metadata, Object,
        capi::CLUSTER,
        member::{MemberSpec, MemberStatus, ServiceAccountRef},
        object::ShapeError,
    },
    rules::selector::Selector,
};

#[derive(Clone, Debug)]
pub struct Member {
    object: Arc<Object>,
    pub spec: MemberSpec,
    pub status: MemberStatus,
}

impl Member {
    pub fn of(object: Arc<Object>) -> Result<Self, ShapeError> {
        Ok(Self { spec: object.spec()?, status: object.status()?, object })
    }

    pub fn metadata(&self) -> &Metadata {
        &self.object.metadata
    }

    pub fn kubeconfig(&self) -> KubeconfigRef {
        let secret = &self.spec.kubeconfig_secret_ref;
        KubeconfigRef { secret: Key::new(&self.metadata().namespace, &secret.name), key: secret.key.clone() }
    }

    /// Whether a Cluster API Cluster owns it.
    pub fn has_cluster(&self) -> bool {
        self.metadata().owner_references.iter().any(|owner| owner.is(&CLUSTER))
    }

    /// Whether a Cluster of its name would be its own. A restore may strip the owner, so the kubeconfig counts as well.
    pub fn may_have_cluster(&self) -> bool {
        self.has_cluster() || self.kubeconfig() == KubeconfigRef::of_cluster(&self.metadata().key())
    }

    /// Whom a Delivery acts as here, given the account that it `asks` for.
    pub fn acting_user(&self, asks: Option<&ServiceAccountRef>) -> Option<String> {
        let account = self.spec.service_account.as_ref().or(asks)?;
        Some(format!("system:serviceaccount:{}:{}", account.namespace, account.name))
    }

    /// The labels that selectors see. `None` until `labelsFrom` has been read once, as after a restore.
    pub fn labels(&self) -> Option<BTreeMap<String, String>> {
        let mut labels =
            if self.spec.labels_from.is_some() { self.status.copied_labels.clone()? } else { BTreeMap::new() };
        labels.extend(self.metadata().labels.clone());
        Some(labels)
    }

    /// `None` while the labels are unknown, which must never be read as "no longer matches".
    pub fn matches(&self, selector: &Selector) -> Option<bool> {
        if selector.is_empty() { Some(true) } else { Some(selector.matches(&self.labels()?)) }
    }
}
