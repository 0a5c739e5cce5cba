//! Parses one expression, checks its names, and weaves in the calls that charge the budget.
//!
//! The interpreter has no cost limit, so the syntax tree carries it. A loop pays for all its turns before the first.
//! A value pays its size when it is read from a variable and when a function returns it, which covers all work that
//! is linear in its operands. The few functions that can do more pay before they run.

use std::collections::BTreeSet;
use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::{library, meter, stack};

const MAX_SOURCE_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 32;
/// Up to here, which covers most expressions, running one takes under 1 MiB of stack even in a debug build.
const SHALLOW: u16 = 6;
/// What starting a thread with a large stack counts for.
const THREAD_STEPS: usize = 50;
/// Where macros gather their results. The interpreter's fast paths need the expressions around it left as they are.
const ACCUMULATOR: &str = "@result";

/// An expression that is ready to run.
pub(super) struct Expression {
    pub source: String,
    pub tree: IdedExpr,
    /// Whether it looks up a key that it computed, which an error then must not show.
    pub computes_keys: bool,
    /// Whether it needs a large stack to run.
    pub is_deep: bool,
    /// The variables that it reads.
    pub used: BTreeSet<String>,
    /// What a run costs besides its loops.
    pub steps: usize,
}

impl Expression {
    pub fn check_length(source: &str) -> Result<(), String> {
        match source.len() {
            0 => Err("the expression is empty; write $${ for a literal ${".into()),
            1..=MAX_SOURCE_BYTES => Ok(()),
            _ => Err(format!("the expression is over the limit of {MAX_SOURCE_BYTES} bytes; shorten it")),
        }
    }

    /// Compiles a `source` whose length has been checked.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, Vec<String>> {
        let (mut tree, used) = (parse(source).map_err(|problem| vec![problem])?, BTreeSet::new());
        let mut weaver =
            Weaver { variables, used, locals: vec![], problems: vec![], steps: 0, deepest: 0, computes_keys: false };
        weaver.value(&mut tree, 0);
        let Weaver { problems, computes_keys, deepest, used, steps, .. } = weaver;
        if !problems.is_empty() {
            return Err(problems);
        }
        let is_deep = deepest > SHALLOW;
        let steps = steps + if is_deep { THREAD_STEPS } else { 0 };
        Ok(Self { source: source.into(), tree, computes_keys, is_deep, used, steps })
    }
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parser = || library::ENV.parser().enable_ident_escape_syntax(true).max_recursion_depth(MAX_DEPTH);
    let parsed = stack::large(|| parser().parse(source))?;
    parsed.map_err(|failed| match failed.errors.first() {
        _ if failed.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) => too_deep(),
        Some(error) => {
            // What follows is a list of every token in the grammar.
            let problem = error.msg.split(" expecting {").next().unwrap_or_default();
            format!("not valid CEL at line {}, column {}: {problem:.200}", error.pos.0, error.pos.1)
        }
        None => "not valid CEL".into(),
    })
}

fn too_deep() -> String {
    format!("the expression is nested past the limit of {MAX_DEPTH} levels; simplify it")
}

struct Weaver<'a> {
    variables: &'a [&'a str],
    used: BTreeSet<String>,
    /// The names that the enclosing macros bind.
    locals: Vec<String>,
    problems: Vec<String>,
    /// The cost of one pass over everything visited so far.
    steps: usize,
    deepest: u16,
    computes_keys: bool,
}

/// What an expression's value still has to pay.
#[derive(PartialEq)]
enum Debt {
    /// Nothing: it is small, or made of values that have paid.
    Paid,
    /// Its size, unless it is only looked into: it is a part of a template variable, and no copy exists yet.
    Borrowed,
    /// Its size.
    Owed,
}

