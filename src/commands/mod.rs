//! A file per subcommand.

mod ahead;
mod allow;
mod answer;
mod audit;
mod auto;
mod batch;
mod build;
mod cancel;
mod chat;
mod check;
mod clean;
mod completions;
mod demo;
mod design;
mod diff;
mod discard;
mod do_task;
mod doctor;
mod exec;
mod goal;
mod history;
mod init;
mod integrate;
mod interactive;
mod invocation;
mod level;
mod lint;
mod moved_from;
mod pick;
mod plan;
mod pr;
mod put_back;
mod resume;
mod revise;
mod run;
mod runs;
mod save;
mod serve;
mod setup;
mod show;
mod status;
mod target;
mod trust;
mod undo;
mod undo_caches;
mod watch;
mod workflow;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::error::Result;
use hobble_agents::InteractiveClaude;
use hobble_broker::{Machine, Stop, notify_of_failure};
use hobble_checkouts::{Task, TaskError, TaskName, Tasks, Tidying};
use hobble_engine::EngineError;
use hobble_flows::{Answers, FlowError};
use hobble_history::{Catalog, DetachedLog, Run};
use hobble_journal::Purpose;
use hobble_policy::{Environment, Explain, Grant, Hinted, Level, Limits, Remembered, RunOptions};
use hobble_workspace::{Damage, Store, Workspace};

use ahead::Ahead;
use invocation::InvocationArgs;
pub(crate) use run::RuntimeArg;

use crate::output::{self, aside, complain, note, warn};
use crate::terminal::{Progress, Terminal, detach, outlive_terminal, stop_on_signals};

// Deferred, since describing every command's flags would take longer than a `check`.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// See hobble work, in a scratch project and with no login
    Demo,
    /// Your usual Claude Code, with every call judged, sandboxed, undoable and recorded
    Claude(interactive::Args),
    /// Your usual Codex, likewise
    Codex(interactive::Args),
    /// Talk to hobble's own agent, with an API key or a local model
    Chat(chat::Args),
    /// Hand a task, or a list of them, to an agent in a private checkout
    Do(do_task::Args),
    /// Show this project's open tasks, and what to do next
    Status(status::Args),
    /// Send a task back to its agent, with a comment
    Revise(revise::Args),
    /// Show a task's tries, or take another one
    Pick(pick::Args),
    /// Drop tasks, or take that back
    Discard(discard::Args),
    /// Plan a graph for a goal, and run it in a worktree
    Auto(auto::Args),
    /// Plan a graph for a goal, and only write it to a file
    Design(design::Args),
    /// Run a graph of tasks
    Run(run::Args),
    /// Have two agents investigate, draft and cross-review a plan
    Plan(plan::Args),
    /// Build a plan batch by batch, each checked and reviewed
    Build(build::Args),
    /// Go on with a run that was paused, killed or failed
    Resume(resume::Args),
    /// Show or answer what a task or a run is asking
    Answer(answer::Args),
    /// Stop a task, a run, or all that the last command began
    Cancel(cancel::Args),
    /// Check a graph file, and run nothing
    Lint(lint::Args),
    /// Write a few graphs to start from
    Init(init::Args),
    /// Run one command: judged, sandboxed, undoable and recorded
    Exec(exec::Args),
    /// Say what the guard makes of a command, and run nothing
    Check(check::Args),
    /// List this project's latest runs
    Runs(runs::Args),
    /// Follow the last command's work, a task or a run, and answer its questions
    Watch(watch::Args),
    /// See all runs and answer them, in your browser
    Serve(serve::Args),
    /// Show a run's verdicts and its nodes' replies
    Show(show::Args),
    /// Bring the work of a run's worktrees onto your branch
    Integrate(integrate::Args),
    /// Push a task, and open its pull request
    Pr(pr::Args),
    /// List every call and its verdict
    Audit(audit::Args),
    /// Save a restore point of this project now
    Save(save::Args),
    /// Show what changed here, when and by which command
    History(history::Args),
    /// Show what a run or a step changed, or all since a restore point
    Diff(diff::Args),
    /// Take back a run, a step or some files, or return to a restore point
    Undo(undo::Args),
    /// Put back a file that was set aside, since other tools act on it
    PutBack(put_back::Args),
    /// Show the space that hobble takes, and free some
    Clean(clean::Args),
    /// Give this project the runs and grants that it had on another disk
    MovedFrom(moved_from::Args),
    /// List, give or take back a standing yes
    Allow(allow::Args),
    /// Show or choose how closely this project is watched
    Level(level::Args),
    /// Show or change this project's check, and what else was asked ahead
    Setup(setup::Args),
    /// Let this project's hobble.toml, or a graph, allow what it asks for
    Trust(trust::Args),
    /// Try this machine's protections, and say what to fix
    Doctor(doctor::Args),
    /// Print the script that completes hobble's commands in a shell
    Completions(completions::Args),
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man(completions::ManArgs),
    /// Print the version
    Version,
}

