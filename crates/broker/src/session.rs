//! One node's place to work. A session keeps no copy of the grants: each call is judged, and each sandbox is
//! planned, by the grants as they stand. The work sandbox is replaced once it no longer matches them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hobble_guard::{Action, CliPaths, Policy, ToolLimit, Verdict, decide};
use hobble_journal::{Answer, Event, NoticeKind, Question};
use hobble_mounts::{Additions, Reach};
use hobble_policy::{Grant, HostRule, Limits, Masked, Masker};
use hobble_sandbox::{Gap, Mount};
use hobble_workspace::Workspace;
use parking_lot::Mutex;

use crate::command_sandbox::CommandSandbox;
use crate::facts::{self, Files};
use crate::open_workspace::OpenWorkspace;
use crate::quarantine::{Background, Remains, Writer};
use crate::sandboxes::{Granted, Sandboxes};
use crate::shell::Tickets;
use crate::{Broker, BrokerError, Machine, Scratch, ServerData, Stop, name_some};

/// What a node may do.
#[derive(Clone)]
pub struct Scope {
    pub node: Option<String>,
    pub workspace: Workspace,
    pub read_only: bool,
    pub tools: ToolLimit,
    /// On top of the user's settings.
    pub reach: Reach,
    /// Of the allowed hosts, commands reach only these. Otherwise the session is offline, and asks about none.
    pub only_hosts: Option<Vec<HostRule>>,
    /// Those that are lower than the settings' count.
    pub limits: Limits,
    /// What both sandboxes show besides, such as artifacts.
    pub shared: Vec<Mount>,
    /// What only commands see besides.
    pub for_commands: Vec<Mount>,
    /// Folders among those that are read-only there, and that some hooks and servers can write.
    pub server_data: Vec<ServerData>,
    /// Folders that commands have at the end of their PATH.
    pub programs: Vec<PathBuf>,
    pub cli_paths: CliPaths,
    /// Holds the images that the user gives an interactive CLI.
    pub images: Option<Arc<Scratch>>,
    /// It reviews the workspace, so the instruction files there are part of what it judges, and are not given to it as its own.
    pub is_review: bool,
    pub is_check: bool,
}

impl Scope {
    /// The whole workspace, with every tool, and nothing more.
    pub fn new(node: Option<&str>, workspace: &Workspace) -> Self {
        Self {
            node: node.map(str::to_owned),
            workspace: workspace.clone(),
            read_only: false,
            tools: ToolLimit::default(),
            reach: Reach::default(),
            only_hosts: None,
            limits: Limits::default(),
            shared: Vec::new(),
            for_commands: Vec::new(),
            server_data: Vec::new(),
            programs: Vec::new(),
            cli_paths: CliPaths::default(),
            images: None,
            is_review: false,
            is_check: false,
        }
    }

    /// A check is the user's command, so the limits on the node's agent do not hold for it.
    pub fn for_check(self) -> Self {
        Self { read_only: false, tools: ToolLimit::default(), is_check: true, ..self }
    }
}

/// The fields are dropped in order: first the sandbox, then the look at what its processes left, then its `/tmp`.
pub struct Session<'a> {
    /// It lasts from call to call, so a server that one starts answers the next.
    work: Mutex<WorkSandbox>,
    /// For each of its workspaces.
    backgrounds: Vec<Background<'a>>,
    sandboxes: Sandboxes<'a>,
    stop: &'a Stop,
    /// The secret files, by their paths inside.
    hidden: Vec<PathBuf>,
    /// Where the file tools run, if that is not the work sandbox.
    cli: Option<CliFolders>,
    tickets: Tickets,
    /// Locked while a question is open.
    time_in_questions: Mutex<Duration>,
    /// In the work sandbox, when its last command ended.
    has_background_processes: AtomicBool,
    first_refusal: OnceLock<Masked>,
}

struct WorkSandbox {
    sandbox: Arc<CommandSandbox>,
    started_with: Granted,
    /// The hosts and ports that it has been given since.
    opened: HashSet<Grant>,
    is_renewed: bool,
}

/// The folders of a CLI's sandbox, which are fixed while the CLI runs.
pub(crate) struct CliFolders {
    /// Where the CLI keeps what its file tools may read back.
    pub(crate) own: PathBuf,
    pub(crate) reach: Reach,
}

