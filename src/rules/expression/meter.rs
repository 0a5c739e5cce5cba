//! The budget of one render, and the hidden functions through which compiled expressions charge it.
//!
//! Once a limit is exceeded, every later charge fails at once. `||` and `exists` can discard such an error, so the
//! evaluator also checks the meter after each expression.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr};

use super::{pattern, usage::Spent};
use crate::rules::footprint;

const MAX_STEPS: usize = 500_000;
const MAX_SIZE: usize = 32 << 20;
/// The limit on results as JSON values, in which a small map takes many times its size as a CEL value.
const MAX_RESULTS: usize = 32 << 20;
/// The deepest nesting of a value. It leaves room for the deepest object inside the deepest expression.
const MAX_VALUE_DEPTH: usize = 160;
/// The size charged for any value, in addition to its text.
const NODE_SIZE: usize = 32;
/// How many bytes can be compared or copied for one step.
pub(super) const BYTES_PER_STEP: usize = 64;

// No identifier starts with `@`, so an expression cannot call these itself.
/// `(value)`: charges for its size, and returns it.
pub(super) const CHARGE_SIZE: &str = "@weigh";
/// `(value)`: fails if the budget is used up, and otherwise returns it.
pub(super) const CHECK: &str = "@check";
/// `(collection, steps per iteration)`: charges for a loop, and sorts a map's keys.
pub(super) const RANGE: &str = "@range";
/// `(method, target, arguments...)`: charges for the worst case, then calls the method.
pub(super) const CHARGE_AHEAD: &str = "@payAhead";

