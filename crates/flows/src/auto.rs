//! From a goal to a graph. Each step on the way is a small graph too, and so a run like any other.

mod assess;
mod baseline;
mod compose;
mod cycles;
mod definitions;
pub(crate) mod pins;
mod planning;
mod repositories;
mod subagents;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hobble_agents::Claude;
use hobble_broker::{Machine, Stop, User};
use hobble_checkouts::NewTask;
use hobble_engine::{GraphFile, GraphRun, Prepared, run_graph};
use hobble_history::{Catalog, Run, Status};
use hobble_journal::{Choices, OpenBatch, RunId, Runs};
use hobble_policy::{Masked, Masker, printable_line};
use serde_json::{Map, Value, json};

use crate::FlowError;
pub use assess::Assessment;
pub use baseline::require_baseline;
pub use cycles::{AutoEvent, Cycle, CycleLimits, GaveUp, Pursuit};
pub use planning::SavedPlan;
pub(crate) use planning::has_saved_plan;
use repositories::Repositories;
pub use verify::VerifyCommand;
pub(crate) use verify::build_evidence;

/// Starts the names of the inputs that hobble adds.
const OWN_INPUT: &str = "auto.";
/// Any pattern also admits the commands that only read, and Codex has no other way to read a file.
const READING_SHELL: &str = "Bash(ls *)";
/// The name of the graph that writes a plan.
pub(crate) const PLANNER: &str = "planner";
const MAX_NAME_BYTES: usize = 200;

type Inputs = BTreeMap<String, String>;

/// What the user asked for.
#[derive(Default)]
pub struct Brief {
    pub goal: String,
    pub inputs: Inputs,
    pub verify: Option<VerifyCommand>,
    /// A project that can be built is refused without a verify command.
    pub needs_verify: bool,
    /// Text that goes in front of every prompt.
    pub conventions: Option<String>,
    /// The repositories that the plan may work in besides the project.
    pub repos: Vec<PathBuf>,
    pub in_place: bool,
    /// Whether a run of the plan fails if it changes nothing.
    pub must_change: bool,
    pub model: Option<String>,
    pub helpers: Helpers,
    pub choices: Choices,
    pub limits: CycleLimits,
}

/// Which of the user's own things a plan is given. By default, all of them.
pub struct Helpers {
    pub subagents: bool,
    pub declined_subagents: BTreeSet<String>,
    pub skills: bool,
    pub fragments: bool,
}

impl Default for Helpers {
    fn default() -> Self {
        Self { subagents: true, declined_subagents: BTreeSet::new(), skills: true, fragments: true }
    }
}

/// A goal on its way, with what its runs so far have found and cost.
pub struct Goal<'a> {
    pub(crate) machine: &'a Machine,
    pub(crate) directory: &'a Path,
    /// The user of the runs that prepare and judge the work.
    pub(crate) user: &'a dyn User,
    pub(crate) stop: &'a Stop,
    pub(crate) brief: Brief,
    pub(crate) masker: Masker,
    repositories: Repositories,
    /// The goal as a saved plan may hold it.
    masked_goal: Masked,
    /// The hashes of the scripts that the verify command names, and the lines that define it.
    pins: String,
    /// Each question with the user's answer.
    interview: Vec<(String, String)>,
    /// What the last assessment found wanting.
    remaining: Option<String>,
    spent: (f64, bool),
    /// What all its runs have in common.
    pub(crate) batch: OpenBatch,
    /// The task that the next run of the work opens.
    task: NewTask,
    /// Its plans are run too.
    is_pursued: bool,
}

impl<'a> Goal<'a> {
    /// Checks the brief, and runs nothing.
    pub fn new(
        machine: &'a Machine,
        directory: &'a Path,
        mut brief: Brief,
        user: &'a dyn User,
        stop: &'a Stop,
    ) -> Result<Self, FlowError> {
        brief.check(machine, directory)?;
        // The user's own configuration brings its subagents and skills along.
        if machine.options.user_config {
            brief.helpers.subagents = false;
            brief.helpers.skills = false;
        }
        let repositories = Repositories::find(machine, directory, &brief)?;
        let secrets = [machine.secret_values(), repositories.project.secret_values_at_the_top()];
        let masker = Masker::new(secrets.concat());
        let command = brief.verify.as_ref().map(|verify| &verify.command);
        if command.into_iter().chain(&brief.conventions).any(|text| masker.finds_secret(text)) {
            return Err(FlowError::Secret);
        }
        let has_model = brief.model.is_some() || machine.environment.get("ANTHROPIC_MODEL").is_some();
        if brief.is_for_claude() && !has_model {
            brief.model = Claude::usual_model(machine);
        }
        Ok(Self {
            machine,
            directory,
            user,
            stop,
            masked_goal: masker.mask(&brief.goal),
            masker,
            brief,
            repositories,
            pins: String::new(),
            interview: Vec::new(),
            remaining: None,
            spent: (0.0, true),
            batch: Runs::new(&machine.places).open_batch()?,
            task: NewTask::default(),
            is_pursued: false,
        })
    }

