use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::template::Token;
use crate::{CommandTemplate, SuccessCheck, Template};

/// A graph that has passed every check: it has nodes, every reference leads to one, and there is no cycle.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) concurrency: NonZeroUsize,
    pub(crate) on_fail: OnFail,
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

#[derive(Clone, Debug)]
pub struct Node {
    pub id: String,
    /// In the file's order of nodes, each once.
    pub depends_on: Vec<NodeId>,
    pub work: Work,
    pub cwd: Option<Template>,
    pub allowed_tools: Vec<String>,
    pub permission_mode: PermissionMode,
    pub timeout: Duration,
    pub check: SuccessCheck,
}

#[derive(Clone, Debug)]
pub enum Work {
    Agent { prompt: Template, runtime: Runtime },
    Shell(CommandTemplate),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// `None` leaves the choice to the run.
    Cli(Option<Cli>),
    /// The script's path is as written, relative to the graph file.
    Replay { script: PathBuf },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cli {
    #[default]
    Claude,
    Codex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermissionMode {
    Plan,
    Bypass,
    Guarded,
}

impl Graph {
    pub fn name(&self) -> &str {
        &self.name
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

    pub fn concurrency(&self) -> NonZeroUsize {
        self.concurrency
    }

    pub fn on_fail(&self) -> OnFail {
        self.on_fail
    }

    /// The inputs that some template names, whether or not they are declared.
    pub fn used_inputs(&self) -> BTreeSet<&str> {
        self.nodes.iter().flat_map(Node::tokens).filter_map(Token::input).collect()
    }
}

impl Node {
    /// The nodes whose artifact this node names by its path, and so must be able to read.
    pub fn artifact_paths(&self) -> BTreeSet<NodeId> {
        self.tokens().filter_map(Token::artifact_path).collect()
    }

    fn tokens(&self) -> impl Iterator<Item = &Token> {
        let work = match &self.work {
            Work::Agent { prompt, .. } => prompt,
            Work::Shell(command) => command.template(),
        };
        let verify = self.check.verify().into_iter();
        let verify = verify.flat_map(|verify| verify.cwd.iter().chain([verify.command.template()]));
        self.cwd.iter().chain([work]).chain(verify).flat_map(Template::tokens)
    }
}
