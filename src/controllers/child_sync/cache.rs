//! How a watch stores a child: the object and the fields that we own in it, as one JSON text.
//!
//! An ordinary watch drops `managedFields`, from which drift is detected.

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    api::{Kind, Metadata, Object, child_sync::ClusterRef},
    apply::{drift::owned_fields, ownership::Fields},
    rules::{child_sync::ownership::Child, selector::Selector},
    runtime::{
        ApiError, WatchSpec,
        watch::{Detail, Reducer, parse_object},
    },
};

/// Parents have another field manager, so that applying a child that is also a parent keeps its finalizer and status.
pub const CHILD_FIELD_MANAGER: &str = "hubtender-child";

static REDUCER: Reducer = Reducer { name: "child", needs_body: true, is_packed: false, reduce };

#[derive(Deserialize)]
struct Entry {
    object: Object,
    owned: Fields,
}

fn reduce(text: &str) -> Option<Object> {
    let mut object = parse_object(text).ok()?;
    let owned = owned_fields(&object, CHILD_FIELD_MANAGER);
    // Decoding the metadata drops `managedFields` and kubectl's last-applied copy.
    let metadata = Metadata::deserialize(&object["metadata"]).ok()?;
    object.as_object_mut()?.insert("metadata".into(), json!(metadata));
    Some(Object::reduced(metadata, &json!({"object": object, "owned": owned})))
}

/// Lists or watches the objects of the child kind that have these labels. [`decode`] reads the results.
pub fn children(kind: Kind, labels: Selector) -> WatchSpec {
    WatchSpec { labels, detail: Detail::Reduced(&REDUCER), ..WatchSpec::all(kind) }
}

/// Reads an entry of the cache.
pub fn decode(cluster: &ClusterRef, entry: &Object) -> Option<Child> {
    let Entry { object, owned } = entry.decode().ok()?;
    Some(Child::new(cluster, object, owned))
}

/// The entry that [`decode`] reads back as `child`.
pub fn encode(kind: &Kind, child: &Child) -> Object {
    let entry = json!({"object": child.object.to_value(kind), "owned": child.owned_fields});
    Object::reduced(child.metadata().clone(), &entry)
}

/// Reads a child from the API server's reply.
pub fn from_reply(cluster: &ClusterRef, reply: &RawValue) -> Result<Child, ApiError> {
    let whole = &parse_object(reply.get())?;
    let object = Object::deserialize(whole).map_err(|_| ApiError::Undecodable)?;
    Ok(Child::new(cluster, object, owned_fields(whole, CHILD_FIELD_MANAGER)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_is_nested_too_deeply_to_parse_is_still_identified() {
        let nested = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
        let text =
            format!(r#"{{"metadata": {{"name": "deep", "uid": "1", "labels": {{"a": "b"}}}}, "spec": {nested}}}"#);
        let reply = RawValue::from_string(text).unwrap();
        let watched = REDUCER.object(reply.get()).unwrap();
        for child in [from_reply(&ClusterRef::Hub, &reply).unwrap(), decode(&ClusterRef::Hub, &watched).unwrap()] {
            assert_eq!(child.metadata().uid, "1");
            assert_eq!(child.metadata().label("a"), Some("b"));
        }
    }
}
