//! The stored format. A field may be added with a default; nothing may be renamed or removed.

use std::path::{Path, PathBuf};

use hobble_policy::{Masked, Outcome, Writes};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Asked, Checked, Fault, GraphSource, Next, QuestionId, Redo, TaskChange, TaskSpec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

/// Counts a run's calls from 1.
pub type CallId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        hobble: String,
        directory: PathBuf,
        workspaces: Vec<PathBuf>,
        #[serde(rename = "task")]
        purpose: Purpose,
    },
    /// Another process goes on with the run. Each such stretch is an invocation.
    RunResumed {
        hobble: String,
        workspaces: Vec<PathBuf>,
        #[serde(rename = "task")]
        purpose: Purpose,
        redo: Redo,
    },
    /// Something that the user should know, such as a protection that is missing.
    Notice {
        node: Option<String>,
        text: Masked,
        /// It names a protection that is missing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_gap: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kind: Option<NoticeKind>,
    },
    /// One of its workspaces is there since it was granted `to` another.
    WorkspaceAdded {
        workspace: PathBuf,
        to: PathBuf,
    },
    TaskOpened(TaskSpec),
    /// It may come after the run's end.
    TaskChanged {
        name: String,
        change: TaskChange,
    },
    /// What HEAD was when the work was handed over. The worktree starts there, however late it is made.
    WorktreePinned {
        worktree: String,
        head: Head,
    },
    /// How a private checkout stands now.
    Worktree(Worktree),
    PointSaved {
        workspace: PathBuf,
        point: String,
        /// Orders it among all the points of that workspace. Callers that shared a scan have the same.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sequence: Option<u64>,
        /// The first point of each other process that was at work on the workspace just before.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        beside: Vec<String>,
        moment: Moment,
    },
    /// A `for_each` node has an instance, named `id[0]`, `id[1]` and so on, for each of these.
    NodeExpanded {
        node: String,
        items: Vec<Masked>,
    },
    /// The user has changed a worktree since the last invocation. The nodes in `again` rested on it as it was, and
    /// run again from nothing.
    WorktreeEdited {
        worktree: String,
        again: Vec<String>,
    },
    /// It would start, or go on after an answer, but has to wait for a slot or for a usage limit that is known.
    NodeQueued {
        node: String,
        why: Masked,
        until: Option<Timestamp>,
    },
    /// An attempt that was queued after an answer has a slot again.
    NodeContinued {
        node: String,
    },
    /// An attempt begins.
    NodeStarted {
        node: String,
        runtime: String,
        prompt: Masked,
        conversation: Option<String>,
    },
    CallJudged {
        call: CallId,
        node: Option<String>,
        origin: Origin,
        tool: Masked,
        action: Masked,
        directory: Masked,
        outcome: Outcome,
        rule: String,
        reason: Masked,
        /// The guard sees no write in it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_read: bool,
        /// The guard sees it change something on another computer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_remote_change: bool,
    },
    CallAnswered {
        call: CallId,
        answer: Answer,
        granted: Vec<Masked>,
    },
    /// The call will not run, by its verdict, an answer or a step that failed.
    CallRefused {
        call: CallId,
        reason: Masked,
    },
    CallStarted {
        call: CallId,
    },
    /// A question that came up once it had started, such as about a host.
    CallAsked {
        call: CallId,
        about: Masked,
        answer: Answer,
    },
    CallFinished {
        call: CallId,
        /// `None` if it was cut short.
        exit: Option<i32>,
        hosts: Vec<Masked>,
        refused_hosts: Vec<Masked>,
        /// Both ends of what it printed.
        output: Masked,
    },
    QuestionAsked {
        question: QuestionId,
        node: Option<String>,
        asked: Asked,
    },
    QuestionClosed {
        question: QuestionId,
        /// `None` if it was withdrawn.
        answer: Option<Answer>,
        comment: Masked,
    },
    /// An attempt ends, or a node that needs none: a gate, a skipped node, or a `for_each` as a whole.
    NodeFinished {
        node: String,
        /// What a pass rests on. `None` if it failed.
        basis: Option<Basis>,
        detail: Masked,
        /// `None` if a model was used and did not report it.
        cost_usd: Option<f64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tokens: Option<Tokens>,
        reply: Option<Artifact>,
        fault: Option<Fault>,
        /// The fault is that the reply does not fit the node's `output`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_malformed: bool,
        check: Option<Checked>,
        next: Next,
    },
    /// It can go no further without the user.
    RunPaused {
        why: Masked,
    },
    RunCancelled,
    RunFinished {
        passed: bool,
    },
}

/// A notice that readers of the record act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// A graph with `must_change` has ended without a change.
    ChangedNothing,
    /// A reply was malformed, and the agent was asked for it again.
    ReplySentBack,
    /// A worktree starts without the user's uncommitted changes.
    UncommittedLeftOut,
    /// It is not printed, since the user gets it in another way.
    Quiet,
}

