//! Finds the parents of every ChildSync, on the hub and in members. Only the fields that say where they are get read,
//! so a ChildSync that is broken in any other way is no obstacle.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Deserialize;

use super::{
    marks::Edit,
    sweep::{CONCURRENCY, Place, Sweep, list, own_kind},
};
use crate::{
    api::Object,
    clusters::{self, Member},
    rules::selector::Selector,
    runtime::{ApiError, WatchSpec},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    members: Members,
    parent: Parent,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Members {
    namespace: String,
    selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Parent {
    api_version: String,
    kind: String,
    namespace: String,
    location: String,
}

impl Sweep<'_> {
    pub async fn parents(&self) -> Result<(), ApiError> {
        let Some(kind) = own_kind("ChildSync") else { return Ok(()) };
        for sync in list(self.hub, &WatchSpec::all(kind)).await? {
            self.check(&format!("the parents of ChildSync {}", sync.key()), self.parents_of(&sync).await);
        }
        Ok(())
    }

    async fn parents_of(&self, sync: &Object) -> Result<(), ApiError> {
        let (Spec { members, parent }, name) = (sync.spec().map_err(|_| ApiError::Undecodable)?, &sync.metadata.name);
        if parent.location != "Members" {
            return self.parents_in(&self.on_hub(), &parent, |_| true).await;
        }
        let Some(kind) = own_kind("Member").filter(|_| !members.namespace.is_empty()) else { return Ok(()) };
        let all = list(self.hub, &WatchSpec::all(kind).in_namespace(&members.namespace)).await?;
        let all = all.into_iter().filter_map(|member| Member::of(Arc::new(member)).ok());
        let visit = async |member: Member| {
            let suffix = format!(" in member {}", member.metadata().key());
            let what = format!("the parents of ChildSync {name}{suffix}");
            match clusters::connect_once(self.hub, &member.kubeconfig()).await {
                Ok(reached) => {
                    // Another hub may have marks of its own on the same parents.
                    let place = Place { client: &reached.client, suffix: &suffix };
                    self.check(&what, self.parents_in(&place, &parent, |sync| sync == name).await);
                }
                Err(cause) => self.check(&what, Err(cause)),
            }
        };
        let selected = all.filter(|member| member.matches(&members.selector) != Some(false));
        stream::iter(selected).for_each_concurrent(CONCURRENCY, visit).await;
        Ok(())
    }

    /// Looks beyond the ChildSync's selector and, rights allowing, its namespace: a parent may have left them.
    async fn parents_in(
        &self,
        place: &Place<'_>,
        parent: &Parent,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<(), ApiError> {
        let kind = match place.client.discover(&parent.api_version, &parent.kind).await {
            Err(error) if error.is_unknown_kind() => return Ok(()),
            kind => kind?,
        };
        let spec = WatchSpec::all(kind.clone()).metadata_only();
        let parents = match list(place.client, &spec).await {
            Err(error) if error.code() == Some(403) && !parent.namespace.is_empty() => {
                list(place.client, &spec.in_namespace(&parent.namespace)).await?
            }
            parents => parents?,
        };
        self.strip_all(place, &kind, parents, |parent| Edit::of_own_marks(parent, &wanted)).await;
        Ok(())
    }
}