impl Weaver<'_> {
    /// Visits an expression whose whole value is used.
    fn value(&mut self, expr: &mut IdedExpr, depth: u16) {
        if self.visit(expr, depth) != Debt::Paid {
            wrap(expr, meter::WEIGH, None);
        }
    }

    /// Visits an expression that is only looked into, so that `parent.spec.size` does not pay for all of `parent`.
    fn operand(&mut self, expr: &mut IdedExpr, depth: u16) -> Debt {
        match self.visit(expr, depth) {
            Debt::Owed => {
                wrap(expr, meter::WEIGH, None);
                Debt::Paid
            }
            debt => debt,
        }
    }

    fn visit(&mut self, expr: &mut IdedExpr, depth: u16) -> Debt {
        if depth > MAX_DEPTH {
            return self.report(too_deep());
        }
        self.steps += 1;
        self.deepest = self.deepest.max(depth);
        let depth = depth + 1;
        match &mut expr.expr {
            Expr::Ident(name) => return self.name(name),
            Expr::Call(call) => return self.call(call, depth),
            Expr::Select(select) => {
                self.steps += select.field.len() / meter::BYTES_PER_STEP;
                return self.operand(&mut select.operand, depth);
            }
            Expr::Comprehension(comprehension) => self.comprehension(comprehension, depth),
            Expr::List(list) => list.elements.iter_mut().for_each(|element| self.value(element, depth)),
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.value(&mut entry.key, depth);
                        self.value(&mut entry.value, depth);
                    }
                }
            }
            Expr::Literal(LiteralValue::String(text)) => self.steps += text.len() / meter::BYTES_PER_STEP,
            Expr::Literal(LiteralValue::Bytes(bytes)) => self.steps += bytes.len() / meter::BYTES_PER_STEP,
            Expr::Literal(_) => {}
            Expr::Struct(_) | Expr::Unspecified => return self.report("there are no message types; use a map".into()),
        }
        Debt::Paid
    }

    fn name(&mut self, name: &str) -> Debt {
        if name == ACCUMULATOR {
            Debt::Paid
        } else if self.locals.iter().any(|local| local == name) {
            Debt::Owed
        } else if self.variables.contains(&name) {
            self.used.insert(name.into());
            Debt::Borrowed
        } else if library::is_type(name) {
            Debt::Paid
        } else {
            let known = if self.variables.is_empty() { "none".into() } else { self.variables.join(", ") };
            self.report(format!("unknown variable {name} (available here: {known}); write $${{ for a literal ${{"))
        }
    }

    fn call(&mut self, call: &mut CallExpr, depth: u16) -> Debt {
        let is_literal = |expr: &IdedExpr| matches!(expr.expr, Expr::Literal(_));
        match (call.func_name.as_str(), call.args.as_mut_slice()) {
            (name @ (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT), [from, key]) => {
                self.computes_keys |= !is_literal(key);
                let debt = self.operand(from, depth);
                self.value(key, depth);
                if name == operators::INDEX || debt == Debt::Paid {
                    return debt;
                }
                // An optional holds a copy, which must not be made once the budget is gone.
                wrap(from, meter::CHECK, None);
                Debt::Owed
            }
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) if is_literal(left) || is_literal(right) => {
                self.operand(left, depth);
                self.operand(right, depth);
                Debt::Paid
            }
            (name, args) if call.target.is_none() && is_operator(name) => {
                let gathers = matches!(args, [IdedExpr { expr: Expr::Ident(first), .. }, ..] if first == ACCUMULATOR);
                args.iter_mut().for_each(|arg| self.value(arg, depth));
                if name == operators::ADD && !gathers { Debt::Owed } else { Debt::Paid }
            }
            _ => self.function(call, depth),
        }
    }

    fn function(&mut self, call: &mut CallExpr, depth: u16) -> Debt {
        let name = call.func_name.clone();
        let (known, full_name) = match call.target.as_deref_mut() {
            Some(IdedExpr { expr: Expr::Ident(space), .. })
                if library::is_namespace(space) && !self.locals.contains(space) =>
            {
                let full_name = format!("{space}.{name}");
                (library::is_function(&full_name), full_name)
            }
            Some(target) => {
                self.value(target, depth);
                (library::is_method(&name), format!(".{name}"))
            }
            None => (library::is_function(&name), name.clone()),
        };
        call.args.iter_mut().for_each(|arg| self.value(arg, depth));
        if !known {
            return self.report(format!("unknown function {full_name}(); check its spelling and its arguments"));
        }
        if meter::pays_ahead(&name) {
            let target = call.target.take().map(|target| *target);
            call.args.splice(..0, [literal(LiteralValue::String(name.into()))].into_iter().chain(target));
            call.func_name = meter::PAY_AHEAD.into();
        }
        Debt::Owed
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr, depth: u16) {
        self.operand(&mut it.iter_range, depth);
        self.value(&mut it.accu_init, depth);
        self.locals.extend([it.accu_var.clone(), it.iter_var.clone()]);
        let before = self.steps;
        self.value(&mut it.loop_cond, depth);
        self.value(&mut it.loop_step, depth);
        let per_turn = (self.steps - before) as i64;
        self.locals.pop();
        self.value(&mut it.result, depth);
        self.locals.pop();
        wrap(&mut it.iter_range, meter::RANGE, Some(literal(LiteralValue::Int(per_turn.into()))));
    }

    fn report(&mut self, problem: String) -> Debt {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
        Debt::Paid
    }
}

/// The parser names operators in ways that no identifier can be spelled, such as `_+_` and `@in`.
fn is_operator(name: &str) -> bool {
    name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.')
}

fn literal(value: LiteralValue) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(value) }
}

fn wrap(expr: &mut IdedExpr, function: &str, extra: Option<IdedExpr>) {
    let args = [take(expr)].into_iter().chain(extra).collect();
    expr.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}
