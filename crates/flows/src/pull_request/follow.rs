//! `hobble pr --follow`: watches a pull request, sends its failures and comments back to the agent, and pushes the fix.
//!
//! The follower is a run with no workspace, so it can be cancelled and holds up nothing while it waits. Each fix is a
//! revision of the task, and each push a [`publish`] that says yes to no concern.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hobble_broker::{Broker, End, Machine, Scope, Session, Start, Stop, User, with_run};
use hobble_checkouts::{Task, TaskError, TaskState, Tasks, look_at};
use hobble_engine::{Amendments, EngineError, Merge, Message, Resumption, Revision, no_gates, serve};
use hobble_history::{Catalog, Pushed};
use hobble_journal::{JournalError, Purpose, Runs, TaskChange};
use hobble_policy::{Explain, Hinted};
use serde::Serialize;

use super::commands::{Commands, quoted};
use super::error::{PullRequestError as Error, Result};
use super::feedback::{Feedback, line};
use super::github::Address;
use super::status::{Comment, Progress, Standing, State, Status};
use super::{OnConcerns, Publishing, only_worktree, publish};

/// While nothing changes, the wait doubles up to this many intervals.
const MAX_INTERVALS: u32 = 8;
/// How long a failure waits for the checks that still run, so that one round mends all.
const FOR_OTHER_CHECKS: Duration = Duration::from_mins(10);
const SOURCE: &str = "what the checks and reviewers of your work's pull request have said";

pub struct Following {
    pub interval: Duration,
    pub time_limit: Duration,
    /// Of all that have ever been sent for this pull request.
    pub max_rounds: usize,
    /// The accounts whose comments count, beside those with write access.
    pub trusted: Vec<String>,
    pub skips_hook: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Merged,
    Closed,
    /// The user has integrated or discarded the task.
    TaskClosed,
    /// The time is up, the checks pass and no comment waits.
    Green,
    OutOfTime,
    OutOfRounds,
    NeedsYou,
    /// The task's own check does not pass, so nothing was pushed.
    Failed,
    Cancelled,
}

impl Ending {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Merged | Self::Green | Self::TaskClosed)
    }

    pub fn explain(self, task: &str) -> String {
        let again = format!("`hobble pr {task} --follow`");
        match self {
            Self::Merged => "The pull request is merged.".to_owned(),
            Self::Closed => format!("The pull request was closed. `hobble discard {task}` drops the task."),
            Self::TaskClosed => "The task is closed, so hobble follows it no more.".to_owned(),
            Self::Green => format!("The time is up. Its checks pass, and no comment waits. {again} goes on."),
            Self::OutOfTime => {
                format!("The time is up, and CI is not known to be green. {again} goes on.")
            }
            Self::OutOfRounds => format!(
                "More has come back, but the rounds are used up. {again} with a higher `--max-rounds` goes on."
            ),
            Self::NeedsYou => {
                format!("The task needs you: see `hobble status`. After that, {again} goes on.")
            }
            Self::Failed => format!(
                "The task has failed, so nothing was pushed. `hobble status` says why, and after a `hobble revise`, {again} goes on."
            ),
            Self::Cancelled => format!("Stopped. {again} goes on."),
        }
    }
}

