//! Programs that run whole in a sandbox of their own, with their login.

pub(crate) mod gh;
mod npm;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use hobble_guard::{Invocation, Purpose};
use hobble_policy::{CONTAINER_TOOLS, Grant, HostRule, Level, Outcome, ToolSettings};
use hobble_sandbox::{Command, Content, Mount, Use};

use crate::git::Git;
use crate::host_programs::HostPrograms;
use crate::server::{Caller, Need, Server};
use crate::shim::{Reply, Request};
use crate::{add_shims, put_shims_first};
use hobble_mounts::BASH;
use hobble_mounts::{Additions, HOBBLE_FOLDER};
use hobble_policy::random_name;

const DOCKER_SOCKET: &str = "/run/hobble/docker.sock";

pub(crate) struct Tool {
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
    pub(crate) fn find(programs: &HostPrograms, call: &Invocation) -> Option<Self> {
        let (name, host) = (call.program(), programs.host);
        let listed = host.settings.tools().find(|(tool, _)| *tool == name).map(|(_, tool)| tool.clone());
        let kind = match name {
            _ if CONTAINER_TOOLS.contains(&name) => {
                let address = host.environment.get("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock");
                let socket = address.strip_prefix("unix://").filter(|_| call.purpose == Purpose::Change)?;
                Kind::Docker { socket: socket.into() }
            }
            "gh" => Kind::Gh(gh::Logins::find(programs, call)?),
            "npm" => Kind::Npm(npm::Registries::find(programs, call)?),
            _ => listed.as_ref().map(|_| Kind::Listed)?,
        };
        Some(Self { name: name.into(), program: programs.find(name)?, kind, listed })
    }

    pub(crate) fn keep_named_host(&mut self, call: &Invocation) {
        if let Kind::Gh(logins) = &mut self.kind {
            logins.keep_named(call);
        }
    }

    /// The git that these start runs in the command's sandbox, since a repository can make git run anything.
    pub(crate) fn uses_git(&self) -> bool {
        matches!(self.kind, Kind::Gh(_) | Kind::Npm(_))
    }

