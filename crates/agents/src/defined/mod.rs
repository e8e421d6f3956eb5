//! The runtimes that the user's settings define. hobble contains them less well than Claude Code and Codex,
//! and each run says how.

mod acp;
mod bridge;
mod command;
mod dsh;
mod opencode;
mod program;
mod recap;

use std::path::{Path, PathBuf};

use hobble_broker::{
    AgentNeeds, AgentSandbox, BrokerError, Commands, ExternalAgent, Machine, Session, Writes,
};
use hobble_policy::{DefinedRuntime, Explain, Hinted, RuntimeKind, RuntimeName};
use hobble_workspace::Workspace;
use jiff::ZonedDateTime;

use crate::cli::instructions;
use crate::{AgentError, NoReplyCause, Request, Result, Runtime, WorkResult};
use program::Program;

pub struct Defined {
    name: RuntimeName,
    settings: DefinedRuntime,
    program: Program,
}

/// A runtime's work on one prompt.
struct Job<'a> {
    runtime: &'a Defined,
    session: &'a Session<'a>,
    request: Request<'a>,
}

impl Defined {
    /// Finds the runtime's program, without starting it.
    pub fn find(
        machine: &Machine,
        name: &RuntimeName,
        settings: &DefinedRuntime,
        workspaces: &[Workspace],
    ) -> Result<Self> {
        machine.backend.fits_an_agent().map_err(BrokerError::from)?;
        let program = Program::find(machine, name, settings, workspaces).map_err(|problem| {
            AgentError::Unfit { name: name.clone(), problem, config: machine.places.config_file() }
        })?;
        Ok(Self { name: name.clone(), settings: settings.clone(), program })
    }

    fn gap(&self) -> String {
        let name = &self.name;
        match commands(self.settings.kind) {
            Commands::Relayed => format!(
                "hobble cannot judge each call of {name}: only its shell commands, which do not get its login, and \
                 the calls that it asks about. Its own tools run beside its login, and their results are not masked"
            ),
            Commands::BesideIt => format!(
                "hobble cannot judge the calls of {name}, mask their results, or keep its login from its tools and \
                 commands. Only its sandbox bounds it"
            ),
        }
    }

    fn agent(&self, session: &Session, writes: Writes) -> ExternalAgent<'_> {
        let DefinedRuntime { kind, hosts, read, login, variables, .. } = &self.settings;
        let places = &session.machine().places;
        let read = read.iter().map(|path| path.absolute(places));
        ExternalAgent {
            name: self.name.as_str(),
            needs: AgentNeeds {
                program: self.program.started.clone(),
                mounts: Vec::new(),
                hosts: hosts.clone(),
                variables: variables.clone(),
            },
            installed: self.program.files.clone(),
            read: read.collect(),
            login: login.iter().map(|path| path.absolute(places)).collect(),
            commands: commands(*kind),
            writes,
        }
    }

    fn failed(&self, why: impl Into<Hinted>) -> AgentError {
        AgentError::Failed(why.into().within(format_args!("{} failed", self.name)))
    }

    fn no_reply(&self, cause: NoReplyCause, why: impl Into<Hinted>) -> AgentError {
        AgentError::NoReply(cause, self.failed(why).hinted())
    }

    /// Works out the cause of an error that the program reported. A reply is never read this way.
    fn explain(&self, error: &str, sandbox: &AgentSandbox) -> AgentError {
        // One that got through to its model may still have been refused its updates or its telemetry.
        let refused_hosts = if sandbox.has_reached_a_host() { Vec::new() } else { sandbox.refused_hosts() };
        let (name, refused) = (&self.name, refused_hosts.join(", "));
        match NoReplyCause::in_words(error, &self.settings.common, &ZonedDateTime::now()) {
            // Waiting does not help with a host that the sandbox refuses.
            None | Some(NoReplyCause::Outage) if !refused.is_empty() => {
                let remedy = format!("If its model is there, add that to `hosts` under [runtimes.{name}]");
                self.failed(Hinted::new(error, format!("its sandbox refused {refused}. {remedy}")))
            }
            Some(cause) => self.no_reply(cause, error),
            None => self.failed(error),
        }
    }
}

fn commands(kind: RuntimeKind) -> Commands {
    match kind {
        RuntimeKind::Acp | RuntimeKind::Opencode => Commands::Relayed,
        RuntimeKind::Command | RuntimeKind::Bridge | RuntimeKind::Dsh => Commands::BesideIt,
    }
}

/// Where a known program keeps its login, if it is there.
fn usual_login(session: &Session, in_home: impl AsRef<Path>) -> Option<PathBuf> {
    Some(session.machine().places.home.join(in_home)).filter(|file| file.exists())
}

impl Runtime for Defined {
    fn name(&self) -> &str {
        self.name.as_str()
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        let session = &*session;
        session.announce_gap(&self.gap())?;
        let told = instructions::gather(session, &["AGENTS.md"], request.cwd)?
            + instructions::unattended(request.question);
        let earlier = request.conversation.map(recap::so_far).transpose()?.unwrap_or_default();
        let prompt = format!("{told}{earlier}\n# The task\n{}", request.prompt);
        let note =
            |said| request.conversation.map_or(Ok(()), |kept| recap::add(kept, session.masker(), &said));
        note(recap::Said::User(request.prompt.into()))?;
        let job = &Job { runtime: self, session, request: Request { prompt: &prompt, ..*request } };
        let unpriced = |reply| WorkResult { reply, cost_usd: None, tokens: None };
        let mut work = match self.settings.kind {
            RuntimeKind::Acp => acp::work(job, self.agent(session, Writes::Unasked)),
            RuntimeKind::Opencode => acp::work(job, opencode::agent(self, session)),
            RuntimeKind::Command => unpriced(command::work(job)),
            RuntimeKind::Bridge => unpriced(bridge::work(job)),
            RuntimeKind::Dsh => unpriced(dsh::work(job)),
        };
        work.reply = match (work.reply, session.stop().reason()) {
            (Ok(reply), _) => note(recap::Said::Agent(reply.clone())).map(|()| reply).map_err(Into::into),
            (Err(_), Some(reason)) => Err(BrokerError::Stopped(reason).into()),
            (Err(error), None) => Err(error),
        };
        Ok(work)
    }
}
