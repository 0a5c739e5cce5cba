//! The library's public items. If one goes or changes its signature, this file stops compiling.

use std::collections::BTreeMap;
use std::process::ExitCode;

use hubtender::child_sync::{Decisions, Error, Parent, main_with};
use serde_json::{Value, json};

type Named = (&'static str, Box<dyn Decisions>);
type Answer<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const _: fn() -> ExitCode = hubtender::main;
const _: fn([Named; 1]) -> ExitCode = main_with;
const _: fn(Vec<Named>) -> ExitCode = main_with;
const _: fn(std::iter::Empty<Named>) -> ExitCode = main_with;
const _: for<'a> fn(&'a Value, &'a str) -> Parent<'a> = |object, cluster| Parent::new(object, cluster);
const _: for<'a> fn(Parent<'a>) -> (&'a Value, &'a str) = |parent| (parent.object, parent.cluster);
const _: for<'a> fn(Parent<'a>) -> [Parent<'a>; 2] = |parent| [parent, parent];
const _: fn(Error) -> Answer<()> = Err;
const _: fn(Box<dyn Decisions>) -> Box<dyn Send + Sync + 'static> = |decisions| Box::new(decisions);

/// Implements only the required methods, so a new required method fails to compile.
struct Minimal;

impl Decisions for Minimal {
    fn member(&self, parent: Parent<'_>) -> Answer<Option<String>> {
        Ok(Some(parent.cluster.into()))
    }

    fn child(&self, parent: Parent<'_>) -> Answer<Value> {
        Ok(parent.object.clone())
    }
}

#[test]
fn an_implementation_of_the_required_methods_gets_the_released_defaults() {
    let object = json!({"metadata": {"name": "orders"}});
    let parent = Parent::new(&object, "edge");
    let decisions: &dyn Decisions = &Minimal;

    let member: Answer<Option<String>> = decisions.member(parent);
    let child: Answer<Value> = decisions.child(parent);
    let selector: Answer<BTreeMap<String, String>> = decisions.selector(parent);
    let updates: Answer<bool> = decisions.updates(parent, &object);
    let patch: Answer<Value> = decisions.parent_patch(parent, Some(&object));

    assert_eq!(member.unwrap().as_deref(), Some("edge"));
    assert_eq!(child.unwrap(), object);
    assert_eq!(selector.unwrap(), BTreeMap::new());
    assert!(updates.unwrap());
    assert_eq!(patch.unwrap(), Value::Null);
}
