//! Who is looking, and at which part of the hub.

use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::Namespace};
use serde_json::{Value, json};

use super::settings::Settings;
use crate::{
    api::{Kind, delivery::DELIVERY, member::MEMBER},
    runtime::{ApiError, Client, WatchSpec, access::Right},
};

/// Each namespace that is tried costs two access reviews.
const NAMESPACES_TRIED: usize = 200;

#[derive(Clone, Default, PartialEq)]
pub struct Viewer {
    pub user: Option<String>,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
}

impl Viewer {
    pub async fn read(settings: &Settings) -> Result<Self, ApiError> {
        let review =
            settings.hub.create::<Value>(&Kind::of::<SelfSubjectReview>(), "", &json!({})).await.unwrap_or_default();
        let user = review["status"]["userInfo"]["username"].as_str().map(String::from).or(settings.user.clone());
        let namespace = match &settings.namespace {
            Some(asked) => Some(asked.clone()),
            None if first_readable(&settings.hub, vec![None]).await?.is_some() => None,
            None => Some(own_namespace(settings, user.as_deref()).await?),
        };
        Ok(Self { user, namespace })
    }
}

/// Tries the context's namespace, a ServiceAccount's own, and those that the user may list.
async fn own_namespace(settings: &Settings, user: Option<&str>) -> Result<String, ApiError> {
    let account = user.and_then(|user| user.strip_prefix("system:serviceaccount:")?.split(':').next());
    let listed = settings.hub.list(&WatchSpec::all(Kind::of::<Namespace>()).metadata_only()).await.unwrap_or_default();
    let listed = listed.iter().map(|namespace| namespace.metadata.name.as_str()).take(NAMESPACES_TRIED);
    let all = [settings.default_namespace.as_str()].into_iter().chain(account).chain(listed).map(Some).collect();
    Ok(first_readable(&settings.hub, all).await?.flatten().unwrap_or(&settings.default_namespace).into())
}

/// The first scope in which the user may list Members or Deliveries.
async fn first_readable<'a>(hub: &Client, scopes: Vec<Option<&'a str>>) -> Result<Option<Option<&'a str>>, ApiError> {
    for scope in scopes {
        let rights = [MEMBER, DELIVERY].map(|kind| Right {
            verb: "list",
            group: kind.group.into(),
            resource: kind.plural.into(),
            namespace: scope.map(Into::into),
            name: None,
        });
        if hub.missing_rights(None, rights.to_vec()).await?.len() < rights.len() {
            return Ok(Some(scope));
        }
    }
    Ok(None)
}
