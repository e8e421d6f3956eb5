//! `hobble codex`: the user's interactive CLI, with what they have made of it. Its folder is a private one
//! at the real one's path, so nothing that it could run or obey at its next start is writable.

mod arguments;
mod conversations;
mod images;
mod notify;
mod overrides;
mod plugins;
mod settings;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Once;

use hobble_broker::{AgentNeeds, Machine, RelayCall, Scope, Session, Stop};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;
use serde_json::json;

use super::calls::{Calls, InteractiveState};
use super::config::PROFILE_ENDING;
use super::requirements::POLICY_FILE;
use super::{CODEX, Codex, INSTRUCTION_FILES, UNCONFINED, config, own_folder, relayed, told_at_start};
use crate::cli::arguments::Arguments;
use crate::cli::server_policy::ServerPolicy;
use crate::cli::turns::Turns;
use crate::cli::visible::{VisibleParts, is_loose};
use crate::cli::{self, lists, named_files, text_file};
use crate::{Interactive, OnTask, Result, Runtime, TaskOptions};
use arguments::OPTIONS;
use conversations::Conversations;
use plugins::Plugins;
use settings::Settings;

const SHOWN_BY_ENTRY: [&str; 3] = ["agents", "rules", "skills"];
const SHOWN_WHOLE: [&str; 6] = ["bin", "hooks", HOOKS_FILE, "prompts", "scripts", "themes"];
const HOOKS_FILE: &str = "hooks.json";
const SERVER_GRACE: &str = "mcp_optional_startup_grace_ms";
const NEVER_THERE: &str = "Not under hobble: web search, apps, your account's plugins, typing to a running command, saving changed settings.";

pub struct InteractiveCodex {
    codex: Codex,
    arguments: Arguments,
    folder: VisibleParts,
    settings: Settings,
    plugins: Plugins,
    /// The user's own instructions, from their `AGENTS.md`.
    instructions: String,
    conversations: Conversations,
}

impl InteractiveCodex {
    /// The folder that `--cd` names, in which the caller is to go on.
    pub fn folder(args: &[String]) -> Result<Option<String>> {
        Ok(OPTIONS.check(args)?.last("--cd").map(str::to_owned))
    }

    pub fn find(
        machine: &Machine,
        workspace: &Workspace,
        started_in: &Path,
        cwd: &Path,
        args: &[String],
        stop: &Stop,
    ) -> Result<Self> {
        let mut arguments = OPTIONS.check(args)?;
        if started_in != cwd {
            overrides::anchor_files(&mut arguments, started_in);
        }
        let mut folder = VisibleParts::open(&CODEX, machine, &own_folder(machine), workspace.root())?;
        let path = folder.path.clone();
        let (mut settings, mut files) = (Settings::default(), BTreeMap::new());
        for entry in fs::read_dir(&path)? {
            let (file, name) =
                entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
            if name == config::FILE || name.ends_with(PROFILE_ENDING) {
                if let Some(real) = folder.source(&file, false) {
                    files.insert(name, config::read(&real)?);
                }
            } else if name == "rules" && arguments.has("--ignore-rules") {
                continue;
            } else if SHOWN_BY_ENTRY.contains(&&*name) {
                folder.show_each(&file, &file, false, 1)?;
            } else if SHOWN_WHOLE.contains(&&*name) || is_loose(&file) && !INSTRUCTION_FILES.contains(&&*name)
            {
                folder.show(&file, &file, false, 0)?;
            }
        }
        settings.left_out = overrides::apply(&arguments, &mut files, cwd)?;
        let mut plugins = Plugins::default();
        for (name, mut file) in files {
            plugins.add(machine, workspace.root(), &mut folder, &mut file)?;
            settings.add(machine, name, file);
        }
        settings.hooks.append(&mut plugins.hooks);
        if let Some(real) = folder.source(&path.join(HOOKS_FILE), false) {
            settings.hooks.extend(serde_json::from_slice(&fs::read(real)?).ok());
        }
        for file in settings.named_files(&path, &machine.places.home) {
            if !file.starts_with(workspace.root()) {
                folder.show(&file, &file, false, 0)?;
            }
        }
        settings
            .left_out
            .extend(path.join(".env").exists().then(|| "Codex's `.env`, but for its login".to_owned()));
        let skills = machine.places.home.join(".agents/skills");
        folder.show_each(&skills, &skills, false, 1)?;
        let own = INSTRUCTION_FILES.iter().find_map(|name| folder.source(&path.join(name), false));
        let instructions =
            String::from_utf8_lossy(&own.map(fs::read).transpose()?.unwrap_or_default()).into_owned();

        let mut codex = Codex::find_for(
            &overrides::for_the_provider(&arguments),
            machine,
            std::slice::from_ref(workspace),
            stop,
        )?;
        codex.requirements.allows_plugins = !plugins.is_empty();
        let conversations = Conversations::open(machine, workspace.root())?;
        if !arguments.has(cli::task::OPTION) && arguments.passed.iter().any(|arg| lists("resume fork", arg)) {
            conversations.bring_in(&path, workspace.root())?;
            conversations.follow(workspace.root(), &machine.earlier_places(workspace.root()))?;
        }
        Ok(Self { codex, arguments, folder, settings, plugins, instructions, conversations })
    }

