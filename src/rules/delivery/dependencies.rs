//! Finds cycles among the `dependsOn` of Deliveries.

use std::collections::{BTreeMap, HashSet};

use crate::rules::cause::Cause;

/// Refuses a cycle through the Delivery `name`. `graph` holds the `dependsOn` of each Delivery in its namespace.
pub fn check_dependencies(name: &str, graph: &BTreeMap<String, Vec<String>>) -> Option<Cause> {
    let next = |from: &str| graph.get(from).into_iter().flatten().map(String::as_str);
    // A depth-first search. Each step of the path is a Delivery, with its dependencies that are still to be tried.
    let mut path = vec![(name, next(name))];
    let mut seen = HashSet::new();
    while let Some((_, untried)) = path.last_mut() {
        match untried.next() {
            Some(to) if to == name => {
                let cycle = path.iter().map(|(step, _)| *step).chain([name]).collect::<Vec<_>>().join(" -> ");
                return Some(Cause::new("spec.dependsOn", format!("forms the cycle {cycle}; remove one of its links")));
            }
            Some(to) if seen.insert(to) => path.push((to, next(to))),
            Some(_) => {}
            None => drop(path.pop()),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_cycle_through_the_delivery_itself_is_its_fault() {
        let graph = json!({"a": ["x", "b"], "b": ["c"], "c": ["a"], "d": ["a"], "e": ["e"]});
        let graph = serde_json::from_value(graph).unwrap();
        assert!(check_dependencies("a", &graph).unwrap().message.contains("a -> b -> c -> a"));
        assert!(check_dependencies("e", &graph).unwrap().message.contains("e -> e"));
        assert_eq!(check_dependencies("d", &graph), None);
    }
}
