//! The user's own Claude Code, in the agent sandbox.

mod conversation;
mod env_file;
mod hooks;
mod interactive;
mod login;
mod personal;
mod plugin;
mod proof;
mod protocol;
mod relayed;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use hobble_broker::{AGENT_HOME, AgentNeeds, Machine, Scope, Session, Stop};
use hobble_policy::Settings;
use hobble_workspace::Workspace;
use serde_json::json;

use crate::cli::conversation::Ending;
use crate::cli::locate::Greeting;
use crate::cli::managed::ManagedPolicy;
use crate::cli::project_notes::{ProjectNotes, Wanted};
use crate::cli::silence::Silence;
use crate::cli::{self, Cli, instructions, text_file};
use crate::{Conversation, Request, Result, Runtime, WorkResult, tools};
use conversation::Driver;
use hooks::Hooks;
pub use interactive::InteractiveClaude;
use interactive::MCP_CONFIG;
use login::Login;
pub use plugin::Plugin;

pub(crate) static CLAUDE: Cli = Cli {
    name: "claude",
    product: "Claude Code",
    oldest_version: "2.1.317",
    log_in: "claude auth login",
    login_file: ".credentials.json",
    records: "backups debug file-history ide paste-cache projects session-env sessions shell-snapshots",
    settings: Settings::claude,
    greeting: Greeting {
        args: &[&protocol::STREAMING, &["--setting-sources", "", "--strict-mcp-config"]],
        switches: &SWITCHES,
        folders: &["CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR"],
        line: protocol::initialize,
        who_answers: |output, _| protocol::handshake(output).ok()??.pid,
    },
};
const MANAGED_FOLDER: &str = "/etc/claude-code";
/// Where the CLI puts a result too long to show, for the model to read back.
pub(crate) const OWN_FILES: &str = "/run/hobble/home/.claude/projects";
const INSTRUCTIONS: &str = "/run/hobble/instructions.md";
/// What a transcript holds once the CLI can resume it.
const RESUMABLE: &str = r#""type":"assistant""#;

const SWITCHES: [&str; 7] = [
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
];
const PASSED_ON: [&str; 4] =
    ["ANTHROPIC_MODEL", "API_TIMEOUT_MS", "BASH_DEFAULT_TIMEOUT_MS", "CLAUDE_CODE_MAX_RETRIES"];

/// A CLI that is installed, has passed its version proof and is logged in.
#[derive(Clone)]
pub struct Claude {
    program: PathBuf,
    login: Login,
    managed: ManagedPolicy,
    variables: BTreeMap<String, String>,
}

impl Claude {
    /// Finds the CLI, and checks its version and login. This spends nothing: no real model is asked.
    pub fn find(machine: &Machine, workspaces: &[Workspace], stop: &Stop) -> Result<Self> {
        let program = cli::locate::native_program(&CLAUDE, machine, workspaces)?;
        let managed = ManagedPolicy::find(MANAGED_FOLDER)?;
        let login = Login::find(machine, workspaces, stop)?;
        proof::require(machine, &program, stop)?;
        let claude = Self { program, login, managed, variables: machine.environment.select(&PASSED_ON) };
        claude.login.confirm(machine, claude.needs()?, stop)?;
        Ok(claude)
    }

    /// The login in words, unless it is a subscription.
    pub fn metered_login(&self) -> Option<String> {
        self.login.is_metered().then(|| self.login.to_string())
    }

    fn needs(&self) -> io::Result<AgentNeeds> {
        let (program, mounts, mut variables) =
            (self.program.clone(), self.managed.for_the_cli(), self.variables.clone());
        variables.extend(SWITCHES.map(|name| (name.to_owned(), "1".to_owned())));
        variables.insert("BASH_MAX_TIMEOUT_MS".to_owned(), hooks::NO_TIMEOUT_MS.to_string());
        let mut needs = AgentNeeds { program, mounts, hosts: Vec::new(), variables };
        self.login.add_to(&mut needs)?;
        Ok(needs)
    }
}

fn added_folders(session: &Session) -> impl Iterator<Item = String> {
    session.added_workspaces().into_iter().map(|root| format!("--add-dir={}", root.display()))
}