impl<'a> Session<'a> {
    pub fn open(broker: &'a Broker<'a>, scope: Scope, stop: &'a Stop) -> Result<Self, BrokerError> {
        Self::start(Sandboxes::new(broker, scope, stop)?.with_caches()?, stop)
    }

    /// Ends every process of this session, and opens one on the same files for the node's check. So nothing
    /// that the agent left running or put in HOME has a say in the result.
    pub fn into_check(self) -> Result<Self, BrokerError> {
        drop(self.work);
        drop(self.backgrounds);
        let Sandboxes { broker, scope, scratch, .. } = self.sandboxes;
        let fresh = Sandboxes::new(broker, scope.for_check(), self.stop)?.with_caches()?;
        Self::start(Sandboxes { scratch, ..fresh }, self.stop)
    }

    /// For a helper of this session's agent, with the same limits and sandboxes of its own. It writes only
    /// if it has a workspace of its own.
    pub fn helper(&self, name: &str, own: Option<Workspace>) -> Result<Self, BrokerError> {
        let mut scope = self.scope().clone();
        scope.node.get_or_insert_with(|| name.to_owned());
        scope.read_only |= own.is_none();
        scope.workspace = own.unwrap_or(scope.workspace);
        Self::open(self.broker(), scope, self.stop)
    }

    /// For reading the user's set-up in their own checkout. `None` unless this session is in a private one.
    pub fn in_project(&self) -> Result<Option<Self>, BrokerError> {
        let project = Workspace::recorded(self.open_workspace().project());
        if project == self.scope().workspace {
            return Ok(None);
        }
        let scope = Scope { read_only: true, ..Scope::new(self.node(), &project) };
        Self::start(Sandboxes::new(self.broker(), scope, self.stop)?, self.stop).map(Some)
    }

    fn start(sandboxes: Sandboxes<'a>, stop: &'a Stop) -> Result<Self, BrokerError> {
        let granted = sandboxes.granted();
        let sandbox = CommandSandbox::start(&sandboxes, &granted, &[], Additions::default())?;
        sandboxes.announce_unseen_hook_files(&granted)?;
        let hidden = sandbox.hidden.clone();
        Ok(Self {
            work: WorkSandbox::new(sandbox, granted).into(),
            backgrounds: sandboxes
                .all
                .iter()
                .map(|open| Background::new(sandboxes.broker, open.clone(), sandboxes.scope.node.clone()))
                .collect(),
            sandboxes,
            stop,
            hidden,
            cli: None,
            tickets: Tickets::default(),
            time_in_questions: Mutex::default(),
            has_background_processes: AtomicBool::new(false),
            first_refusal: OnceLock::new(),
        })
    }

    /// Started anew if a grant has changed, or there is more to cover. The old one ends with its last running command.
    pub(crate) fn work_sandbox(&self) -> Result<Arc<CommandSandbox>, BrokerError> {
        let (mut work, granted) = (self.work.lock(), self.granted());
        let is_outdated = work.sandbox.sandbox.discard_undone_caches()
            || work.sandbox.leaves_open(&self.sandboxes)
            || work.sandbox.leaves_git_login_open(&self.sandboxes)
            || !work.sandbox.protect_not_held(&self.sandboxes)
            || work.started_with.env_files != granted.env_files
            || !work.started_with.reach.folders().eq(granted.reach.folders())
            || work.opened.iter().any(|opened| granted.terms.grants().all(|grant| grant != opened));
        if is_outdated {
            let sandbox = CommandSandbox::start(&self.sandboxes, &granted, &[], Additions::default())?;
            *work = WorkSandbox::new(sandbox, granted);
            work.is_renewed = true;
        } else {
            work.opened.extend(network_grants(&granted));
        }
        Ok(work.sandbox.clone())
    }

    /// Whether the work sandbox has been started anew since this was last asked.
    pub(crate) fn take_renewal(&self) -> bool {
        std::mem::take(&mut self.work.lock().is_renewed)
    }

    /// Called when a command in the work sandbox has ended. It may have been given a host meanwhile.
    pub(crate) fn note_command_ended(&self, has_background_processes: bool) {
        self.has_background_processes.store(has_background_processes, Ordering::SeqCst);
        self.work.lock().opened.extend(network_grants(&self.granted()));
    }