/// For a task that has been published.
pub fn follow(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    how: &Following,
    stop: &Stop,
) -> Result<Ending> {
    let task = &reread(machine, task)?;
    if let Some(run) = task.follower(&Catalog::open(&machine.places)?) {
        return Err(Error::Followed { task: task.name().to_owned(), run: run.to_string() });
    }
    let start = Start { directory: &only_worktree(task)?.repository, workspaces: Vec::new(), earlier: None };
    let purpose = Purpose::PullRequest { task: task.name().to_owned(), follows: true };
    with_run(
        machine,
        user,
        start,
        |_| purpose.clone(),
        |broker| {
            let id = broker.journal().id();
            task.record_change(machine, TaskChange::Followed { by: id.to_string() })?;
            let mut follower = Follower { machine, user, broker, how, stop, memory: Memory::default() };
            let ended = serve(machine, broker, stop, &no_gates, || {
                user.begun(&machine.places, id);
                follower.until_the_end(task)
            });
            match ended {
                _ if stop.reason().is_some() => Ok((Ending::Cancelled, End::Cancelled)),
                Ok(ending) => {
                    // The user has closed the task themselves, and its question was a notification already.
                    if !matches!(ending, Ending::TaskClosed | Ending::NeedsYou) {
                        notify(machine, broker, task, &ending.explain(task.name()))?;
                    }
                    Ok((ending, End::passed_if(ending.is_good())))
                }
                Err(error) => notify(machine, broker, task, &error.explain()).and(Err(error)),
            }
        },
    )
}

fn notify(machine: &Machine, broker: &Broker, task: &Task, text: &str) -> Result<()> {
    Ok(broker.notify_of_pull_request(task.name(), &reread(machine, task)?.state.to_string(), text)?)
}

fn reread(machine: &Machine, task: &Task) -> Result<Task> {
    let run = Arc::new(Catalog::open(&machine.places)?.read(&task.run.id)?);
    let found = Tasks::of_run(&run).into_iter().find(|other| other.name() == task.name());
    Ok(found.ok_or_else(|| TaskError::Unknown(task.name().to_owned()))?)
}

struct Follower<'a> {
    machine: &'a Machine,
    user: &'a dyn User,
    broker: &'a Broker<'a>,
    how: &'a Following,
    stop: &'a Stop,
    memory: Memory,
}

/// What need not outlast the process.
#[derive(Default)]
struct Memory {
    has_fix: bool,
    /// At the last look, the checks had passed on the last push and no comment waited.
    is_green: bool,
    /// The last commit of which the user has been notified that it is green.
    announced: String,
    /// The last commit of someone else's that was seen on the branch.
    others_commit: Option<String>,
    failing_since: Option<Instant>,
    last: Option<Status>,
    /// The accounts whose comments are not sent for want of write access.
    passed_over: BTreeSet<String>,
    last_said: String,
}

enum Step {
    /// Something has changed.
    Moved,
    Waiting,
    Ended(Ending),
}

