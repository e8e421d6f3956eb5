//! The user's own Codex, in the agent sandbox.

mod calls;
mod choice;
mod clouds;
mod config;
mod conversation;
mod failure;
mod helper;
mod interactive;
mod locate;
mod login;
mod postponed;
mod programs;
mod proof;
mod provider;
mod relayed;
mod requirements;

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use hobble_broker::{
    AGENT_HOME, AgentNeeds, AgentSandbox, Machine, RelayCall, RelayReply, Scope, Session, Stop,
};
use hobble_policy::{Masker, Settings, random_name};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;
use serde_json::{Value, json};

use crate::cli::login::Login;
use crate::cli::server_policy::ServerPolicy;
use crate::cli::silence::Silence;
use crate::cli::{self, Cli, instructions, text_file};
use crate::{Conversation, Request, Result, Runtime, WorkResult};
use calls::Calls;
use choice::{Choice, CommandLine};
pub use interactive::InteractiveCodex;
use login::Stored;
use provider::Provider;
use requirements::{POLICY_FILE, Requirements};

static CODEX: Cli = Cli {
    name: "codex",
    product: "Codex",
    oldest_version: "0.177.3",
    log_in: "codex login",
    login_file: "auth.json",
    records: "archived_sessions log secrets sessions shell_snapshots",
    settings: Settings::codex,
    greeting: cli::locate::Greeting {
        args: &[&["app-server", "--disable", "plugins", "--disable", "apps"]],
        switches: &[],
        folders: &["CODEX_HOME"],
        line: initialize,
        who_answers: locate::who_answers,
    },
};
/// The first that a folder has counts.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// Runs the JavaScript from which the model calls its tools. Codex looks for it beside itself.
const SCRIPT_HOST: &str = "codex-code-mode-host";
/// Codex refuses `rm -f` where nobody can approve it. Here the guard decides, and saves first. A rule of a
/// company's or the user's that forbids still wins.
const RULES: &str = r#"prefix_rule(pattern=[["rm", "/bin/rm", "env", "sh", "bash", "/bin/bash", "/usr/bin/bash"]], decision="allow")"#;
/// Codex's temporary folder. It warns if its home lies in that.
const TEMPORARY: &str = "/run/hobble/home/tmp";
/// Codex keeps no files for its tools to read back.
const NO_FILES: &str = "/run/hobble/empty.d";
/// The flag by which Codex's own sandbox and questions give way to hobble's.
const UNCONFINED: &str = "--dangerously-bypass-approvals-and-sandbox";

/// A CLI that is installed, has passed its version proof and is logged in.
pub struct Codex {
    program: PathBuf,
    login: Option<Login>,
    provider: Provider,
    requirements: Requirements,
    /// The layers of the user's settings in one, as the plain CLI has them.
    settings: Value,
}

impl Codex {
    /// Finds the CLI, and checks its version and login. This spends nothing: no real model is asked.
    pub fn find(machine: &Machine, workspaces: &[Workspace], stop: &Stop) -> Result<Self> {
        Self::find_for(&CommandLine::default(), machine, workspaces, stop)
    }

    fn find_for(
        given: &CommandLine,
        machine: &Machine,
        workspaces: &[Workspace],
        stop: &Stop,
    ) -> Result<Self> {
        let program = cli::locate::native_program(&CODEX, machine, workspaces)?;
        let choice = Choice::read(machine, workspaces, given)?;
        let mut codex = Self {
            program,
            login: Login::in_folder(&CODEX, &own_folder(machine))?,
            provider: Provider::of_the_account(&choice)?,
            requirements: Requirements::find()?,
            settings: choice.settings.clone(),
        };
        proof::require(machine, &codex.program, stop)?;
        let stored = Stored::find(&choice, &codex, stop)?;
        codex.provider = Provider::find(&choice, stored)?;
        if !codex.provider.gets_the_login || matches!(stored, Stored::Nothing | Stored::Keyring) {
            codex.login = None;
        }
        let account = requirements::confirm_hook(machine, &codex, stop)?;
        if let Some(choice) = Provider::amend(&choice, &account.settings) {
            codex.provider = Provider::find(&choice, stored)?;
        }
        if let Some(url) = account.routed_to {
            codex.provider.open("the address of your account", &url)?;
        }
        if let Some(helper) = &codex.provider.helper {
            helper.run(machine, Vec::new(), &Masker::new(machine.secret_values()), &|| {
                stop.reason().is_some()
            })?;
        }
        Ok(codex)
    }

    /// Where its key comes from, if it pays by use.
    pub fn metered_login(&self) -> Option<String> {
        let source = self.provider.key_source.as_deref().unwrap_or("the key that `codex login` stored");
        self.provider.is_metered.then(|| source.to_owned())
    }

