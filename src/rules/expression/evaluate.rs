//! Runs compiled expressions. It rewords the interpreter's errors, which can quote a variable's value.

use std::sync::Arc;

use cel::{Context, ExecutionError};
use serde_json::Value;

use super::instrument::Expression;
use super::meter::Meter;
use super::usage::Spent;
use super::{convert, library, stack};

/// The variables and the budget of one render.
pub(super) struct Evaluator<'v> {
    context: Context<'v, 'v>,
    meter: Arc<Meter>,
}

impl<'v> Evaluator<'v> {
    pub fn new(variables: impl Iterator<Item = (&'v str, &'v Value)>) -> Self {
        let mut context = Context::with_env(Arc::clone(&library::ENV));
        for (name, value) in variables {
            context.add_variable_as_val(name, convert::to_cel(value));
        }
        let meter = Meter::install(&mut context);
        Self { context, meter }
    }

    pub fn spent(&self) -> Spent {
        self.meter.spent()
    }

    /// Returns `None` for an empty optional.
    pub fn run(&self, expression: &Expression) -> Result<Option<Value>, String> {
        let work = || {
            let outcome = self.meter.spend(expression.steps, 0);
            let outcome = outcome.and_then(|()| cel::Value::resolve_val(&expression.tree, &self.context));
            let outcome = outcome.and_then(|value| self.meter.spend_result(value.as_ref()).map(|()| value));
            if let Some(exceeded) = self.meter.exceeded() {
                return Err(exceeded.clone());
            }
            convert::to_json(outcome.map_err(|error| describe(&error, expression))?.as_ref())
        };
        if expression.is_deep { stack::large(work)? } else { stack::current(work)? }
    }
}

fn describe(error: &ExecutionError, expression: &Expression) -> String {
    use ExecutionError as E;
    const GUARD: &str = "test for it with has() or `in`, or use .? and orValue()";
    match error {
        E::NoSuchKey(key) if !expression.computes_keys => format!("no such key {key:?}; {GUARD}"),
        E::NoSuchKey(_) => format!("no such key; {GUARD}"),
        E::NoSuchOverload(call) => match (call.function(), call.argument_types()) {
            ("_._", [from, ..]) => format!("a value of type {from} has no fields; test for it first"),
            (name, types) => format!("{} does not take ({})", name.trim_matches(['_', '@']), types.join(", ")),
        },
        E::UnsupportedBinaryOperator(name, left, right) => {
            format!("cannot {name} {} and {}; convert one, as with string() or int()", left.type_of(), right.type_of())
        }
        E::UnexpectedType { got, want } => format!("found a value of type {got} where {want} is needed"),
        E::FunctionError { function, .. } => format!("{function}() does not accept the value that it was given"),
        E::UndeclaredReference(name) => format!("{name} is not available here"),
        E::DivisionByZero(_) | E::RemainderByZero(_) => "division by zero".into(),
        E::Overflow(..) => "a number or a time is out of range".into(),
        E::IndexOutOfBounds(_) => "a list index is out of range; check size() first".into(),
        E::DuplicateKey(_) => "a map has the same key twice".into(),
        _ => "an operation does not apply to the types that it was given".into(),
    }
}
