//! Fuzzes the readers of values, of what Helm prints and stores, and of the renders that a member keeps.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    SECRET_MARKER,
    choices::edited_json,
    readers::{Reader, dispatch},
};
use crate::{
    api::{secret::Secret, source::SourceName},
    delivery::releases::adoption::manifest_in,
    rules::{
        delivery::gzip::pack,
        hash::sha256_hex,
        helm::{
            errors,
            hooks::{Event, Phase, Timing},
            traits::Traits,
            values,
        },
    },
    sources::helm::{Render, output::Builder},
};

const READERS: [Reader; 5] =
    [("values", values), ("output", output), ("error", error), ("release", release), ("render", render)];

pub fn check(input: &[u8]) -> bool {
    dispatch(input, &READERS)
}

/// A new one each time, since it would otherwise return objects that it has read before.
fn builder() -> Builder {
    let source = SourceName { kind: Default::default(), name: "chart".into() };
    Builder::new(source, "ns", Traits { asks_revision: true, ..Traits::default() })
}

fn objects(render: &Render) -> Vec<&Value> {
    render.items.iter().map(|item| item.desired.body()).collect()
}

fn values(file: &[u8]) -> bool {
    let read = values::parse("key", file).inspect_err(|error| assert!(!error.contains(SECRET_MARKER), "{error}"));
    let Ok(read) = read else { return false };
    let mut twice = read.clone();
    values::merge(&mut twice, read.clone());
    assert!(read.is_object() && twice == read, "the same file twice changes nothing");
    true
}

fn output(printed: &[u8]) -> bool {
    let Ok(items) = builder().parse(printed.into(), true) else { return false };
    let built = builder().build(items);
    let read = builder().decode(&built.stored, &built.render.digest).expect("a stored render reads back");
    assert_eq!(objects(&read), objects(&built.render));
    true
}

fn error(printed: &[u8]) -> bool {
    let printed = String::from_utf8_lossy(printed);
    if printed.contains(SECRET_MARKER) {
        return false;
    }
    let message = errors::message(&format!("{printed} {SECRET_MARKER}"), true);
    assert!(!message.contains(SECRET_MARKER), "{message}");
    assert!(
        [message, errors::message(&printed, false)].iter().all(|it| it.chars().count() < 1000 && !it.contains('\n'))
    );
    true
}

/// The JSON in a release's Secret. It is packed here, or no change to it would get past gzip's checksum.
fn release(input: &[u8]) -> bool {
    let secret = json!({"stringData": {"release": BASE64_STANDARD.encode(pack(&edited_json(input)))}});
    manifest_in(&Secret::from_value(&secret)).is_some_and(|manifest| output(manifest.as_bytes()))
}

/// The lines of a stored render. A member chooses its digest too.
fn render(lines: &[u8]) -> bool {
    let stored = pack(lines);
    assert!(builder().decode(&stored, &sha256_hex([lines, b"more"])).is_none(), "a changed render is not used");
    let Some(render) = builder().decode(&stored, &sha256_hex([lines])) else { return false };
    assert!(render.hooks(Phase(Timing::Pre, Event::Install)).len() <= render.items.len());
    let again = builder().build(render.items.clone());
    assert_eq!(objects(&again.render), objects(&render), "no object is lost when it is stored again");
    true
}
