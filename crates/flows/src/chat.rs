//! A conversation with the built-in agent. It is one run for as long as its terms stay the same: `/undo`,
//! a merge or another level ends the run, and the next message begins a new one.

mod builders;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hobble_agents::{AgentError, ChatUi, Dialogue, Model, Plugin, Toolbox, ToolboxOptions};
use hobble_broker::{End, Machine, Scope, Session, Start, Stop, Undos, User, with_run};
use hobble_engine::{no_gates, serve};
use hobble_history::{Catalog, Part, Run, Target, Timelines};
use hobble_journal::{Choices, Purpose, RunId, Runs};
use hobble_policy::{Masker, create_private_dir};
use hobble_workspace::{PointId, Workspace};

use crate::{Brief, FlowError};
use builders::Builders;

const TYPED: &str = "typed";
const PLANNING: &str =
    "[hobble: the user has turned plan mode on. Look, and propose a plan. Change nothing.]\n";
const NOT_PLANNING: &str = "[hobble: the user has turned plan mode off. You may change the project.]\n";
const MERGED: &str = "[hobble: the user may have brought in the work of a worktree. Read files again.]\n";

pub struct Chat {
    pub id: String,
    pub dialogue: Dialogue,
    is_read_only: bool,
    /// What the model is told before the next message.
    news: String,
    undos: Undos,
    directory: PathBuf,
    workspace: Workspace,
    folder: PathBuf,
}

/// A chat while it has a run.
pub struct ChatRun<'a, 'scope, 'env> {
    pub chat: &'a mut Chat,
    pub run: &'a RunId,
    session: &'a Session<'env>,
    tools: &'a Toolbox<'scope, 'env>,
}

impl Chat {
    /// Opens a conversation. `resume` is an earlier conversation of this project: its id, the start of that,
    /// or `last`.
    pub fn open(
        machine: &Machine,
        directory: &Path,
        model: Model,
        resume: Option<&str>,
    ) -> Result<Self, FlowError> {
        let workspace = Workspace::find_for_run(directory, &machine.places)?;
        let project = workspace.root().strip_prefix("/").unwrap_or(workspace.root());
        let folder = machine.places.conversations().join(project).join(".builtin");
        let id = match resume {
            Some(name) => earlier(&folder, name)?,
            None => RunId::name_after(ids(&folder)),
        };
        let dialogue = Dialogue::open(model, Some(folder.join(format!("{id}.jsonl"))))?;
        let (directory, news) = (directory.to_owned(), String::new());
        let undos = Undos::from_now(&machine.places)?;
        Ok(Self { id, dialogue, is_read_only: false, news, undos, directory, workspace, folder })
    }

