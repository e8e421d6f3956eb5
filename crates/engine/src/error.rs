//! What can keep a run from starting or going on. A node that fails is no error, and is in the journal.

use std::io;
use std::path::PathBuf;

use hobble_agents::AgentError;
use hobble_broker::BrokerError;
use hobble_checkouts::CheckoutError;
use hobble_graph::Diagnostics;
use hobble_guard::InvalidTool;
use hobble_history::HistoryError;
use hobble_journal::{JournalError, RunId};
use hobble_policy::{Hinted, InvalidRuntime, RuntimeName};
use hobble_workspace::{StoreError, WorkspaceError};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum EngineError {
    #[error("cannot read the graph {}: {cause}", file.display())]
    GraphFile { file: PathBuf, cause: io::Error },
    #[error("cannot read the input file {}: {cause}", file.display())]
    InputFile { file: PathBuf, cause: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Task(#[from] hobble_checkouts::TaskError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Revision(#[from] crate::RevisionError),
    #[error(transparent)]
    Graph(#[from] Diagnostics),
    #[error("the graph has no input `{given}`")]
    #[diagnostic(help("did you mean `{likely}`?"))]
    MistypedInput { given: String, likely: String },
    #[error("this graph asks for more than your settings give: {}", loosenings.join(", "))]
    #[diagnostic(help("read it, then run `hobble trust {}`", file.display()))]
    Untrusted { file: PathBuf, loosenings: Vec<String> },
    #[error("node `{node}`: {cause}")]
    #[diagnostic(forward(cause))]
    Node { node: String, cause: Box<EngineError> },
    #[error("the fallback `{name}` cannot be used: {cause}")]
    #[diagnostic(forward(cause))]
    Fallback { name: RuntimeName, cause: Box<EngineError> },
    #[error("its folder {} cannot be used: {cause}", path.display())]
    NoFolder { path: PathBuf, cause: io::Error },
    #[error("its folder {} is outside the workspace {}", path.display(), workspace.display())]
    #[diagnostic(help("only you choose a workspace. Start hobble there, or begin `cwd` with an input"))]
    OutsideWorkspace { path: PathBuf, workspace: PathBuf },
    #[error("that cannot name a restore point: {0}")]
    #[diagnostic(help("try a few plain words, such as before-refactor"))]
    BadName(&'static str),
    #[error("cannot free space in {}: {cause}", path.display())]
    #[diagnostic(help("check the folder's permissions"))]
    NotFreed { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error("`{0}` is not a gate of this graph")]
    #[diagnostic(help("--auto-approve takes the id of a node with `type: gate`"))]
    NotAGate(String),
    #[error("there is no runtime `{name}`")]
    #[diagnostic(help("use {}, or define it under [runtimes.{name}] in {}", known.join(" or "), config.display()))]
    UnknownRuntime { name: RuntimeName, known: Vec<String>, config: PathBuf },
    #[error(transparent)]
    #[diagnostic(transparent)]
    InvalidRuntime(#[from] InvalidRuntime),
    #[error("this run began with the runtime {0}, and keeps it")]
    #[diagnostic(help("leave out --runtime"))]
    OtherRuntime(String),
    #[error("`{0}` had no conversation to go on with")]
    #[diagnostic(help("use `handoff: artifact` after a node that may be skipped"))]
    NoConversation(String),
    #[error("run {0} is not of a graph, so there is nothing to resume")]
    #[diagnostic(help("`hobble runs` lists the runs"))]
    NotAGraph(RunId),
    #[error(
        "secrets are never stored, so these inputs must be given again: {}",
        .0.iter().map(|name| format!("--input {name}=...")).collect::<Vec<_>>().join(" ")
    )]
    MaskedInputs(Vec<String>),
    #[error("the graph held a secret, which was not stored, and {} is gone or was changed by the run", .0.display())]
    #[diagnostic(help("`hobble resume --graph FILE` names the graph"))]
    MaskedGraph(PathBuf),
    #[error("a folder of the graph now leads to {}, where this run has not worked", .0.display())]
    #[diagnostic(help("if you mean that, give its input again with --input"))]
    OtherWorkspace(PathBuf),
    #[error("this run began in {}, which is gone", .0.display())]
    #[diagnostic(help("if it was renamed or moved, resume from there"))]
    FolderGone(PathBuf),
    #[error("a review's findings cannot be read: {0}")]
    #[diagnostic(help("give the node a new id, or start a new run"))]
    Findings(serde_json::Error),
    #[error("this run has no node `{0}`")]
    #[diagnostic(help("`hobble show` lists its nodes"))]
    NoNode(String),
    #[error("nothing is left to run, since you rejected the gate `{gate}` for good")]
    #[diagnostic(help("`hobble resume {run} --again {gate}` asks there again"))]
    Rejected { run: RunId, gate: String },
    #[error("run {0} has ended already")]
    HasEnded(RunId),
    #[error("run {0} does not respond")]
    #[diagnostic(help("stop it with Ctrl-C in its terminal, then `hobble resume`"))]
    NoResponse(RunId),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Refused(#[from] crate::DecisionError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Tools(#[from] InvalidTool),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Template(#[from] Hinted),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
}