impl Event {
    /// Whether it is the last record that a process writes of its work on a run.
    pub fn ends_invocation(&self) -> bool {
        matches!(self, Self::RunPaused { .. } | Self::RunCancelled | Self::RunFinished { .. })
    }

    /// What a journal cannot be verified without.
    pub(crate) fn artifact(&self) -> Option<&Artifact> {
        if let Self::NodeFinished { reply, .. } = self { reply.as_ref() } else { None }
    }
}

/// What a run is for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Purpose {
    Graph(Box<GraphSource>),
    Exec {
        command: Masked,
    },
    /// `hobble claude`, `hobble codex` or `hobble chat`.
    Interactive {
        cli: String,
    },
    Undo {
        /// In words.
        of: String,
        undone: Undone,
        /// Those of its calls whose every change it left in place.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        kept: Vec<(String, CallId)>,
        /// The changes that it left in place as they are or may be the user's, each by the points around it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        kept_changes: Vec<(String, String)>,
        /// The point that it was planned from and the one that it leads to, so that it can be finished.
        from: String,
        to: String,
    },
    /// `hobble integrate`, of the runs with these ids.
    Integrate {
        of: String,
    },
    /// A check of the run with this id, on what `hobble integrate` is about to merge.
    Check {
        of: String,
    },
    /// `hobble pr`: one push of the task with this name, or the watch on its pull request.
    PullRequest {
        task: String,
        follows: bool,
    },
    /// `hobble save`.
    #[default]
    Save,
}

impl Purpose {
    /// Whether all its work is in private checkouts. Of its workspaces, it then writes only the added ones.
    pub fn is_in_worktrees(&self) -> bool {
        matches!(self, Self::Graph(source) if source.is_in_worktrees) || matches!(self, Self::Check { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub enum Moment {
    RunStart,
    NodeStart {
        node: String,
    },
    /// With a `file`, which is relative to the workspace, only that was read again.
    BeforeCall {
        call: CallId,
        file: Option<PathBuf>,
        /// What it is expected to write here. Without this or a `file`, all that changes while it runs is its doing.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        writes: Option<Box<Writes>>,
    },
    /// `has_background_processes` if the node's commands have left a process running.
    AfterCall {
        call: CallId,
        file: Option<PathBuf>,
        #[serde(rename = "has_company")]
        has_background_processes: bool,
        /// It was over too soon for the user's own edit to be likely meanwhile.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_brief: bool,
    },
    /// Nothing waits for this call, which is a server or a command in the background.
    LeftRunning {
        call: CallId,
    },
    NodeEnd {
        node: String,
    },
    TurnStart {
        /// The start of what the user said, on one line.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<Masked>,
    },
    TurnEnd,
    RunEnd,
    /// A whole scan right after another point has found what the watcher missed, at any time in the run.
    Unwatched,
    /// The user asked for it.
    Saved {
        name: Option<String>,
    },
}

impl Moment {
    /// The only file that was read for this point, if not all were.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::BeforeCall { file, .. } | Self::AfterCall { file, .. } => file.as_deref(),
            _ => None,
        }
    }
}

/// What an undo takes back, so that the next one can go further.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Undone {
    /// Each with its run. Call 0 is the whole of another undo.
    Calls(Vec<(String, CallId)>),
    AllSince(String),
    SomePaths,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Worktree {
    pub name: String,
    /// The user's checkout, whose repository gets the work.
    pub repository: PathBuf,
    /// The user's branch that it started from, if it started from one.
    pub target: Option<String>,
    pub base: String,
    /// Its last commit.
    pub head: String,
    /// All its work: `head`, or a commit on top of it with what was not committed.
    pub commit: String,
    /// Names `commit` in the user's repository, once that differs from `base`.
    pub reference: Option<String>,
    /// How many files differ between the two.
    pub changed: usize,
    /// Some of them, with tests, build files and what other tools act on first.
    pub files: Vec<Masked>,
    /// `None` once it has been removed.
    pub folder: Option<PathBuf>,
    pub is_set_up: bool,
    /// If it started from another worktree, the user's commit that the first of them started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Of all that `commit` brings, since `origin` or else `base`. Older records have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// The last commit that the user had put on its branch and that it went on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub users_commit: Option<String>,
}

/// How large a change is, in files and lines.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

/// What the user has checked out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub commit: String,
    pub branch: Option<String>,
}

/// Who asked for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The model.
    Agent,
    /// The agent's CLI or runtime on its own account: a hook, its own git call, reading instructions.
    Runtime,
    /// A `run` node or `hobble exec`.
    User,
    /// A node's verify command.
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Yes,
    /// Yes, and remember it.
    Always,
    /// Yes, and remember it for every project.
    Everywhere,
    /// A standing grant answered.
    Ahead,
    No,
    NobodyToAsk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// hobble ran a verify command.
    Verified,
    /// The agent's reply had the expected form.
    SelfReported,
    /// It ended without an error, and nothing else was checked.
    ExitOnly,
    /// The user approved a gate.
    Approved,
}

/// A node's reply, stored beside the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub(crate) file: String,
    pub(crate) sha256: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}