    pub(crate) fn has_background_processes(&self) -> bool {
        self.has_background_processes.load(Ordering::SeqCst)
    }

    pub(crate) fn granted(&self) -> Granted {
        self.sandboxes.granted()
    }

    /// What the guard judges by.
    pub(crate) fn policy(&self) -> Policy {
        let (Granted { terms, reach, read_only, .. }, machine) = (self.granted(), self.machine());
        let mut policy = Policy {
            read_only,
            tools: self.scope().tools.clone(),
            sandboxed: !machine.has_gap(Gap::Everything),
            hides_secrets: !machine.has_gap(Gap::SecretFiles),
            cli_paths: self.scope().cli_paths.clone(),
            ..facts::policy(machine, self.workspace(), &reach, terms)
        };
        policy.readable.extend(self.cli.iter().map(|cli| cli.own.clone()));
        policy
    }

    /// What no restore point holds, by its paths inside.
    pub(crate) fn not_held(&self) -> Vec<PathBuf> {
        let not_held = self.open_workspaces().flat_map(|open| open.points().not_held());
        not_held.map(|path| self.open_workspace().placement().inside(&path)).collect()
    }

    pub(crate) fn decide(&self, policy: &Policy, action: &Action) -> Verdict {
        let tmp = if self.machine().has_gap(Gap::OwnRoot) { "/tmp".into() } else { self.tmp() };
        let placement = self.open_workspace().placement();
        let not_held = self.not_held();
        let only_linked = self.open_workspaces().flat_map(|open| open.points().only_linked());
        let only_linked = &Vec::from_iter(only_linked.map(|path| placement.inside(&path)));
        let files = Files {
            policy,
            placement,
            tmp: Some(&tmp),
            secrets: &self.known_secrets(),
            not_held: &not_held,
            only_linked,
            branch: None,
        };
        decide(policy, action, &files)
    }

    /// The node's clock, and that of its running commands, stand still meanwhile.
    pub(crate) fn ask(&self, question: &Question) -> Result<Answer, BrokerError> {
        let (mut total, asked) = (self.time_in_questions.lock(), Instant::now());
        let answer = self.stop.with_clock_paused(|| self.broker().ask(self.node(), question, self.stop));
        *total += asked.elapsed();
        answer
    }

    /// Whoever asks holds this lock until the answer is in.
    pub(crate) fn wait_for_questions(&self) {
        drop(self.time_in_questions.lock());
    }

    /// Whether a question would reach anyone.
    pub(crate) fn can_ask(&self) -> bool {
        self.broker().user().can_be_waited_for()
    }

    /// Waits while a question is open, on whichever thread.
    pub(crate) fn time_in_questions(&self) -> Duration {
        *self.time_in_questions.lock()
    }

    pub(crate) fn broker(&self) -> &'a Broker<'a> {
        self.sandboxes.broker
    }

    pub(crate) fn open_workspace(&self) -> &OpenWorkspace {
        &self.sandboxes.open
    }

    /// That one, and then those that were added to it.
    pub(crate) fn open_workspaces(&self) -> impl Iterator<Item = &OpenWorkspace> {
        self.sandboxes.all.iter().map(Arc::as_ref)
    }

