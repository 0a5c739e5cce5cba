//! The decisions that a ChildSync takes for each parent. This is the library's public API, so it uses no internal type.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::Value;

/// Why a decision could not be taken. Its text goes into an Event, so it must quote no Secret.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The parent that a decision is about.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Parent<'a> {
    /// The object, without `managedFields` and kubectl's last-applied copy.
    pub object: &'a Value,
    /// The name of the Member that holds it; empty for the hub.
    pub cluster: &'a str,
}

impl<'a> Parent<'a> {
    /// A parent, for calling an implementation from its tests.
    pub fn new(object: &'a Value, cluster: &'a str) -> Self {
        Self { object, cluster }
    }
}

/// Which cluster holds a parent's child, how to find, make and update it, and what to set on the parent.
///
/// A ChildSync's expressions are one implementation. The ChildSync object bounds every implementation: an answer
/// outside its members, namespaces or kind is refused. Finalizers, ownership, moves and deletion are not decisions.
///
/// Methods run on a blocking thread, on every reconcile, and must give the same answer for the same input. An error or a
/// panic fails that parent alone.
pub trait Decisions: Send + Sync + 'static {
    /// The name of the Member that holds the child; `None` for the hub.
    fn member(&self, parent: Parent<'_>) -> Result<Option<String>, Error>;

    /// The child. Of its metadata, only the name, namespace, labels and annotations count, and all may be left out.
    fn child(&self, parent: Parent<'_>) -> Result<Value, Error>;

    /// Labels that also find the child in its namespace, to adopt one that another tool made. Empty finds nothing.
    fn selector(&self, _parent: Parent<'_>) -> Result<BTreeMap<String, String>, Error> {
        Ok(BTreeMap::new())
    }

    /// Whether an existing child that differs from [`Self::child`] is brought back to it.
    fn updates(&self, _parent: Parent<'_>, _child: &Value) -> Result<bool, Error> {
        Ok(true)
    }

    /// A JSON merge patch for the parent's `metadata.labels`, `metadata.annotations` and `status`; null for none.
    fn parent_patch(&self, _parent: Parent<'_>, _child: Option<&Value>) -> Result<Value, Error> {
        Ok(Value::Null)
    }
}

/// The implementations in this binary, by the name that `spec.decidedBy` gives.
#[derive(Clone, Default)]
pub struct Implementations(pub BTreeMap<String, Arc<dyn Decisions>>);

impl fmt::Debug for Implementations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
