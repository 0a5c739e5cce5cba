//! Why a policy is not in force, and why an owner's finalizers were not removed.

use crate::{
    api::object::ShapeError,
    rules::{cause::Cause, cleanup::InvalidPolicy},
    runtime::ApiError,
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Undecodable(#[from] ShapeError),
    #[error(transparent)]
    Invalid(#[from] InvalidPolicy),
    /// One of the policy's kinds could not be discovered.
    #[error(transparent)]
    Lookup(#[from] ApiError),
}

#[derive(Debug, thiserror::Error)]
pub enum CleanupError {
    #[error("the watches are behind the API server")]
    StaleCache,
    /// The policy cannot be rendered for this owner. Only a change to one of the two can help.
    #[error("{0}")]
    Render(Cause),
    /// The namespace belongs to another owner of the same name.
    #[error("{0}")]
    ForeignNamespace(String),
    #[error("cannot {action}: {error}")]
    Api { action: String, error: ApiError },
    #[error("something puts the finalizers of {object} back, such as a mutating webhook")]
    FinalizersRestored { object: String },
}
