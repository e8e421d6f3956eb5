//! What all the nodes of one run share.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, PoisonError};

use hobble_journal::{Answer, CallId, Event, Journal, Moment, QuestionId, Record, Redo, RunId, Runs, Task};
use hobble_policy::{Grant, Level, Masked, Masker, Terms};
use hobble_sandbox::{Gap, Published};
use hobble_workspace::{PointId, Workspace};

use crate::notify::notify;
use crate::output::LentTerminal;
use crate::questions::OpenQuestions;
use crate::site::Site;
use crate::{BrokerError, Machine, Stop};

/// The person on whose behalf hobble runs.
pub trait User: Sync {
    /// Must give up, with a no, soon after `stop` is triggered.
    fn ask(&self, question: &Question, stop: &Stop) -> Answer;
    /// Whether a question stays open for an answer from elsewhere, if `ask` has nobody to ask.
    fn can_be_waited_for(&self) -> bool {
        false
    }
    /// A question about hobble itself, and not about a call.
    fn agrees(&self, _question: &str, _stop: &Stop) -> bool {
        false
    }
    /// Called with each record once it is stored.
    fn observe(&self, record: &Record);
    /// Called once, before the first record.
    fn meet(&self, _run: &RunId) {}
    /// A terminal for a program in a sandbox, which the user sees and types on until it is dropped.
    fn lend_terminal(&self, _mask: Option<&Masker>) -> io::Result<Option<Box<dyn LentTerminal + '_>>> {
        Ok(None)
    }
}

pub struct Question<'a> {
    pub node: Option<&'a str>,
    pub what: Masked,
    pub target: Masked,
    pub undo: Masked,
    pub action: &'a Masked,
    /// What [`Answer::Always`] would remember for this project. With none, that is no answer.
    pub offer: &'a [Grant],
    /// Otherwise a plain yes remembers the offer too.
    pub is_for_once: bool,
}

/// A run that was begun before, with the last call and question that it has on record.
pub struct Earlier {
    pub journal: Journal,
    pub calls: CallId,
    pub questions: QuestionId,
    pub redo: Redo,
}

pub struct Broker<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) user: &'a dyn User,
    pub(crate) published: Published,
    pub(crate) questions: OpenQuestions,
    is_graph: bool,
    journal: Journal,
    masker: Masker,
    sites: Vec<Arc<Site>>,
    /// The private checkouts, which come and go.
    pub(crate) lanes: Mutex<Vec<Arc<Site>>>,
    calls: AtomicU64,
    pub(crate) backend_announced: Once,
    /// Those that each node of some runtime would repeat.
    pub(crate) gaps_announced: Mutex<BTreeSet<String>>,
}

impl<'a> Broker<'a> {
    /// Opens a run's journal and saves a restore point of each of its workspaces.
    pub fn begin(
        machine: &'a Machine,
        user: &'a dyn User,
        directory: &Path,
        workspaces: Vec<Workspace>,
        task: impl FnOnce(&Masker) -> Task,
    ) -> Result<Self, BrokerError> {
        Self::begin_leg(machine, user, directory, workspaces, None, task)
    }

    /// For hobble's own git on what a run that has ended left behind. It saves no point and begins no leg.
    pub fn after_run(
        machine: &'a Machine,
        user: &'a dyn User,
        workspaces: Vec<Workspace>,
        journal: Journal,
    ) -> Result<Self, BrokerError> {
        let (mut sites, masker) = open_sites(machine, workspaces)?;
        for site in &mut sites {
            site.terms = machine.terms(Some(site.workspace.root()))?.into();
        }
        Ok(Self::new(machine, user, journal, masker, sites))
    }

    fn new(
        machine: &'a Machine,
        user: &'a dyn User,
        journal: Journal,
        masker: Masker,
        sites: Vec<Site>,
    ) -> Self {
        Self {
            machine,
            user,
            published: Published::default(),
            questions: OpenQuestions::after(0),
            is_graph: false,
            journal,
            masker,
            sites: sites.into_iter().map(Arc::new).collect(),
            lanes: Mutex::default(),
            calls: AtomicU64::new(0),
            backend_announced: Once::new(),
            gaps_announced: Mutex::default(),
        }
    }

    pub fn begin_leg(
        machine: &'a Machine,
        user: &'a dyn User,
        directory: &Path,
        workspaces: Vec<Workspace>,
        earlier: Option<Earlier>,
        task: impl FnOnce(&Masker) -> Task,
    ) -> Result<Self, BrokerError> {
        let (mut sites, masker) = open_sites(machine, workspaces)?;
        let task = task(&masker);
        // An undo must work even if the run has broken the project's settings, or filled its quota.
        for site in sites.iter_mut().filter(|_| !matches!(task, Task::Undo { .. })) {
            site.terms = machine.terms(Some(site.workspace.root()))?.into();
            site.store.set_quota(machine.quota(&site.workspace));
        }
        let (journal, calls, questions, redo) = match earlier {
            Some(Earlier { journal, calls, questions, redo }) => (journal, calls, questions, Some(redo)),
            None => (Journal::create(&Runs::new(&machine.places))?, 0, 0, None),
        };
        let broker = Self {
            questions: OpenQuestions::after(questions),
            is_graph: matches!(task, Task::Graph(_)),
            calls: AtomicU64::new(calls),
            ..Self::new(machine, user, journal, masker, sites)
        };
        user.meet(broker.journal.id());
        let hobble = env!("CARGO_PKG_VERSION").to_owned();
        let workspaces = broker.sites.iter().map(|site| site.workspace.root().to_owned()).collect();
        broker.record(match redo {
            Some(redo) => Event::RunResumed { hobble, workspaces, task, redo },
            None => Event::RunStarted { hobble, directory: directory.to_owned(), workspaces, task },
        })?;
        for site in &broker.sites {
            broker.announce(&site.terms())?;
            site.triggers.gaps().iter().try_for_each(|gap| broker.gap(gap))?;
            broker.save(site, Moment::RunStart)?;
            let not_held = site.not_held();
            if !not_held.is_empty() {
                let names = name_some(&not_held, site.workspace.root());
                broker
                    .gap(&format!("too large or unreadable for a restore point, so not undoable: {names}"))?;
            }
        }
        Ok(broker)
    }

