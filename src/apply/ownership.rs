//! Reads `managedFields`, which is the record of what each writer's manifest named last time.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use super::field_set::Fields;
use super::field_set::add;
use crate::api::head::ManagedFields;

/// One item of `metadata.managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Entry {
    pub manager: String,
    pub operation: String,
    pub api_version: String,
    pub fields_v1: Fields,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Entry {
    pub fn all_of(live: &Value) -> Vec<Self> {
        Vec::deserialize(&live["metadata"]["managedFields"]).unwrap_or_default()
    }

    /// Whether it records `manager`'s writes to the object itself, as opposed to its status or scale.
    pub fn is_of(&self, manager: &str) -> bool {
        self.manager == manager && self.subresource.is_empty()
    }
}

/// Who has written to an object, as far as its `managedFields` show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Writers {
    /// Only our own applies.
    #[serde(rename = "u")]
    Us,
    /// Others have written its status, and nothing else.
    #[serde(rename = "s")]
    UsAndStatus,
    #[default]
    #[serde(rename = "o")]
    Others,
}

impl Writers {
    pub fn of(all: &[ManagedFields<'_>], manager: &str) -> Self {
        let mut of_object = all.iter().filter(|entry| entry.subresource != "status");
        let is_our_apply =
            |it: &ManagedFields| it.manager == manager && it.operation == "Apply" && it.subresource.is_empty();
        match (of_object.next().is_some_and(is_our_apply) && of_object.next().is_none(), all.len()) {
            (false, _) => Self::Others,
            (true, 1) => Self::Us,
            (true, _) => Self::UsAndStatus,
        }
    }
}

/// An object's `managedFields`, and the field manager that counts as ours.
pub struct Ownership<'a> {
    entries: Vec<Entry>,
    manager: &'a str,
}

impl<'a> Ownership<'a> {
    pub fn of(live: &Value, manager: &'a str) -> Self {
        Self { entries: Entry::all_of(live), manager }
    }

    pub fn ours(&self) -> Fields {
        union_of(self.entries.iter().filter(|entry| entry.is_of(self.manager)))
    }

    pub fn others(&self) -> Fields {
        union_of(self.entries.iter().filter(|entry| !entry.is_of(self.manager)))
    }
}

pub(super) fn union_of<'a>(entries: impl Iterator<Item = &'a Entry>) -> Fields {
    let mut union = Fields::new();
    entries.for_each(|entry| add(&mut union, &entry.fields_v1));
    union
}
