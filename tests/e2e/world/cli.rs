//! The commands other than `run`, as a user runs them.

use testbed::User;
use testbed::cli::{Ran, command};

use super::{HUBTENDER, Scene};

/// Runs a command that has no cluster to reach, with `input` on standard input.
pub fn offline(args: &[&str], input: &[u8]) -> Ran {
    Ran::of(&mut command(HUBTENDER, None, args), input)
}

impl Scene {
    /// Runs a command as the hub's admin, in a context whose namespace is the scene's.
    pub fn cli(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args), b"")
    }

    /// As [`Self::cli`], not yet started.
    pub fn command(&self, args: &[&str]) -> std::process::Command {
        let mut kubeconfig = self.world.hub.kubeconfig(User::Admin);
        kubeconfig["contexts"][0]["context"]["namespace"] = self.ns.as_str().into();
        let path = testbed::scratch_dir("cli").unwrap().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        command(HUBTENDER, Some(&path), args)
    }
}
