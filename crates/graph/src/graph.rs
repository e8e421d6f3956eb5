//! A graph that has passed every check of the loader: its ids are unique, its edges lead to nodes, and it has
//! no cycle.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::num::NonZeroUsize;

use hobble_policy::GraphTerms;

use crate::load::near_miss;
use crate::template::Token;
use crate::{CommandTemplate, Node, Template};

/// A graph that has passed every check: it has nodes, every reference leads to one, there is no cycle, and two
/// loops share nodes only if one lies wholly inside the other.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) goal: Option<Template>,
    pub(crate) must_change: bool,
    pub(crate) inputs: BTreeMap<String, Input>,
    pub(crate) concurrency: NonZeroUsize,
    pub(crate) on_fail: OnFail,
    pub(crate) budget_usd: Option<f64>,
    pub(crate) terms: Option<GraphTerms>,
    pub(crate) worktrees: BTreeMap<String, Worktree>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) by_name: HashMap<String, NodeId>,
}

/// A node of the graph that issued it. Ids sort in the file's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFail {
    /// Stop what is running and start nothing more.
    Halt,
    /// Leave out only what depends on the failed node.
    Continue,
}

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub default: Option<String>,
    pub description: Option<String>,
}

/// The inputs that have no value, each with its description.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub struct MissingInputs(Vec<(String, Option<String>)>);

impl fmt::Display for MissingInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the graph needs")?;
        self.0.iter().try_for_each(|(name, _)| write!(f, " --input {name}=..."))?;
        let mut described = self.0.iter().filter_map(|(name, text)| Some((name, text.as_ref()?.trim())));
        described.try_for_each(|(name, text)| write!(f, "\n  {name}: {text}"))
    }
}

/// A private checkout. Its templates hold no token but inputs.
#[derive(Clone, Debug, Default)]
pub struct Worktree {
    /// The repository. `None` is the project, or the repository of the worktree that this one starts from.
    pub repo: Option<Template>,
    pub from: Start,
    /// The setup command. `None` leaves it to the project's settings.
    pub setup: Option<CommandTemplate>,
    /// Globs. `None` leaves them to the project's settings.
    pub copy: Option<Vec<String>>,
    /// A read-only tree with no `.git`.
    pub export: bool,
    /// A checkout whose changes are dropped.
    pub throwaway: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Start {
    #[default]
    Head,
    Ref(Template),
    /// Another worktree, as it is when this one is first used. These never form a cycle.
    Worktree(String),
}

impl Graph {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What a run of it is for. It holds no token but inputs.
    pub fn goal(&self) -> Option<&Template> {
        self.goal.as_ref()
    }

    /// Whether a run that changes nothing fails.
    pub fn must_change(&self) -> bool {
        self.must_change
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[expect(clippy::indexing_slicing, reason = "only a graph issues ids, one for each of its nodes")]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    pub fn find(&self, id: &str) -> Option<NodeId> {
        self.by_name.get(id).copied()
    }

    /// The nodes that a gate asks about: its ancestors, back to the gates before it.
    pub fn leading_to(&self, gate: NodeId) -> Vec<NodeId> {
        let (mut found, mut next) = (BTreeSet::new(), self.node(gate).depends_on.clone());
        while let Some(node) = next.pop() {
            // A gate that only follows other gates is about the same work as they are.
            match self.node(node).is_gate() {
                true if !found.is_empty() => {}
                false if !found.insert(node) => {}
                _ => next.extend(&self.node(node).depends_on),
            }
        }
        found.into_iter().collect()
    }

    /// All that must pass before `node`.
    pub fn ancestors(&self, node: NodeId) -> BTreeSet<NodeId> {
        let (mut found, mut next) = (BTreeSet::new(), self.node(node).depends_on.clone());
        while let Some(node) = next.pop() {
            if found.insert(node) {
                next.extend(&self.node(node).depends_on);
            }
        }
        found
    }

    pub fn concurrency(&self) -> NonZeroUsize {
        self.concurrency
    }

    pub fn on_fail(&self) -> OnFail {
        self.on_fail
    }

    /// The budget for the whole run.
    pub fn budget_usd(&self) -> Option<f64> {
        self.budget_usd
    }

    pub fn terms(&self) -> GraphTerms {
        self.terms.clone().unwrap_or_default()
    }

    /// Every worktree that is declared, or that a node works in.
    pub fn worktrees(&self) -> &BTreeMap<String, Worktree> {
        &self.worktrees
    }

    /// The inputs that are declared.
    pub fn inputs(&self) -> &BTreeMap<String, Input> {
        &self.inputs
    }

    /// The inputs that some template names, whether or not they are declared.
    pub fn used_inputs(&self) -> BTreeSet<&str> {
        let of_worktrees = self.worktrees.values().flat_map(Worktree::tokens);
        let of_goal = self.goal.iter().flat_map(Template::tokens);
        self.nodes
            .iter()
            .flat_map(Node::tokens)
            .chain(of_worktrees)
            .chain(of_goal)
            .filter_map(Token::input)
            .collect()
    }

    /// Each of `given` that the graph neither declares nor uses, with the input that it is a slip away from,
    /// unless that is given too.
    pub fn unknown_inputs<'a>(
        &'a self,
        given: &'a BTreeMap<String, String>,
    ) -> Vec<(&'a str, Option<&'a str>)> {
        let mut known = self.used_inputs();
        known.extend(self.inputs.keys().map(String::as_str));
        let open = || known.iter().copied().filter(|name| !given.contains_key(*name));
        let unknown = given.keys().map(String::as_str).filter(|name| !known.contains(name));
        unknown.map(|name| (name, near_miss(name, open()))).collect()
    }

    /// The folder that the file itself puts at the start of a `cwd` or `repo`, if it is spelled as one that may
    /// lie outside the project.
    pub fn folder_named_by(&self, template: &Template) -> Option<String> {
        let default = || self.inputs.get(template.leading_input()?)?.default.clone();
        let leaves = |path: &String| path.starts_with('/') || path.split('/').any(|step| step == "..");
        template.literal().or_else(default).filter(leaves)
    }

    /// `given` and the defaults, or else the names that still lack a value.
    pub fn bind(
        &self,
        mut given: BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, MissingInputs> {
        for (name, input) in &self.inputs {
            if let Some(default) = &input.default {
                given.entry(name.clone()).or_insert_with(|| default.clone());
            }
        }
        let missing = self.used_inputs().into_iter().filter(|name| !given.contains_key(*name));
        let described =
            |name: &str| (name.to_owned(), self.inputs.get(name).and_then(|input| input.description.clone()));
        let missing: Vec<_> = missing.map(described).collect();
        if missing.is_empty() { Ok(given) } else { Err(MissingInputs(missing)) }
    }
}

impl Worktree {
    fn tokens(&self) -> impl Iterator<Item = &Token> {
        let from = if let Start::Ref(from) = &self.from { Some(from) } else { None };
        let setup = self.setup.as_ref().map(CommandTemplate::template);
        self.repo.iter().chain(from).chain(setup).flat_map(Template::tokens)
    }
}