    fn needs(&self, session: &Session, cwd: &Path, left_out: &mut Vec<String>) -> Result<AgentNeeds> {
        let (path, home) = (&self.folder.path, &session.machine().places.home);
        let mut files = self.settings.files.clone();
        left_out
            .extend(BTreeSet::from_iter(files.values_mut().flat_map(|file| variables::sift(session, file))));
        let mut main = files.remove(config::FILE).unwrap_or(json!({}));
        let told = format!("{}\n{}", self.instructions, told_at_start(session, &self.codex.settings, cwd)?);
        // Codex begins a turn without a server that is slow to start, and a sandbox makes each one slower.
        if !self.settings.servers.is_empty() && main.get(SERVER_GRACE).is_none() {
            config::overlay(&mut main, json!({SERVER_GRACE: 30_000}));
        }
        // Codex would unpack its own skills where no command can read them.
        if !path.join("skills/.system").exists() {
            config::overlay(&mut main, json!({"skills": {"bundled": {"enabled": false}}}));
        }
        let mut needs = self.codex.needs(path, config::contained(main, &self.codex, session, cwd)?, told)?;
        for (name, profile) in files {
            needs.mounts.push(text_file(path.join(name), config::to_toml(&profile)?));
        }
        needs.mounts.push(Mount::new(home, Content::Memory(Use::DataOnly)));
        needs.mounts.extend(self.folder.read_only(Use::DataOnly));
        needs.mounts.extend(self.plugins.for_the_cli(path));
        if !session.is_offline() && !self.settings.remote.hosts.is_empty() {
            needs.hosts.extend(self.settings.remote.hosts.iter().cloned());
            needs.mounts.extend(mcp_logins(path)?);
        }
        needs.variables.extend(self.settings.variables.clone());
        needs.variables.insert("HOME".into(), home.to_string_lossy().into_owned());
        Ok(needs)
    }

    fn left_out(&self, session: &Session, cwd: &Path) -> Vec<String> {
        let projects = cli::folders_up(cwd, session.workspace()).map(|folder| folder.join(".codex"));
        let projects = projects.filter(|own| own.exists()).map(|own| own.display().to_string());
        let named = self.arguments.dropped.iter().chain(&self.settings.left_out).chain(&self.folder.left_out);
        let is_cut_off = session.is_offline() && !self.settings.remote.hosts.is_empty();
        let remote = is_cut_off.then(|| "remote MCP servers (offline)".to_owned());
        named.cloned().chain(projects).chain(remote).collect()
    }
}

