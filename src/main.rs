//! The `hubtender` binary.

fn main() -> std::process::ExitCode {
    hubtender::main()
}
