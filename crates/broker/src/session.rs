//! One node's place to work.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use hobble_guard::{Access, Lent, Policy, ToolLimit};
use hobble_policy::{HostRule, Level, Limits, Masked, Masker};
use hobble_sandbox::{Gap, Mount, Plan, Sandbox, SandboxError};
use hobble_workspace::Workspace;

use crate::broker::name_some;
use crate::facts::KnownSecrets;
use crate::plans::{self, Layout};
use crate::renewal::Work;
use crate::shell::Pending;
use crate::site::Site;
use crate::triggers::Company;
use crate::{Broker, BrokerError, Machine, Reach, Scratch, Stop, facts};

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
    /// The project's lasting caches, which a session fills in.
    pub caches: Vec<Mount>,
    pub lent: Lent,
    /// Then the workspace's instruction files are part of what it judges, and are not given to it as its own.
    pub is_review: bool,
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
            caches: Vec::new(),
            lent: Lent::default(),
            is_review: false,
        }
    }

    /// A check is the user's command, so the limits on the node's agent do not hold for it.
    pub fn for_check(self) -> Self {
        Self { read_only: false, tools: ToolLimit::default(), ..self }
    }

    /// With the standing grants, as far as `only_hosts` lets them in.
    pub(crate) fn checked_reach(&self, machine: &Machine, site: &Site) -> Result<Reach, BrokerError> {
        let mut reach = self.reach.clone().checked(machine, site.placement.at(), &site.terms())?;
        reach.hosts.retain(|host| self.only_hosts.as_ref().is_none_or(|only| only.contains(host)));
        Ok(reach)
    }
}

/// The work sandbox lasts as long as this, so a server that one call starts answers the next.
pub struct Session<'a> {
    pub(crate) broker: &'a Broker<'a>,
    pub(crate) site: Arc<Site>,
    pub(crate) scope: Scope,
    pub(crate) stop: &'a Stop,
    pub(crate) policy: Policy,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) tickets: Mutex<HashMap<String, Pending>>,
    /// Locked while a question about a running command is open.
    pub(crate) time_in_questions: Mutex<Duration>,
    /// In the work sandbox, when its last command ended.
    pub(crate) has_processes_left: AtomicBool,
    pub(crate) first_refusal: OnceLock<Masked>,
    pub(crate) work: Work,
    /// Declared after the sandbox, so that it looks once every process has ended.
    pub(crate) has_company: Company<'a>,
    /// Declared last, so that it is removed after the sandbox has ended.
    pub(crate) scratch: Scratch,
}

impl<'a> Session<'a> {
    pub fn open(broker: &'a Broker<'a>, mut scope: Scope, stop: &'a Stop) -> Result<Self, BrokerError> {
        scope.reach = scope.checked_reach(broker.machine, &*broker.site(&scope.workspace)?)?;
        Self::start(broker, scope, stop, Scratch::new(&broker.machine.places)?)
    }

    /// Ends every process of this session, and opens one on the same files for the node's check. So nothing
    /// that the agent left running or put in HOME has a say in the result.
    pub fn into_check(self) -> Result<Self, BrokerError> {
        drop(self.work);
        drop(self.has_company);
        Self::start(self.broker, self.scope.for_check(), self.stop, self.scratch)
    }

    /// For a helper of this session's agent, with the same limits and sandboxes of its own. It writes only
    /// if it has a workspace of its own.
    pub fn helper(&self, name: &str, own: Option<Workspace>) -> Result<Self, BrokerError> {
        let mut scope = self.scope.clone();
        scope.node.get_or_insert_with(|| name.to_owned());
        scope.read_only |= own.is_none();
        scope.workspace = own.unwrap_or(scope.workspace);
        Self::start(self.broker, scope, self.stop, Scratch::new(&self.machine().places)?)
    }

    fn start(
        broker: &'a Broker<'a>,
        mut scope: Scope,
        stop: &'a Stop,
        scratch: Scratch,
    ) -> Result<Self, BrokerError> {
        let site = broker.site(&scope.workspace)?;
        let mut terms = site.terms();
        terms.limits = terms.limits.tightened(scope.limits);
        terms.offline |= scope.only_hosts.is_some();
        scope.read_only |= terms.level == Level::ReadOnly || site.is_export;
        scope.for_commands.extend(site.borrowed.mounts.iter().cloned());
        scope.caches = plans::caches(broker.machine, &site.project, scope.read_only)?;
        let shown = &site.shown_files();
        let (work, hidden) = start_covered(broker, &scope, terms.limits, stop, |layout| {
            let layout = Layout { shown, ..layout };
            Ok(plans::work(&layout, scratch.tmp()))
        })?;
        let work = Work::new(work, shown.clone(), scope.reach.clone());
        let policy = facts::policy(broker.machine, site.placement.at(), &scope.reach, terms);
        let policy = Policy {
            read_only: scope.read_only,
            tools: scope.tools.clone(),
            sandboxed: !broker.machine.has_gap(Gap::Everything),
            hides_secrets: !broker.machine.has_gap(Gap::SecretFiles),
            lent: scope.lent.clone(),
            ..policy
        };
        let session = Self {
            broker,
            site: site.clone(),
            scope,
            stop,
            policy,
            hidden,
            tickets: Mutex::default(),
            time_in_questions: Mutex::default(),
            has_processes_left: AtomicBool::new(false),
            first_refusal: OnceLock::new(),
            work,
            has_company: Company::new(broker, site),
            scratch,
        };
        Ok(session)
    }

