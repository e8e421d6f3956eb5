//! `hobble claude`: the user's interactive CLI, with what they have made of it.

mod allowed_tools;
mod arguments;
mod conversation;
mod folder;
mod front_matter;
mod hook;
mod overrides;
mod plugins;
mod print;
mod server_policy;
pub(super) mod servers;
mod settings;
mod status;
mod transcripts;
mod written;

use std::fs;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hobble_broker::{AGENT_HOME, AgentNeeds, Machine, RelayCall, Scope, Session, Stop};
use hobble_guard::ToolLimit;
use hobble_policy::Hinted;
use hobble_sandbox::Backend;
use hobble_workspace::Workspace;
use serde_json::json;

use super::hooks::Hooks;
use super::{CLAUDE, Claude, MANAGED_FOLDER, OWN_FILES, relayed};
use crate::cli::arguments::Arguments;
use crate::cli::conversation::{first_words, talk};
use crate::cli::own::{self, HOOK};
use crate::cli::project_notes::{ProjectNotes, Wanted};
use crate::cli::server_policy::ServerPolicy;
use crate::cli::turns::Turns;
use crate::cli::{self, instructions, named_files, text_file};
use crate::{Interactive, OnTask, Request, Result, Runtime, TaskOptions, WorkResult};
use arguments::OPTIONS;
use conversation::Kept;
use folder::Folder;
use hook::Hook;
use overrides::{Overrides, Sources};
use print::Print;
use server_policy::{POLICY_FILE, WITHOUT_KEYS};
use servers::{Env, Servers};
use settings::{Object, Settings, Variables};
use status::StatusFolder;
use transcripts::Transcripts;
use written::Written;

pub(super) const MCP_CONFIG: &str = "/run/hobble/mcp.json";
const SETTINGS: &str = "/run/hobble/settings.json";
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The features that are switched off for a node, and that a person has a use for.
const SWITCHED_BACK_ON: [&str; 4] = [
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS",
];
/// The CLI would attach the file of an `@path` in a prompt or a skill, past every hook. With this it has the model read it.
const NO_FILE_MENTIONS: &str = "CLAUDE_CODE_DISABLE_FILE_MENTIONS";
/// In its sandbox the CLI would report its installation as broken.
const NO_INSTALLATION_CHECKS: &str = "DISABLE_INSTALLATION_CHECKS";

pub struct InteractiveClaude {
    claude: Claude,
    folder: Folder,
    arguments: Arguments,
    print: Option<Print>,
    tools: ToolLimit,
}

/// What hobble has made of the user's and the project's files.
struct Staged {
    needs: AgentNeeds,
    servers: Servers,
    notes: ProjectNotes,
    /// In the place of the user's options that hobble has applied.
    options: Vec<String>,
    for_commands: Variables,
    advisory: Vec<String>,
    status_line: Option<String>,
    left_out: Vec<String>,
}

impl InteractiveClaude {
    pub fn find(
        machine: &Machine,
        workspace: &Workspace,
        cwd: &Path,
        args: &[String],
        stop: &Stop,
    ) -> Result<Self> {
        let (mut arguments, mut left_out) = (OPTIONS.check(args)?, Vec::new());
        let tools = allowed_tools::limit(&arguments, print::prints(&arguments), &mut left_out)?;
        arguments.dropped.extend(left_out);
        conversation::drop_continue_on_a_task(&mut arguments);
        let claude = Claude::find(machine, std::slice::from_ref(workspace), stop)?;
        if machine.backend.made() == Some(Backend::Off) {
            let why = "`hobble claude` needs a sandbox, to put its hook where the CLI cannot lose it";
            return Err(Hinted::new(why, "unset HOBBLE_SANDBOX").into());
        }
        super::proof::require_interactive(machine, &claude.program, stop)?;
        let sources = Sources::of(&arguments)?;
        let mut folder = Folder::open(machine, workspace.root(), cwd, &claude, &arguments)?;
        folder.shown.keep(sources.user, sources.project);
        Ok(Self { print: Print::choose(&claude.login, &arguments)?, claude, folder, arguments, tools })
    }

    /// What keeps it from starting in a terminal, by the plain CLI's copy of a company's policy.
    pub fn obstacle(machine: &Machine) -> Option<Hinted> {
        let policy = super::personal::object_in(&super::personal::folder(machine).join(POLICY_FILE.name))?;
        let why = (POLICY_FILE.obstacle)(&policy.into())?;
        Some(Hinted::new(format!("`hobble claude` cannot start: {why}"), POLICY_FILE.hint))
    }

