//! Packs objects into ConfigMaps and Secrets of a size that the hub accepts.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    api::capi::{SourceKind, SourceRef},
    rules::{
        delivery::gzip,
        manifest::{Manifest, parse_file},
        source::SECRET_TYPE,
    },
    runtime::json_that_is_yaml,
};

/// `kubectl apply` copies an object into an annotation of 256 KiB at most, as base64 or escaped.
const COMFORTABLE: usize = 160 << 10;
/// An object has 1 MiB at most.
const LARGEST: usize = 1000 << 10;
const UNPACKED_LIMIT: usize = 8 << 20;

/// Secrets go into Secrets, and everything else into ConfigMaps, in the order given.
pub fn pack(name: &str, objects: &[&Manifest]) -> Result<Vec<(SourceRef, Value)>, String> {
    let mut all = Vec::new();
    for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
        let belongs = |it: &&&Manifest| (it.kind == "Secret" && it.api_version == "v1") == (kind == SourceKind::Secret);
        let documents: Vec<_> = objects.iter().filter(belongs).map(|it| (*it, document(&it.object))).collect();
        let mut parts = Vec::new();
        split(&documents, &mut parts)?;
        for (index, (key, bytes)) in parts.into_iter().enumerate() {
            let name = if index == 0 { name.into() } else { format!("{name}-{}", index + 1) };
            let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
            match (kind, String::from_utf8(bytes)) {
                (SourceKind::ConfigMap, Ok(text)) => object["data"] = json!({key: text}),
                (_, text) => {
                    let bytes = text.map_or_else(|error| error.into_bytes(), String::into_bytes);
                    object[if kind == SourceKind::Secret { "data" } else { "binaryData" }] =
                        json!({key: BASE64_STANDARD.encode(bytes)});
                }
            }
            json_patch::merge(&mut object, &json!({"type": (kind == SourceKind::Secret).then_some(SECRET_TYPE)}));
            all.push((SourceRef { kind, name }, object));
        }
    }
    Ok(all)
}

/// As YAML where that reads back the same, since people will edit it.
fn document(object: &Value) -> String {
    let reads_back =
        |yaml: &String| parse_file("", yaml, false).manifests.first().is_some_and(|it| it.object == *object);
    let yaml = serde_saphyr::to_string(object).ok().filter(reads_back);
    format!("---\n{}", yaml.unwrap_or_else(|| json_that_is_yaml(object) + "\n"))
}

fn split(documents: &[(&Manifest, String)], parts: &mut Vec<(&str, Vec<u8>)>) -> Result<(), String> {
    let Some((first, _)) = documents.first() else { return Ok(()) };
    let text: String = documents.iter().map(|(_, text)| text.as_str()).collect();
    if text.len() <= COMFORTABLE {
        parts.push(("objects.yaml", text.into()));
        return Ok(());
    }
    let limit = if documents.len() == 1 { LARGEST } else { COMFORTABLE };
    match (text.len() <= UNPACKED_LIMIT).then(|| gzip::pack(text.as_bytes())).filter(|packed| packed.len() <= limit) {
        Some(packed) => parts.push(("objects.yaml.gz", packed)),
        None if documents.len() == 1 => {
            return Err(format!(
                "{}:{}: this {} does not fit into a source, even packed",
                first.key, first.line, first.kind
            ));
        }
        None => documents.chunks(documents.len().div_ceil(2)).try_for_each(|half| split(half, parts))?,
    }
    Ok(())
}
