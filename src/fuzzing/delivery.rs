//! Fuzzes the readers of what a Delivery has stored, of its patches and windows, and of the objects in a member.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    SECRET_MARKER,
    choices::edited_json,
    readers::{Reader, dispatch, json},
};
use crate::{
    api::{Key, Metadata, head::Head, marks, window::Window},
    apply::drift,
    delivery::{
        inventory::{self, Inventory, Owner},
        notes::Notes,
    },
    rules::{
        delivery::{Annotations, gzip::pack, health::Checks, patch},
        windows::Windows,
    },
    runtime::watch::Detail,
};

const READERS: [Reader; 5] =
    [("inventory", inventory), ("notes", notes), ("patch", patch), ("windows", windows), ("live", live)];

pub fn check(input: &[u8]) -> bool {
    dispatch(input, &READERS)
}

/// The JSON in an inventory. It is packed here, or no change to it would get past gzip's checksum.
fn inventory(input: &[u8]) -> bool {
    let key = Owner::new("hub", &Key::new("ns", "app")).inventory_key("kube-system");
    let Detail::Reduced(reducer) = inventory::all(&key.namespace).detail else { unreachable!("it has a reducer") };
    let decode = |content: &[u8]| {
        let metadata = json!({"name": key.name, "namespace": key.namespace, "annotations": {marks::FORMAT: "1"}});
        let secret =
            json!({"metadata": metadata, "data": {"inventory.json.gz": BASE64_STANDARD.encode(pack(content))}});
        Inventory::decode(&reducer.object(&secret.to_string()).expect("a Secret")).ok()
    };
    let Some(read) = decode(&edited_json(input)) else { return false };
    assert_eq!(read.owner.inventory_key(&key.namespace), key, "it cannot speak for another Delivery");
    assert_eq!(decode(json!(read).to_string().as_bytes()).as_ref(), Some(&read), "writing it again loses nothing");
    let _ = (read.member_key(), Vec::from_iter(read.objects.iter().map(|entry| entry.kind().to_string())));
    true
}

/// The annotations of a revision's Secret, or of a Delivery.
fn notes(input: &[u8]) -> bool {
    let read = |mut annotations: Value| {
        annotations.as_object_mut()?.retain(|_, value| !value.is_null());
        let metadata: Metadata = serde_json::from_value(json!({"annotations": annotations})).ok()?;
        drop(Annotations::of(&metadata).approved_stages("abc"));
        Some(Notes::of(&metadata))
    };
    let Some(notes) = read(json(input)) else { return false };
    let again = read(notes.annotations()).expect("what was written reads");
    assert_eq!(again.annotations(), notes.annotations(), "writing them again changes nothing");
    notes != Notes::default()
}

fn patch(input: &[u8]) -> bool {
    let input = json(input);
    let (mut object, patch) = (input["object"].clone(), &input["patch"]);
    if let Err(error) = patch::apply(&mut object, patch) {
        assert!(!error.contains(SECRET_MARKER), "{error}");
        return false;
    }
    for field in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
        assert_eq!(object.pointer(field), input["object"].pointer(field), "it is still the same object");
    }
    true
}

fn windows(input: &[u8]) -> bool {
    let Ok((ours, theirs, second)) = serde_json::from_value::<(Vec<Window>, Vec<Window>, u32)>(json(input)) else {
        return false;
    };
    let [Ok(ours), Ok(theirs)] = [ours, theirs].map(|specs| Windows::of(&specs, "windows")) else { return false };
    let now = Timestamp::from_second(second.into()).expect("a time");
    let Some(opening) = ours.next_open_with(&theirs, now) else { return false };
    assert!(opening >= now);
    for windows in [ours, theirs] {
        assert_eq!(windows.next_open_with(&Windows::default(), opening), Some(opening), "each is open then");
    }
    true
}

/// A manifest, and the object as a member returns it.
fn live(input: &[u8]) -> bool {
    let input = json(input);
    let (manifest, live) = (&input["manifest"], &input["live"]);
    let [Some(group), Some(kind)] = [&input["group"], &live["kind"]].map(Value::as_str) else { return false };
    drop(Checks::default().assess(group, kind, live, false));
    drop((drift::describe(manifest, live, "ours"), drift::differing_paths(manifest, live, "ours")));
    let mut beside_another = live.clone();
    if let Some(managers) = beside_another.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut) {
        managers.push(json!({"manager": "theirs", "operation": "Update", "fieldsV1": {"f:status": {}}}));
    }
    let digest = |object: &Value| {
        Head::of(&object.to_string()).map(|head| drift::owned_fields_digest(&head.managed_fields, "ours"))
    };
    assert_eq!(digest(live), digest(&beside_another), "another writer's own fields are no drift");
    true
}