    /// Begins a new conversation, with the same model, ceiling and plan mode.
    pub fn clear(&mut self, machine: &Machine) -> Result<(), FlowError> {
        let mut new = Self::open(machine, &self.directory, self.dialogue.model().clone(), None)?;
        new.dialogue.meter.set_ceiling(self.dialogue.meter.ceiling());
        new.set_read_only(self.is_read_only);
        *self = new;
        Ok(())
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Turns plan mode on or off, from the next run on. The model hears of a change.
    pub fn set_read_only(&mut self, is_read_only: bool) {
        if is_read_only != self.is_read_only {
            self.is_read_only = is_read_only;
            self.news += if is_read_only { PLANNING } else { NOT_PLANNING };
        }
    }

    /// What the user has typed in this project, oldest first and masked.
    pub fn typed_before(&self) -> Vec<String> {
        let text = fs::read_to_string(self.folder.join(TYPED)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Begins a run, and ends it with all that the agent has started when `converse` returns. `start` ends only
    /// the wait for MCP servers.
    pub fn with_run<T>(
        &mut self,
        machine: &Machine,
        (user, ui): (&dyn User, Option<&dyn ChatUi>),
        [stop, start]: [&Stop; 2],
        converse: impl FnOnce(&mut ChatRun) -> (T, bool),
    ) -> Result<T, FlowError> {
        let (purpose, directory) =
            (|_: &Masker| Purpose::Interactive { cli: "chat".to_owned() }, self.directory.clone());
        with_run(machine, user, Start::new(&directory, &self.workspace), purpose, |broker| {
            let (run, builders) = (broker.journal().id(), Builders::new(machine, broker, &self.workspace)?);
            let ended = serve(machine, broker, stop, &no_gates, || {
                broker.allow_undo_when_idle()?;
                broker.announce_hidden_files()?;
                let plugins = Runs::new(&machine.places).folder(run).join("kits/.claude");
                let (plugin, left_out) = Plugin::stage(machine, self.workspace.root(), &plugins)?;
                left_out.iter().try_for_each(|what| broker.notice(None, &format!("left out: {what}")))?;
                let plugin = Some(&plugin).filter(|plugin| !plugin.is_empty());
                let mut scope = Scope { read_only: self.is_read_only, ..Scope::new(None, &self.workspace) };
                plugin.inspect(|plugin| plugin.share(&mut scope));
                let session = Session::open(broker, scope, stop)?;
                self.dialogue.add_run(run.as_str(), (0.0, true))?;
                let options = ToolboxOptions {
                    question: None,
                    cwd: &directory,
                    plugin,
                    mcp: Some(start),
                    ui,
                    worktrees: Some(&builders),
                };
                Toolbox::with(&session, options, |tools| {
                    converse(&mut ChatRun { chat: self, run, session: &session, tools })
                })
            });
            let has_passed = matches!(ended, Ok((_, true)));
            builders.checkouts.finish(has_passed)?;
            Ok((ended?.0, End::passed_if(has_passed)))
        })
    }

    /// The conversation's runs, newest first.
    fn runs(&self, catalog: &Catalog) -> Vec<Run> {
        self.dialogue.runs().rev().filter_map(|id| catalog.find(id, self.workspace.root()).ok()).collect()
    }

    /// The project as the conversation found it.
    pub fn first_point(&self, catalog: &Catalog) -> Option<PointId> {
        self.runs(catalog).last()?.points.first().map(|point| point.id)
    }

    /// Makes `runs` the conversation's own, with their cost.
    pub fn adopt(&mut self, machine: &Machine, runs: &[RunId]) -> Result<(), FlowError> {
        let catalog = Catalog::open(&machine.places)?;
        for id in runs {
            let run = catalog.read(id)?;
            self.dialogue.add_run(id.as_str(), run.cost_usd())?;
            if matches!(run.purpose, Purpose::Integrate { .. }) {
                self.news += MERGED;
            }
        }
        Ok(())
    }

    /// A brief for `auto`, with this conversation's model and what is left of its budget.
    pub fn brief(&self, goal: String) -> Result<Brief, FlowError> {
        if self.is_read_only {
            return Err(FlowError::ReadOnly);
        }
        let meter = &self.dialogue.meter;
        let budget_usd = meter.ceiling().map(|ceiling| ceiling - meter.spent().against_the_budget());
        if budget_usd.is_some_and(|left| left <= 0.0) {
            return Err(FlowError::BudgetSpent);
        }
        Ok(Brief {
            goal,
            must_change: true,
            model: Some(self.dialogue.model().name().to_owned()),
            choices: Choices { runtime: Some("builtin".to_owned()), budget_usd, ..Choices::default() },
            ..Brief::default()
        })
    }

    /// The last run of a builder or a goal. It fails if that left no work, rather than go further back.
    pub fn last_to_integrate(&self, catalog: &Catalog) -> Result<Run, FlowError> {
        let is_a_judge = |run: &Run| run.is_assessment() || matches!(run.purpose, Purpose::Check { .. });
        let run = self.runs(catalog).into_iter().find(|run| !run.worktrees.is_empty() && !is_a_judge(run));
        match run {
            Some(run) if run.has_work_in_worktrees() => Ok(run),
            Some(_) => Err(FlowError::OnlyEarlierWork),
            None => Err(FlowError::NoWork),
        }
    }

    /// The last turn or merge whose change has not been taken back.
    pub fn last_change(&self, machine: &Machine) -> Result<Option<(RunId, Option<usize>)>, FlowError> {
        let catalog = Catalog::open(&machine.places)?;
        let timelines = Timelines::open(&machine.places, &catalog, &self.directory)?;
        for run in self.runs(&catalog) {
            let whole = matches!(run.purpose, Purpose::Integrate { .. }).then_some(None);
            for turn in (1..=run.turns).rev().map(Some).chain(whole) {
                let target = Target { name: Some(run.id.to_string()), part: turn.map(Part::Turn) };
                for timeline in timelines.iter().filter(|one| run.first_point(one.workspace.root()).is_some())
                {
                    if timeline.has_change_in_effect(&target)? {
                        return Ok(Some((run.id, turn)));
                    }
                }
            }
        }
        Ok(None)
    }
}

impl ChatRun<'_, '_, '_> {
    /// One turn, between two restore points. `stop` ends the turn alone.
    pub fn say(&mut self, prompt: &str, stop: &Stop) -> Result<String, AgentError> {
        let taken_back = self.session.begin_turn(prompt, &mut self.chat.undos)?.unwrap_or_default();
        let prompt = std::mem::take(&mut self.chat.news) + &taken_back + prompt;
        let reply = self.chat.dialogue.turn(self.tools, &prompt, stop);
        self.session.end_turn()?;
        reply
    }

    /// Has the images that the user has dropped into a message go with the next turn.
    pub fn attach_images(&mut self, typed: &str) -> Result<(), AgentError> {
        Ok(self
            .session
            .give_images(typed, |bytes| self.chat.dialogue.attach(bytes, self.session.masker()))?)
    }

    pub fn compact(&mut self, stop: &Stop) -> Result<(), AgentError> {
        self.chat.dialogue.compact(self.tools, stop)
    }

    /// Keeps a message for [`Chat::typed_before`].
    pub fn keep_typed(&self, text: &str) -> io::Result<()> {
        create_private_dir(&self.chat.folder)?;
        let mut file =
            File::options().append(true).create(true).mode(0o600).open(self.chat.folder.join(TYPED))?;
        file.write_all(format!("{}\n", serde_json::to_string(&self.session.masker().mask(text))?).as_bytes())
    }
}

fn earlier(folder: &Path, name: &str) -> Result<String, FlowError> {
    let found = ids(folder).filter(|id| name == "last" || id.starts_with(name)).max();
    found.ok_or_else(|| FlowError::NoChat(hobble_policy::printable_line(name)))
}

fn ids(folder: &Path) -> impl Iterator<Item = String> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| file.file_name().to_str()?.strip_suffix(".jsonl").map(str::to_owned))
}
