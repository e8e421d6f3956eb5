//! What all the nodes of a run share. `lifecycle` begins and ends it.

mod lifecycle;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hobble_journal::{CallId, Event, Journal, Moment, NoticeKind, RunId};
use hobble_policy::{Explain, Level, Masker};
use hobble_sandbox::{Gap, Published};
use hobble_workspace::Workspace;
use parking_lot::Mutex;

use crate::activity::Activity;
use crate::ask::OpenQuestions;
use crate::notify::{Notifier, Subject};
use crate::open_workspace::OpenWorkspace;
use crate::output::Excerpts;
use crate::slots::Slots;
use crate::upkeep::Revocable;
use crate::{BrokerError, Machine, User, name_some};
pub use lifecycle::{Earlier, End, Start, Survey, save_point, with_queued_run, with_run};

const UNWATCHED: &str = "this project cannot be watched, so each call scans all of it, and a new secret or protected \
    file is noticed seconds late: keep it on a local disk, or raise `fs.inotify.max_user_watches` and `max_user_instances`";

pub struct Broker<'a> {
    machine: &'a Machine,
    user: &'a dyn User,
    journal: Journal,
    masker: Masker,
    is_in_worktrees: bool,
    notifier: Notifier,
    workspaces: Vec<Arc<OpenWorkspace>>,
    /// The private checkouts, which come and go.
    checkouts: Mutex<Vec<Arc<OpenWorkspace>>>,
    calls: AtomicU64,
    excerpts: Excerpts,
    activity: Activity,
    questions: OpenQuestions,
    slots: Slots,
    published: Published,
    revocable: Revocable,
    announced_gaps: Mutex<BTreeSet<String>>,
    has_lost_a_point: AtomicBool,
}

impl<'a> Broker<'a> {
    /// For hobble's own git on what a run that has ended left behind. It saves no point, and the run stays ended.
    pub fn after_run(
        machine: &'a Machine,
        user: &'a dyn User,
        workspaces: Vec<Workspace>,
        journal: Journal,
    ) -> Result<Self, BrokerError> {
        let (mut open, masker) = open_all(machine, workspaces)?;
        open.iter_mut().try_for_each(|workspace| workspace.load_settings(machine))?;
        Ok(Self::new(machine, user, journal, masker, open))
    }

    fn new(
        machine: &'a Machine,
        user: &'a dyn User,
        journal: Journal,
        masker: Masker,
        open: Vec<OpenWorkspace>,
    ) -> Self {
        Self {
            machine,
            user,
            journal,
            masker,
            is_in_worktrees: false,
            notifier: Notifier::default(),
            workspaces: open.into_iter().map(Arc::new).collect(),
            checkouts: Mutex::default(),
            calls: AtomicU64::new(0),
            activity: Activity::default(),
            questions: OpenQuestions::default(),
            slots: Slots::default(),
            published: Published::default(),
            revocable: Revocable::default(),
            announced_gaps: Mutex::default(),
            excerpts: Excerpts::default(),
            has_lost_a_point: AtomicBool::new(false),
        }
    }

    /// Names what is unusual about each workspace, and saves its first point.
    fn begin(&self, may_defer: bool) -> Result<(), BrokerError> {
        for open in &self.workspaces {
            for added in open.added() {
                let [workspace, to] = [added, open.workspace()].map(|one| one.root().to_owned());
                self.record(Event::WorkspaceAdded { workspace, to })?;
            }
            open.skipped().iter().try_for_each(|text| self.notice(None, text))?;
            let terms = open.terms(self.machine);
            if terms.level != Level::Balanced {
                let text = format!("the level is {}: the agent {}", terms.level, terms.level.meaning());
                self.notice(None, &text)?;
            }
            if let Some(text) = untrusted_notice(&terms.untrusted) {
                self.notice(None, &text)?;
            }
            open.protected().gaps().iter().try_for_each(|gap| self.gap(gap))?;
            if !self.works_in(open) {
                continue;
            }
            // An added workspace has its project's level.
            let project = self.open(&Workspace::recorded(open.project()))?;
            if project.terms(self.machine).level != Level::ReadOnly {
                self.begin_copying_hard_links(open)?;
            }
            if may_defer {
                self.mark(open, Moment::RunStart)?;
            } else {
                self.save(open, None, || Moment::RunStart)?;
            }
            if cfg!(target_os = "linux") && open.watcher().is_blind() {
                self.notice_once(UNWATCHED)?;
            }
        }
        Ok(())
    }

