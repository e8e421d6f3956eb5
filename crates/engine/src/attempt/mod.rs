//! One attempt of one node: its work, then its checks. It records calls and restore points. What follows from
//! the result is the scheduler's to say.

mod agent;
mod attended;
mod check;
mod evidence;
mod result;
mod worktree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use agent::GO_ON;
use hobble_agents::{LiveReply, Plugin, Runtime};
use hobble_broker::{BrokerError, Capture, Scope, Session, ShellCall, Stop, Streams};
use hobble_checkouts::Checkouts;
use hobble_graph::{self as graph, CommandTemplate, Node, NodeId, PermissionMode, Template, Values, Work};
use hobble_journal::{Fault, Moment, Origin};
use hobble_policy::RuntimeName;
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;
pub(crate) use result::{AttemptFailure, Attempted, CheckOutput, Verdict};

use crate::clis::Clis;
use crate::live_run::{LiveRun, NodeValues};
use crate::{Attendance, EngineError};

const TOO_LONG: &str = "its output is over the limit of 16 MiB";

/// What all the attempts of a run share.
pub(crate) struct Attempts<'a> {
    pub(crate) live: &'a LiveRun<'a>,
    clis: Clis,
    pub(crate) checkouts: Checkouts<'a>,
    /// The user's skills and subagents, by the workspace that a node was prepared for.
    plugins: BTreeMap<Workspace, Plugin>,
}

/// An attempt that is ready to be made.
pub(crate) struct Job<'a> {
    pub(crate) node: NodeId,
    /// The node's name in the journal: `id`, or `id[3]`.
    pub(crate) name: String,
    /// What fills the tokens of `run`, `cwd` and the verify command.
    pub(crate) values: NodeValues<'a>,
    /// Where it works. For a node in a worktree, this is the repository that it is made from.
    pub(crate) workspace: Workspace,
    /// The prompt, rendered and with its trailers. A `run` node has none, and a `merge` uses it only for a
    /// conflict.
    pub(crate) prompt: String,
    /// Names this attempt's conversation. With the name and prompt of an attempt that a limit, an outage or a
    /// kill cut short, the agent goes on where it stopped.
    pub(crate) conversation: Option<String>,
    /// The conversation that it starts from a copy of: its own last, or its parent's under `handoff: session`.
    pub(crate) after: Option<String>,
    /// Set if `prompt` is only the next turn. It takes that one's place where `after` holds nothing to go on from.
    pub(crate) prompt_afresh: Option<String>,
    /// What a revision merges into the worktree first.
    pub(crate) merge: Option<String>,
    /// Set if the agent takes no turn. The checks then judge this, its last reply.
    pub(crate) standing_reply: Option<String>,
    /// The user takes the agent's turn, with their own interactive CLI.
    pub(crate) is_attended: bool,
    /// The runtime that stands in for the node's own.
    pub(crate) fallback: Option<RuntimeName>,
    /// Its share of the run's budget.
    pub(crate) budget_left_usd: Option<f64>,
}

/// An attempt that is being made.
struct Attempt<'a> {
    shared: &'a Attempts<'a>,
    live: &'a LiveRun<'a>,
    node: &'a Node,
    job: Job<'a>,
    stop: &'a Stop,
    so_far: Attempted,
    /// Kept to the attempt's end, so that the agent's words stay while its check runs.
    live_reply: Option<LiveReply>,
}

impl<'a> Attempts<'a> {
    /// Stages the user's skills and subagents, so it must be called before any node runs.
    pub(crate) fn new(live: &'a LiveRun<'a>, clis: Clis) -> Result<Self, EngineError> {
        let checkouts = Checkouts::new(live.machine, live.broker, &live.prepared.worktrees)?;
        let mut attempts = Self { live, clis, checkouts, plugins: BTreeMap::new() };
        attempts.stage_plugins()?;
        Ok(attempts)
    }

    pub(crate) fn runtime_name(&self, node: NodeId) -> &str {
        match self.attendance(node) {
            Some(attendance) => attendance.cli.name(),
            None => self.runtime(self.node(node)).map_or("shell", Runtime::name),
        }
    }

    fn attendance(&self, node: NodeId) -> Option<&'a Attendance> {
        self.live.attendance.filter(|attendance| attendance.node == node)
    }

    pub(crate) fn runtime_name_of<'s>(&'s self, job: &'s Job) -> &'s str {
        job.fallback.as_ref().map_or_else(|| self.runtime_name(job.node), RuntimeName::as_str)
    }

    /// Makes one attempt. A timeout triggers `stop`, so each attempt needs one of its own.
    pub(crate) fn attempt(&self, job: Job, stop: &Stop) -> (Attempted, Verdict) {
        let (reply, is_recheck) = (job.standing_reply.clone(), job.standing_reply.is_some());
        let so_far = Attempted {
            reply,
            cost_usd: Some(0.0),
            tokens: None,
            check: None,
            is_recheck,
            question: None,
            is_attended: job.is_attended,
        };
        let mut attempt = Attempt {
            shared: self,
            live: self.live,
            node: self.node(job.node),
            job,
            stop,
            so_far,
            live_reply: None,
        };
        let mut result = match &attempt.node.worktree {
            Some(worktree) => attempt.in_worktree(worktree),
            None => attempt.between_points(),
        };
        // Stopping ends the sandboxes, and whatever was using one then fails in its own words.
        if let (Err(failure), Some(reason)) = (&mut result, stop.reason())
            && matches!(failure.fault, Fault::RunError)
        {
            *failure = BrokerError::Stopped(reason).into();
        }
        let hint = attempt.so_far.check.as_mut().and_then(|check| check.hint.take());
        (attempt.so_far, result.map_err(|failure| failure.hinting(hint)))
    }

    fn node(&self, id: NodeId) -> &'a Node {
        self.live.graph().node(id)
    }

    fn runtime(&self, node: &Node) -> Option<&dyn Runtime> {
        match node.work.agent()?.1 {
            graph::Runtime::Cli(named) => self.clis.get(named.as_ref()),
            graph::Runtime::Replay { script } => Some(self.live.prepared.file.scripts.get(script)?),
        }
    }

    fn run_folder(&self) -> PathBuf {
        self.live.runs.folder(self.live.broker.journal().id())
    }
}

