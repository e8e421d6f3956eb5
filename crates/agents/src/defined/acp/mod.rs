//! An agent that speaks the Agent Client Protocol: lines of JSON-RPC on its standard input and output.

mod calls;
mod link;
mod relayed;
mod turn;

use std::io;

use hobble_broker::{AGENT_HOME, AgentSandbox, ExternalAgent};
use hobble_policy::{Hinted, RuntimeKind};

use super::{Defined, Job};
use crate::cli::conversation::talk;
use crate::cli::silence::Silence;
use crate::{AgentError, NoReplyCause, WorkResult};
use link::Link;
use turn::{Turn, TurnError};

pub(super) fn work(job: &Job, agent: ExternalAgent) -> WorkResult {
    let &Job { runtime, session, request } = job;
    let (silence, mut cost_usd) = (Silence::new(runtime.settings.common.silence()), Some(0.0));
    let is_opencode = runtime.settings.kind == RuntimeKind::Opencode;
    let mode = Vec::from_iter(is_opencode.then(|| "acp".to_owned()));
    let args = [&runtime.program.args[..], &mode, &runtime.settings.args].concat();
    // Once opencode has found a repository, it leaves a file of its own in `.git`.
    let gets_git = !is_opencode;
    let reply = session.run_external_agent(agent, |sandbox| {
        let hold = || {
            // Not in the workspace, since an interpreter may load code from where it starts.
            let (reply, complaint) = talk(sandbox, args, AGENT_HOME.as_ref(), |scope, _, input, output| {
                let link = Link::open(scope, input, silence.watch(output));
                let mut turn = Turn::new(session, &silence, link, request.cwd);
                let reply = turn.take(&request);
                sandbox.end();
                cost_usd = turn.cost_usd;
                reply
            })?;
            reply.map_err(|failure| describe(runtime, sandbox, failure, &complaint))
        };
        sandbox.serve_relay(
            |call, caller| silence.excused(|| relayed::handle(session, &call, caller, gets_git)),
            hold,
        )
    });
    WorkResult { reply, cost_usd, tokens: None }
}

fn describe(runtime: &Defined, sandbox: &AgentSandbox, failure: TurnError, complaint: &str) -> AgentError {
    let explain = |error: &str| runtime.explain(error.trim_end(), sandbox);
    match failure {
        TurnError::Reported(error) => explain(&error),
        TurnError::Ended => explain(&format!("it ended with no result. {complaint}")),
        TurnError::NoReply(why) => runtime.no_reply(NoReplyCause::NoResult, why),
        TurnError::Link(error) if error.kind() == io::ErrorKind::TimedOut => {
            runtime.no_reply(NoReplyCause::Outage, error)
        }
        TurnError::Link(error) => runtime.no_reply(
            NoReplyCause::NoResult,
            Hinted::new(error.to_string(), "its `args` must make it speak the Agent Client Protocol"),
        ),
        TurnError::Broker(error) => error.into(),
    }
}