/// The CLI's arguments. The prompt is not among them: any process could read it there.
fn arguments(session: &Session, request: &Request, login: &Login) -> Vec<String> {
    let mut tools: Vec<&str> = tools::names().filter(|tool| session.tools().offers(tool)).collect();
    tools.extend(request.question.map(|_| hooks::ASK));
    // The hook decides. These rules are a second lock on the login.
    let denied = [
        format!("Read(/{AGENT_HOME}/login-*/**)"),
        format!("Edit(/{AGENT_HOME}/**)"),
        "Read(//proc/**)".into(),
    ];
    let settings = login.with_key_helper(json!({"permissions": {"deny": denied}})).to_string();
    let options = [
        ["--setting-sources", ""],
        ["--settings", &settings],
        ["--permission-mode", "manual"],
        ["--permission-prompt-tool", "stdio"],
        ["--tools", &tools.join(",")],
        ["--append-system-prompt-file", INSTRUCTIONS],
        ["--append-subagent-system-prompt-file", INSTRUCTIONS],
        ["--add-dir", &session.workspace().to_string_lossy()],
    ];
    let switches = ["--strict-mcp-config", "--disable-slash-commands"];
    let fixed = [&protocol::STREAMING[..], &switches, options.as_flattened()].concat();
    let mut args = Vec::from_iter(fixed.into_iter().map(str::to_owned));
    args.extend(added_folders(session));
    args.extend(request.live.map(|_| "--include-partial-messages".to_owned()));
    args.extend(request.model.map(|model| format!("--model={model}")));
    args.extend(request.budget_usd.map(|usd| format!("--max-budget-usd={usd}")));
    args.extend(request.plugin.map(|_| format!("--plugin-dir={}", plugin::AT)));
    args.extend(request.agent.map(|name| format!("--agent={}:{name}", plugin::NAME)));
    args
}

impl Runtime for Claude {
    fn name(&self) -> &str {
        CLAUDE.name
    }

    fn widen(&self, scope: &mut Scope) {
        // The CLI is ripgrep when it is started under that name.
        scope.add_program("rg".as_ref(), &self.program);
        scope.for_commands.extend(self.managed.for_its_hooks(|at| {
            at.strip_prefix(MANAGED_FOLDER).is_ok_and(|name| name.to_string_lossy().starts_with("managed-"))
        }));
    }

    fn remembers(&self, conversation: &Conversation) -> io::Result<bool> {
        Ok(conversation.find(RESUMABLE)?.is_some())
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        let mut needs = self.needs()?;
        self.login.begin(session, &mut needs)?;
        let (notes, mut told) = ProjectNotes::start(session, request.cwd, Wanted::IN_A_NODE)?;
        told.push_str(&hooks::timeout_note(session));
        told.push_str(instructions::unattended(request.question));
        let servers = personal::add_to(&mut told, session, request.cwd)?;
        let mut args = arguments(session, request, &self.login);
        if !servers.for_the_cli.is_empty() {
            needs.mounts.push(text_file(MCP_CONFIG, json!({"mcpServers": servers.for_the_cli})));
            needs.hosts.extend(servers.remote.hosts.iter().cloned());
            args.push(format!("--mcp-config={MCP_CONFIG}"));
        }
        if let Some(plugin) = request.plugin {
            needs.mounts.push(plugin.for_the_cli()?);
            if session.tools().offers("Skill") {
                told.push_str(&session.masker().mask(&plugin.list_of_skills()?));
            }
        }
        needs.mounts.push(text_file(INSTRUCTIONS, told));
        needs.mounts.extend(request.conversation.map(|kept| cli::writable(OWN_FILES, kept.folder.clone())));
        let earlier = request.conversation.map(|kept| kept.find(RESUMABLE)).transpose()?;
        let resumed = earlier.flatten().map(|(id, _)| id);
        args.extend(resumed.iter().map(|id| format!("--resume={id}")));
        let sandbox = session.start_agent_sandbox(needs, OWN_FILES.as_ref())?;
        proof::require(session.machine(), &self.program, session.stop())?;
        let (session, silence) = (&*session, Silence::new(session.machine().settings.claude().silence()));
        let (hooks, is_resumed) = (Hooks::new(session, notes).asking(request.question), resumed.is_some());
        let driver = &Driver { hooks, login: &self.login, silence, is_resumed, input: Default::default() };
        let Driver { hooks, silence, .. } = driver;
        let handle = |call, caller: BorrowedFd| match servers.local.iter().find(|s| s.is_started_by(&call)) {
            Some(server) => session.serve_mcp(server, call, &relayed::VARIABLES, caller),
            None => silence.excused(|| {
                let for_the_login = self.login.answer(session, &call, caller);
                for_the_login.unwrap_or_else(|| relayed::handle(hooks, &call, caller, &[], None))
            }),
        };
        let work = || {
            CLAUDE.hold(session, &sandbox, args, request.cwd, |scope, input, output| {
                *driver.input.lock() = Some(input);
                let mut ending = driver.follow(scope, silence.watch(output), request.prompt, request.live)?;
                if let Some(Ending { reply: Err(report), .. }) = &mut ending {
                    self.login.explain(report, &sandbox);
                }
                Ok(ending)
            })
        };
        sandbox.serve_relay(handle, || servers.remote.open_during(session, &sandbox, work))?
    }
}
