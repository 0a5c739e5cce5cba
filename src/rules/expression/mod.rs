//! Templates: JSON values whose strings hold CEL expressions inside `${ }`.
//!
//! Expressions are found only in string values, after parsing, so a result cannot change the structure around it.
//! A string that is one whole expression takes that expression's type, and `$${` is a literal `${`. A field or item
//! whose whole expression is an empty optional, as `${parent.?spec.?size}` can be, is left out.
//!
//! The same variables always give the same result. Each render has a budget of steps and size, which an expression
//! cannot escape by ignoring an error. An error quotes the expression and never a variable's value.
//!
//! `scan` finds the expressions in a string. `instrument` checks each against `library` and inserts calls to `meter`,
//! which enforces the budget while `evaluate` runs it. `compiler` and `usage` limit many templates together.

mod compiler;
mod convert;
mod evaluate;
mod instrument;
mod library;
mod meter;
mod pattern;
mod scan;
mod stack;
mod template;
mod usage;

pub use compiler::Compiler;
pub use template::Template;
pub use usage::Spent;

#[cfg(test)]
mod tests;
