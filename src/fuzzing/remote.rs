//! Fuzzes the readers of what Git servers, registries, Helm repositories and Flux say, and of the names that lead there.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{KeyPair, SigningKey};
use serde_json::json;

use super::{
    SECRET_MARKER,
    choices::edited_json,
    readers::{Reader, dispatch, json, split_line},
};
use crate::rules::{
    delivery::gzip,
    remote::{
        archive::is_gzip,
        cosign::{self, Keys, Verdict},
        digest,
        download::{self, Download, Layer},
        flux,
        git::{
            Id,
            protocol::{Ref, Server, pack_of},
        },
        index,
        oci::{self, Challenge, Descriptor, Manifest},
        reference::Repository,
        tree::normalize,
        url::Url,
        version::{self, Range},
    },
};

const READERS: [Reader; 12] = [
    ("refs", refs),
    ("fetch", fetch),
    ("manifest", manifest),
    ("header", header),
    ("keys", keys),
    ("statement", statement),
    ("index", index),
    ("range", range),
    ("url", url),
    ("repository", repository),
    ("download", download),
    ("flux", flux),
];

pub fn check(input: &[u8]) -> bool {
    dispatch(input, &READERS)
}

fn some_range() -> Range {
    Range::parse(">=1.2 <3").expect("a range")
}

/// The reply to `info/refs`, or to `ls-refs`.
fn refs(reply: &[u8]) -> bool {
    let server = Server::of(reply);
    let wanted = [Ref::DefaultBranch, Ref::Branch("main"), Ref::Tag("v1.2.0"), Ref::Version(some_range(), ">=1.2 <3")];
    let chosen = wanted.map(|wanted| match &server {
        Ok(Server::Version0(refs)) => wanted.choose(refs),
        _ => wanted.resolve(reply),
    });
    let listed = String::from_utf8_lossy(reply).to_lowercase();
    for (commit, _) in chosen.iter().flatten() {
        assert!(listed.contains(&commit.to_string()), "the server has listed the commit");
        assert!(server.as_ref().ok().is_none_or(|server| server.fetch_request(*commit).is_ascii()));
    }
    let errors = chosen.iter().filter_map(|it| it.as_ref().err()).chain(server.as_ref().err());
    errors.for_each(|error| assert!(!format!("{error:?}").contains(SECRET_MARKER), "{error:?}"));
    matches!(server, Ok(Server::Version2)) || chosen.iter().any(Result::is_ok)
}

/// The packets around a pack.
fn fetch(reply: &[u8]) -> bool {
    let commit = Id::parse(&[b'a'; 40]).expect("an id");
    let Ok(pack) = pack_of(reply.into(), commit) else { return false };
    let packets = pack.chunks(7).flat_map(|data| [format!("{:04x}\x01", data.len() + 5).as_bytes(), data].concat());
    let again = b"000dpackfile\n".iter().copied().chain(packets).chain(*b"0000").collect();
    assert_eq!(pack_of(again, commit), Ok(pack), "it does not matter how a pack is cut into packets");
    true
}

fn manifest(input: &[u8]) -> bool {
    let Ok(manifest) = serde_json::from_slice::<Manifest>(&edited_json(input)) else { return false };
    let _ = (manifest.chart(), manifest.version(), manifest.manifests.iter().any(cosign::may_be_signature));
    let names = || manifest.layers.iter().filter_map(Descriptor::file_name);
    let layers = names().map(|name| Layer { file_name: Some(name.into()), bytes: name.into() });
    let Ok(tree) = download::join_layers(layers.collect()) else { return false };
    let is_there = |name| normalize("", name).is_some_and(|path| tree.node(&path).is_some());
    assert!(names().all(is_there), "every layer is inside the tree");
    true
}

/// `WWW-Authenticate` or `Link`.
fn header(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let challenge = Challenge::parse(text);
    let target = match &challenge {
        Some(Challenge::Bearer { realm, .. }) => Some(realm.as_str()),
        _ => oci::next_page(text),
    };
    assert!(target.is_none_or(|target| text.contains(target)), "the server has named the URL");
    target.map_or(challenge.is_some(), |target| url(format!("https://registry.example/v2/\n{target}").as_bytes()))
}

fn keys(file: &[u8]) -> bool {
    let Ok(keys) = Keys::parse([&file.to_vec()]) else { return false };
    assert_eq!(keys.check_payload(b"{}", "MAYCAQACAQA=", "sha256:aa"), Verdict::OtherKey, "zeros are no signature");
    true
}

