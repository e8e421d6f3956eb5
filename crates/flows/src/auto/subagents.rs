//! Which of the user's subagents does a planned node. The planner has no say but through the node's id.

use std::collections::BTreeMap;

use hobble_graph::Node;

const MIN_PREFIX: usize = 4;

/// The only one whose name fits, if it asks for no tool that the node lacks.
pub(super) fn fitting<'a>(subagents: &'a BTreeMap<String, Vec<String>>, node: &Node) -> Option<&'a String> {
    let mut named = subagents.iter().filter(|(name, _)| share_a_word(name, &node.id));
    let (name, tools) = named.next().filter(|_| named.next().is_none())?;
    tools.iter().all(|tool| node.allowed_tools.contains(tool)).then_some(name)
}

fn share_a_word(one: &str, other: &str) -> bool {
    let words = |name: &str| Vec::from_iter(name.split(['-', '_']).map(str::to_lowercase));
    let begins =
        |start: &String, word: &String| start.chars().count() >= MIN_PREFIX && word.starts_with(start);
    let fit = |a: &String, b: &String| !a.is_empty() && a == b || begins(a, b) || begins(b, a);
    words(one).iter().any(|a| words(other).iter().any(|b| fit(a, b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_by_a_word_or_the_start_of_one() {
        assert!(share_a_word("code-reviewer", "Review_api") && share_a_word("db", "fix-db"));
        assert!(!share_a_word("doc", "docs") && !share_a_word("a-", "b-"));
    }
}
