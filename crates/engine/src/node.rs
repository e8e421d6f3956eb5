//! One node: its work, its check and its record.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hobble_agents::Runtime;
use hobble_broker::{
    ARTIFACTS, Broker, BrokerError, Capture, Machine, Scope, Session, ShellCall, Stop, Streams,
};
use hobble_graph::{self as graph, Node, NodeId, PermissionMode, Values, Verify, Work};
use hobble_journal::{Artifact, Basis, Event, Moment, Origin, Runs, Tokens};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;

use crate::clis::Clis;
use crate::{EngineError, Prepared};

const TOO_LONG: &str = "its output is over the limit of 16 MiB";

pub(crate) struct Nodes<'a> {
    broker: &'a Broker<'a>,
    runs: Runs,
    prepared: &'a Prepared,
    clis: &'a Clis,
    /// Of the nodes that have passed.
    artifacts: Mutex<BTreeMap<NodeId, Artifact>>,
}

/// Why a node did not pass, in the user's words.
struct Failure(String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// What a node leaves behind, whether or not it passes.
struct Trace {
    reply: Option<String>,
    cost_usd: Option<f64>,
    tokens: Option<Tokens>,
}

impl<'a> Nodes<'a> {
    pub(crate) fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        prepared: &'a Prepared,
        clis: &'a Clis,
    ) -> Self {
        Self { broker, runs: Runs::new(&machine.places), prepared, clis, artifacts: Mutex::default() }
    }

    /// Whether the node passed. An error means that this could not be recorded.
    pub(crate) fn carry_out(&self, id: NodeId, stop: &Stop) -> Result<bool, EngineError> {
        let (broker, node) = (self.broker, self.prepared.file.graph.node(id));
        let runtime = self.runtime(node).map_or("shell", Runtime::name);
        let (runtime, prompt) = (runtime.to_owned(), Default::default());
        broker.record(Event::NodeStarted { node: node.id.clone(), runtime, prompt, conversation: None })?;
        let mut trace = Trace { reply: None, cost_usd: Some(0.0), tokens: None };
        let result = self.attempt(id, stop, &mut trace);

        let reply = trace
            .reply
            .map(|reply| broker.journal().save_artifact(&broker.masker().mask(&reply)))
            .transpose()?;
        broker.record(Event::NodeFinished {
            node: node.id.clone(),
            basis: result.as_ref().ok().copied(),
            detail: broker.masker().mask(result.as_ref().err().map_or("", |Failure(why)| why)),
            cost_usd: trace.cost_usd,
            tokens: trace.tokens,
            reply: reply.clone(),
            fault: None,
            check: None,
            next: if result.is_ok() { hobble_journal::Next::Passed } else { hobble_journal::Next::Failed },
        })?;
        if result.is_ok() {
            self.artifacts
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(reply.map(|reply| (id, reply)));
        }
        Ok(result.is_ok())
    }

    fn attempt(&self, id: NodeId, stop: &Stop, trace: &mut Trace) -> Result<Basis, Failure> {
        let node = self.prepared.file.graph.node(id);
        let workspace = self.prepared.workspaces.get(&id).ok_or(Failure("it has no workspace".into()))?;
        let scope = self.scope(id, workspace);
        let may_write = !scope.read_only || node.check.verify().is_some();
        let save = |moment: Moment| may_write.then(|| self.broker.save_point(workspace, moment)).transpose();
        let cwd = self.prepared.folder(node.cwd.as_ref(), self, workspace)?;
        save(Moment::NodeStart { node: node.id.clone() })?;
        let session = Session::open(self.broker, scope, stop)?;
        let result = self.work_and_check(node, session, workspace, &cwd, trace);
        save(Moment::NodeEnd { node: node.id.clone() })?;
        result
    }

    fn work_and_check(
        &self,
        node: &Node,
        mut session: Session,
        workspace: &Workspace,
        cwd: &Path,
        trace: &mut Trace,
    ) -> Result<Basis, Failure> {
        let exit = session.stop().within(node.timeout, || self.work(node, &mut session, cwd, trace))?;
        let reply = trace.reply.as_deref().unwrap_or_default();
        node.check.judge_reply(exit == 0, reply).map_err(|mismatch| match mismatch {
            graph::Mismatch::Exit => Failure(format!("the command exited with {exit}")),
            mismatch => mismatch.into(),
        })?;
        match node.check.verify() {
            Some(verify) => {
                let cwd = match &verify.cwd {
                    Some(template) => self.prepared.folder(Some(template), self, workspace)?,
                    None => cwd.to_owned(),
                };
                self.verify(verify, &session.into_check()?, &cwd).map(|()| Basis::Verified)
            }
            None if node.check.reads_reply() && matches!(node.work, Work::Agent { .. }) => {
                Ok(Basis::SelfReported)
            }
            None => Ok(Basis::ExitOnly),
        }
    }

    /// The exit code. An agent that did not reach its reply fails the node, whatever its checks say.
    fn work(
        &self,
        node: &Node,
        session: &mut Session,
        cwd: &Path,
        trace: &mut Trace,
    ) -> Result<i32, Failure> {
        match &node.work {
            Work::Agent { prompt, .. } => {
                let runtime = self.runtime(node).ok_or(Failure("its runtime is not ready".into()))?;
                let work = runtime.work(session, &prompt.render(self)?, cwd);
                (trace.cost_usd, trace.tokens) = (work.cost_usd, work.tokens);
                let reply = Some(work.reply?).filter(|reply| reply.len() <= hobble_broker::MAX_REPLY_BYTES);
                trace.reply = Some(reply.ok_or(Failure(TOO_LONG.into()))?);
                Ok(0)
            }
            Work::Shell(command) => {
                let (mut output, mut errors) = (Capture::new(Vec::new()), std::io::sink());
                let streams = Streams { stderr: Some(&mut errors), ..Streams::merged(&mut output) };
                let finished =
                    session.run(ShellCall::new(Origin::User, command.render(self)?, cwd), streams)?;
                trace.reply = Some(text(output)?);
                Ok(finished.exit)
            }
            Work::Gate { .. } | Work::Merge { .. } => Err(Failure("this version cannot run it".into())),
        }
    }

    fn verify(&self, verify: &Verify, session: &Session, cwd: &Path) -> Result<(), Failure> {
        let (call, mut output) =
            (ShellCall::new(Origin::Check, verify.command.render(self)?, cwd), Capture::new(Vec::new()));
        let finished =
            session.stop().within(verify.timeout, || session.run(call, Streams::merged(&mut output)));
        let finished = finished
            .map_err(|error: BrokerError| Failure(format!("the verify command did not finish: {error}")))?;
        Ok(verify.judge(finished.exit, &String::from_utf8_lossy(&output.kept))?)
    }

    fn scope(&self, id: NodeId, workspace: &Workspace) -> Scope {
        let node = self.prepared.file.graph.node(id);
        let artifacts = node.artifact_paths().into_iter().filter_map(|other| {
            let source = self.runs.artifact_file(self.broker.journal().id(), &self.passed(other)?);
            Some(Mount::new(
                self.artifact_path(other)?,
                Content::Host { source, writable: false, usage: Use::DataOnly },
            ))
        });
        let mut scope = Scope {
            read_only: node.permission_mode == PermissionMode::Plan,
            tools: self.prepared.file.tools.get(&id).cloned().unwrap_or_default(),
            shared: artifacts.collect(),
            ..Scope::new(Some(&node.id), workspace)
        };
        self.runtime(node).into_iter().for_each(|runtime| runtime.widen(&mut scope));
        scope
    }

    fn runtime(&self, node: &Node) -> Option<&'a dyn Runtime> {
        match &node.work {
            Work::Agent { runtime: graph::Runtime::Cli(named), .. } => self.clis.get(*named),
            Work::Agent { runtime: graph::Runtime::Replay { script }, .. } => {
                Some(self.prepared.file.scripts.get(script)?)
            }
            Work::Shell(_) | Work::Gate { .. } | Work::Merge { .. } => None,
        }
    }

    fn passed(&self, node: NodeId) -> Option<Artifact> {
        self.artifacts.lock().unwrap_or_else(PoisonError::into_inner).get(&node).cloned()
    }
}

impl Values for Nodes<'_> {
    fn input(&self, name: &str) -> Option<&str> {
        self.prepared.input(name)
    }

    fn artifact_path(&self, node: NodeId) -> Option<String> {
        self.passed(node).map(|_| format!("{ARTIFACTS}/{}.out", self.prepared.file.graph.node(node).id))
    }

    fn artifact(&self, node: NodeId) -> Option<String> {
        self.runs.read_artifact(self.broker.journal().id(), &self.passed(node)?).ok()
    }
}

fn text(output: Capture<Vec<u8>>) -> Result<String, Failure> {
    if output.overflowed() {
        return Err(Failure(TOO_LONG.into()));
    }
    Ok(String::from_utf8_lossy(&output.kept).into_owned())
}