    pub(crate) fn describe(&self, git: Option<&Git>) -> String {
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

    fn login(&self, server: &Server, call: &Invocation, private: &str) -> io::Result<Login> {
        let (programs, host) = (server.programs, server.programs.host);
        let mut login = match &self.kind {
            Kind::Listed => Login::default(),
            Kind::Docker { socket } => {
                let missing = || {
                    io::Error::other(format!(
                        "there is no socket at {}. Is Docker running?",
                        socket.display()
                    ))
                };
                let source = programs.resolve(socket).ok_or_else(missing)?;
                Login {
                    mounts: vec![Mount::new(
                        DOCKER_SOCKET,
                        Content::Host { source, writable: false, usage: Use::DataOnly },
                    )],
                    variables: [("DOCKER_HOST".into(), format!("unix://{DOCKER_SOCKET}"))].into(),
                    ..Login::default()
                }
            }
            Kind::Gh(logins) => logins.login(server, &self.program, call, private)?,
            Kind::Npm(registries) => registries.login(server, private),
        };
        if let Some(listed) = &self.listed {
            for (source, at) in listed.files(host.places).filter_map(|at| Some((programs.resolve(&at)?, at)))
            {
                // Many tools write beside their login. None of that lasts.
                let content = match source.is_dir() {
                    true => Content::Overlay(source),
                    false => Content::Host { source, writable: false, usage: Use::DataOnly },
                };
                login.mounts.push(Mount::new(at, content));
            }
            login.variables.extend(
                host.environment.select(&listed.variables.iter().map(String::as_str).collect::<Vec<_>>()),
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
        server: &Server,
        call: &Invocation,
        args: Vec<String>,
        cwd: &Path,
        caller: Caller,
    ) -> io::Result<u8> {
        // A name that cannot be guessed, so that no argument or link can make the tool read its login as data.
        let private = format!("{HOBBLE_FOLDER}/{}", random_name()?);
        let login = self.login(server, call, &private)?;
        let (mut program, mut env) = (self.program.clone(), server.login_variables());
        if matches!(self.kind, Kind::Npm(_))
            && let Some((npm, node_folder)) = npm::behind_shim(server.programs, &program)?
        {
            env.entry("PATH".into()).or_default().insert_str(0, &format!("{}:", node_folder.display()));
            program = npm;
        }
        let mut additions = Additions {
            mounts: login.mounts,
            hosts: login.hosts,
            program: Some(program.clone()),
            ..Additions::default()
        };
        add_shims(&mut additions, self.uses_git().then_some("git").into_iter())?;
        let mut sandbox = server.broker.start_sandbox(&additions, !matches!(self.kind, Kind::Gh(_)))?;
        put_shims_first(&mut env);
        env.extend(login.variables);
        let mut command = Command { program: program.to_string_lossy().into(), args, cwd: cwd.into(), env };
        if matches!(self.kind, Kind::Npm(_)) {
            command = npm::with_overrides(command, &private);
        }
        let listener = sandbox.take_socket().ok_or_else(|| io::Error::other("the sandbox has no socket"))?;
        let git_without_login = |request: Request, caller: Caller| {
            let Request::Run { arguments, cwd, .. } = request else {
                return Err(io::Error::other("only git is run from here"));
            };
            let args = ["--norc", "-c", r#"git "$@""#, "git"]
                .map(String::from)
                .into_iter()
                .chain(arguments)
                .collect();
            let command = Command { program: BASH.into(), args, cwd, env: server.command_variables() };
            server.broker.run(server.sandbox, command, caller, &[], false).map(Reply::Exit)
        };
        // Packages also come from hosts that need no login.
        let run = || {
            server.broker.run(&sandbox, command, caller, &login.secrets, matches!(self.kind, Kind::Npm(_)))
        };
        let code = server.listen(&listener, &sandbox, git_without_login, run);
        server.note(sandbox.take_traffic());
        code
    }
}

/// A call that was not judged, such as a script's, runs where it is, with no login.
pub(crate) fn run(
    server: &Server,
    name: &str,
    arguments: Vec<String>,
    cwd: &Path,
    caller: Caller,
) -> io::Result<Reply> {
    let mut unused = server.unused();
    let fits = |index: &usize| {
        server
            .logins
            .calls
            .get(*index)
            .is_some_and(|(call, _)| call.program() == name && call.covers(&arguments))
    };
    let index = unused.calls.iter().position(fits).map(|position| unused.calls.remove(position));
    drop(unused);
    let Some((call, tool)) = index.and_then(|index| server.logins.calls.get(index)) else {
        return Ok(Reply::RunHere(vec![arguments]));
    };
    if !is_as_judged(server, call, &arguments, cwd) {
        return Err(io::Error::other(format!(
            "this call of {name} does more than the one that was judged. Write its arguments out."
        )));
    }
    if server.broker.terms().level == Level::ReadOnly && !tool.only_reads(call, &arguments) {
        return Err(io::Error::other(format!("at the read-only level, {name} gets its login only to read")));
    }
    if !server.logins.holds_login_for(call) {
        let (what, undo, grant) = match tool.only_reads(call, &arguments) {
            true => ("read with your login", "Nothing changes there.", Some(Grant::Login(name.into()))),
            false => ("run a program with your login", "hobble cannot undo what it does there.", None),
        };
        server.require(Need { what, gets: tool.describe(server.logins.git.as_ref()), undo, grant })?;
    }
    let code = tool.run(server, call, arguments.clone(), cwd, caller)?;
    Ok(match &tool.kind {
        Kind::Npm(registries) if code == 0 => Reply::RunHere(registries.scripts_after(call, &arguments)),
        _ => Reply::Exit(code),
    })
}

/// Judges the call again, now that its words, its folder and the links on its paths are known.
fn is_as_judged(server: &Server, judged: &Invocation, arguments: &[String], cwd: &Path) -> bool {
    let Ok(text) =
        shlex::try_join([judged.program()].into_iter().chain(arguments.iter().map(String::as_str)))
    else {
        return false;
    };
    let verdict = server.broker.judge(&text, cwd);
    let is_same = |real: &Invocation| real.name == judged.name && real.purpose <= judged.purpose;
    cwd.is_absolute()
        && verdict.outcome() != Outcome::Deny
        && verdict.invocations().first().is_some_and(is_same)
}
