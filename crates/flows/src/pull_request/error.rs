//! Why a task was not published. Whatever others could have chosen in these texts has been made printable.

use hobble_broker::BrokerError;
use hobble_checkouts::{CheckoutError, TaskError, TaskState};
use hobble_engine::EngineError;
use hobble_history::HistoryError;
use hobble_policy::Hinted;
use hobble_workspace::WorkspaceError;

pub(super) type Result<T, E = PullRequestError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PullRequestError {
    #[error("the task {task} is {state}, and only a ready one is pushed")]
    #[diagnostic(help("`hobble status` says what it needs"))]
    NotReady { task: String, state: TaskState },
    #[error("the work of {0} is on more than one branch, and a pull request has one")]
    #[diagnostic(help("`hobble integrate {0}` merges it, and you can push that"))]
    SeveralBranches(String),
    #[error("nothing was pushed, since the work is at {0}, and not at the commit that was expected")]
    #[diagnostic(help("review it again"))]
    OtherCommit(String),
    #[error("the task did not start from a branch")]
    #[diagnostic(help("`--base` names the branch that is to get it"))]
    NoTarget,
    #[error("`{0}` cannot be a branch's name")]
    #[diagnostic(help("use letters, digits, dashes and slashes"))]
    BadBranch(String),
    #[error("{0} is the base or the default branch, which hobble never pushes to")]
    #[diagnostic(help("`--branch` names another"))]
    OntoBase(String),
    #[error("{remote} has no branch {base} to open a pull request against")]
    #[diagnostic(help("push that branch, or name another with `--base`"))]
    NoBase { remote: String, base: String },
    #[error("the task shares no commit with the remote's {0}")]
    #[diagnostic(help("`--base` and `--remote` name others"))]
    Unrelated(String),
    #[error("the remote's {0} has all of this task already")]
    #[diagnostic(help("pull it, and the task is closed"))]
    NothingNew(String),
    #[error("its pull request is against {0}")]
    #[diagnostic(help("leave out `--base`, or open another with `--branch`"))]
    OtherBase(String),
    #[error("{remote} has a branch {branch} that is not this task's")]
    #[diagnostic(help("`--branch` names another"))]
    BranchTaken { remote: String, branch: String },
    #[error("someone else has pushed {commit:.8} to {branch}, and hobble never overwrites that")]
    #[diagnostic(help("`hobble pr {task} --follow` merges it into the task first, and checks the result"))]
    Behind { task: String, branch: String, commit: String },
    #[error("{0} has been rewritten, here or on the remote, and hobble never pushes by force")]
    #[diagnostic(help("`--branch` names a branch for a new pull request"))]
    Rewritten(String),
    #[error("the task sets {0} to a commit that the submodule's remotes do not have")]
    #[diagnostic(help("push that commit from the submodule first, or nobody else can check the work out"))]
    Submodule(String),
    #[error("nothing was pushed, since this needs your yes:\n{concerns}")]
    #[diagnostic(help("read it with `hobble diff {task}`. `hobble pr {task} --yes` pushes it"))]
    NeedsYes { task: String, concerns: String },
    #[error("nothing was pushed, since your pre-push hook failed:\n{0}")]
    #[diagnostic(help("it ran in the sandbox, in your checkout. `--no-verify` leaves it out"))]
    Hook(String),
    #[error("{url} is {state}")]
    #[diagnostic(help("`--branch` names a branch for a new pull request"))]
    Ended { url: String, state: &'static str },
    /// It may pass.
    #[error("`{command}` failed: {complaint}")]
    #[diagnostic(help("check your network and your login, and try again"))]
    Unreachable { command: &'static str, complaint: String },
    #[error("`{command}` was refused: {complaint}")]
    #[diagnostic(help("see that your login holds and may do that. `--remote` names a fork"))]
    Refused { command: &'static str, complaint: String },
    #[error("run {run} follows that pull request already")]
    #[diagnostic(help("`hobble cancel {task}` stops it"))]
    Followed { task: String, run: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Other(#[from] Hinted),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Task(#[from] TaskError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
}

impl PullRequestError {
    /// Whether the task has a pull request, and following it deals with this.
    pub fn is_for_the_follower(&self) -> bool {
        matches!(self, Self::Behind { .. } | Self::Ended { .. })
    }
}