impl Follower<'_> {
    fn until_the_end(&mut self, task: &Task) -> Result<Ending> {
        let (began, mut intervals, (wake, woken)) = (Instant::now(), 1, mpsc::channel());
        self.stop.on_trigger(move || wake.send(()).unwrap_or_default());
        loop {
            let task = reread(self.machine, task)?;
            intervals = match self.step(&task) {
                Ok(Step::Ended(ending)) => return Ok(ending),
                Ok(Step::Moved) => 1,
                // The user has just begun to work on the task.
                Err(
                    Error::Task(TaskError::Journal(JournalError::Busy(_)))
                    | Error::Engine(EngineError::Journal(JournalError::Busy(_))),
                )
                | Ok(Step::Waiting) => MAX_INTERVALS.min(2 * intervals),
                Err(error @ Error::Unreachable { .. }) => {
                    self.say(format!("{error}. hobble will try again"))?;
                    MAX_INTERVALS.min(2 * intervals)
                }
                Err(error) => return Err(error),
            };
            let left = self.how.time_limit.saturating_sub(began.elapsed());
            if left.is_zero() {
                let is_green = self.memory.is_green && !self.memory.has_fix;
                return Ok(if is_green { Ending::Green } else { Ending::OutOfTime });
            }
            if woken.recv_timeout(left.min(self.how.interval * intervals)).is_ok() {
                return Ok(Ending::Cancelled);
            }
        }
    }

    fn step(&mut self, task: &Task) -> Result<Step> {
        match task.state {
            TaskState::Ready if !Runs::new(&self.machine.places).is_live(&task.run.id) => {}
            TaskState::Ready | TaskState::Working | TaskState::Queued => return Ok(Step::Waiting),
            TaskState::NeedsYou => return Ok(Step::Ended(Ending::NeedsYou)),
            TaskState::Failed | TaskState::NoChange => return Ok(Step::Ended(Ending::Failed)),
            TaskState::Integrated | TaskState::Discarded => return Ok(Step::Ended(Ending::TaskClosed)),
        }
        if self.memory.has_fix {
            return self.push(task);
        }
        let pushed = task.record.pushed.as_ref();
        let (pushed, url) = pushed
            .zip(pushed.and_then(|pushed| pushed.url.as_ref()))
            .ok_or(Hinted::from("the task has no pull request"))?;
        let address = Address::parse(url)?;
        let (machine, user, stop) = (self.machine, self.user, self.stop);
        // Looking is no run, or a night would leave hundreds of them.
        let (status, feedback) =
            look_at(machine, user, &only_worktree(task)?.repository, |broker, _, repository| {
                let scope = Scope { read_only: true, ..Scope::new(None, repository) };
                let commands = Commands(Session::open(broker, scope, stop)?);
                Ok(self.read(&commands, &address, pushed))
            })??;
        let (is_same, is_green, head) =
            (self.memory.last.as_ref() == Some(&status), status.is_green, status.head.clone());
        self.memory.is_green = is_green && status.is_whole && head == pushed.commit && feedback.is_empty();
        let Status { state, is_whole, .. } = *self.memory.last.insert(status);
        match state {
            State::Merged => return self.close(task, pushed, &head),
            State::Closed => return Ok(Step::Ended(Ending::Closed)),
            State::Open => {}
        }
        if !task.has_commit(&head) && self.memory.others_commit.replace(head.clone()).as_ref() != Some(&head)
        {
            self.memory.has_fix = true;
            return self.push(task);
        }
        if !feedback.is_empty() {
            return self.send(task, pushed, feedback);
        }
        if !is_whole {
            self.say(format!("{url} has more comments or checks than hobble reads, so look at it yourself"))?;
        } else if self.memory.is_green {
            let text = format!(
                "the checks pass at {head:.8}, and no comment waits. hobble watches until it is merged"
            );
            if self.memory.announced != head {
                notify(machine, self.broker, task, &text)?;
                self.memory.announced = head;
            }
            self.say(text)?;
        }
        Ok(if is_same { Step::Waiting } else { Step::Moved })
    }

    /// How the pull request stands, and what of that the agent has yet to hear.
    fn read(
        &mut self,
        commands: &Commands,
        address: &Address,
        pushed: &Pushed,
    ) -> Result<(Status, Feedback)> {
        let (status, mut feedback) = (commands.status(address)?, Feedback::default());
        if status.state != State::Open {
            return Ok((status, feedback));
        }
        let mut comments = Vec::new();
        for comment in status.comments.iter().filter(|comment| !pushed.sent.contains(&comment.id)) {
            comments.extend(self.counts(commands, address, comment)?.then_some(comment));
        }
        // Just after a push, GitHub may still show the commit before it.
        let failed = status
            .checks
            .iter()
            .filter(|check| check.progress == Progress::Failed && status.head == pushed.commit);
        let failed = failed.map(|check| (format!("{} {}", status.head, line(&check.name)), check));
        let mut failed = Vec::from_iter(failed.filter(|(key, _)| !pushed.sent.contains(key)));
        let since = self.memory.failing_since.unwrap_or_else(Instant::now);
        self.memory.failing_since = (!failed.is_empty()).then_some(since);
        let is_running = status.checks.iter().any(|check| check.progress == Progress::Running);
        if is_running && comments.is_empty() && since.elapsed() < FOR_OTHER_CHECKS {
            failed.clear();
        }
        for comment in comments {
            feedback.add_comment(comment);
        }
        for (key, check) in failed {
            let log = check.job.map(|job| commands.log(address, job)).transpose()?.flatten();
            if !feedback.add_failure(key, check, log.as_deref()) {
                break;
            }
        }
        Ok((status, feedback))
    }

    /// Whether a comment is for the agent. An account whose comments are not is named once.
    fn counts(&mut self, commands: &Commands, address: &Address, comment: &Comment) -> Result<bool> {
        let Comment { author, standing, .. } = comment;
        if *standing == Standing::Trusted
            || self.how.trusted.iter().any(|name| name.eq_ignore_ascii_case(author))
        {
            return Ok(true);
        }
        if self.memory.passed_over.contains(author) {
            return Ok(false);
        }
        if *standing == Standing::Unknown && commands.can_write(address, author)? {
            return Ok(true);
        }
        self.memory.passed_over.insert(author.clone());
        let author = line(author);
        self.say(format!(
            "a comment by {author} is not sent, as they are not known to have write access. `--trust {}` sends it",
            quoted(&[&author])
        ))?;
        Ok(false)
    }

    /// The round counts once its revision is on record, so nothing is sent twice, or lost if the agent cannot start.
    fn send(&mut self, task: &Task, pushed: &Pushed, feedback: Feedback) -> Result<Step> {
        let (round, most) = (pushed.rounds + 1, self.how.max_rounds);
        if round > most {
            self.say(format!("not sent: {}", feedback.headline()))?;
            return Ok(Step::Ended(Ending::OutOfRounds));
        }
        self.say(format!("round {round} of {most}: {}", feedback.headline()))?;
        let Feedback { keys, text, .. } = feedback;
        let message = Message::Outsider { source: SOURCE.to_owned(), text, keys };
        self.revise(task, Revision { message: Some(message), merge: None })
    }

    fn revise(&mut self, task: &Task, revision: Revision) -> Result<Step> {
        Resumption::revise(self.machine, task, revision, Amendments::default())?.run(self.user, self.stop)?;
        (self.memory.has_fix, self.memory.is_green) = (true, false);
        self.step(&reread(self.machine, task)?)
    }

    /// What others have added to the branch is merged into the task first, and checked.
    fn push(&mut self, task: &Task) -> Result<Step> {
        let how = Publishing {
            skips_hook: self.how.skips_hook,
            concerns: OnConcerns::Refuse,
            ..Publishing::default()
        };
        match publish(self.machine, self.user, task, &how, self.stop) {
            Ok(published) => {
                let plan = published.url.map(|_| published.plan)?;
                let verb = if plan.is_pushed() { "has nothing new after" } else { "is pushed up to" };
                self.say(format!("the task {verb} {:.8}", plan.commit))?;
            }
            Err(Error::Behind { commit, .. }) if !task.has_commit(&commit) => {
                self.say(format!(
                    "someone else has pushed {commit:.8}, which is merged into the task and checked"
                ))?;
                return self.revise(task, Revision { message: None, merge: Some(Merge::Commit(commit)) });
            }
            // The next look says how.
            Err(Error::Ended { .. }) => {}
            Err(error) => return Err(error),
        }
        self.memory.has_fix = false;
        Ok(Step::Moved)
    }

    /// A closed task's branch is removed in time, so one with work that was not merged stays open.
    fn close(&mut self, task: &Task, pushed: &Pushed, merged: &str) -> Result<Step> {
        let worktree = only_worktree(task)?;
        let tips =
            look_at(self.machine, self.user, &worktree.repository, |_, git, _| task.tips(git, worktree))?;
        if tips.iter().all(|tip| tip == merged || *tip == pushed.commit && !task.has_commit(merged)) {
            task.record_change(self.machine, TaskChange::Merged)?;
        } else {
            self.say("the task stays open, as it has work that was not merged".to_owned())?;
        }
        Ok(Step::Ended(Ending::Merged))
    }

    /// On screen and on record, but not twice in a row.
    fn say(&mut self, text: String) -> Result<()> {
        if text != self.memory.last_said {
            self.broker.notice(None, &text)?;
            self.memory.last_said = text;
        }
        Ok(())
    }
}
