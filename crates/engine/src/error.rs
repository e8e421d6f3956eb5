use std::io;
use std::path::PathBuf;

use hobble_agents::AgentError;
use hobble_broker::BrokerError;
use hobble_graph::{Diagnostics, RenderError};
use hobble_guard::InvalidTool;
use hobble_journal::{JournalError, RunId};
use hobble_policy::{InvalidRuntime, RuntimeName};
use hobble_workspace::{StoreError, WorkspaceError};

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("this project has no conversation `{0}`\nhint: `hobble chat` begins one")]
    NoChat(String),
    #[error("cannot read the graph {}: {cause}", file.display())]
    GraphFile { file: PathBuf, cause: io::Error },
    #[error("cannot read the input file {}: {cause}", file.display())]
    InputFile { file: PathBuf, cause: io::Error },
    #[error(transparent)]
    Graph(#[from] Diagnostics),
    #[error(transparent)]
    MissingInputs(hobble_graph::MissingInputs),
    #[error("the graph has no input `{given}`\nhint: did you mean `{likely}`?")]
    MistypedInput { given: String, likely: String },
    #[error(
        "this graph asks for more than your settings give: {}\nhint: read it, then run `hobble trust {}`",
        wishes.join(", "),
        file.display()
    )]
    Untrusted { file: PathBuf, wishes: Vec<String> },
    #[error("node `{node}`: {cause}")]
    Node { node: String, cause: Box<EngineError> },
    #[error("its folder {} cannot be used: {cause}", path.display())]
    NoFolder { path: PathBuf, cause: io::Error },
    #[error(
        "its folder {} is outside the workspace {}\n\
         hint: only you choose a workspace. Start hobble there, or begin `cwd` with an input",
        path.display(),
        workspace.display()
    )]
    OutsideWorkspace { path: PathBuf, workspace: PathBuf },
    #[error("the path {} is not UTF-8, which hobble's record needs\nhint: rename the folder", .0.display())]
    NotUtf8(PathBuf),
    #[error(
        "no {what} matches `{name}`\nhint: `hobble history` lists this project's runs and restore points; a file's path goes after `--`"
    )]
    NoMatch { what: &'static str, name: String },
    #[error("there has been no run yet\nhint: `hobble run FILE` starts one")]
    NoRuns,
    #[error("no run matches `{0}`\nhint: `hobble runs` lists the runs")]
    NoSuchRun(String),
    #[error("`{0}` matches more than one\nhint: give more of the id")]
    Ambiguous(String),
    #[error("that cannot name a restore point: {0}\nhint: try a few plain words, such as before-refactor")]
    BadName(&'static str),
    #[error("no run has changed anything in {}", .0.display())]
    NothingChanged(PathBuf),
    #[error(
        "all that runs changed in {} has been taken back\nhint: `hobble history` lists the points to return to",
        .0.display()
    )]
    AllTakenBack(PathBuf),
    #[error(
        "no run has a change to those paths that still stands\nhint: `hobble history` lists what changed"
    )]
    NothingAtPaths,
    #[error(
        "a later run's record cannot be read, so {0} may not be the last one\n\
         hint: if you mean that one all the same, give its id; `hobble history` lists the points to return to"
    )]
    LastIsUnknown(RunId),
    #[error("{} is outside this project", .0.display())]
    NotInWorkspace(PathBuf),
    #[error("run {run} has no {part} that changed something\nhint: `hobble history` lists those that did")]
    NoSuchPart { run: RunId, part: String },
    #[error(
        "the branch {0} was deleted, and git has since removed its commits\nhint: `hobble show` names the files that it changed"
    )]
    WorkGone(String),
    #[error("a restore point has no {0}\nhint: name a run instead, or nothing for the last one")]
    PartOfPoint(String),
    #[error("run {0} is still working here\nhint: wait for it to end, or stop it with Ctrl-C")]
    StillWorking(RunId),
    #[error("cannot free space in {}: {cause}\nhint: check the folder's permissions", path.display())]
    NotFreed { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Lane(#[from] crate::LaneError),
    #[error(
        "`{0}` is not a gate of this graph\nhint: --auto-approve takes the id of a node with `type: gate`"
    )]
    NotAGate(String),
    #[error(
        "there is no runtime `{name}`\nhint: use {}, or define it under [runtimes.{name}] in {}",
        known.join(" or "),
        config.display()
    )]
    UnknownRuntime { name: RuntimeName, known: Vec<String>, config: PathBuf },
    #[error(transparent)]
    InvalidRuntime(#[from] InvalidRuntime),
    #[error("this run began with the runtime {0}, and keeps it\nhint: leave out --runtime")]
    OtherRuntime(String),
    #[error(
        "`{0}` had no conversation to go on with\nhint: use `handoff: artifact` after a node that may be skipped"
    )]
    NoConversation(String),
    #[error("run {0} is not of a graph, so there is nothing to resume\nhint: `hobble runs` lists the runs")]
    NotAGraph(RunId),
    #[error(
        "secrets are never stored, so these inputs must be given again: {}",
        .0.iter().map(|name| format!("--input {name}=...")).collect::<Vec<_>>().join(" ")
    )]
    MaskedInputs(Vec<String>),
    #[error(
        "the graph held a secret, which was not stored, and {} is gone or was changed by the run\n\
         hint: `hobble resume --graph FILE` names the graph",
        .0.display()
    )]
    MaskedGraph(PathBuf),
    #[error(
        "a folder of the graph now leads to {}, where this run has not worked\n\
         hint: if you mean that, give its input again with --input",
        .0.display()
    )]
    OtherWorkspace(PathBuf),
    #[error("this run began in {}, which is gone\nhint: move the folder back, or start a new run", .0.display())]
    FolderGone(PathBuf),
    #[error("a review's ledger cannot be read: {0}\nhint: give the node a new id, or start a new run")]
    Findings(serde_json::Error),
    #[error(
        "the plan's batches cannot be told apart\nhint: give it at most {most} headings like `## Batch 1`, with rising numbers"
    )]
    Batches { most: usize },
    #[error("this run has no node `{0}`\nhint: `hobble show` lists its nodes")]
    NoNode(String),
    #[error("run {0} has ended already")]
    HasEnded(RunId),
    #[error("run {0} does not respond\nhint: stop it with Ctrl-C in its terminal, then `hobble resume`")]
    NoResponse(RunId),
    #[error(transparent)]
    Refused(#[from] crate::Refusal),
    #[error(transparent)]
    Tools(#[from] InvalidTool),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    View(#[from] hobble_workspace::ViewError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}