    /// Whether its calls can write in this one of its workspaces.
    pub(crate) fn works_in(&self, open: &OpenWorkspace) -> bool {
        !self.is_in_worktrees || self.is_added(open)
    }

    fn is_added(&self, open: &OpenWorkspace) -> bool {
        self.workspaces.iter().any(|other| other.added().contains(open.workspace()))
    }

    pub(crate) fn announce_not_held(&self, open: &OpenWorkspace) -> Result<(), BrokerError> {
        let not_held = open.points().not_held();
        if !not_held.is_empty() {
            let names = name_some(&not_held, self.named_from(open));
            self.gap(&format!(
                "too large or unreadable for a restore point, so read-only until a yes: {names}"
            ))?;
        }
        let only_linked = open.points().only_linked();
        if !only_linked.is_empty() {
            let names = name_some(&only_linked, self.named_from(open));
            self.gap(&format!("too large to copy, so a write in place cannot be undone: {names}"))?;
        }
        Ok(())
    }

    /// Programs that need these files will find them empty, and the user should know why.
    pub fn announce_hidden_files(&self) -> Result<(), BrokerError> {
        for open in &self.workspaces {
            let (root, hidden) = (self.named_from(open), open.hidden_at_start(self.machine));
            if !hidden.is_empty() {
                let state = if self.machine.has_gap(Gap::SecretFiles) {
                    "are not hidden from"
                } else {
                    "appear empty to"
                };
                self.notice(None, &format!("secret files {state} this run: {}", name_some(&hidden, root)))?;
            }
            let tracked = Vec::from_iter(hidden.into_iter().filter(|file| open.fixtures().is_modified(file)));
            if !tracked.is_empty() {
                let names = name_some(&tracked, root);
                self.notice(
                    None,
                    &format!("these differ from what git has committed, which commands can read: {names}"),
                )?;
            }
        }
        Ok(())
    }

