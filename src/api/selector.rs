//! The JSON shape of a label selector. Its rules are in `rules::selector`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::object::null_as_default;

/// Selects objects by their labels. Every entry of matchLabels and of matchExpressions must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that an object must have, each with exactly this value.
    #[serde(default, deserialize_with = "lenient_labels", skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, each on one label.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("required" = ["key", "operator"]))]
pub struct Requirement {
    /// The key of the label.
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(!default)]
    pub key: String,
    /// One of In, NotIn, Exists and DoesNotExist. NotIn also holds when the label is absent.
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(!default)]
    pub operator: String,
    /// At least one value for In and NotIn; none for Exists and DoesNotExist.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// Reads a null value as the empty string, as Go does.
fn lenient_labels<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let labels: BTreeMap<String, Option<String>> = null_as_default(input)?;
    Ok(labels.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect())
}
