//! Finds the fields of a manifest that a cluster does not know, and so drops.
//!
//! The API server names them in its warnings about a create or a replace. Server-side apply refuses most of them, and
//! [`converge`](super::converge) then falls back to one of those.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::Desired;
use crate::{
    api::{Key, Kind},
    rules::pruning,
    runtime::{ApiError, Client, Warnings},
};

/// The fields as a phrase, such as "unknown field spec.replicaz".
pub fn named(paths: &[String]) -> String {
    format!("unknown field{} {}", if paths.len() == 1 { "" } else { "s" }, paths.join(", "))
}

/// What to say of an object that is stored without these fields.
pub fn dropped(paths: &[String]) -> String {
    format!("the cluster drops the {}", named(paths))
}

/// What to say of an object that is not written because of these fields.
pub fn refused(paths: &[String]) -> String {
    format!("it has the {}, and spec.unknownFields is Refuse", named(paths))
}

/// Asks the cluster by a dry run. The object need not be valid, and neither it nor its namespace need exist, since the
/// server decodes a request before it checks any of that.
pub async fn ask(client: &Client, kind: &Kind, key: &Key, body: &Value) -> Result<Vec<String>, ApiError> {
    let warnings = Warnings::default();
    let dry_run = client.dry_run().noting(&warnings);
    let mut tried = dry_run.create::<IgnoredAny>(kind, &key.namespace, body).await;
    if warnings.unknown_fields().is_empty() && tried.as_ref().is_err_and(|error| error.code() == Some(403)) {
        // An account may have the right to update an object, and not to create it.
        tried = dry_run.replace(kind, key, body).await;
    }
    let paths = warnings.unknown_fields();
    match tried {
        Err(error) if paths.is_empty() && !is_an_answer(&error) => Err(error),
        _ => Ok(paths),
    }
}

/// Whether the request came as far as it can. A webhook that fails gives 500, after the decoding.
fn is_an_answer(error: &ApiError) -> bool {
    !error.is_unknown_kind() && error.code().is_some_and(|code| !matches!(code, 401 | 429 | 501..))
}

/// The fields that a write of `body` has dropped. `warnings` are from that write, and `stored` is its reply.
pub async fn of_write(
    client: &Client,
    (kind, key): (&Kind, &Key),
    body: &Value,
    stored: &Value,
    warnings: &Warnings,
) -> Result<Vec<String>, ApiError> {
    let paths = warnings.unknown_fields();
    // Below a custom resource's object that has no properties, an apply accepts any field and drops it unannounced.
    if paths.is_empty() && may_be_custom(kind) && lacks_a_field(body, stored, kind.group().ends_with(".k8s.io")) {
        return Box::pin(ask(client, kind, key, body)).await;
    }
    Ok(paths)
}

/// Whether a CRD could define the kind.
pub fn may_be_custom(kind: &Kind) -> bool {
    !super::order::is_built_in(kind.group())
}

/// Built-in kinds do not store empty values, so with `omits_empty` their absence means nothing.
fn lacks_a_field(body: &Value, stored: &Value, omits_empty: bool) -> bool {
    fn lacks(sent: &Value, stored: &Value, omits_empty: bool) -> bool {
        match (sent, stored) {
            (Value::Null, _) => false,
            (Value::Object(sent), _) if stored.is_object() || omits_empty => {
                sent.iter().any(|(name, field)| lacks(field, &stored[name], omits_empty))
            }
            (Value::Array(sent), Value::Array(stored)) => {
                sent.iter().zip(stored).any(|(sent, stored)| lacks(sent, stored, omits_empty))
            }
            (_, Value::Null) => {
                let is_empty = sent == "" || sent == 0 || sent == false || sent.as_array().is_some_and(Vec::is_empty);
                !(omits_empty && is_empty)
            }
            _ => false,
        }
    }
    let mut fields = body.as_object().into_iter().flatten();
    fields.any(|(name, field)| name != "metadata" && name != "status" && lacks(field, &stored[name], omits_empty))
}

/// For a preview: the fields that would be dropped from one `object` of a `batch`, whose CRD may be in that batch.
pub async fn foresee(
    client: &Client,
    object: &Desired,
    key: &Key,
    batch: &[&Desired],
) -> Result<Vec<String>, ApiError> {
    let crd = batch.iter().find(|it| it.defines() == Some((object.group(), &object.kind)));
    if let Some(crd) = crd {
        return Ok(pruning::unknown_to(crd.body(), object.body()).unwrap_or_default());
    }
    let kind = client.discover(&object.api_version, &object.kind).await?;
    ask(client, &kind, key, &object.body_for(&kind)).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_lacks_a_field_only_if_it_could_have_stored_it() {
        let lacks = |spec, omits_empty| {
            let stored = json!({"spec": {"list": [{"a": 1, "default": 1}]}});
            lacks_a_field(&json!({"spec": spec, "status": {"a": 1}}), &stored, omits_empty)
        };
        assert!(!lacks(json!({"list": [{"a": 2}], "none": null}), false));
        assert!(lacks(json!({"list": [{"b": 1}]}), true));
        assert!(lacks(json!({"off": false}), false));
        assert!(!lacks(json!({"off": false, "map": {"list": []}}), true));
    }
}
