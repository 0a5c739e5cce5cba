//! The addresses of the pages. All are relative to the secret, which each page has as its base.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    api::Key,
    view::fleet::{PayloadKind, Subject},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn member(key: &Key) -> String {
    below("m", key)
}

pub fn below(first: &str, Key { namespace, name }: &Key) -> String {
    let [namespace, name] = [namespace, name].map(|part| utf8_percent_encode(part, ESCAPED));
    format!("{first}/{namespace}/{name}")
}

pub fn payload(kind: PayloadKind, key: &Key) -> String {
    below(if kind == PayloadKind::Set { "set" } else { "delivery" }, key)
}

pub fn subject(subject: &Subject) -> String {
    match subject {
        Subject::Member(key) => member(key),
        Subject::Payload(kind, key) => payload(*kind, key),
        Subject::Sync(key) => format!("sync/{}", utf8_percent_encode(&key.name, ESCAPED)),
    }
}

/// The reverse of [`subject`], for the value of a parameter.
pub fn parse_subject(path: &str) -> Option<Subject> {
    let parts: Vec<_> =
        path.split('/').map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy()).collect();
    Some(match parts.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["m", namespace, name] => Subject::Member(Key::new(namespace, name)),
        ["set", namespace, name] => Subject::Payload(PayloadKind::Set, Key::new(namespace, name)),
        ["delivery", namespace, name] => Subject::Payload(PayloadKind::Delivery, Key::new(namespace, name)),
        ["sync", name] => Subject::Sync(Key::cluster_scoped(name)),
        _ => return None,
    })
}

/// Leaves out the parameters that have no value.
pub fn with_query(path: &str, parameters: &[(&str, Option<&str>)]) -> String {
    const IN_QUERY: &AsciiSet = &ESCAPED.remove(b'/');
    let pair =
        |(name, value): &(&str, Option<&str>)| Some(format!("{name}={}", utf8_percent_encode((*value)?, IN_QUERY)));
    let pairs: Vec<_> = parameters.iter().filter_map(pair).collect();
    if pairs.is_empty() { path.into() } else { format!("{path}?{}", pairs.join("&")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place_in_an_address() {
        let odd = Subject::Member(Key::new("a", "//b?c#d"));
        assert_eq!(subject(&odd), "m/a/%2F%2Fb%3Fc%23d");
        assert_eq!(parse_subject(&subject(&odd)), Some(odd));
        assert_eq!(with_query("members", &[("q", Some("a&b=c")), ("state", None)]), "members?q=a%26b%3Dc");
    }
}