    /// A fresh sandbox for one confirmed command, which shares the node's files and none of its processes.
    pub(crate) fn sandbox_granting(
        &self,
        granted: &[Access],
        fit: impl Fn(&mut Plan) -> io::Result<()>,
    ) -> Result<Sandbox, BrokerError> {
        let started =
            start_covered(self.broker, &self.scope, self.policy.terms.limits, self.stop, |layout| {
                let layout = Layout { granted, shown: &self.site.shown_files(), ..layout };
                let mut plan = plans::work(&layout, self.scratch.tmp());
                fit(&mut plan)?;
                Ok(plan)
            });
        Ok(started?.0)
    }

    pub fn machine(&self) -> &'a Machine {
        self.broker.machine
    }

    /// As the sandboxes see it. For a private checkout that is the path of its project.
    pub fn workspace(&self) -> &Path {
        self.site.placement.at()
    }

    /// Whether anything is at a path of the workspace.
    pub fn has(&self, path: &Path) -> bool {
        self.site.placement.on_host(path).symlink_metadata().is_ok()
    }

    /// Where the sandboxes see a path of the host.
    pub fn inside(&self, on_host: &Path) -> PathBuf {
        self.site.placement.inside(on_host)
    }

    pub fn tools(&self) -> &ToolLimit {
        &self.scope.tools
    }

    pub fn is_read_only(&self) -> bool {
        self.scope.read_only
    }

    pub fn is_review(&self) -> bool {
        self.scope.is_review
    }

    pub fn stop(&self) -> &'a Stop {
        self.stop
    }

    pub fn masker(&self) -> &'a Masker {
        self.broker.masker()
    }

    /// Names the secret files that appear empty to this node, if there are any.
    pub fn hidden_files(&self) -> Option<String> {
        (!self.hidden.is_empty() && self.policy.hides_secrets)
            .then(|| name_some(&self.hidden, self.workspace()))
    }

    /// Why the first call was refused, leaving aside those that a runtime makes on its own account.
    pub fn first_refusal(&self) -> Option<&Masked> {
        self.first_refusal.get()
    }

    /// For a call that the runtime turned down before it could be judged.
    pub fn note_refusal(&self, why: &str) -> Result<(), BrokerError> {
        self.first_refusal.get_or_init(|| self.masker().mask(why));
        self.notice(why)
    }

    /// Names a missing protection, once in each leg of a run.
    pub fn announce_gap(&self, text: &str) -> Result<(), BrokerError> {
        let mut announced = self.broker.gaps_announced.lock().unwrap_or_else(PoisonError::into_inner);
        if announced.insert(text.to_owned()) { self.broker.gap(text) } else { Ok(()) }
    }

    pub fn notice(&self, text: &str) -> Result<(), BrokerError> {
        self.broker.notice(self.scope.node.as_deref(), text)
    }
}

impl KnownSecrets for Session<'_> {
    fn files(&self) -> &[PathBuf] {
        &self.hidden
    }

    fn is_secret_file(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    fn masker(&self) -> &Masker {
        self.broker.masker()
    }
}

/// Starts a sandbox that covers what is secret at this moment, and gives those files' paths inside. Another node may move
/// one meanwhile, which fails the start, so it is tried a few times.
pub(crate) fn start_covered(
    broker: &Broker,
    scope: &Scope,
    limits: Limits,
    stop: &Stop,
    mut plan: impl FnMut(Layout) -> Result<Plan, BrokerError>,
) -> Result<(Sandbox, Vec<PathBuf>), BrokerError> {
    let (site, mut tries_left) = (broker.site(&scope.workspace)?, 8);
    loop {
        let covers = site.covers(&scope.reach)?;
        let (machine, Site { triggers, surroundings, placement, .. }) = (broker.machine, &*site);
        let layout = Layout {
            machine,
            scope,
            placement,
            surroundings,
            triggers,
            covers: &covers,
            granted: &[],
            shown: &[],
            limits,
        };
        match machine.start_sandbox(plan(layout)?, Some(broker.user), stop) {
            Err(BrokerError::Sandbox(SandboxError::Setup(_))) if tries_left > 0 => {
                tries_left -= 1;
                surroundings.forget();
            }
            started => {
                broker.announce_backend()?;
                let new = site.newly_secret(&covers);
                if !new.is_empty() && !broker.machine.has_gap(Gap::SecretFiles) {
                    let text = format!(
                        "these now count as secret too, and appear empty: {}",
                        name_some(&new, scope.workspace.root())
                    );
                    broker.notice(scope.node.as_deref(), &text)?;
                }
                return Ok((started?, covers.secrets.keys().map(|path| placement.inside(path)).collect()));
            }
        }
    }
}
