//! An agent that speaks the Agent Client Protocol: lines of JSON-RPC on its standard input and output.

mod calls;
mod link;
mod relayed;
mod turn;

use std::io;
use std::thread;

use hobble_broker::{AGENT_HOME, AgentSandbox, ExternalAgent, Session, Writes};
use hobble_policy::Hinted;

use super::Defined;
use crate::cli::first_words;
use crate::cli::silence::Silence;
use crate::{AgentError, NoReplyCause, Request, WorkResult};
use link::Link;
use turn::{Turn, TurnError};

/// How one agent is started.
pub(super) struct Launch<'a> {
    pub(super) agent: ExternalAgent<'a>,
    pub(super) args: Vec<String>,
    /// Whether it may start `git` without a shell.
    pub(super) gets_git: bool,
}

impl<'a> Launch<'a> {
    /// The launch of an agent of which hobble knows nothing.
    pub(super) fn any(runtime: &'a Defined, session: &Session) -> Self {
        let agent = runtime.agent(session, Writes::Unasked);
        Self { agent, args: runtime.settings.args.clone(), gets_git: true }
    }
}

pub(super) fn work(
    runtime: &Defined,
    session: &Session,
    request: &Request,
    Launch { agent, args, gets_git }: Launch,
) -> WorkResult {
    let (silence, mut cost_usd) = (Silence::new(runtime.settings.common.silence()), Some(0.0));
    let args = [runtime.program.args.clone(), args].concat();
    let reply = session.run_external_agent(agent, |sandbox| {
        sandbox.serve_relay(
            |call, caller| silence.excused(|| relayed::handle(session, &call, caller, gets_git)),
            || hold(runtime, session, sandbox, &silence, args, request, &mut cost_usd),
        )
    });
    WorkResult { reply, cost_usd, tokens: None }
}

fn hold(
    runtime: &Defined,
    session: &Session,
    sandbox: &AgentSandbox,
    silence: &Silence,
    args: Vec<String>,
    request: &Request,
    cost_usd: &mut Option<f64>,
) -> Result<String, AgentError> {
    // Not in the workspace, since an interpreter may load code from where it starts.
    let (_process, input, output, errors) = sandbox.spawn(args, AGENT_HOME.as_ref())?;
    let (reply, complaint) = thread::scope(|scope| {
        let complaint = scope.spawn(|| first_words(errors));
        let link = Link::open(scope, input, silence.watch(output));
        let mut turn = Turn::new(session, silence, link, request.cwd);
        let reply = turn.take(request);
        sandbox.end();
        *cost_usd = turn.cost_usd;
        drop(turn);
        (reply, complaint.join().unwrap_or_default())
    });
    let explain = |error: &str| runtime.explain(error.trim_end(), sandbox);
    reply.map_err(|failure| match failure {
        TurnError::Reported(error) => explain(&error),
        TurnError::Ended => explain(&format!("it ended with no result. {}", complaint.trim())),
        TurnError::NoReply(why) => runtime.no_reply(NoReplyCause::NoResult, why),
        TurnError::Link(error) if error.kind() == io::ErrorKind::TimedOut => {
            runtime.no_reply(NoReplyCause::Outage, error)
        }
        TurnError::Link(error) => runtime.no_reply(
            NoReplyCause::NoResult,
            Hinted::new(error.to_string(), "its `args` must make it speak the Agent Client Protocol"),
        ),
        TurnError::Broker(error) => error.into(),
    })
}