/// The logins of remote MCP servers, which Codex rewrites in place, and the locks under which it refreshes one.
fn mcp_logins(own: &Path) -> std::io::Result<Vec<Mount>> {
    let [logins, locks] = [".credentials.json", "mcp-oauth-locks"].map(|name| own.join(name));
    if !logins.is_file() {
        return Ok(Vec::new());
    }
    hobble_policy::create_private_dir(&locks)?;
    [logins, locks].into_iter().map(|at| Ok(cli::writable(&at, at.canonicalize()?))).collect()
}

impl Interactive for InteractiveCodex {
    fn name(&self) -> &'static str {
        CODEX.name
    }

    fn how_to_resume(&self) -> &'static str {
        "`hobble codex resume` goes on from here. Plain `codex` does not have this conversation."
    }

    fn task_options(args: &[String]) -> Result<Option<TaskOptions>> {
        TaskOptions::of(&OPTIONS.check(args)?)
    }

    fn version(machine: &Machine, workspaces: &[Workspace], stop: &Stop) -> Result<String> {
        CODEX.version(machine, workspaces, stop)
    }

    fn widen(&self, scope: &mut Scope) {
        self.codex.widen(scope);
        self.folder.share(scope, ".codex");
        self.plugins.widen(scope);
        scope.read_only |= overrides::is_read_only(&self.arguments, &self.codex.settings);
    }

    fn interact(&self, session: &mut Session, cwd: &Path, mut task: Option<OnTask>) -> Result<i32> {
        let mut left_out = self.left_out(session, cwd);
        let mut needs = self.needs(session, cwd, &mut left_out)?;
        let files = {
            let in_project = session.in_project()?;
            named_files::bring_in(
                in_project.as_ref().unwrap_or(session),
                cwd,
                &self.arguments,
                &mut needs.mounts,
            )?
        };
        let (conversations, passed) =
            self.conversations.for_task(task.as_mut(), self.arguments.passed_with(files))?;
        needs.mounts.extend(conversations.mounts(&self.folder.path));
        let greeting = cli::greeting(session, &left_out, self.arguments.has("--help"))?;
        let greeting = format!("{greeting}\n{NEVER_THERE}");
        if overrides::is_read_only(&self.arguments, &self.codex.settings) && !self.arguments.has("--sandbox")
        {
            session.notice(
                "the workspace is read-only, as Codex's settings say; `--sandbox workspace-write` lifts that",
            )?;
        }
        session.download_mcp(&self.settings.servers, session.stop())?;
        let sandbox = self.codex.start(session, needs)?;
        let policy = ServerPolicy::watch(&POLICY_FILE, &sandbox, &self.folder.path)?;
        let (session, servers) = (&*session, &self.settings.servers);
        let is_ephemeral = self.arguments.passed.iter().any(|arg| arg == "--ephemeral");
        let turns = &Turns::new(session, task)?;
        let end_of_turn =
            &|transcript: Option<&Path>| conversations.end_of_turn(&self.folder.path, transcript);
        let interactive =
            InteractiveState { greeting: Some(greeting).into(), is_ephemeral, turns, end_of_turn };
        let (calls, advisory) = (Calls::new(session, Some(interactive)), self.settings.advisory_commands());
        let notify_failed = Once::new();
        let handle =
            |call: RelayCall, caller: BorrowedFd| match servers.iter().find(|s| s.is_started_by(&call)) {
                Some(server) => session.serve_mcp(server, call, &relayed::VARIABLES, caller),
                None if notify::is_started_by(&call) => notify::run(session, &call, &notify_failed),
                None => self
                    .codex
                    .answer_helper(session, &call, caller)
                    .unwrap_or_else(|| relayed::handle(&calls, &call, caller, &advisory)),
            };
        let passed = images::attach(session, passed, cwd)?;
        let args = [vec![UNCONFINED.to_owned()], passed].concat();
        let run =
            || policy.enforce_during(&sandbox, || Ok(session.run_interactive_cli(&sandbox, args, cwd)?));
        let work = || turns.watch_during(run);
        let exit = sandbox.serve_relay(handle, || self.settings.remote.open_during(session, &sandbox, work));
        calls.close();
        exit?
    }
}
