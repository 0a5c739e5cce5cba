//! The manifests that the model's revisions are made of.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use serde_json::json;

use crate::{
    api::{
        delivery::{KEEP, SUSPEND},
        source::{DeliverySourceKind, SourceName},
    },
    delivery::{fixtures::entry, inventory::EntryState, resolve::ResolvedObject},
    sources::{Origin, RenderedObject},
};

/// The name of this one is a template. Each member gets one of [`ZONED`], by its label.
pub const TEMPLATED: &str = "claim-in-zone";
pub const ZONED: [&str; 2] = ["claim-in-east", "claim-in-west"];
pub const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "claim-1", "claim-2", TEMPLATED];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Manifest {
    Plain,
    Changed,
    /// It never becomes healthy.
    Broken,
    Kept,
    Suspended,
}

pub type Content = BTreeMap<&'static str, Manifest>;

impl Manifest {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Changed, Self::Broken, Self::Kept, Self::Suspended];

    pub fn digest(self) -> String {
        format!("{self:?}")
    }
}

pub fn is_claim(name: &str) -> bool {
    name.starts_with("claim")
}

/// A name that follows only the content, as a revision's does.
pub fn name_of(content: &Content) -> String {
    NAMES
        .iter()
        .map(|name| content.get(name).map_or('-', |manifest| char::from(b"pcbks"[*manifest as usize])))
        .collect()
}

/// What a member in `zone` gets.
pub fn render(content: &Content, zone: usize) -> Content {
    content.iter().map(|(name, manifest)| (if *name == TEMPLATED { ZONED[zone] } else { *name }, *manifest)).collect()
}

pub fn resolved(name: &'static str, manifest: Manifest) -> &'static ResolvedObject {
    static ALL: LazyLock<HashMap<(&str, Manifest), ResolvedObject>> = LazyLock::new(|| {
        let pairs = NAMES.iter().chain(&ZONED).flat_map(|name| Manifest::ALL.map(|manifest| (*name, manifest)));
        pairs.map(|(name, manifest)| ((name, manifest), resolve(name, manifest))).collect()
    });
    &ALL[&(name, manifest)]
}

fn resolve(name: &str, manifest: Manifest) -> ResolvedObject {
    let kind = if is_claim(name) { "PersistentVolumeClaim" } else { "ConfigMap" };
    let annotations = match manifest {
        Manifest::Kept => json!({KEEP: "true"}),
        Manifest::Suspended => json!({SUSPEND: "true"}),
        _ => json!({}),
    };
    let body = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}});
    let source = SourceName { kind: DeliverySourceKind::ConfigMap, name: "source".into() };
    let rendered = RenderedObject {
        update: Default::default(),
        desired: crate::apply::desired(&body),
        origin: Origin::new(source, "key", 1, false),
        digest: manifest.digest(),
    };
    let entry = entry(&format!("{kind} ns/{name}"), EntryState::Owned);
    ResolvedObject {
        rendered: Arc::new(rendered),
        kind: Arc::new(entry.kind()),
        id: entry.id,
        is_served: true,
        inventory_namespace: None,
        ignored: Vec::new(),
    }
}
