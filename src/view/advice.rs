//! Commands that a message suggests, quoted so that the user can paste them into a shell.

/// Builds commands that name the same hub as the one that is being read.
#[derive(Clone)]
pub struct Advice {
    /// `hubtender`, or `kubectl hubtender` when it runs as a plugin.
    pub program: &'static str,
    /// `--kubeconfig` and `--context`, where they were given.
    pub hub_flags: Vec<String>,
}

impl Advice {
    pub fn hubtender(&self, words: &str, namespace: Option<&str>) -> String {
        self.command(self.program, words, namespace)
    }

    pub fn kubectl(&self, words: &str, namespace: Option<&str>) -> String {
        self.command("kubectl", words, namespace)
    }

    fn command(&self, program: &str, words: &str, namespace: Option<&str>) -> String {
        let namespace_flag = namespace.into_iter().flat_map(|namespace| ["-n", namespace]);
        let words = words.split(' ').chain(namespace_flag).chain(self.hub_flags.iter().map(String::as_str));
        words.fold(program.into(), |command, word| format!("{command} {}", quoted(word)))
    }
}

/// A name from a cluster must stay one word in the user's shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_names_the_same_hub_and_runs_nothing_else() {
        let advice = Advice { program: "hubtender", hub_flags: vec!["--context=my hub".into()] };
        assert_eq!(advice.kubectl("get a/$(b)'", Some("ns")), r"kubectl get 'a/$(b)'\''' -n ns '--context=my hub'");
    }
}
