//! `hobble do`: one agent, the check, and retries that see the check's output. Each task is a run of its own, and
//! the runs of one command are a batch.

mod batch;
mod by_hand;
mod follow;
mod graph;
mod list;
mod together;

use std::collections::BTreeSet;

use hobble_broker::{Checker, Stop, User};
use hobble_checkouts::{NewTask, Task, TaskName, Tasks};
use hobble_engine::{GraphRun, Prepared, run_graph};
use hobble_history::Run;
use hobble_journal::RunId;
use hobble_policy::{Outcome, printable_line};

use crate::{FlowError, Goal};
pub use batch::{Batch, task_name};
pub use by_hand::ByHand;
pub use follow::{Followed, Follower};
pub use graph::Tries;
pub use list::{Item, List};
pub use together::Trouble;

/// Each task holds a thread and a few files while it waits for its turn.
const MAX_TASKS: usize = 50;

/// The tasks that one command is about to begin.
pub struct Handover<'a> {
    goal: Goal<'a>,
    tries: Tries,
    pub tasks: Vec<(TaskName, Item)>,
    /// The items that are left out, each with the name of the open task that has its goal.
    pub skipped: Vec<(String, Item)>,
    /// The user chose the name, so it is not to be given a number.
    is_named: bool,
}

/// Whether `hobble do` began it, to work on a task.
pub fn is_handed_over(run: &Run) -> bool {
    run.is_built_in(graph::NAME)
}

impl<'a> Handover<'a> {
    /// One task, for the goal itself. `known` are the project's tasks.
    pub fn of_goal(
        goal: Goal<'a>,
        name: Option<TaskName>,
        tries: Tries,
        known: &Tasks,
    ) -> Result<Self, FlowError> {
        let item = Item { goal: goal.masker.mask(&goal.brief.goal).to_string(), headings: String::new() };
        let mut handover = Self::new(goal, tries)?;
        handover.is_named = name.is_some();
        let name = name.unwrap_or_else(|| handover.free_name(&item, known));
        handover.tasks.push((name, item));
        Ok(handover)
    }

    /// A task for each item that no open task has taken up.
    pub fn of_list(goal: Goal<'a>, items: &[Item], tries: Tries, known: &Tasks) -> Result<Self, FlowError> {
        let mask = |text: &str| goal.masker.mask(text).to_string();
        let items = Vec::from_iter(
            items.iter().map(|item| Item { goal: mask(&item.goal), headings: mask(&item.headings) }),
        );
        let mut handover = Self::new(goal, tries)?;
        for item in &items {
            // The same words under another heading are another item, unless that heading is gone from the list.
            let has_it = |task: &&Task| {
                let theirs =
                    Item { goal: task.goal().trim().to_owned(), headings: graph::headings(&task.run) };
                theirs == *item || theirs.goal == item.goal && !items.contains(&theirs)
            };
            let open = known.open().find(has_it).map(|task| task.name().to_owned());
            let repeated = handover.tasks.iter().find(|(_, earlier)| earlier == item);
            match open.or(repeated.map(|(name, _)| name.to_string())) {
                Some(name) => handover.skipped.push((name, item.clone())),
                None => handover.tasks.push((handover.free_name(item, known), item.clone())),
            }
            if handover.tasks.len() > MAX_TASKS {
                return Err(FlowError::LongList { count: items.len(), most: MAX_TASKS });
            }
        }
        Ok(handover)
    }

    fn new(goal: Goal<'a>, tries: Tries) -> Result<Self, FlowError> {
        require_allowed_check(&goal)?;
        Ok(Self { goal, tries, tasks: Vec::new(), skipped: Vec::new(), is_named: false })
    }

    fn free_name(&self, item: &Item, known: &Tasks) -> TaskName {
        let planned = self.tasks.iter().map(|(name, _)| name.as_str());
        let taken = BTreeSet::from_iter(known.all().iter().map(Task::name).chain(planned));
        TaskName::of_goal(&item.goal).first_free(|name| taken.contains(name))
    }

    /// See [`Goal::check_the_start`]. It counts for all the tasks.
    pub fn check_the_start(&mut self, baseline: bool) -> Result<(), FlowError> {
        self.goal.check_the_start(baseline)
    }

    /// Runs all the tasks, and gives their runs.
    pub fn run<U: User + Send>(
        self,
        waits_for_answers: bool,
        user_of: impl Fn(&str) -> U,
    ) -> Result<(Vec<RunId>, Vec<Trouble>), FlowError> {
        let Goal { machine, directory, stop, brief, batch, .. } = &self.goal;
        let mut jobs = Vec::new();
        for (name, item) in &self.tasks {
            let (file, inputs) = graph::write(&self.goal, item, &self.tries)?;
            let task = NewTask {
                name: self.is_named.then(|| name.clone()),
                stem: Some(name.to_string()),
                are_tries: self.tries.count() > 1,
                replaces: None,
            };
            let run = GraphRun {
                choices: brief.choices.clone(),
                waits_at_gates: waits_for_answers,
                task: Some(task),
                batch: Some(batch.name().to_owned()),
                ..GraphRun::new(Prepared::new(machine, file, inputs, directory, self.tries.runtimes())?)
            };
            jobs.push((name.to_string(), move |user: &dyn User, stop: &Stop| {
                run_graph(machine, user, &run, stop)
            }));
        }
        Ok(together::run(jobs, user_of, stop)?)
    }
}

/// Fails if the guard would refuse the check, since no work could then pass.
fn require_allowed_check(goal: &Goal) -> Result<(), FlowError> {
    let Some(verify) = &goal.brief.verify else { return Ok(()) };
    let verdict = Checker::new(goal.machine, goal.directory)?.check(&verify.command);
    let flags = String::from_iter(verdict.offer().iter().map(|grant| format!(" --allow '{grant}'")));
    let hint = match verdict.outcome() {
        Outcome::Allow | Outcome::Snapshot => return Ok(()),
        Outcome::Confirm if goal.user.can_be_waited_for() => return Ok(()),
        Outcome::Confirm if flags.is_empty() => {
            "nobody is here to say yes; change it, or add --questions ask".to_owned()
        }
        Outcome::Confirm => format!("nobody is here to say yes; add{flags}"),
        Outcome::Deny => "change the command, since no answer lets it run".to_owned(),
    };
    let why = verdict.explanation().would();
    Err(FlowError::RefusedCommand { why: printable_line(&why), hint: printable_line(&hint) })
}