    /// What all its runs so far have cost, and whether each reported its cost.
    pub fn spent(&self) -> (f64, bool) {
        self.spent
    }

    fn count(&mut self, run: &Run) {
        let (usd, is_whole) = run.cost_usd();
        self.spent = (self.spent.0 + usd, self.spent.1 && is_whole);
    }

    /// Asks one agent, which can only read the project as the work so far has left it.
    fn consult(
        &mut self,
        role: &str,
        prompt: String,
        output: Option<Value>,
    ) -> Result<(Run, String), FlowError> {
        let node = json!({
            "id": role, "prompt": "{{ inputs.task }}", "model": self.brief.model, "output": output,
            "allowed_tools": ["Read", READING_SHELL], "permission_mode": "plan",
            "retry": {"max": 2, "on": ["run_error"], "delay": "300ms"},
        });
        let run = self.step(role, vec![node], "export", [("task".to_owned(), prompt)].into())?;
        let reply = self.reply(&run, role)?;
        Ok((run, reply))
    }

    /// Runs a small graph. Unless the work is done in place, the nodes get a worktree of this `kind`.
    fn step(&mut self, title: &str, nodes: Vec<Value>, kind: &str, inputs: Inputs) -> Result<Run, FlowError> {
        let worktrees = self.repositories.copy_of_project(kind).map(|worktree| json!({"copy": worktree}));
        let place = worktrees.as_ref().map(|_| "copy");
        let nodes = nodes.into_iter().map(|node| with(node, json!({"worktree": place})));
        let graph = json!({
            "name": format!("{title}: {}", self.brief.goal), "inputs": Vec::from_iter(inputs.keys()),
            "worktrees": worktrees, "nodes": Vec::from_iter(nodes),
        });
        let file = GraphFile::from_memory(title, hobble_graph::as_yaml(&graph))?;
        let Choices { runtime, fallback, budget_usd, max_wait, .. } = self.brief.choices.clone();
        let choices = Choices { runtime, fallback, budget_usd, max_wait, ..Choices::default() };
        // Where only a plan is wanted, the planner's run is the work.
        let id = self.run(file, inputs, choices, self.user, self.is_pursued || title != PLANNER)?;
        let run = Catalog::open(&self.machine.places)?.read(&id)?;
        self.count(&run);
        Ok(run)
    }

    fn run(
        &self,
        file: GraphFile,
        inputs: Inputs,
        choices: Choices,
        user: &dyn User,
        is_step: bool,
    ) -> Result<RunId, FlowError> {
        let prepared = Prepared::new(self.machine, file, inputs, self.directory, choices.runtime.as_slice())?;
        let (task, batch) = (Some(self.task.clone()), Some(self.batch.name().to_owned()));
        Ok(run_graph(
            self.machine,
            user,
            &GraphRun { choices, task, batch, is_step, ..GraphRun::new(prepared) },
            self.stop,
        )?)
    }

    fn reply(&self, run: &Run, id: &str) -> Result<String, FlowError> {
        match run.nodes.named(id) {
            Some(node) if run.status == Status::Passed => {
                Ok(Catalog::open(&self.machine.places)?.reply(run, node)?.unwrap_or_default())
            }
            _ => Err(FlowError::unfinished(run)),
        }
    }
}

impl Brief {
    fn check(&self, machine: &Machine, directory: &Path) -> Result<(), FlowError> {
        if machine.options.user_config && !self.is_for_claude() {
            return Err(FlowError::UserConfig);
        }
        if !self.choices.auto_approve.is_empty() {
            return Err(FlowError::NoGates);
        }
        if self.choices.runtime.as_deref() == Some("codex") && self.limits.budget_usd.is_some() {
            return Err(FlowError::NoCost);
        }
        if self.needs_verify
            && self.verify.is_none()
            && let Some((marker, command)) = verify::build_evidence(directory)
        {
            return Err(FlowError::NoBuildEvidence { marker: printable_line(&marker), command });
        }
        if self.goal.trim().is_empty() {
            return Err(FlowError::BlankGoal);
        }
        if let Some(name) = self.inputs.keys().find(|name| name.starts_with(OWN_INPUT)) {
            return Err(FlowError::ReservedInput(name.clone()));
        }
        Ok(())
    }

    fn is_for_claude(&self) -> bool {
        self.choices.runtime.as_deref().is_none_or(|runtime| runtime == "claude")
    }
}

/// The keys of both, without those that are null. The second wins.
pub(crate) fn with(first: Value, second: Value) -> Value {
    let fields = [first, second].into_iter().filter_map(|value| match value {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    fields.flatten().filter(|(_, value)| !value.is_null()).collect::<Map<_, _>>().into()
}

/// The name of a goal's graph.
pub(crate) fn title(goal: &str) -> &str {
    cut(goal.trim().lines().next().unwrap_or_default(), MAX_NAME_BYTES)
}

/// At most `bytes` of the start of `text`.
fn cut(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}
