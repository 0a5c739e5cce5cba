//! The inputs, each with the words that its refusal must hold.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::Endless;
use crate::capi::SECRET_TYPE;

const MIB: usize = 1 << 20;
const SETS: &str = "/mutate/clusterresourceset";
const OBJECT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

/// One input past one limit.
#[derive(Debug)]
pub struct Case {
    /// What it is.
    pub name: &'static str,
    /// Part of the refusal.
    pub limit: &'static str,
    /// What is sent.
    pub input: Input,
}

/// What is sent, and where to.
#[derive(Debug)]
pub enum Input {
    /// A body for a route of the webhooks.
    Review(&'static str, String),
    /// Bytes for the webhooks' port.
    Request(Vec<u8>),
    /// A gzipped source of a Delivery, with templates on.
    Source(Vec<u8>),
    /// A Member's kubeconfig.
    Kubeconfig(String),
    /// A Member's server.
    Member(Endless),
}

fn case(name: &'static str, limit: &'static str, input: Input) -> Case {
    Case { name, limit, input }
}

/// Requests to the webhooks.
pub fn reviews() -> Vec<Case> {
    let set = |spec: String| Input::Review(SETS, review(&format!(r#"{{"spec": {spec}}}"#)));
    let secret = |packed: Vec<u8>| {
        let secret = json!({"type": SECRET_TYPE, "data": {"a.gz": BASE64_STANDARD.encode(packed)}});
        Input::Review("/validate/secret", review(&secret.to_string()))
    };
    let head = format!("POST {SETS} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n");
    let request = |rest: String| Input::Request(format!("{head}{rest}").into());
    let stalled = format!("content-length: {MIB}\r\n\r\n{}", " ".repeat(100_000));
    vec![
        case("a review of 8 MiB", "limit of 7 MiB", set(" ".repeat(8 * MIB))),
        case("a review of tiny values", "limit of 48 MiB", set(format!("[{}0]", r#"{"":0},"#.repeat(1_000_000)))),
        case("a deeply nested review", "limit of 128 levels", set("[".repeat(100_000) + &"]".repeat(100_000))),
        case("a gzip bomb in a review", "limit of 16 MiB", secret(gzip_bomb())),
        case("an alias bomb in a review", "aliases expand past the limit of 32 MiB", secret(pack(&alias_bomb()))),
        case(
            "a head without end",
            "431 Request Header Fields Too Large",
            request(format!("a: {}", "a".repeat(33_000))),
        ),
        case("a body that stalls", "did not arrive within 5 s", request(stalled)),
    ]
}

/// Payloads.
pub fn sources() -> Vec<Case> {
    let source = |text: String| Input::Source(pack(&text));
    vec![
        case("a gzip bomb", "limit of 16 MiB", Input::Source(gzip_bomb())),
        case("5,001 objects", "limit of 5000 objects", source(format!("{OBJECT}---\n").repeat(5_001))),
        case("a deeply nested payload", "limit of 128 levels", source("- ".repeat(100_000))),
        case("an alias bomb", "aliases expand past the limit of 32 MiB", source(alias_bomb())),
        case("15 MiB of empty maps", "limit of 384 MiB", list("{},")),
    ]
}

/// The payload that takes longest to refuse. Only a release build reads it in good time.
pub fn most_values() -> Case {
    case("15 MiB of zeros", "limit of 2000000 keys and values", list("0,"))
}

/// Gzip streams can be joined, which spares packing all of it.
fn list(item: &str) -> Input {
    let part = pack(&item.repeat(MIB / item.len()));
    Input::Source([pack(&format!("{OBJECT}data: [")), part.repeat(15), pack("]")].concat())
}

/// Expressions in a Delivery's templates.
pub fn expressions() -> Vec<Case> {
    let objects = |count: usize, value: String| {
        Input::Source(pack(&format!("{OBJECT}data: {}\n---\n", json!({"a": value})).repeat(count)))
    };
    let one = |expression: String| objects(1, format!("${{{expression}}}"));
    let grown = |times: usize| format!("'x'{}", ".replace('x', 'xxxxxxxxxxxxxxxx')".repeat(times));
    let loops = |body| one(format!("[{}.split('')].all(l, l.all(a, l.all(b, l.all(c, {body}))))", grown(2)));
    vec![
        case("an expression of 5 KiB", "limit of 4096 bytes", one(format!("'{}'", "x".repeat(5 << 10)))),
        case("a deeply nested expression", "limit of 32 levels", one("(".repeat(1000) + "1" + &")".repeat(1000))),
        case("nested loops", "limit of 500000 steps", loops("true")),
        case("a costly pattern in a loop", "limit of 500000 steps", loops(r"a.matches(r'(?i)[\s\S]')")),
        case("a list that doubles", "limit of 32 MiB", one(format!("[1]{}", ".map(l, [l, l, l, l])".repeat(14)))),
        case("a string that doubles", "limit of 32 MiB", one(grown(10))),
        case("200,000 expressions", "limit of 100000 expressions", objects(1, "${1}".repeat(200_000))),
        case("1,000 templates of 1 MiB", "together the templates", objects(1000, format!("${{{}}}", grown(5)))),
    ]
}

/// Members.
pub fn members() -> Vec<Case> {
    let kubeconfig = format!("extensions: [{{name: a, extension: {}}}]", alias_bomb());
    let member = Input::Member;
    vec![
        case("an alias bomb in a kubeconfig", "limit of 50000 values", Input::Kubeconfig(kubeconfig)),
        case("a reply without end", "reply is over the limit of 32 MiB", member(Endless::Body)),
        case("a reply that trickles", "no answer within 10 s", member(Endless::Trickle)),
        case("a reply of tiny values", "reply is over the limit of 64 MiB", member(Endless::TinyValues)),
        case("a watch event without end", "reply is over the limit of 32 MiB", member(Endless::Line)),
        case("empty pages without end", "limit of 500 pages", member(Endless::EmptyPages)),
        case("full pages without end", "limit of 128 MiB for one cluster", member(Endless::FullPages)),
        case("new objects without end", "limit of 128 MiB for one cluster", member(Endless::Events)),
    ]
}

pub(super) fn review(object: &str) -> String {
    format!(r#"{{"apiVersion": "admission.k8s.io/v1", "request": {{"uid": "1", "object": {object}}}}}"#)
}

/// Twenty levels of nine aliases each.
fn alias_bomb() -> String {
    let levels = (1..20).map(|level| format!("&a{level} [{}], ", format!("*a{}, ", level - 1).repeat(9)));
    format!("[&a0 {{a: 1}}, {}]", levels.collect::<String>())
}

/// Unpacks to 600 MiB, and fits a Secret.
fn gzip_bomb() -> Vec<u8> {
    pack(&" ".repeat(MIB)).repeat(600)
}

fn pack(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(text.as_bytes()).and_then(|()| packer.finish()).expect("writing to memory works")
}