    /// `home` becomes `CODEX_HOME`. It is in memory, and only links to the login.
    fn needs(&self, home: &Path, config: String, told: String) -> io::Result<AgentNeeds> {
        let login_at = unguessable()?;
        let folders = [("CODEX_HOME", home), ("TMPDIR", TEMPORARY.as_ref())];
        let mut variables = self.provider.variables.clone();
        variables.extend(folders.map(|(name, at)| (name.into(), at.to_string_lossy().into())));
        let mut mounts = vec![
            Mount::new(TEMPORARY, Content::Memory(Use::DataOnly)),
            Mount::new(home, Content::Memory(Use::DataAndLinks)),
            Mount::new(home.join(CODEX.login_file), Content::Link(login_at.join(CODEX.login_file))),
            text_file(home.join(config::FILE), config),
            text_file(home.join("AGENTS.md"), told),
            text_file(home.join("rules/hobble.rules"), RULES),
        ];
        mounts.extend(self.requirements.for_the_cli(&self.provider)?);
        for (variable, file) in self.provider.files() {
            variables.insert(variable, file.at.to_string_lossy().into());
            mounts.push(file);
        }
        let script_host = Mount::read_only(self.program.with_file_name(SCRIPT_HOST));
        mounts.extend(
            script_host.map(|found| Mount { at: Path::new("/run/hobble").join(SCRIPT_HOST), ..found }),
        );
        if let Some(login) = &self.login {
            mounts.extend(login.mounts(&login_at)?);
        } else if let Some(key) = &self.provider.key {
            // Only `codex exec` would take it from a variable.
            let stored = json!({"auth_mode": "apikey", "OPENAI_API_KEY": key});
            mounts.push(text_file(login_at.join(CODEX.login_file), stored));
        }
        let hosts = self.provider.hosts.clone();
        Ok(AgentNeeds { program: self.program.clone(), mounts, hosts, variables })
    }

    fn start(&self, session: &mut Session, needs: AgentNeeds) -> Result<AgentSandbox> {
        session.masker().learn(self.provider.secrets.clone());
        Ok(session.start_agent_sandbox(needs, NO_FILES.as_ref())?)
    }

    /// `None` unless the call asks for the provider's token.
    fn answer_helper(&self, session: &Session, call: &RelayCall, caller: BorrowedFd) -> Option<RelayReply> {
        self.provider.helper.as_ref()?.answer(session, call, caller)
    }

    /// What a sandbox needs for asking the CLI about itself.
    fn bare_needs(&self) -> io::Result<AgentNeeds> {
        self.needs(&unguessable()?, config::to_toml(&config::fixed(self))?, String::new())
    }

    /// See [`Login::take_turn`].
    fn take_turn(&self) -> io::Result<Option<File>> {
        self.login.as_ref().map(Login::take_turn).transpose()
    }
}

/// The first line to `codex app-server`.
fn initialize() -> Value {
    let client = json!({"clientInfo": {"name": "hobble", "version": env!("CARGO_PKG_VERSION")}});
    json!({"id": 0, "method": "initialize", "params": client})
}

/// The user's `settings` can name further files, for folders that have no `AGENTS.md`.
fn told_at_start(session: &Session, settings: &Value, cwd: &Path) -> Result<String> {
    let further = cli::items(settings.get("project_doc_fallback_filenames")).filter_map(Value::as_str);
    let further = further.filter(|name| !name.is_empty() && !name.contains('/'));
    Ok(instructions::gather(session, &Vec::from_iter(INSTRUCTION_FILES.into_iter().chain(further)), cwd)?)
}

/// A folder with a random name, to which no link that a command plants can lead.
fn unguessable() -> io::Result<PathBuf> {
    Ok(Path::new(AGENT_HOME).join(random_name()?))
}

/// Where the user's Codex keeps its login and settings.
fn own_folder(machine: &Machine) -> PathBuf {
    machine.environment.absolute_path("CODEX_HOME").unwrap_or_else(|| machine.places.home.join(".codex"))
}

impl Runtime for Codex {
    fn name(&self) -> &str {
        CODEX.name
    }

    fn widen(&self, scope: &mut Scope) {
        programs::add_to(scope, &self.program);
        scope.for_commands.extend(self.requirements.for_its_hooks());
    }

    fn remembers(&self, kept: &Conversation) -> io::Result<bool> {
        Ok(kept.find(conversation::RESUMABLE)?.is_some())
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        let (cwd, home) = (request.cwd, unguessable()?);
        let told = told_at_start(session, &self.settings, cwd)? + instructions::unattended(request.question);
        let config =
            config::contained(config::for_a_node(session, request.question.is_some()), self, session, cwd)?;
        let mut needs = self.needs(&home, config, told)?;
        needs.mounts.extend(
            request.conversation.map(|kept| cli::writable(home.join("sessions"), kept.folder.clone())),
        );
        let sandbox = self.start(session, needs)?;
        proof::require(session.machine(), &self.program, session.stop())?;
        let policy = ServerPolicy::watch(&POLICY_FILE, &sandbox, &home)?;
        let silence = Silence::new(session.machine().settings.codex().silence());
        let calls = Calls::new(session, None).asking(request.question);
        let work = sandbox.serve_relay(
            |call, caller| {
                silence.excused(|| {
                    self.answer_helper(calls.session, &call, caller)
                        .unwrap_or_else(|| relayed::handle(&calls, &call, caller, &[]))
                })
            },
            || {
                policy.enforce_during(&sandbox, || {
                    conversation::hold(&calls, &sandbox, &silence, request, self)
                })
            },
        );
        calls.close();
        work
    }
}
