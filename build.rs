//! Packs the binary's relocations, which saves 2 MiB of file and of memory.

use std::{env, process::Command};

/// Older loaders refuse such a binary.
const FIRST_GLIBC_MINOR: u32 = 36;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native = env::var("HOST").is_ok_and(|host| host.ends_with("linux-gnu") && env::var("TARGET") == Ok(host));
    if is_native && glibc_minor().is_some_and(|minor| minor >= FIRST_GLIBC_MINOR) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_minor() -> Option<u32> {
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    String::from_utf8(printed).ok()?.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok()
}
