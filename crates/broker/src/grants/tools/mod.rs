//! Programs that run whole in a sandbox of their own, with their login.

mod gh;
mod npm;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_guard::{Action, Invocation, Policy, Purpose, ToolLimit, decide};
use hobble_policy::{CONTAINER_TOOLS, Grant, HostRule, Level, Outcome, ToolSettings};
use hobble_sandbox::{Command, Content, Mount, Use};

use super::desk::{self, Caller, Desk, Need};
use super::git::Git;
use super::outside::Outside;
use super::stand_in::{Reply, Request};
use super::{add_stand_ins, put_stand_ins_first};
use crate::plans::HOBBLE_FOLDER;
use crate::shell::BASH;
use crate::{BrokerError, random_name};

const DOCKER_SOCKET: &str = "/run/hobble/docker.sock";

pub(super) struct Tool {
    name: String,
    program: PathBuf,
    kind: Kind,
    /// What the user's settings list for it.
    listed: Option<ToolSettings>,
}

enum Kind {
    Listed,
    Docker { socket: PathBuf },
    Gh(gh::Logins),
    Npm(npm::Registries),
}

/// What a login's sandbox has on top of the files of the work sandbox.
#[derive(Default)]
struct Login {
    mounts: Vec<Mount>,
    hosts: Vec<HostRule>,
    variables: BTreeMap<String, String>,
    secrets: Vec<String>,
}

impl Tool {
    /// `None` if the call has no login to get.
    pub(super) fn find(outside: &Outside, call: &Invocation) -> Option<Self> {
        let (name, machine) = (call.program(), outside.machine);
        let listed = machine.settings.tools().find(|(tool, _)| *tool == name).map(|(_, tool)| tool.clone());
        let kind = match name {
            _ if CONTAINER_TOOLS.contains(&name) => {
                let address = machine.environment.get("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock");
                let socket = address.strip_prefix("unix://").filter(|_| call.purpose == Purpose::Change)?;
                Kind::Docker { socket: socket.into() }
            }
            "gh" => Kind::Gh(gh::Logins::find(outside, call)?),
            "npm" => Kind::Npm(npm::Registries::find(outside, call)?),
            _ => listed.as_ref().map(|_| Kind::Listed)?,
        };
        Some(Self { name: name.into(), program: outside.find(name)?, kind, listed })
    }

    /// The git that these start runs in the command's sandbox, since a repository can make git run anything.
    pub(super) fn uses_git(&self) -> bool {
        matches!(self.kind, Kind::Gh(_) | Kind::Npm(_))
    }

    pub(super) fn describe(&self, git: Option<&Git>) -> String {
        let name = &self.name;
        let own = match &self.kind {
            Kind::Listed => format!("your {name} login, which any code that {name} runs can read and keep"),
            Kind::Docker { socket } => {
                format!("Docker's socket {}, which means control of the whole machine", socket.display())
            }
            Kind::Gh(logins) => format!("your gh login for {}", logins.host(git)),
            Kind::Npm(registries) => registries.describe(),
        };
        let Some(listed) = &self.listed else { return own };
        let hosts = listed.hosts.iter().map(HostRule::to_string);
        let parts: Vec<String> =
            listed.file_names().chain(listed.variables.iter().cloned()).chain(hosts).collect();
        format!("{own} ({})", parts.join(", "))
    }

    fn login(&self, desk: &Desk, call: &Invocation, private: &str) -> Result<Login, BrokerError> {
        let (outside, machine) = (&desk.outside, desk.outside.machine);
        let mut login = match &self.kind {
            Kind::Listed => Login::default(),
            Kind::Docker { socket } => {
                let missing = || {
                    desk.refusal(&format!("there is no socket at {}. Is Docker running?", socket.display()))
                };
                let source = outside.resolve(socket).ok_or_else(missing)?;
                Login {
                    mounts: vec![Mount::new(
                        DOCKER_SOCKET,
                        Content::Host { source, writable: false, usage: Use::DataOnly },
                    )],
                    variables: [("DOCKER_HOST".into(), format!("unix://{DOCKER_SOCKET}"))].into(),
                    ..Login::default()
                }
            }
            Kind::Gh(logins) => logins.login(desk, &self.program, call, private)?,
            Kind::Npm(registries) => registries.login(desk, private),
        };
        if let Some(listed) = &self.listed {
            for (source, at) in
                listed.files(&machine.places).filter_map(|at| Some((outside.resolve(&at)?, at)))
            {
                // Many tools write beside their login. None of that lasts.
                let content = match source.is_dir() {
                    true => Content::Overlay(source),
                    false => Content::Host { source, writable: false, usage: Use::DataOnly },
                };
                login.mounts.push(Mount::new(at, content));
            }
            login.variables.extend(
                machine.environment.select(&listed.variables.iter().map(String::as_str).collect::<Vec<_>>()),
            );
            login.hosts.extend(listed.hosts.iter().cloned());
        }
        Ok(login)
    }

    fn only_reads(&self, call: &Invocation, arguments: &[String]) -> bool {
        call.purpose == Purpose::Read
            || gh::only_downloads(call)
            || npm::only_reads(call)
            || self.listed.as_ref().is_some_and(|listed| listed.only_reads(arguments))
    }

