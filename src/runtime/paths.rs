//! The URL paths of kinds and objects.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::ApiError;
use crate::api::{Key, Kind};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) fn escape(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED)
}

/// Escapes one segment of a path. Names come from users' payloads, so a name must not be able to address another
/// object.
fn segment(name: &str) -> Result<impl Display, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::BadName(name.into()));
    }
    Ok(escape(name))
}

pub(super) fn version_path(api_version: &str) -> Result<String, ApiError> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

/// With no namespace, the path covers all of them.
pub(super) fn collection_path(kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
    let version = version_path(&kind.api_version)?;
    let plural = segment(&kind.plural)?;
    if let Some(namespace) = namespace.filter(|_| kind.namespaced) {
        return Ok(format!("{version}/namespaces/{}/{plural}", segment(namespace)?));
    }
    Ok(format!("{version}/{plural}"))
}

pub(super) fn object_path(kind: &Kind, key: &Key) -> Result<String, ApiError> {
    Ok(format!("{}/{}", collection_path(kind, Some(&key.namespace))?, segment(&key.name)?))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{core::v1::Secret, rbac::v1::ClusterRole};

    use super::*;

    #[test]
    fn a_name_cannot_address_another_object() {
        let secrets = Kind::of::<Secret>();
        for (namespace, name) in [("a", ".."), ("a", "b/status"), ("a", "%2e"), ("a", ""), ("", "b"), ("../x", "b")] {
            assert!(matches!(object_path(&secrets, &Key::new(namespace, name)), Err(ApiError::BadName(_))));
        }
        assert_eq!(
            object_path(&Kind::of::<ClusterRole>(), &Key::new("ignored", "system:a?b")).unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/system%3Aa%3Fb"
        );
    }
}
