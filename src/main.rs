//! The `hubtender` binary.

fn main() {}
