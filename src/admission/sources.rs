//! Admission of payloads: Secrets of the resource-set type, and ConfigMaps that a set owns.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::{
    lookups::Lookups,
    review::{Malformed, Request, Verdict},
};
use crate::{
    api::capi::{RESOURCE_SET, SourceKind},
    apply::sources::{PayloadError, content_of, parse},
    rules::{
        cause::Cause,
        delivery::packed::unpack_source,
        source::{Source, SourceError, binary_data_warning},
    },
};

#[derive(Default)]
pub struct Findings {
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

/// Parses a source as the controller will.
pub async fn examine(source: Source, kind: SourceKind) -> Findings {
    let mut findings =
        Findings { warnings: binary_data_warning(&source.ignored_keys).into_iter().collect(), faults: Vec::new() };
    match parse(source.data, kind).await.objects {
        Ok(_) => {}
        Err(PayloadError::Syntax(errors)) => findings.faults.extend(errors.iter().map(ToString::to_string)),
        // Tools that manage Secrets create them empty, and fill them later.
        Err(error) => findings.warnings.push(error.to_string()),
    }
    findings
}

pub async fn validate_secret(_: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    Ok(validate(&request, SourceKind::Secret).await)
}

pub async fn validate_config_map(_: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let owners = request.new_state::<IgnoredAny>()?.metadata.owner_references;
    if !owners.iter().any(|owner| owner.is(&RESOURCE_SET)) {
        return Ok(Verdict::default());
    }
    Ok(validate(&request, SourceKind::ConfigMap).await)
}

async fn validate(request: &Request, kind: SourceKind) -> Verdict {
    let source = match content_of(&request.object, kind) {
        Ok(source) => source,
        Err(SourceError::WrongType { .. }) => return Verdict::default(),
        Err(error) => return vec![Cause::new("data", error.to_string())].into(),
    };
    let is_new = content_of(&request.old_object, kind).map_or(true, |old| old.data != source.data);
    // Any Secret of the type may be a Delivery's, which unpacks its .gz keys.
    let unpacked = match kind {
        SourceKind::ConfigMap => Ok(source),
        SourceKind::Secret => {
            let unpacking = tokio::task::spawn_blocking(|| unpack_source(source, &serde_json::Value::Null));
            unpacking.await.unwrap_or_else(|_| Ok(Source::default()))
        }
    };
    let findings = match unpacked {
        Ok(source) => examine(source, kind).await,
        Err(fault) => Findings { faults: vec![fault], ..Findings::default() },
    };
    let mut verdict = Verdict { warnings: findings.warnings, ..Verdict::default() };
    findings.faults.into_iter().for_each(|fault| verdict.fault(is_new, Cause::new("data", fault)));
    verdict
}
