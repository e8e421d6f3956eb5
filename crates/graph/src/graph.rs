//! A graph that has passed every check of the loader: its ids are unique, its edges lead to nodes, and it has
//! no cycle.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroUsize;

use hobble_policy::{GraphTerms, Hinted, RuntimeName};

use crate::load::near_miss;
use crate::template::Token;
use crate::{CommandTemplate, Node, Runtime, Template, Work};

/// A graph that has passed every check: it has nodes, every reference leads to one, there is no cycle, and two
/// loops share nodes only if one lies wholly inside the other.
#[derive(Clone, Debug)]
pub struct Graph {
    pub name: String,
    /// What a run of it is for. It holds no token but inputs.
    pub goal: Option<Template>,
    /// Whether a run that changes nothing fails.
    pub must_change: bool,
    /// The inputs that are declared.
    pub inputs: BTreeMap<String, Input>,
    pub concurrency: NonZeroUsize,
    pub on_fail: OnFail,
    /// The budget for the whole run.
    pub budget_usd: Option<f64>,
    pub terms: Option<GraphTerms>,
    /// Every worktree that is declared, or that a node works in.
    pub worktrees: BTreeMap<String, Worktree>,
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
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[expect(clippy::indexing_slicing, reason = "only a graph issues ids, one for each of its nodes")]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    /// Gives an agent's work to the CLI `to`. Its model and its subagent were chosen for the one before, and go.
    /// `default` is the run's own.
    pub fn change_runtime(&mut self, id: &str, to: RuntimeName, default: &RuntimeName) {
        if let Some(node) = self.nodes.iter_mut().find(|node| node.id == id)
            && let Work::Agent { runtime, .. } = &mut node.work
            && !matches!(runtime, Runtime::Cli(named) if *named.as_ref().unwrap_or(default) == to)
        {
            *runtime = Runtime::Cli(Some(to));
            (node.model, node.agent) = (None, None);
        }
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
        reach(self.node(node).depends_on.clone(), |node| &self.node(node).depends_on)
    }

    /// The `repo` of a worktree, or of the one that it goes back to. `None` is the project.
    pub fn repo_of<'a>(&'a self, worktree: &'a Worktree) -> Option<&'a Template> {
        std::iter::successors(Some(worktree), |child| self.worktrees.get(child.parent()?))
            .last()?
            .repo
            .as_ref()
    }

    /// The worktree that a node works in.
    pub fn worktree_of(&self, node: &Node) -> Option<&Worktree> {
        self.worktrees.get(node.worktree.as_ref()?)
    }

    /// The inputs that some template names, whether or not they are declared.
    pub fn used_inputs(&self) -> BTreeSet<&str> {
        let of_worktrees = self.worktrees.values().flat_map(Worktree::tokens);
        let of_goal = self.goal.iter().flat_map(Template::tokens);
        let of_nodes = self.nodes.iter().flat_map(Node::tokens);
        of_nodes.chain(of_worktrees).chain(of_goal).filter_map(Token::input).collect()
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
    pub fn bind(&self, mut given: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Hinted> {
        for (name, input) in &self.inputs {
            if let Some(default) = &input.default {
                given.entry(name.clone()).or_insert_with(|| default.clone());
            }
        }
        let (mut flags, mut descriptions) = (String::new(), String::new());
        for name in self.used_inputs().into_iter().filter(|name| !given.contains_key(*name)) {
            flags += &format!(" --input {name}=...");
            let description = self.inputs.get(name).and_then(|input| input.description.as_ref());
            descriptions.extend(description.map(|text| format!("\n  {name}: {}", text.trim())));
        }
        if flags.is_empty() { Ok(given) } else { Err(format!("the graph needs{flags}{descriptions}").into()) }
    }
}

/// `roots`, and all that `next` leads to from them.
pub(crate) fn reach<'a, Next: IntoIterator<Item = &'a NodeId>>(
    roots: impl IntoIterator<Item = NodeId>,
    next: impl Fn(NodeId) -> Next,
) -> BTreeSet<NodeId> {
    let mut open = Vec::from_iter(roots);
    let mut found = BTreeSet::from_iter(open.iter().copied());
    while let Some(node) = open.pop() {
        open.extend(next(node).into_iter().filter(|node| found.insert(**node)));
    }
    found
}

impl Worktree {
    /// The worktree that it starts from.
    pub fn parent(&self) -> Option<&str> {
        if let Start::Worktree(name) = &self.from { Some(name) } else { None }
    }

    /// Whether it has a branch, unlike an export or a throwaway copy.
    pub fn keeps_work(&self) -> bool {
        !self.export && !self.throwaway
    }

    fn tokens(&self) -> impl Iterator<Item = &Token> {
        let from = if let Start::Ref(from) = &self.from { Some(from) } else { None };
        let setup = self.setup.as_ref().map(|setup| &setup.template);
        self.repo.iter().chain(from).chain(setup).flat_map(Template::tokens)
    }
}
