//! Why a view could not be built.

use crate::{api::ShapeError, runtime::ApiError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot ask the hub for {crd}: {source}")]
    Discovery { crd: String, source: ApiError },
    #[error("the hub has no CRD {0}; check --context")]
    MissingCrd(String),
    #[error("there is no {kind} {name}{}", namespace_hint(.namespace.as_deref()))]
    NotFound { kind: String, name: String, namespace: Option<String> },
    #[error("cannot read {what}: {source}")]
    Read { what: String, source: ApiError },
    #[error("cannot list {what}: {source}")]
    List { what: String, source: ApiError },
    /// An object, in the files or on the hub, is not one that the controllers would act on.
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

fn namespace_hint(namespace: Option<&str>) -> String {
    namespace.map(|namespace| format!(" in namespace {namespace}; name another with -n")).unwrap_or_default()
}