    /// The folder that the names of its files count from. Those in an added workspace are whole paths.
    pub(crate) fn named_from<'o>(&self, open: &'o OpenWorkspace) -> &'o Path {
        if self.is_added(open) { "".as_ref() } else { open.workspace().root() }
    }

    /// The workspaces that were added to this one.
    pub fn added_to(&self, workspace: &Workspace) -> Result<Vec<Workspace>, BrokerError> {
        Ok(self.open(workspace)?.added().to_vec())
    }

    /// `workspace` first, and then those that were added to it.
    pub(crate) fn open_with_added(
        &self,
        workspace: &Workspace,
    ) -> Result<Vec<Arc<OpenWorkspace>>, BrokerError> {
        [workspace].into_iter().chain(&self.added_to(workspace)?).map(|one| self.open(one)).collect()
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    pub fn record(&self, event: Event) -> Result<(), BrokerError> {
        let is_milestone = matches!(
            event,
            Event::NodeFinished { .. }
                | Event::WorktreeEdited { .. }
                | Event::RunResumed { .. }
                | Event::RunPaused { .. }
                | Event::RunCancelled
                | Event::RunFinished { .. }
        );
        self.record_as(event, is_milestone)
    }

    /// A sync costs about as much as starting a command, so only what must not be lost or repeated is `durable`.
    pub(crate) fn record_as(&self, event: Event, durable: bool) -> Result<(), BrokerError> {
        let record = if durable { self.journal.append_durably(event) } else { self.journal.append(event) }?;
        self.user.observe(&record);
        self.notify(|notifier, machine, run| notifier.observe(machine, run, &record))
    }

    /// Says what a graph's run is to the user, once its tasks are on record.
    pub fn set_subject(&self, subject: Subject) -> Result<(), BrokerError> {
        self.notify(|notifier, machine, run| notifier.watch(machine, run, Some(subject)))
    }

    pub(crate) fn notify(
        &self,
        send: impl FnOnce(&Notifier, &Machine, &RunId) -> std::io::Result<()>,
    ) -> Result<(), BrokerError> {
        send(&self.notifier, self.machine, self.journal.id())
            .or_else(|error| self.notice(None, &format!("your `notify` command could not start: {error}")))
    }

    pub fn notice(&self, node: Option<&str>, text: &str) -> Result<(), BrokerError> {
        let (node, text) = (node.map(str::to_owned), self.masker.mask(text));
        self.record(Event::Notice { node, text, is_gap: false, kind: None })
    }

    /// Puts on record the error that ends a queued run at its turn. The command prints that itself.
    pub fn record_why_not_begun(&self, error: &str) {
        let (text, kind) = (self.masker.mask(error), Some(NoticeKind::Quiet));
        let _ = self.record(Event::Notice { node: None, text, is_gap: false, kind });
    }

    pub(crate) fn notice_once(&self, text: &str) -> Result<(), BrokerError> {
        let is_new = self.announced_gaps.lock().insert(text.to_owned());
        if is_new { self.notice(None, text) } else { Ok(()) }
    }

    /// Names a missing protection, once however many nodes lack it.
    pub(crate) fn gap(&self, text: &str) -> Result<(), BrokerError> {
        if !self.announced_gaps.lock().insert(text.to_owned()) {
            return Ok(());
        }
        self.record(Event::Notice { node: None, text: self.masker.mask(text), is_gap: true, kind: None })
    }

    /// Says once that a change has no restore point after it.
    pub(crate) fn announce_lost_point(&self, cause: &BrokerError) -> Result<(), BrokerError> {
        if self.has_lost_a_point.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.gap(&format!(
            "no restore point could be saved after the work, so an undo will ask which of the latest changes are yours: {}", cause.explain()
        ))
    }

    pub(crate) fn machine(&self) -> &'a Machine {
        self.machine
    }

    pub(crate) fn user(&self) -> &'a dyn User {
        self.user
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.activity
    }

    pub(crate) fn notifier(&self) -> &Notifier {
        &self.notifier
    }

    pub(crate) fn questions(&self) -> &OpenQuestions {
        &self.questions
    }

    pub(crate) fn slots(&self) -> &Slots {
        &self.slots
    }

    pub(crate) fn revocable(&self) -> &Revocable {
        &self.revocable
    }

    pub(crate) fn published(&self) -> &Published {
        &self.published
    }

    pub(crate) fn excerpts(&self) -> &Excerpts {
        &self.excerpts
    }

    pub(crate) fn next_call(&self) -> CallId {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn open(&self, workspace: &Workspace) -> Result<Arc<OpenWorkspace>, BrokerError> {
        let checkouts = self.checkouts.lock();
        let open = self.workspaces.iter().chain(&*checkouts).find(|open| open.workspace() == workspace);
        open.cloned().ok_or(BrokerError::Other("this workspace is not one of the run's".into()))
    }

    /// `None` closes it.
    pub(crate) fn set_checkout(&self, checkout: &Workspace, open: Option<OpenWorkspace>) {
        let mut checkouts = self.checkouts.lock();
        checkouts.retain(|open| open.workspace() != checkout);
        checkouts.extend(open.map(Arc::new));
    }
}

/// With a masker that knows their values.
fn open_all(
    machine: &Machine,
    workspaces: Vec<Workspace>,
) -> Result<(Vec<OpenWorkspace>, Masker), BrokerError> {
    let masker = Masker::new(machine.secret_values());
    let open = |one: &Workspace| OpenWorkspace::new(machine, one, one, one.root(), false, &masker);
    Ok((workspaces.iter().map(open).collect::<Result<_, _>>()?, masker))
}

pub fn untrusted_notice(requests: &[String]) -> Option<String> {
    (!requests.is_empty()).then(|| {
        format!("hobble.toml asks for more, which waits for `hobble trust`: {}", requests.join(", "))
    })
}