impl<'a> Attempt<'a> {
    fn between_points(&mut self) -> Verdict {
        let (node, scope, stop) = (self.node, self.scope(), self.stop);
        let may_write = !scope.read_only || node.check.verify.is_some();
        let cwd = self.folder(node.cwd.as_ref())?;
        if may_write {
            self.live
                .broker
                .mark_point(&self.job.workspace, Moment::NodeStart { node: self.job.name.clone() })?;
        }
        self.require_new_work()?;
        let before = self.fingerprints()?;
        let mut session = Session::open(self.live.broker, scope, stop)?;
        let cwd = session.inside(&cwd);
        let exit = stop.within(node.timeout, || self.work(&mut session, &cwd));
        // Either way the session ends here, so the point shows all that its processes did.
        let result = exit.and_then(|exit| self.check(session, &cwd, exit));
        if may_write {
            self.save_the_end()?;
        }
        self.require_unchanged(&before).and(result)
    }

    /// Does the node's work, and returns the exit code. An agent that did not reach its reply fails the node,
    /// whatever its checks say.
    fn work(&mut self, session: &mut Session, cwd: &Path) -> Result<i32, AttemptFailure> {
        match &self.node.work {
            Work::Shell(command) => return self.run(command, session, cwd),
            Work::Merge { .. } => _ = self.so_far.reply.get_or_insert_default(),
            // It has replied over a conflict already, or is to take no turn.
            _ if self.so_far.reply.is_some() => {}
            _ => self.ask_agent(session, cwd, None).map_err(|failure| match failure.fault {
                // A reviewer that broke down has said nothing about the work, so no loop must fire.
                Fault::NonzeroExit if self.node.review.is_some() => {
                    AttemptFailure { fault: Fault::RunError, ..failure }
                }
                _ => failure,
            })?,
        }
        Ok(0)
    }

    fn run(
        &mut self,
        template: &CommandTemplate,
        session: &Session,
        cwd: &Path,
    ) -> Result<i32, AttemptFailure> {
        let is_check = template.is_proposed();
        let command = template.render(&self.job.values).map_err(EngineError::from)?;
        let mut call = ShellCall::new(if is_check { Origin::Check } else { Origin::User }, &command, cwd);
        // Otherwise merely importing from a `.venv` would change its fingerprint.
        call.variables.extend(is_check.then(|| ("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned())));
        let (mut output, mut errors) = (Capture::new(Vec::new()), Capture::new(Vec::new()));
        let finished =
            session.run(call, Streams { stderr: Some(&mut errors), ..Streams::merged(&mut output) })?;
        if output.overflowed() {
            return Err(AttemptFailure::new(Fault::OutputError, TOO_LONG));
        }
        let [output, errors] =
            [output, errors].map(|stream| String::from_utf8_lossy(&stream.kept).into_owned());
        if finished.exit != 0 || is_check {
            let printed = format!("{output}{errors}");
            let hint = template.hint_after(&self.job.values, finished.exit, &printed);
            self.so_far.check = Some(CheckOutput::new(command, &finished, printed, hint));
        }
        self.so_far.reply = Some(output);
        Ok(finished.exit)
    }

    fn runtime(&self) -> Option<&'a dyn Runtime> {
        match &self.job.fallback {
            Some(fallback) => self.shared.clis.get(Some(fallback)),
            None => self.shared.runtime(self.node),
        }
    }

    /// A fallback gets none, since it was staged for the node's own runtime.
    fn plugin(&self) -> Option<&'a Plugin> {
        self.shared.plugin(self.job.node).filter(|_| self.job.fallback.is_none())
    }

    fn save_the_end(&self) -> Result<(), BrokerError> {
        self.live
            .broker
            .save_point_after(&self.job.workspace, Moment::NodeEnd { node: self.job.name.clone() })
    }

    fn folder(&self, template: Option<&Template>) -> Result<PathBuf, EngineError> {
        self.live.prepared.folder(template, &self.job.values, &self.job.workspace)
    }

    fn scope(&self) -> Scope {
        let Self { node, job, .. } = self;
        // Each artifact that the node names is shown read-only at its path.
        let artifacts = node.artifact_paths().into_iter().filter_map(|other| {
            let source =
                self.live.runs.artifact_file(self.live.broker.journal().id(), &self.live.artifact(other)?);
            let content = Content::Host { source, writable: false, usage: Use::DataOnly };
            Some(Mount::new(job.values.artifact_path(other)?, content))
        });
        let mut scope = Scope {
            read_only: node.permission_mode == PermissionMode::Plan,
            tools: self.live.prepared.file.tools.get(&job.node).cloned().unwrap_or_default(),
            only_hosts: node.only_hosts.clone(),
            limits: node.limits.unwrap_or_default(),
            shared: artifacts.collect(),
            is_review: node.review.is_some(),
            ..Scope::new(Some(&job.name), &job.workspace)
        };
        scope.reach.hosts.clone_from(&node.hosts);
        if let Some(runtime) = self.runtime() {
            runtime.widen(&mut scope);
        }
        if let Some(plugin) = self.plugin() {
            plugin.share(&mut scope);
        }
        scope
    }
}
