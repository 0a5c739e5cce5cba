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

    /// Splits a finding's next step into its words and the command at its end, if that is safe to paste into a shell.
    pub fn split<'a>(&self, step: &'a str) -> (&'a str, Option<&'a str>) {
        let is_command = |rest: &str| {
            [self.program, "kubectl"].iter().any(|program| rest.starts_with(&format!("{program} "))) && is_quoted(rest)
        };
        let mut starts = [0].into_iter().chain(step.match_indices(": ").map(|(at, _)| at + 2));
        match starts.find(|at| is_command(&step[*at..])) {
            Some(at) => (step[..at].trim_end(), Some(&step[at..])),
            None => (step, None),
        }
    }

    fn command(&self, program: &str, words: &str, namespace: Option<&str>) -> String {
        let namespace_flag = namespace.into_iter().flat_map(|namespace| ["-n", namespace]);
        let words = words.split(' ').chain(namespace_flag).chain(self.hub_flags.iter().map(String::as_str));
        words.fold(program.into(), |command, word| format!("{command} {}", quoted(word)))
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./=:,".contains(c)
}

/// Whether a shell would take the line as words and nothing else.
fn is_quoted(line: &str) -> bool {
    let mut is_inside = false;
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if c.is_control() => return false,
            '\'' => is_inside = !is_inside,
            _ if is_inside || c == ' ' || is_plain(c) => {}
            '\\' if chars.next() == Some('\'') => {}
            _ => return false,
        }
    }
    !is_inside
}

/// A name from a cluster must stay one word in the user's shell.
pub(super) fn quoted(word: &str) -> String {
    if word.chars().all(is_plain) { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_names_the_same_hub_and_runs_nothing_else() {
        let advice = Advice { program: "hubtender", hub_flags: vec!["--context=my hub".into()] };
        assert_eq!(advice.kubectl("get a/$(b)'", Some("ns")), r"kubectl get 'a/$(b)'\''' -n ns '--context=my hub'");
    }

    #[test]
    fn only_a_quoted_command_is_offered_for_pasting() {
        let advice = Advice { program: "hubtender", hub_flags: vec!["--context=it's $(mine)".into()] };
        let command = advice.hubtender("why member/a;b", Some("fleet"));
        assert_eq!(advice.split(&command), ("", Some(command.as_str())));
        assert_eq!(advice.split(&format!("if this lasts: {command}")), ("if this lasts:", Some(command.as_str())));
        for step in ["mend it", "see: kubectl get $(id)", "see: kubectl get 'a", "kubectl get 'a\nb'", "kubectl a\\;b"]
        {
            assert_eq!(advice.split(step), (step, None));
        }
    }
}
