//! The `hubtender` binary.

/// The C library's allocator takes much more CPU in a change to a large fleet.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hubtender::main()
}