    fn announce(&self, Terms { level, untrusted, .. }: &Terms) -> Result<(), BrokerError> {
        if *level != Level::Balanced {
            self.notice(None, &format!("the level is {level}: the agent {}", level.meaning()))?;
        }
        untrusted_notice(untrusted).map_or(Ok(()), |text| self.notice(None, &text))
    }

    /// Programs that need these files will find them empty, and the user should know why.
    pub fn announce_hidden_files(&self) -> Result<(), BrokerError> {
        for site in &self.sites {
            let mut hidden = site.secret_at_start.clone();
            let shown = site.shown_files();
            hidden.retain(|file| !shown.contains(file));
            if !hidden.is_empty() {
                let names = name_some(&hidden, site.workspace.root());
                let state = if self.machine.has_gap(Gap::SecretFiles) {
                    "are not hidden from"
                } else {
                    "appear empty to"
                };
                self.notice(None, &format!("secret files {state} this run: {names}"))?;
            }
            let tracked = site.tracked(&hidden);
            if !tracked.is_empty() {
                let names = name_some(&tracked, site.workspace.root());
                self.notice(
                    None,
                    &format!("git tracks these, so commands can read what was committed of them: {names}"),
                )?;
            }
        }
        Ok(())
    }

    pub fn end(self, passed: bool) -> Result<(), BrokerError> {
        self.end_leg(Event::RunFinished { passed })
    }

    pub fn end_leg(self, last: Event) -> Result<(), BrokerError> {
        for site in &self.sites {
            self.save(site, Moment::RunEnd)?;
        }
        self.record_as(last, true)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn record(&self, event: Event) -> Result<(), BrokerError> {
        let is_milestone = matches!(event, Event::NodeFinished { .. } | Event::RunResumed { .. });
        self.record_as(event, is_milestone)
    }

    /// A sync costs about as much as starting a command, so only what must not be lost or repeated is `durable`.
    pub(crate) fn record_as(&self, event: Event, durable: bool) -> Result<(), BrokerError> {
        let record = if durable { self.journal.append_durably(event) } else { self.journal.append(event) };
        let record = record?;
        self.user.observe(&record);
        notify(self.machine, self.journal.id(), self.is_graph, &record.event)
            .or_else(|error| self.notice(None, &format!("your `notify` command could not start: {error}")))
    }

    pub fn notice(&self, node: Option<&str>, text: &str) -> Result<(), BrokerError> {
        self.record(Event::Notice {
            node: node.map(str::to_owned),
            text: self.masker.mask(text),
            is_gap: false,
            kind: None,
        })
    }

    /// A notice that a protection is missing.
    pub(crate) fn gap(&self, text: &str) -> Result<(), BrokerError> {
        self.record(Event::Notice { node: None, text: self.masker.mask(text), is_gap: true, kind: None })
    }

    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    pub fn save_point(&self, workspace: &Workspace, moment: Moment) -> Result<PointId, BrokerError> {
        self.save(&*self.site(workspace)?, moment)
    }

    pub(crate) fn site(&self, workspace: &Workspace) -> Result<Arc<Site>, BrokerError> {
        let lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let site = self.sites.iter().chain(&*lanes).find(|site| site.workspace == *workspace).cloned();
        site.ok_or(BrokerError::Machine("this workspace is not one of the run's"))
    }

    pub(crate) fn next_call(&self) -> CallId {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }
}

/// With a masker for all their secrets.
fn open_sites(machine: &Machine, workspaces: Vec<Workspace>) -> Result<(Vec<Site>, Masker), BrokerError> {
    let (mut sites, mut values) = (Vec::new(), machine.secret_values());
    for workspace in workspaces {
        let (site, in_files) = Site::open(machine, workspace.clone(), workspace.root())?;
        values.extend(in_files);
        sites.push(site);
    }
    Ok((sites, Masker::new(values)))
}

pub fn untrusted_notice(wishes: &[String]) -> Option<String> {
    (!wishes.is_empty())
        .then(|| format!("hobble.toml asks for more, which waits for `hobble trust`: {}", wishes.join(", ")))
}

/// The first few of `paths`, relative to `root`.
pub fn name_some(paths: &[PathBuf], root: &Path) -> String {
    const SHOWN: usize = 8;
    let names =
        paths.iter().take(SHOWN).map(|path| path.strip_prefix(root).unwrap_or(path).to_string_lossy());
    let names = names.collect::<Vec<_>>().join(", ");
    if paths.len() > SHOWN { format!("{names} and {} more", paths.len() - SHOWN) } else { names }
}
