//! The URL paths of kinds and objects.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::error::ApiError;
use crate::api::{Key, Kind};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const USUAL_LENGTH: usize = 192;

pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

/// Escapes one segment of a path. Names come from users' payloads, so a name must not be able to address another
/// object.
fn segment(name: &str) -> Result<PercentEncode<'_>, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::BadName(name.into()));
    }
    Ok(escape(name))
}

/// Joins segments, and leaves room for a query.
fn path_of<'a>(segments: impl IntoIterator<Item = &'a str>) -> Result<String, ApiError> {
    let mut path = String::with_capacity(USUAL_LENGTH);
    for name in segments {
        path.push('/');
        path.extend(segment(name)?);
    }
    Ok(path)
}

fn version_segments(api_version: &str) -> impl Iterator<Item = &str> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    [root].into_iter().chain(api_version.splitn(2, '/'))
}

fn collection_segments<'a>(kind: &'a Kind, namespace: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    let within = namespace.filter(|_| kind.namespaced).into_iter().flat_map(|namespace| ["namespaces", namespace]);
    version_segments(&kind.api_version).chain(within).chain([&*kind.plural])
}

pub(super) fn version_path(api_version: &str) -> Result<String, ApiError> {
    path_of(version_segments(api_version))
}

/// With no namespace, the path covers all of them.
pub(super) fn collection_path(kind: &Kind, namespace: Option<&str>) -> Result<String, ApiError> {
    path_of(collection_segments(kind, namespace))
}

pub(super) fn object_path(kind: &Kind, key: &Key) -> Result<String, ApiError> {
    path_of(collection_segments(kind, Some(&key.namespace)).chain([&*key.name]))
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