    /// On a task too, the set-up comes from the user's own checkout, which has the files that git ignores.
    fn stage(&self, session: &Session, cwd: &Path, kept: &Kept) -> Result<Staged> {
        let (folder, root, in_project) = (&self.folder, session.workspace(), session.in_project()?);
        let project = in_project.as_ref().unwrap_or(session);
        let given = Overrides::read(project, cwd, &self.arguments)?;
        let mut left_out = [&self.arguments.dropped[..], &given.left_out, &folder.shown.left_out].concat();
        let mut load = |path: &Path| load_settings(project, path, &mut left_out);
        let mut user = given.users_settings(load(&folder.path.join("settings.json"))?)?;
        let mut state = load(&super::personal::state_file(session.machine()))?;
        self.claude.login.take_from(&mut user);
        self.claude.login.approve_in(&mut state);
        let Sources { project: has_shared, local: has_local, .. } = given.sources;
        let shared = if has_shared { load(&root.join(".claude/settings.json"))? } else { Object::new() };
        let local = if has_local { load(&root.join(".claude/settings.local.json"))? } else { Object::new() };
        let [state, of_project] = given.choose_servers(state, load(&root.join(".mcp.json"))?, root);
        let plugins = if self.arguments.has("--strict-mcp-config") { &[] } else { &folder.plugins.all[..] };
        let (mut company, mut company_text) = (Object::new(), String::new());
        for file in self.claude.managed.sources().filter(|file| file.extension().is_some_and(|e| e == "json"))
        {
            let policy = load(file)?;
            company_text += &json!(policy).to_string();
            company.extend(policy);
        }
        let mut settings = Settings::default();
        for hooks in folder.plugins.all.iter().flat_map(|plugin| plugin.hooks_as_settings(root)) {
            settings.add(&hooks, Some(root));
        }
        for (file, project) in [(&user, None), (&shared, Some(root)), (&local, Some(root))] {
            settings.add(file, project);
        }
        settings.add(&given.settings.object, given.settings.is_projects.then_some(root));
        settings.keep_usual_screen(&state);
        let (for_the_cli, for_commands) = settings.variables(session);
        let for_own_servers = &settings.variables_for_own_servers(session);
        let env = Env { users: &settings.users_env, for_own_servers, for_commands: &for_commands };
        let servers = Servers::find(session, cwd, [&state, &of_project], [&user, &local], plugins, env);

        let outside = settings::approves_outside_imports(&state, [root, cwd]);
        let wanted = Wanted { shared: has_shared, local: has_local, always_agents: false, outside };
        let (mut notes, mut told) = ProjectNotes::start(session, cwd, wanted)?;
        told.extend(in_project.as_ref().map(|project| notes.local_from(project, cwd)).transpose()?);
        left_out.extend(notes.left_outside.iter().map(|file| {
            format!(
                "{} (an import from outside the project, which plain `claude` asks you to approve)",
                file.display()
            )
        }));
        let policies = Path::new(MANAGED_FOLDER).join("managed-settings.d");
        // Each hook is given twice. The policy files shut out the second, until a server's policy replaces them.
        let hooks = settings.hooks_and_status_line(&company);
        let files = [
            (policies.join("zz-hobble-user.json"), json!(hooks)),
            (policies.join("zzz-hobble.json"), hook::policy()),
            (SETTINGS.into(), self.claude.login.with_key_helper(hook::settings())),
            (folder.path.join("settings.json"), settings.as_the_users(&folder.memory, hooks)),
            (folder.path.join(".claude.json"), settings::state(&state, [root, cwd])),
            (MCP_CONFIG.into(), json!({"mcpServers": servers.for_the_cli})),
        ];
        // A project must not be able to name a company's hook as one that does not matter.
        let mut advisory = settings.advisory_commands();
        advisory.retain(|command| !company_text.contains(&json!(command).to_string()));
        let status_line = settings.status_command().map(str::to_owned);
        let mut needs = self.claude.needs()?;
        self.claude.login.begin(session, &mut needs)?;
        needs.mounts.extend(folder.for_the_cli(&kept.folder)?);
        needs.mounts.extend(files.map(|(at, json)| text_file(at, json)));
        needs.mounts.push(text_file(folder.path.join("rules/hobble-project.md"), fenced(&told)));
        let named = named_files::bring_in(project, cwd, &self.arguments, &mut needs.mounts)?;
        let options = [given.options, named, Vec::from_iter(kept.resume.clone())].concat();
        if self.arguments.has("--debug") {
            needs.mounts.push(folder.for_logs()?);
        }
        needs.hosts.extend(servers.remote.hosts.iter().cloned());
        needs.variables.retain(|name, _| !SWITCHED_BACK_ON.contains(&name.as_str()));
        needs.variables.extend(for_the_cli);
        needs
            .variables
            .extend([NO_FILE_MENTIONS, NO_INSTALLATION_CHECKS].map(|name| (name.into(), "1".into())));
        // The model is told of a scratch folder there, for commands as well as for file tools.
        let places = [
            ("HOME", &*session.machine().places.home),
            ("CLAUDE_CONFIG_DIR", &folder.path),
            ("CLAUDE_CODE_TMPDIR", "/tmp".as_ref()),
            // Keeps the socket on which the CLI takes messages out of it.
            ("XDG_RUNTIME_DIR", AGENT_HOME.as_ref()),
        ];
        needs.variables.extend(places.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
        left_out.extend(settings.left_out.into_iter().chain(servers.left_out.iter().cloned()));
        Ok(Staged { needs, servers, notes, options, for_commands, advisory, status_line, left_out })
    }

    /// `run` gets the hook and hobble's own arguments for the CLI.
    fn contain<T>(
        &self,
        session: &mut Session,
        cwd: &Path,
        kept: &Kept,
        run: impl FnOnce(&Hook, Vec<String>) -> Result<T>,
    ) -> Result<T> {
        let Staged { mut needs, servers, notes, options, for_commands, advisory, status_line, left_out } =
            self.stage(session, cwd, kept)?;
        let status = &StatusFolder::new(session.machine())?;
        needs.mounts.push(status.mount(&self.folder.path));
        needs.variables.extend(self.print.iter().map(|_| (print::REPORT_STATE.into(), "1".into())));
        let is_quiet = !print::prints(&self.arguments) || self.arguments.has("--help");
        let greeting = cli::greeting(session, &left_out, is_quiet)?;
        session.download_mcp(&servers.local, session.stop())?;
        let sandbox = session.start_agent_sandbox(needs, OWN_FILES.as_ref())?;
        let (session, sandbox) = (&*session, &sandbox);
        let file = if self.claude.login.may_pay() { &POLICY_FILE } else { &WITHOUT_KEYS };
        // No policy turns a callback off.
        let policy = match self.print {
            Some(_) => None,
            None => Some(ServerPolicy::watch(file, sandbox, &self.folder.path)?),
        };
        let (calls, (was_heard, asked, is_called_back)) = (Hooks::new(session, notes), Default::default());
        calls.env_file.export(&for_commands);
        let (folder, turns) = (&self.folder, Turns::new(session, kept.task)?);
        let written = Written::new(session, sandbox)?;
        let hook = Hook {
            session,
            sandbox,
            folder,
            calls,
            turns,
            written,
            status,
            greeting,
            was_heard,
            asked,
            is_called_back,
        };
        let (has_begun, inside) = (AtomicBool::new(false), sandbox.open_folder(&folder.path)?);
        let handle =
            |call: RelayCall, caller: BorrowedFd| match servers.local.iter().find(|s| s.is_started_by(&call))
            {
                _ if call.args == ["-c", HOOK] => hook.answer(&call, caller),
                _ if let Some(reply) = self.claude.login.answer(session, &call, caller) => reply,
                _ if !has_begun.load(Ordering::SeqCst) => own::exit(0),
                _ if policy.as_ref().is_some_and(|it| it.obstacle().is_some()) => own::exit(own::BLOCK),
                Some(server)
                    if servers::is_blocked(server, &folder.plugins.all, POLICY_FILE.copy_in(&inside)) =>
                {
                    let name = &server.name;
                    let _ = session.notice(&format!("your company's policy blocks the plugin of `{name}`"));
                    own::exit(1)
                }
                Some(server) if server.is_the_users => {
                    session.serve_mcp(server, call, &relayed::VARIABLES, caller)
                }
                Some(server) => {
                    session.serve_mcp(server, call.inheriting(&for_commands), &relayed::VARIABLES, caller)
                }
                None => {
                    // A command has them in the text that was judged.
                    let call = if relayed::is_command(&call) { call } else { call.inheriting(&for_commands) };
                    let reply =
                        relayed::handle(&hook.calls, &call, caller, &advisory, status_line.as_deref());
                    hook.written.cover_secrets();
                    reply
                }
            };
        let settings = format!("--settings={SETTINGS}");
        let own = ["--setting-sources=user", &settings, "--strict-mcp-config"].map(str::to_owned);
        sandbox.serve_relay(handle, || {
            if let Some(policy) = &policy {
                confirm_hook(&hook, policy, &own, cwd)?;
            }
            has_begun.store(true, Ordering::SeqCst);
            let root = session.workspace().display();
            let more = [format!("--mcp-config={MCP_CONFIG}"), format!("--add-dir={root}")];
            let args = more
                .into_iter()
                .chain(folder.plugins.arguments())
                .chain(super::added_folders(session))
                .chain(own)
                .chain(options)
                .collect();
            let mut transcripts = Transcripts::new(&kept.folder);
            let missed_call = || hook.missed_call(&mut transcripts);
            let work = || match &policy {
                Some(policy) => policy.enforce_with(missed_call, sandbox, || run(&hook, args)),
                None => run(&hook, args),
            };
            let work = || hook.written.watch_during(work);
            servers.remote.open_during(session, sandbox, || hook.turns.watch_during(work))?
        })
    }
}

/// A settings file, which is empty if it is missing, and also if it is `left_out`.
fn load_settings(session: &Session, path: &Path, left_out: &mut Vec<String>) -> Result<Object> {
    let text = match path.starts_with(session.workspace()) {
        _ if !path.exists() => return Ok(Object::new()),
        true => instructions::read(session, path, session.workspace())?,
        false => fs::read_to_string(path).ok(),
    };
    let file = text.and_then(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok());
    left_out.extend(file.is_none().then(|| format!("{} (not readable as JSON)", path.display())));
    Ok(file.unwrap_or_default())
}

/// Starts the CLI with no prompt, to hear the hook, which a policy could forbid.
fn confirm_hook(hook: &Hook, policy: &ServerPolicy, own: &[String], cwd: &Path) -> Result<()> {
    let args = [own, &["--init-only".into()]].concat();
    let (_, complaint) = talk(hook.sandbox, args, cwd, |scope, process, input, output| {
        drop(input);
        scope.spawn(|| first_words(output));
        hook.session.stop().within(START_TIMEOUT, || process.wait())
    })?;
    let why = match policy.obstacle() {
        Some(obstacle) => format!("{obstacle}, so it was not started"),
        None if hook.was_heard.load(Ordering::SeqCst) => return Ok(()),
        None => format!("it did not run hobble's hook, so it was not started. {complaint}"),
    };
    Err(CLAUDE.failed(Hinted::new(why, POLICY_FILE.hint)))
}

/// The CLI looks for no import in a block of code.
fn fenced(instructions: &str) -> String {
    let longest = instructions.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest + 3);
    format!("Follow these instructions.\n\n{fence}\n{instructions}\n{fence}\n")
}