// For every command that judges. A doc comment here would replace the command's own in its help.
#[derive(Clone, Default, clap::Args)]
struct TermsArgs {
    /// Say yes ahead, for this run: install, push, 'host NAME' and the like (see `hobble allow --help`)
    #[arg(long, value_name = "GRANT", value_parser = crate::error::parse::<Grant>)]
    allow: Vec<Grant>,
    /// Work in this folder too, with the project's protections and undo
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Let your browser reach a server in the sandbox, at localhost:PORT
    #[arg(long, value_name = "PORT", value_parser = |port: &str| crate::error::parse::<Grant>(&format!("publish {port}")))]
    publish: Vec<Grant>,
    /// Let commands reach a service on this machine, at localhost:PORT
    #[arg(long, value_name = "PORT", value_parser = |port: &str| crate::error::parse::<Grant>(&format!("connect {port}")))]
    connect: Vec<Grant>,
    /// balanced, careful or read-only
    #[arg(long)]
    level: Option<Level>,
    /// Let commands reach no host at all
    #[arg(long)]
    offline: bool,
    /// memory, processes, tmp, output or time, such as memory=2GiB or time=10m
    #[arg(long, value_name = "NAME=VALUE")]
    limit: Vec<Limits>,
}

impl Command {
    /// What `hobble` alone does.
    pub(crate) fn by_default() -> Option<Self> {
        let is_in_a_project = Context::as_found().is_ok_and(|context| status::is_in_a_project(&context));
        is_in_a_project.then(|| Self::Status(status::Args::default()))
    }

    pub(crate) fn run(self, before: RuntimeArg) -> ExitCode {
        let code_of = match self {
            Self::Exec(_) => |_: &_| exec::HOBBLE_FAILED,
            Self::Do(_) | Self::Auto(_) | Self::Build(_) => invocation::code_of,
            _ => |_: &_| 1,
        };
        let tidying = match self {
            Self::Do(_) => Some(Tidying::Usual),
            Self::Auto(_) | Self::Build(_) | Self::Integrate(_) | Self::Undo(_) => Some(Tidying::Unhurried),
            _ => None,
        };
        let ended = self.dispatch(before);
        if let Some(how) = tidying.filter(|_| ended.is_ok())
            && let Ok(context) = Context::as_found()
        {
            context.tidy(how);
        }
        ended.unwrap_or_else(|error| {
            match error.downcast_ref() {
                // These carry their own labels, one for each mistake.
                Some(EngineError::Graph(diagnostics)) => aside(&diagnostics.to_string()),
                _ => complain(&error.explain()),
            }
            // A run that has not finished has sent its own notification.
            if let Some((run, log)) = detach::note_failure()
                && !matches!(error.downcast_ref(), Some(FlowError::Unfinished { .. }))
                && let Ok(Context { machine, .. }) = Context::as_found()
            {
                let _ = notify_of_failure(&machine, &run, &failed_unseen(&log));
            }
            code_of(&error).into()
        })
    }