    /// What its first sandbox hid.
    pub(crate) fn hidden_at_start(&self) -> &[PathBuf] {
        &self.hidden
    }

    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        self.open_workspaces().any(|open| open.protected().is_protected(path))
    }

    pub(crate) fn sandboxes(&self) -> &Sandboxes<'a> {
        &self.sandboxes
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.sandboxes.scope
    }

    pub(crate) fn node(&self) -> Option<&str> {
        self.scope().node.as_deref()
    }

    /// The sandboxes' `/tmp`, on the host.
    pub(crate) fn tmp(&self) -> PathBuf {
        self.sandboxes.scratch.tmp()
    }

    pub(crate) fn tickets(&self) -> &Tickets {
        &self.tickets
    }

    /// Called before a command starts, or with no `verdict` before a server does.
    pub(crate) fn watch(&self, verdict: Option<&Verdict>) -> Result<Writers<'_>, BrokerError> {
        let mut outside = self.granted().reach.write;
        outside.extend(self.open_workspaces().map(|open| open.workspace().root().to_owned()));
        self.backgrounds.iter().map(|one| one.watch(verdict, &outside)).collect::<Result<_, _>>().map(Writers)
    }

    pub(crate) fn cli(&self) -> Option<&CliFolders> {
        self.cli.as_ref()
    }

    pub(crate) fn set_cli(&mut self, cli: CliFolders) {
        self.cli = Some(cli);
    }

    pub fn machine(&self) -> &'a Machine {
        self.broker().machine()
    }

    /// As the sandboxes see it. For a private checkout that is the path of its project.
    pub fn workspace(&self) -> &Path {
        self.open_workspace().placement().at()
    }

    /// The further workspaces that it may work in now.
    pub fn added_workspaces(&self) -> Vec<PathBuf> {
        self.granted().reach.added
    }

    /// Whether anything is at a path of the workspace.
    pub fn has(&self, path: &Path) -> bool {
        self.open_workspace().placement().on_host(path).symlink_metadata().is_ok()
    }

    /// Where the sandboxes see a path of the host.
    pub fn inside(&self, on_host: &Path) -> PathBuf {
        self.open_workspace().placement().inside(on_host)
    }

    pub fn tools(&self) -> &ToolLimit {
        &self.scope().tools
    }

    pub fn is_read_only(&self) -> bool {
        self.scope().read_only
    }

    pub fn is_review(&self) -> bool {
        self.scope().is_review
    }

    pub fn is_offline(&self) -> bool {
        self.scope().only_hosts.is_some() || self.open_workspace().terms(self.machine()).offline
    }

    pub fn stop(&self) -> &'a Stop {
        self.stop
    }

    pub fn masker(&self) -> &'a Masker {
        self.broker().masker()
    }

    /// Names the secret files that appear empty to this node, if there are any.
    pub fn hidden_files(&self) -> Option<String> {
        (!self.hidden.is_empty() && !self.machine().has_gap(Gap::SecretFiles))
            .then(|| name_some(&self.hidden, self.workspace()))
    }

    /// Why the first call was refused, leaving aside those that a runtime makes on its own account.
    pub fn first_refusal(&self) -> Option<&Masked> {
        self.first_refusal.get()
    }

    pub(crate) fn keep_first_refusal(&self, why: &str) {
        self.first_refusal.get_or_init(|| self.masker().mask(why));
    }

    /// For a call that the runtime turned down before it could be judged.
    pub fn note_refusal(&self, why: &str) -> Result<(), BrokerError> {
        self.keep_first_refusal(why);
        self.notice(why)
    }

    pub fn announce_gap(&self, text: &str) -> Result<(), BrokerError> {
        self.broker().gap(text)
    }

    pub fn notice(&self, text: &str) -> Result<(), BrokerError> {
        self.broker().notice(self.node(), text)
    }

    pub fn quiet_notice(&self, text: &str) -> Result<(), BrokerError> {
        let (node, text) = (self.node().map(str::to_owned), self.masker().mask(text));
        self.broker().record(Event::Notice { node, text, is_gap: false, kind: Some(NoticeKind::Quiet) })
    }
}

/// A command or a server that is running, in the quarantine of each workspace.
pub(crate) struct Writers<'w>(Vec<Writer<'w>>);

impl Writers<'_> {
    /// Gives what the user has been told, for the agent.
    pub(crate) fn finish(self, remains: Remains) -> Result<Vec<String>, BrokerError> {
        let told = self.0.into_iter().map(|writer| writer.finish(remains)).collect::<Result<Vec<_>, _>>()?;
        Ok(told.concat())
    }
}

impl WorkSandbox {
    fn new(sandbox: CommandSandbox, started_with: Granted) -> Self {
        let opened = network_grants(&started_with).collect();
        Self { sandbox: sandbox.into(), started_with, opened, is_renewed: false }
    }
}

fn network_grants(granted: &Granted) -> impl Iterator<Item = Grant> {
    let is_network = |grant: &&Grant| matches!(grant, Grant::Host(_) | Grant::Connect(_) | Grant::Publish(_));
    granted.terms.grants().filter(is_network).cloned()
}
