//! What every command has in common.

use std::process::Stdio;

use testbed::cli::command;

use crate::world::{HUBTENDER, assert_mentions, offline};

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_mentions(&offline(&["completions", shell], b"").exits(0).stdout, &["crds", "kubeconfig"]);
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for args in [&["crds"][..], &["completions", "bash"]] {
        // A socket that is shut down stays so even if another test's child inherits its other end.
        let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        reader.shutdown(std::net::Shutdown::Both).unwrap();
        let output = command(HUBTENDER, None, args).stdout(Stdio::from(std::os::fd::OwnedFd::from(writer))).output();
        let output = output.unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(141), "".into()));
    }
}