    /// The options of a command that runs unattended. Being listed here gives it `--detach`.
    fn invocation(&mut self) -> Option<&mut InvocationArgs> {
        match self {
            Self::Run(run::Args { invocation, .. })
            | Self::Resume(resume::Args { invocation, .. })
            | Self::Revise(revise::Args { invocation, .. })
            | Self::Do(do_task::Args { invocation, .. })
            | Self::Auto(auto::Args { invocation, .. }) => Some(invocation),
            Self::Plan(plan::Args { workflow, .. }) | Self::Build(build::Args { workflow, .. }) => {
                Some(&mut workflow.invocation)
            }
            _ => None,
        }
    }

    /// The command's own `--runtime`, if it has one.
    fn runtime(&mut self) -> Option<&mut RuntimeArg> {
        match self {
            Self::Design(args) => Some(&mut args.runtime),
            _ => Some(&mut self.invocation()?.runtime),
        }
    }

    fn dispatch(mut self, before: RuntimeArg) -> Result<ExitCode> {
        if before.runtime.is_some() && !matches!(self, Self::Lint(_)) {
            let misplaced = "`--runtime` is given once, and only for `run`, `resume`, `lint`, `do`, `auto`, `design`, `plan` and `build`";
            *self.runtime().filter(|own| own.runtime.is_none()).ok_or(misplaced)? = before;
        }
        let (detaches, json) = match &self {
            Self::Answer(args) => (args.detach, args.json),
            Self::Pr(args) => (args.detach, args.json),
            _ => self.invocation().map_or((false, false), |args| (args.detach, args.json)),
        };
        if detaches && let Some(code) = detach::hand_over(json)? {
            return Ok(code);
        }
        if self.invocation().is_some()
            || matches!(self, Self::Answer(_) | Self::Pr(pr::Args { follow: true, .. }))
        {
            outlive_terminal()?;
        }
        // These three ask for themselves, together with the verify command.
        if !matches!(self, Self::Do(_) | Self::Auto(_) | Self::Build(_))
            && let Some(InvocationArgs { detach: true, terms, questions, .. }) = self.invocation()
        {
            let terminal = &Terminal::new(*questions, Progress::NoticesOnly);
            Ahead { context: &Context::on(terms)?, terminal, stop: &Stop::default() }
                .ask_level_and_grants()?;
        }
        match self {
            Self::Doctor(args) => return doctor::run(&args),
            Self::Demo => return demo::run(),
            Self::Claude(args) => return interactive::run(&args, InteractiveClaude::find),
            Self::Codex(args) => return interactive::run_codex(&args),
            Self::Chat(args) => return chat::run(&args, Context::on(&args.terms)?),
            Self::Do(args) => return do_task::run(&args, &Context::on(&args.invocation.terms)?),
            Self::Auto(args) => return auto::run(&args, Context::on(&args.invocation.terms)?),
            Self::Run(args) => return run::run(&args, &Context::on(&args.invocation.terms)?),
            Self::Resume(args) => return resume::run(&args, &Context::on(&args.invocation.terms)?),
            Self::Revise(args) => return revise::run(&args, &Context::on(&args.invocation.terms)?),
            Self::Plan(args) => return plan::run(args),
            Self::Build(args) => return build::run(args),
            Self::Answer(args) => return answer::run(&args, &Context::load()?),
            Self::Pr(args) => return pr::run(&args, &Context::on(&args.terms)?),
            Self::Lint(args) => return lint::run(&args),
            Self::Exec(args) => return exec::run(args),
            Self::Check(args) => return check::run(&args),
            Self::Runs(args) => return runs::run(&args, &Context::load()?),
            Self::Watch(args) => return watch::run(&args, &Context::load()?),
            Self::Audit(args) => return audit::run(&args, &Context::load()?),
            Self::Integrate(args) => return integrate::run(args, &Context::load()?),
            // The rest have no exit code of their own.
            Self::Completions(args) => completions::run(&args)?,
            Self::Man(args) => completions::write_man_pages(&args)?,
            Self::Design(args) => design::run(&args, &Context::load()?)?,
            Self::Cancel(args) => cancel::run(&args, &Context::load()?)?,
            Self::Init(args) => init::run(&args)?,
            Self::Serve(args) => serve::run(&args, Context::load()?)?,
            Self::Version => output::result(concat!("hobble ", env!("CARGO_PKG_VERSION")))?,
            Self::Status(args) => status::run(&args, &Context::load()?)?,
            Self::Pick(args) => pick::run(&args, &Context::load()?)?,
            Self::Discard(args) => discard::run(&args, &Context::load()?)?,
            Self::Show(args) => show::run(&args, &Context::load()?)?,
            Self::Save(args) => save::run(&args, &Context::load()?)?,
            Self::History(args) => history::run(&args, &Context::load()?)?,
            Self::Diff(args) => diff::run(&args, &Context::load()?)?,
            Self::Undo(args) => undo::run(&args, &Context::load()?, &stop_on_signals()?)?,
            Self::PutBack(args) => put_back::run(&args, &Context::load()?)?,
            Self::Clean(args) => clean::run(&args, &Context::load()?)?,
            Self::MovedFrom(args) => moved_from::run(&args, &Context::as_found()?)?,
            Self::Allow(args) => allow::run(&args, &Context::load()?)?,
            Self::Level(args) => level::run(&args, &Context::load()?)?,
            Self::Setup(args) => setup::run(&args, &Context::load()?)?,
            Self::Trust(args) => trust::run(&args, &Context::load()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Context {
    machine: Machine,
    directory: PathBuf,
}

impl Context {
    /// What is kept for a project that has moved follows it first. If it cannot, no run will begin.
    fn load() -> Result<Self> {
        let context = Self::as_found()?;
        match context.workspace().map(|workspace| context.machine.follow_moves(&workspace)) {
            Ok(Ok(news)) => news.iter().for_each(|text| note(text)),
            Ok(Err(error)) => warn(&error.explain()),
            Err(_) => {}
        }
        Ok(context)
    }

    fn as_found() -> Result<Self> {
        let machine = Machine::load(Environment::new(std::env::vars_os()))?;
        let directory = std::env::current_dir()
            .map_err(|_| Hinted::new("the current folder no longer exists", "`cd` to your project"))?;
        Ok(Self { machine, directory })
    }

    fn on(TermsArgs { allow, add_dir, publish, connect, level, offline, limit }: &TermsArgs) -> Result<Self> {
        let mut context = Self::load()?;
        let grants = [&allow[..], publish, connect]
            .concat()
            .into_iter()
            .chain(add_dir.iter().cloned().map(Grant::Write));
        context.machine.options = RunOptions {
            allow: grants.map(|grant| context.resolved(grant)).collect::<Result<_>>()?,
            level: *level,
            offline: *offline,
            limits: limit.iter().copied().rfold(Limits::default(), Limits::or),
            user_config: false,
        };
        Ok(context)
    }

    /// A second workspace is granted by its real path, and only if it is fit to be one.
    fn resolved(&self, grant: Grant) -> Result<Grant> {
        let Grant::Write(dir) = grant else { return Ok(grant) };
        let dir = self.directory.join(self.machine.places.with_home(&dir));
        Ok(Grant::Write(self.machine.workspace_beside(&self.workspace()?, &dir)?.root().to_owned()))
    }

    fn workspace(&self) -> Result<Workspace> {
        Ok(Workspace::find(&self.directory, &self.machine.places)?)
    }

    /// Says what damage to the project's store has cost, if that has just been mended.
    fn mention_damage(&self) {
        if let Some(damage) = Damage::take(&Store::folder(&self.machine.places, &self.project())) {
            output::note(&damage.to_string());
        }
    }

    /// Names the log of each detached command that has failed outside a run, once.
    fn mention_detached_failures(&self, catalog: &Catalog) {
        let is_here = |id: &str| catalog.of(&self.project()).any(|run| run.id.as_str() == id);
        DetachedLog::take_failed(&self.machine.places, is_here)
            .iter()
            .for_each(|log| warn(&failed_unseen(log)));
    }

    fn answers(&self) -> Result<Answers<'_>> {
        Ok(Answers::new(&self.machine, &self.workspace()?, &self.directory))
    }

    /// For finding runs, which may also have been started in a folder that is no workspace.
    fn project(&self) -> PathBuf {
        self.workspace().map_or_else(|_| self.directory.clone(), |workspace| workspace.root().to_owned())
    }

    /// Names each run that had to be left out.
    fn with_catalog<T>(&self, look: impl FnOnce(&Catalog) -> Result<T>) -> Result<T> {
        let catalog = Catalog::open(&self.machine.places)?;
        let found = look(&catalog);
        catalog.take_skipped().iter().for_each(|error| warn(&format!("left out: {}", error.explain())));
        found
    }

    fn tasks(&self) -> Result<Tasks> {
        self.with_catalog(|catalog| {
            Ok(Tasks::read(&self.machine, &Terminal::quiet(), catalog, &self.project())?)
        })
    }

    /// Tidies away closed tasks, and gives the notes on the branches that stay. No command fails for it.
    fn tidy(&self, how: Tidying) -> Vec<String> {
        let Ok(catalog) = Catalog::open(&self.machine.places) else { return Vec::new() };
        self.tidy_these(&catalog, &Tasks::recent_on_record(&catalog, &self.project()), how)
    }

    fn tidy_these(&self, catalog: &Catalog, tasks: &Tasks, how: Tidying) -> Vec<String> {
        let tidied = tasks.tidy(&self.machine, &Terminal::quiet(), catalog, how);
        tidied.failures.iter().for_each(|failure| warn(&format!("cannot tidy up after the {failure}")));
        tidied.kept
    }

    /// The task that `name` means, as its record has it. No run's id can be a task's name.
    fn task_on_record(&self, name: &str) -> Result<Option<Task>> {
        if name.parse::<TaskName>().is_err() {
            return Ok(None);
        }
        self.with_catalog(|catalog| match Tasks::on_record(catalog, &self.project()).find(name) {
            Err(TaskError::Unknown(_)) => Ok(None),
            found => Ok(Some(found?.clone())),
        })
    }

    /// `name`, or the id of its run if it is a task's.
    fn run_name(&self, name: &str) -> Result<String> {
        Ok(self.task_on_record(name)?.map_or_else(|| name.to_owned(), |task| task.run.id.to_string()))
    }

    /// The run or the task's run that `name` means, where `last` is the last that `is_usable`. A discarded
    /// task is refused.
    fn find_run(&self, name: &str, is_usable: impl Fn(&Run) -> bool) -> Result<Run> {
        if let Some(task) = self.task_on_record(name)? {
            task.require_not_discarded()?;
            return Ok(Run::clone(&task.run));
        }
        self.with_catalog(|catalog| Ok(catalog.find_usable(name, &self.project(), is_usable)?))
    }

    /// The run to watch or cancel. For a task whose pull request is being followed, that is the follower.
    fn find_run_at_work(&self, name: &str) -> Result<Run> {
        let task = self.task_on_record(name)?;
        let follower = self.with_catalog(|catalog| Ok(task.and_then(|task| task.follower(catalog))))?;
        // An `integrate` in another window is not the work that was handed over.
        let is_merging = |run: &Run| matches!(run.purpose, Purpose::Integrate { .. } | Purpose::Check { .. });
        let name = follower.as_ref().map_or(name, |run| run.as_str());
        self.find_run(name, |run| run.can_be_followed() && !is_merging(run))
    }

    /// Remembers the project's level if one is `chosen`. Gives the level that holds, which may be tighter.
    fn level(&self, chosen: Option<Level>) -> Result<Level> {
        let workspace = self.workspace()?;
        if let Some(level) = chosen {
            Remembered::change(&self.machine.places, |remembered| {
                remembered.choose_level(workspace.root(), level)
            })?;
        }
        Ok(self.machine.terms(Some(workspace.root()))?.level)
    }
}

fn failed_unseen(log: &Path) -> String {
    format!("a detached command has failed. The end of {} says why", log.display())
}

fn exit(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