type Outcome<'c, 'v> = Result<CowVal<'c, 'v>, ExecutionError>;
type Hook = for<'c, 'v> fn(&Meter, &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v>;
type Function = Box<dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> + Send + Sync>;

/// Whether a function's time or result can be far larger than its arguments.
pub(super) fn is_charged_ahead(name: &str) -> bool {
    matches!(name, "replace" | "join" | "split" | "indexOf" | "lastIndexOf" | "distinct" | "matches")
}

#[derive(Default)]
pub(super) struct Meter {
    steps: AtomicUsize,
    size: AtomicUsize,
    results: AtomicUsize,
    exceeded: OnceLock<String>,
}

impl Meter {
    /// Adds the hidden functions to `context`, all charging one new meter.
    pub fn install(context: &mut Context<'_, '_>) -> Arc<Self> {
        let meter = Arc::new(Self::default());
        let hooks: [(&str, Hook); 4] =
            [(CHARGE_SIZE, charge_size), (CHECK, check), (RANGE, range), (CHARGE_AHEAD, charge_ahead)];
        for (name, hook) in hooks {
            let meter = Arc::clone(&meter);
            let function: Function = Box::new(move |call| meter.spend(0, 0).and_then(|()| hook(&meter, call)));
            context.add_function(name, function).expect("no library function starts with @");
        }
        meter
    }

    /// The message for the limit that was exceeded, if one was.
    pub fn exceeded(&self) -> Option<&String> {
        self.exceeded.get()
    }

    pub fn spent(&self) -> Spent {
        let [steps, size, results] = [&self.steps, &self.size, &self.results].map(|spent| spent.load(Relaxed));
        Spent { steps, size, results, ..Spent::default() }
    }

    /// Charges for a result before it is converted to JSON.
    pub fn spend_result(&self, value: &dyn Val) -> Result<(), ExecutionError> {
        let size = self.measure(value, &AS_JSON)?;
        if self.results.fetch_add(size, Relaxed) + size <= MAX_RESULTS {
            return Ok(());
        }
        self.exceed(format!("the template's results are over the limit of {} MiB; build less", MAX_RESULTS >> 20))
    }

    pub fn spend(&self, steps: usize, size: usize) -> Result<(), ExecutionError> {
        let exceeds = |spent: &AtomicUsize, more: usize, limit: usize| {
            more > limit || spent.fetch_add(more, Relaxed) + more > limit
        };
        if self.exceeded().is_some() {
            Err(stop())
        } else if exceeds(&self.steps, steps, MAX_STEPS) {
            self.exceed(format!("the template needs more than the limit of {MAX_STEPS} steps; loop or match over less"))
        } else if exceeds(&self.size, size, MAX_SIZE) {
            let limit = MAX_SIZE >> 20;
            self.exceed(format!("the template reads and builds more than the limit of {limit} MiB; use smaller values"))
        } else {
            Ok(())
        }
    }

    fn exceed<T>(&self, message: String) -> Result<T, ExecutionError> {
        self.exceeded.get_or_init(|| message);
        Err(stop())
    }

    fn charge_size(&self, value: &dyn Val) -> Result<(), ExecutionError> {
        self.spend(0, self.measure(value, &AS_CEL)?)
    }

    fn measure(&self, value: &dyn Val, sizes: &Sizes) -> Result<usize, ExecutionError> {
        match size_of(value, sizes, 0) {
            Some(size) => Ok(size),
            None => self.exceed(format!("a value is nested past the limit of {MAX_VALUE_DEPTH} levels; flatten it")),
        }
    }
}

/// An error that only ends the evaluation. The message for the user is in [`Meter::exceeded`].
fn stop() -> ExecutionError {
    ExecutionError::InternalError(String::new())
}

/// The sizes charged for values, in addition to their content.
struct Sizes {
    node: usize,
    list: usize,
    map: usize,
}

const AS_CEL: Sizes = Sizes { node: NODE_SIZE, list: NODE_SIZE, map: NODE_SIZE };
const AS_JSON: Sizes = Sizes { node: footprint::NODE, list: footprint::LIST, map: footprint::MAP };

/// `None` if the value is nested too deeply.
fn size_of(value: &dyn Val, sizes: &Sizes, depth: usize) -> Option<usize> {
    let inner = |value: &dyn Val| size_of(value, sizes, depth + 1);
    Some(if depth > MAX_VALUE_DEPTH {
        return None;
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        sizes.node + text.len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        sizes.list + list.inner().iter().map(|item| inner(item.as_ref())).sum::<Option<usize>>()?
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter().map(|(key, item)| Some(inner(key.inner())? + inner(item.as_ref())?));
        sizes.map + entries.sum::<Option<usize>>()?
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        sizes.node + optional.option().map_or(Some(0), inner)?
    } else {
        sizes.node + value.downcast_ref::<CelBytes>().map_or(0, |bytes| bytes.len())
    })
}

fn check<'c, 'v>(_: &Meter, call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    call.args.pop().ok_or_else(stop)
}

fn charge_size<'c, 'v>(meter: &Meter, call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let value = call.args.pop().ok_or_else(stop)?;
    meter.charge_size(value.as_ref())?;
    Ok(value)
}

fn range<'c, 'v>(meter: &Meter, call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let per_iteration = call.args.pop().and_then(|steps| steps.downcast_ref::<CelInt>().map(|steps| *steps.inner()));
    let (per_iteration, mut items) = per_iteration.zip(call.args.pop()).ok_or_else(stop)?;
    meter.spend(length(items.as_ref()).saturating_mul(per_iteration as usize), 0)?;
    // Hash order would differ from run to run, and with it every list made from a map.
    if let Some(map) = items.downcast_ref::<CelMap>() {
        let mut keys: Vec<_> = map.inner().keys().collect();
        keys.sort_unstable();
        let keys: Vec<_> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
        items = CowVal::owned(CelList::from(keys));
    }
    meter.charge_size(items.as_ref())?;
    Ok(items)
}

fn length(value: &dyn Val) -> usize {
    value.as_sizer().map_or(0, |sizer| *sizer.size().inner() as usize)
}

fn charge_ahead<'c, 'v>(meter: &Meter, call: &mut FunctionContext<'c, 'v>) -> Outcome<'c, 'v> {
    let mut args = std::mem::take(&mut call.args).into_iter();
    let method = args.next().and_then(|name| Some(name.downcast_ref::<CelString>()?.inner().to_owned()));
    let method = method.ok_or_else(stop)?;
    let args = args.collect::<Vec<_>>();
    let (steps, size) = worst_case(&method, &args);
    meter.spend(steps, size)?;

    // The interpreter lets us reach a method only by evaluating a call to it.
    let mut scope = call.ptx.new_inner_scope();
    let mut names = Vec::new();
    for (index, arg) in args.into_iter().enumerate() {
        scope.add_variable_as_val(format!("@{index}"), arg.into_owned());
        names.push(IdedExpr { id: 0, expr: Expr::Ident(format!("@{index}")) });
    }
    let target = (!names.is_empty()).then(|| Box::new(names.remove(0)));
    let expr = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: method, target, args: names }) };
    Ok(CowVal::Owned(cel::Value::resolve_val(&expr, &scope)?.into_owned()))
}

/// The steps and size that a call may take, beyond what is linear in its arguments.
fn worst_case(method: &str, args: &[CowVal<'_, '_>]) -> (usize, usize) {
    let text = |at: usize| args.get(at).and_then(|arg| arg.downcast_ref::<CelString>()).map_or("", |text| text.inner());
    let items = || args.first().map_or(0, |list| length(list.as_ref()));
    let occurrences = || text(0).matches(text(1)).count();
    let search = |each: usize, times: usize| each.saturating_mul(times) / BYTES_PER_STEP;
    match method {
        "replace" => (0, occurrences().saturating_mul(text(2).len())),
        "split" => (0, occurrences().saturating_mul(NODE_SIZE)),
        "join" => (0, items().saturating_mul(text(1).len())),
        "distinct" => {
            let size = args.first().and_then(|list| size_of(list.as_ref(), &AS_CEL, 0));
            (search(size.unwrap_or(0), items()) / 8, 0)
        }
        "matches" => {
            let states = pattern::unrolled_length(text(1));
            (pattern::compile_steps(text(1), states).saturating_add(search(states, text(0).len())), 0)
        }
        _ => (search(text(1).len(), text(0).len()), 0),
    }
}
