//! The open tasks of every project, as `hobble status` lists them, and handing over a new one, as `hobble do` does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hobble_broker::{BrokerError, Machine};
use hobble_checkouts::{Task, TaskSummary, Tasks};
use hobble_flows::Answers;
use hobble_history::{Catalog, Run, Status};
use hobble_policy::{Explain, GitFolders, Hinted, Remembered};
use hobble_workspace::Workspace;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::actions::Page;
use crate::background;
use crate::cards::project_of;
use crate::error::HttpError;
use crate::request::Request;
use crate::server::State;

/// For each project, what git last said of its tasks. Asking git starts a sandbox, so it is asked again only when a
/// task or a ref has changed.
#[derive(Default)]
pub(crate) struct Inbox(Mutex<BTreeMap<PathBuf, Standing>>);

struct Standing {
    refs: RefTimes,
    tasks: Tasks,
}

/// When each place that holds refs was last written.
type RefTimes = BTreeMap<PathBuf, Option<SystemTime>>;

impl Inbox {
    /// The open tasks of `project`, as they stand.
    fn tasks(&self, machine: &Machine, catalog: &Catalog, project: &Path) -> Vec<Task> {
        let recorded = Tasks::recent_on_record(catalog, project);
        let at_rest = recorded.open().filter(|task| task.run.status != Status::Running);
        let repositories = at_rest.flat_map(Task::work).map(|worktree| &worktree.repository);
        let refs = BTreeSet::from_iter(repositories).into_iter().flat_map(|root| ref_times(root)).collect();
        let mut all = self.0.lock();
        let known = all.get(project).filter(|known| known.refs == refs).map(|known| known.tasks.all());
        let standing = |task: &Task| {
            if task.run.status == Status::Running {
                return Some(task.clone());
            }
            known?.iter().find(|then| is_unchanged(then, task)).cloned()
        };
        let mut tasks = recorded.open().map(standing).collect::<Option<Vec<_>>>().unwrap_or_else(|| {
            let tasks = Tasks::recent(machine, &Page, catalog, project);
            let open = tasks.open().cloned().collect();
            all.insert(project.to_owned(), Standing { refs, tasks });
            open
        });
        // A run that works in several projects is listed under its first.
        tasks.retain(|task| !task.state.is_closed() && project_of(&task.run) == project);
        tasks
    }
}

fn is_unchanged(then: &Task, now: &Task) -> bool {
    then.run.id == now.run.id
        && then.name() == now.name()
        && then.run.updated == now.run.updated
        && then.run.status == now.run.status
        && then.chosen == now.chosen
        && then.record.obstacle == now.record.obstacle
        && then.record.closed.is_none()
}

/// Git writes a ref by renaming a file, which changes the time of its folder.
fn ref_times(repository: &Path) -> RefTimes {
    let git = GitFolders::linked(repository).map_or_else(|| repository.join(".git"), |git| git.common);
    let mut pending = Vec::from(
        ["HEAD", "packed-refs", "reftable", "refs/heads", "refs/hobble"].map(|name| git.join(name)),
    );
    let mut times = RefTimes::new();
    while let Some(path) = pending.pop() {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
        let time = fs::metadata(&path).and_then(|metadata| metadata.modified()).ok();
        times.insert(path, time);
    }
    times
}

/// Each open task's summary, in the order of `hobble status`.
pub(crate) fn tasks(state: &State) -> Result<Value, HttpError> {
    let (projects, catalog) = (state.cards.projects()?, Catalog::open(&state.machine.places)?);
    let with_tasks = projects.iter().filter(|(_, has_tasks)| **has_tasks);
    let tasks = with_tasks.flat_map(|(project, _)| state.inbox.tasks(&state.machine, &catalog, project));
    Ok(json!(TaskSummary::of(&catalog, &Vec::from_iter(tasks))))
}

/// The repositories that hobble has run in, or remembers something of.
fn known_projects(state: &State) -> Result<Vec<Workspace>, HttpError> {
    let places = &state.machine.places;
    let mut roots = BTreeSet::from_iter(state.cards.projects()?.into_keys());
    roots.extend(Remembered::load(places).map_err(BrokerError::from)?.projects().cloned());
    let workspace = |root: &PathBuf| Workspace::find(root, places).ok().filter(|found| found.root() == root);
    Ok(roots.iter().filter(|root| root.join(".git").exists()).filter_map(workspace).collect())
}

/// Where a task can be started, with each project's check, and by which agents.
pub(crate) fn choices(state: &State) -> Result<Value, HttpError> {
    let (machine, mut projects) = (state.fresh_machine()?, Vec::new());
    for workspace in known_projects(state)? {
        let check = Answers::new(&machine, &workspace, workspace.root()).check();
        let check = check.map_err(|error| HttpError(500, error.explain()))?.command();
        projects.push(json!({"path": workspace.root(), "check": check}));
    }
    let runtimes = Vec::from_iter(machine.settings.runtimes().map(|name| name.to_string()));
    Ok(json!({"projects": projects, "runtimes": runtimes}))
}

pub(crate) fn hand_over(state: &State, request: &Request) -> Result<Value, HttpError> {
    #[derive(Deserialize)]
    struct Body {
        project: PathBuf,
        goal: String,
        runtime: Option<String>,
    }
    let Body { project, goal, runtime } = request.json()?;
    let Some(workspace) = known_projects(state)?.into_iter().find(|known| known.root() == project) else {
        let why =
            Hinted::new("hobble does not know that project", "start its first task there, with `hobble do`");
        return Err(HttpError::new(403, why));
    };
    let runtime = runtime.map(|name| format!("--runtime={name}"));
    let args = Vec::from_iter(runtime.as_deref().into_iter().chain(["--", &goal]));
    background::start(state, workspace.root(), "do", &args, "")
}

/// A question, open or not.
pub(crate) fn question(run: &Run, request: &Request) -> Result<Value, HttpError> {
    let question = request.required("id")?.parse().ok().and_then(|id| run.questions.get(id));
    Ok(json!(question.ok_or_else(|| HttpError::new(404, "This run has asked no such question."))?))
}