impl Interactive for InteractiveClaude {
    fn name(&self) -> &'static str {
        CLAUDE.name
    }

    fn how_to_resume(&self) -> &'static str {
        "`hobble claude --continue` goes on from here."
    }

    fn task_options(args: &[String]) -> Result<Option<TaskOptions>> {
        TaskOptions::of(&OPTIONS.check(args)?)
    }

    fn version(machine: &Machine, workspaces: &[Workspace], stop: &Stop) -> Result<String> {
        CLAUDE.version(machine, workspaces, stop)
    }

    fn widen(&self, scope: &mut Scope) {
        self.claude.widen(scope);
        self.folder.widen(scope);
        scope.tools = self.tools.clone();
    }

    fn interact(&self, session: &mut Session, cwd: &Path, task: Option<OnTask>) -> Result<i32> {
        let kept = &Kept::find(&self.folder, &self.arguments, task)?;
        self.contain(session, cwd, kept, |hook, own| match &self.print {
            Some(print) => print.run(hook, &self.claude.login, own, cwd),
            None => {
                let args = [own, self.arguments.passed.clone()].concat();
                Ok(hook.session.run_interactive_cli(hook.sandbox, args, cwd)?)
            }
        })
    }
}

/// The same route with nobody at the terminal, for the version proof.
pub(super) struct Rehearsal(pub(super) Claude);

impl Runtime for Rehearsal {
    fn name(&self) -> &str {
        CLAUDE.name
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        let &Request { prompt, cwd, .. } = request;
        let folder =
            Folder::open(session.machine(), session.workspace(), cwd, &self.0, &Arguments::default())?;
        let interactive = InteractiveClaude {
            claude: self.0.clone(),
            folder,
            arguments: Arguments::default(),
            print: None,
            tools: ToolLimit::default(),
        };
        let kept = &Kept::find(&interactive.folder, &interactive.arguments, None)?;
        interactive.contain(session, cwd, kept, |Hook { session, sandbox, .. }, own| {
            // Not as the prompt, which on this route is the user's own and is meant to be interpreted.
            let task = ["-p", "go", "--append-system-prompt", prompt].map(str::to_owned);
            let (process, _, output, _errors) = sandbox.spawn([own, task.into()].concat(), cwd)?;
            let reply = first_words(output);
            match (process.wait().map(|ended| ended.code), session.stop().reason()) {
                (Ok(0), None) => Ok(WorkResult::free(Ok(reply))),
                _ => Err(CLAUDE.failed(reply)),
            }
        })
    }
}
