//! Fuzzes the readers of credentials, and of what says where they may be sent. No program is ever run.

use std::{path::Path, sync::LazyLock};

use jiff::Timestamp;
use serde_json::json;

use super::{
    SECRET_MARKER,
    choices::edited_json,
    readers::{Reader, dispatch, json},
};
use crate::{
    api::{Key, secret::Secret},
    clusters::plugin::read_token,
    rules::{
        access::{
            argo::{self, Login},
            profile::access_of,
            providers::Providers,
        },
        remote::{credential::Credential, url::Url},
    },
};

const READERS: [Reader; 5] =
    [("docker", docker), ("argo", argo), ("providers", providers), ("profile", profile), ("plugin", plugin)];
const PROVIDERS: &str = r#"
providers:
  - name: cloud
    execConfig: {apiVersion: client.authentication.k8s.io/v1, command: /plugin, provideClusterInfo: true}
    namespaces: [ns]
    servers: ["https://edge.example", "https://*.fleet.example:6443"]
"#;

pub fn check(input: &[u8]) -> bool {
    dispatch(input, &READERS)
}

fn keeping_secrets<T>(outcome: Result<T, String>) -> Option<T> {
    outcome.inspect_err(|error| assert!(!error.contains(SECRET_MARKER), "{error}")).ok()
}

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(&edited_json(input)).into_owned()
}

/// No seed names that host, but a fuzzer can learn it from a comparison.
fn names_the_stranger(input: &[u8]) -> bool {
    text(input).to_lowercase().contains("unnamed")
}

fn docker(input: &[u8]) -> bool {
    let secret = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": text(input)}});
    let of = |url| keeping_secrets(Credential::of(&Secret::from_value(&secret), &Url::parse(url).expect("a URL")));
    assert!(
        of("https://unnamed.example/team/app").is_none() || names_the_stranger(input),
        "a credential goes only to its own host"
    );
    of("https://registry.example/team/app").is_some()
}

/// The `config` of a cluster's Secret.
fn argo(input: &[u8]) -> bool {
    let secret = Secret::from_value(&json!({"stringData": {"server": "https://edge.example", "config": text(input)}}));
    let logins = [None, Some("cloud")].map(|provider| keeping_secrets(argo::login(&secret, provider)));
    assert!(!matches!(logins[0], Some(Login::Provider(_))), "only the user chooses a provider");
    if let Some(Login::Inline { cluster, user }) = &logins[0] {
        assert_eq!(cluster["server"], "https://edge.example");
        assert!(["exec", "auth-provider", "tokenFile"].iter().all(|field| user[field].is_null()), "{user}");
    }
    logins[1].is_some()
}

fn providers(input: &[u8]) -> bool {
    let Ok(file) = Providers::parse(&text(input)) else { return false };
    let grants = file.all().iter().filter_map(|provider| {
        assert!(Path::new(&provider.exec_config.command).is_absolute());
        let authorize = |server| {
            let access = json!({"server": server, "provider": provider.name, "clusterName": "edge"});
            file.authorize("ns", &serde_json::from_value(access).expect("an access")).ok()
        };
        assert!(authorize("https://unnamed").is_none() || names_the_stranger(input), "no pattern covers every server");
        authorize("https://edge.fleet.example:6443")
    });
    grants.count() > 0
}

/// The status of a ClusterProfile.
fn profile(input: &[u8]) -> bool {
    static FILE: LazyLock<Providers> = LazyLock::new(|| Providers::parse(PROVIDERS).expect("the providers"));
    let Ok(status) = serde_json::from_value(json(input)) else { return false };
    assert!(access_of(&Key::new("other", "edge"), &status, &FILE).is_err(), "the namespace has no provider");
    let Ok(access) = access_of(&Key::new("ns", "edge"), &status, &FILE) else { return false };
    let url: http::Uri = access.server.parse().expect("a URL");
    let host = url.host().unwrap_or_default().to_lowercase();
    assert!(host == "edge.example" || host.ends_with(".fleet.example"), "a token would go to {url}");
    assert!(url.scheme_str() == Some("https") && access.ca_data.is_none(), "the server would not be verified");
    assert!(access.cluster_name.is_none_or(|name| !name.starts_with('-')), "a name would be read as a flag");
    true
}

/// What a credential plugin prints.
fn plugin(input: &[u8]) -> bool {
    let now = Timestamp::constant(1_800_000_000, 0);
    let Some(token) = keeping_secrets(read_token(&edited_json(input), now)) else { return false };
    assert!(token.header.is_sensitive() && token.header.to_str().is_ok_and(|it| it.split(' ').count() == 2));
    assert!(token.expires.is_none_or(|at| at > now));
    true
}
