//! hubtender with a second implementation of [`Decisions`], which spread.yaml uses.
//!
//! It places each ConfigMap in one of the Members that its `example.org/candidates` annotation lists, by rendezvous
//! hashing: taking a Member off the list moves only the children that were there. Expressions have no hash function.
//!
//! Run it as you would hubtender: `cargo run --example spread -- run --kubeconfig hub.yaml`.

use std::process::ExitCode;

use hubtender::child_sync::{Decisions, Error, Parent, main_with};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

struct Spread;

impl Decisions for Spread {
    fn member(&self, parent: Parent<'_>) -> Result<Option<String>, Error> {
        let metadata = &parent.object["metadata"];
        let candidates = metadata["annotations"]["example.org/candidates"].as_str().unwrap_or_default();
        let score = |member: &&str| {
            let pair = format!("{member} {} {}", metadata["namespace"], metadata["name"]);
            digest(&SHA256, pair.as_bytes()).as_ref().to_vec()
        };
        let best = candidates.split_whitespace().max_by_key(score).ok_or("example.org/candidates lists no Member")?;
        Ok(Some(best.into()))
    }

    fn child(&self, parent: Parent<'_>) -> Result<Value, Error> {
        let data = parent.object.get("data").cloned().unwrap_or(json!({}));
        Ok(json!({"metadata": {"name": parent.object["metadata"]["name"]}, "data": data}))
    }

    fn parent_patch(&self, parent: Parent<'_>, child: Option<&Value>) -> Result<Value, Error> {
        let placed_in = if child.is_some() { self.member(parent)? } else { None };
        Ok(json!({"metadata": {"annotations": {"example.org/placed-in": placed_in}}}))
    }
}

fn main() -> ExitCode {
    main_with([("spread", Box::new(Spread) as Box<dyn Decisions>)])
}