    fn run(
        &self,
        desk: &Desk,
        call: &Invocation,
        args: Vec<String>,
        cwd: &Path,
        caller: Caller,
    ) -> Result<u8, BrokerError> {
        // A name that cannot be guessed, so that no argument or link can make the tool read its login as data.
        let (session, private) = (desk.session, format!("{HOBBLE_FOLDER}/{}", random_name()?));
        let login = self.login(desk, call, &private)?;
        let mut sandbox = desk.login_sandbox(|plan| {
            if matches!(self.kind, Kind::Gh(_)) {
                Desk::keep_project_as_data(plan, session);
            }
            let is_shown = |mount: &Mount| {
                !matches!(mount.content, Content::Memory(_)) && self.program.starts_with(&mount.at)
            };
            if !plan.mounts.iter().any(is_shown) {
                plan.mounts.extend(Mount::read_only(&self.program));
            }
            plan.mounts.extend(login.mounts.iter().cloned());
            plan.hosts.extend(login.hosts.iter().cloned());
            add_stand_ins(plan, self.uses_git().then_some("git").into_iter())
        })?;
        let mut env = desk.login_variables();
        put_stand_ins_first(&mut env);
        env.extend(login.variables);
        let mut command =
            Command { program: self.program.to_string_lossy().into(), args, cwd: cwd.into(), env };
        if matches!(self.kind, Kind::Npm(_)) {
            command = npm::with_overrides(command, &private);
        }
        let listener = sandbox.take_socket().ok_or(BrokerError::Machine("the sandbox has no socket"))?;
        let git_without_login = |request: Request, caller: Caller| {
            let Request::Run { arguments, cwd, .. } = request else {
                return Err(desk.refusal("only git is run from here"));
            };
            let args = ["--norc", "-c", r#"git "$@""#, "git"]
                .map(String::from)
                .into_iter()
                .chain(arguments)
                .collect();
            let (sandbox, env) = desk.command.clone();
            desk.run_for(caller, sandbox, Command { program: BASH.into(), args, cwd, env }, &[], None)
                .map(Reply::Exit)
        };
        let code = desk::serve(&listener, &sandbox, git_without_login, || {
            // Packages also come from hosts that need no login.
            let online = matches!(self.kind, Kind::Npm(_))
                .then(|| session.go_online(&sandbox, desk.begun.call(), desk.begun.action()));
            desk.run_for(caller, &sandbox, command, &login.secrets, online.transpose()?)
        });
        desk.note(sandbox.take_traffic());
        code
    }
}

/// A call that was not judged, such as a script's, runs where it is, with no login.
pub(super) fn run(
    desk: &Desk,
    name: &str,
    arguments: Vec<String>,
    cwd: &Path,
    caller: Caller,
) -> Result<Reply, BrokerError> {
    let mut unused = desk.unused();
    let fits = |index: &usize| {
        desk.pass.calls.get(*index).is_some_and(|(call, _)| call.program() == name && call.covers(&arguments))
    };
    let index = unused.calls.iter().position(fits).map(|position| unused.calls.remove(position));
    drop(unused);
    let Some((call, tool)) = index.and_then(|index| desk.pass.calls.get(index)) else {
        return Ok(Reply::RunHere(vec![arguments]));
    };
    if !is_as_judged(desk, call, &arguments, cwd) {
        return Err(desk.refusal(&format!(
            "this call of {name} does more than the one that was judged. Write its arguments out."
        )));
    }
    if desk.session.policy.terms.level == Level::ReadOnly && !tool.only_reads(call, &arguments) {
        return Err(desk.refusal(&format!("at the read-only level, {name} gets its login only to read")));
    }
    if !desk.pass.holds_login_for(call) {
        let (what, undo, grant) = match tool.only_reads(call, &arguments) {
            true => ("read with your login", "Nothing changes there.", Some(Grant::Login(name.into()))),
            false => ("run a program with your login", "hobble cannot undo what it does there.", None),
        };
        desk.require(Need { what, gets: tool.describe(desk.pass.git.as_ref()), undo, grant })?;
    }
    let code = tool.run(desk, call, arguments.clone(), cwd, caller)?;
    Ok(match &tool.kind {
        Kind::Npm(registries) if code == 0 => Reply::RunHere(registries.scripts_after(call, &arguments)),
        _ => Reply::Exit(code),
    })
}

/// Judges the call again, now that its words, its folder and the links on its paths are known.
fn is_as_judged(desk: &Desk, judged: &Invocation, arguments: &[String], cwd: &Path) -> bool {
    let session = desk.session;
    let Ok(text) =
        shlex::try_join([judged.program()].into_iter().chain(arguments.iter().map(String::as_str)))
    else {
        return false;
    };
    let policy = Policy { tools: ToolLimit::default(), ..session.policy.clone() };
    let verdict =
        session.with_files(&policy, |files| decide(&policy, &Action::Shell { text: &text, cwd }, files));
    let is_same = |real: &Invocation| real.name == judged.name && real.purpose <= judged.purpose;
    cwd.is_absolute()
        && verdict.outcome() != Outcome::Deny
        && verdict.invocations().first().is_some_and(is_same)
}