/// What cosign signs, in either format. It is signed here, or no change to it would get past the signature.
fn statement(input: &[u8]) -> bool {
    const HEX: &str = "5eed5eed";
    const TYPE: &str = "application/vnd.in-toto+json";
    static PAIRS: LazyLock<[KeyPair; 2]> = LazyLock::new(|| [(); 2].map(|()| KeyPair::generate().expect("a key")));
    let [ours, other] = &*PAIRS;
    let keys = Keys::parse([&ours.public_key_pem().into()]).expect("our key");
    let (payload, digest) = (&*edited_json(input), format!("sha256:{HEX}"));
    let is_valid_from = |signer: &KeyPair| {
        let sign = |message: &[u8]| BASE64_STANDARD.encode(signer.sign(message).expect("a signature"));
        let signed = [format!("DSSEv1 {} {TYPE} {} ", TYPE.len(), payload.len()).as_bytes(), payload].concat();
        let (encoded, signatures) = (BASE64_STANDARD.encode(payload), [json!({"sig": sign(&signed)})]);
        let bundle = json!({"dsseEnvelope": {"payloadType": TYPE, "payload": encoded, "signatures": signatures}});
        let in_bundle = keys.check_bundle(bundle.to_string().as_bytes(), &digest);
        in_bundle.max(keys.check_payload(payload, &sign(payload), &digest)) == Verdict::Valid
    };
    assert!(!is_valid_from(other) && keys.check_bundle(payload, &digest) != Verdict::Valid, "only our key counts");
    let is_valid = is_valid_from(ours);
    assert!(!is_valid || json(input).to_string().contains(HEX), "only a statement about this digest counts");
    is_valid
}

fn index(input: &[u8]) -> bool {
    let Ok(entry) = index::select(&edited_json(input), "app", &some_range()) else { return false };
    assert!(version::parse(&entry.version).is_some_and(|version| some_range().contains(&version)), "{entry:?}");
    assert!(!entry.url.is_empty() && entry.digest.as_deref().is_none_or(digest::is_valid), "{entry:?}");
    true
}

/// A range, and then a version on each line.
fn range(input: &[u8]) -> bool {
    let Some((text, versions)) = split_line(input) else { return false };
    let Ok(range) = Range::parse(text) else { return false };
    let within = |text: &str| version::parse(text).filter(|version| range.contains(version));
    assert!(range.exact().is_none_or(|exact| within(exact).is_some()), "a version is in its own range");
    let best = version::highest(&range, versions.lines());
    assert_eq!(best, version::highest(&range, versions.lines().rev()), "the server's order does not matter");
    let highest = versions.lines().filter_map(within).max();
    assert!(best == Some(text.trim()) || best.and_then(within) == highest, "{best:?} is not the highest");
    best.is_some()
}

/// A URL, and then a redirect or a link from there.
fn url(input: &[u8]) -> bool {
    let Some((base, reference)) = split_line(input) else { return false };
    let Ok(base) = Url::parse(base) else { return false };
    let (joined, below) = (base.join(reference), base.below(reference));
    for url in [&base].into_iter().chain(&joined).chain(&below) {
        assert_eq!(Url::parse(&url.full()).as_ref(), Ok(url), "a URL has one meaning");
        assert!(!url.to_string().contains('?') && !url.origin.authority().contains('@'), "{url} may show a secret");
    }
    joined.is_ok()
}

/// A URL, and then a chart's name.
fn repository(input: &[u8]) -> bool {
    let Some((url, chart)) = split_line(input) else { return false };
    let Ok(repository) = Repository::parse(url, Some(chart)) else { return false };
    let name = repository.name();
    assert!(normalize("", name).as_deref() == Some(name) && !name.contains(['?', '#', '%']), "{name} is no plain path");
    true
}

fn download(file: &[u8]) -> bool {
    let text = |file| download::classify(file).map(|it| if let Download::Text(text) = it { Some(text) } else { None });
    let plain = text(file.into());
    assert!(is_gzip(file) || text(gzip::pack(file)) == plain, "gzip changes nothing");
    plain.is_ok()
}

fn flux(input: &[u8]) -> bool {
    let object = json(input);
    let Ok(artifact) = flux::Artifact::of(&object) else { return false };
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    assert!(conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"), "only a ready source is used");
    assert!(artifact.check(b"other content").is_err());
    artifact.check(b"").is_ok()
}
