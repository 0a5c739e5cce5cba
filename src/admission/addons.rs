//! Admission of ManagedClusterAddOns. It warns if the name is too long for a label, since the add-on works without one.

use std::sync::Arc;

use super::{
    lookups::Lookups,
    review::{Malformed, Request, Verdict},
};
use crate::rules::addon::label_key;

pub async fn validate(_: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let fault = request.object["metadata"]["name"].as_str().and_then(|name| label_key(name).err());
    Ok(Verdict { warnings: fault.iter().map(ToString::to_string).collect(), ..Verdict::default() })
}
