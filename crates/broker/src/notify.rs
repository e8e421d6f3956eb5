//! The `notify` command of the user's own settings. It is no action of an agent's, so it runs outside the
//! sandbox, away from the workspace, and gets its text only in variables. It has a session of its own, and so
//! outlives hobble and its terminal.

use std::collections::BTreeSet;
use std::io::{self, PipeWriter, Write};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use hobble_history::{Catalog, Run, split_name};
use hobble_journal::{Asked, Event, Fault, Next, Question, QuestionId, Record, RunId};
use hobble_policy::printable_line;
use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Broker, BrokerError, Machine, page_link};

const MAX_MESSAGE_CHARS: usize = 500;
/// After a shorter turn, the user is still looking.
const LONG_TURN: Duration = Duration::from_secs(10);
const TIME_TO_GO_OUT: Duration = Duration::from_secs(2);
/// Runs the command unless a line comes before the pipe closes.
const AT_DEATH: &str = r#"read -r line || exec /bin/sh -c "$HOBBLE_NOTIFY""#;

/// How many notifications are on their way.
static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// What a graph's run is to the user.
#[derive(Clone, Copy)]
pub struct Subject {
    /// It prepares or judges other work, so its passing is no news.
    pub is_step: bool,
    /// Its open tasks as they stand, the most pressing first.
    pub tasks: fn(&Catalog, Run) -> Vec<TaskNews>,
}

#[derive(Default)]
pub struct TaskNews {
    pub name: String,
    pub state: String,
    /// A sentence on how it stands.
    pub text: String,
    pub nodes: BTreeSet<String>,
    /// It is ready by one of its tries, so it has passed however the others have ended.
    pub has_good_try: bool,
}

#[derive(Default)]
struct Notification<'a> {
    event: &'a str,
    node: Option<&'a str>,
    question: Option<QuestionId>,
    message: String,
    tasks: Vec<TaskNews>,
}

/// One run's notifications.
#[derive(Default)]
pub(crate) struct Notifier {
    /// Only a graph has one. Nobody needs telling that a single command has ended.
    subject: OnceLock<Subject>,
    /// The pipe to the process that tells of hobble's death.
    lifeline: Mutex<Option<Lifeline>>,
    turn_began: Mutex<Option<Instant>>,
}

struct Lifeline(PipeWriter);

impl Drop for Lifeline {
    fn drop(&mut self) {
        let _ = self.0.write_all(b"\n");
    }
}

impl Notifier {
    /// For a graph's run. It is called again once the tasks are on record, to have them named.
    pub(crate) fn watch(&self, machine: &Machine, run: &RunId, subject: Option<Subject>) -> io::Result<()> {
        let Some(line) = &machine.settings.notify else { return Ok(()) };
        if let Some(subject) = subject {
            self.subject.get_or_init(|| subject);
        }
        let mut tasks = self.tasks(machine, run, None);
        tasks.iter_mut().for_each(|task| task.state = "failed".to_owned());
        let on = String::from_iter(tasks.first().map(|task| format!(" on {}", task.name)));
        let name = if let [only] = &tasks[..] { only.name.as_str() } else { run.as_str() };
        let message = format!("hobble died while it worked{on}. `hobble resume {name}` goes on");
        let death = Notification { event: "died", message, tasks, ..Notification::default() };
        let (theirs, ours) = io::pipe()?;
        let mut command = death.command(machine, run, AT_DEATH);
        let mut child = command.env("HOBBLE_NOTIFY", line).stdin(theirs).stderr(Stdio::null()).spawn()?;
        *self.lifeline.lock() = Some(Lifeline(ours));
        thread::Builder::new().spawn(move || child.wait()).map(drop)
    }

    pub(crate) fn observe(&self, machine: &Machine, run: &RunId, record: &Record) -> io::Result<()> {
        let Record { time, event } = record;
        if machine.settings.notify.is_none() {
            return Ok(());
        }
        let is_graph = self.lifeline.lock().is_some();
        let is_step = self.subject.get().is_some_and(|subject| subject.is_step);
        let (mut kind, node, question, mut message) = match event {
            Event::QuestionAsked { node, question, asked } => {
                let (kind, text) = match asked {
                    Asked::Gate { text, .. } => ("gate", text),
                    Asked::Call(Question { what, .. }) => ("question", what),
                    Asked::Agent { text, .. } => ("question", text),
                };
                (kind, node.as_deref(), Some(*question), &**text)
            }
            // One that moves to its second runtime goes on at once.
            Event::NodeFinished { node, detail, next: Next::Wait { until }, fault, .. }
                if *fault != Some(Fault::BudgetExceeded) && until.is_none_or(|until| until > *time) =>
            {
                ("waiting", Some(&**node), None, &**detail)
            }
            Event::RunPaused { why } if !has_told_of_pause(machine, run) => ("paused", None, None, &**why),
            Event::RunFinished { passed: true } if is_graph && !is_step => {
                ("passed", None, None, "the run has passed")
            }
            Event::RunFinished { passed: false } if is_graph => ("failed", None, None, "the run has failed"),
            _ => return Ok(()),
        };
        let tasks = self.tasks(machine, run, node);
        if kind == "failed" && tasks.iter().any(|task| task.has_good_try) {
            (kind, message) = ("passed", "some tries have failed");
        }
        let mut message = message.to_owned();
        if matches!(event, Event::RunFinished { .. }) && !tasks.is_empty() {
            let texts = tasks.iter().map(|task| task.text.trim_end_matches('.'));
            let is_all_said = tasks.iter().all(|task| task.state == "no-change");
            message = Vec::from_iter(texts.chain((!is_all_said).then_some(&*message))).join("; ");
        }
        Notification { event: kind, node, question, message, tasks }.send(machine, run)
    }

    pub(crate) fn begin_turn(&self) {
        *self.turn_began.lock() = Some(Instant::now());
    }

    pub(crate) fn end_turn(&self, machine: &Machine, run: &RunId) -> io::Result<()> {
        match self.turn_began.lock().take() {
            Some(began) if began.elapsed() >= LONG_TURN => {
                self.turn_waits(machine, run, "the agent has finished its turn, and waits for you")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn turn_waits(&self, machine: &Machine, run: &RunId, message: &str) -> io::Result<()> {
        let (message, tasks) = (message.to_owned(), self.tasks(machine, run, None));
        Notification { event: "turn", message, tasks, ..Notification::default() }.send(machine, run)
    }

    /// Those that `node` works for, or all.
    fn tasks(&self, machine: &Machine, run: &RunId, node: Option<&str>) -> Vec<TaskNews> {
        let read = |subject: &Subject| {
            let catalog = Catalog::open(&machine.places).ok()?;
            Some((subject.tasks)(&catalog, catalog.read(run).ok()?))
        };
        let mut tasks = self.subject.get().and_then(read).unwrap_or_default();
        tasks.retain(|task| node.is_none_or(|node| task.nodes.contains(split_name(node).0)));
        tasks
    }
}

/// Whether a run has paused only for its agents' questions, each of which was a notification already.
fn has_told_of_pause(machine: &Machine, run: &RunId) -> bool {
    let run = Catalog::open(&machine.places).and_then(|catalog| catalog.read(run));
    run.is_ok_and(|run| run.is_asking() && run.questions.open().all(|question| !question.is_gate()))
}

impl Notification<'_> {
    fn command(&self, machine: &Machine, run: &RunId, line: &str) -> Command {
        let message: String = printable_line(&self.message).chars().take(MAX_MESSAGE_CHARS).collect();
        let names = Vec::from_iter(self.tasks.iter().map(|task| &*task.name));
        let mut command = machine.users_program("/bin/sh");
        hobble_sandbox::detach(&mut command);
        command.args(["-c", line]).envs([
            ("HOBBLE_EVENT", self.event),
            ("HOBBLE_RUN", run.as_str()),
            ("HOBBLE_NODE", self.node.unwrap_or_default()),
            ("HOBBLE_MESSAGE", &message),
            ("HOBBLE_TASK", &names.join(" ")),
            ("HOBBLE_STATE", self.tasks.first().map_or("", |task| &task.state)),
            ("HOBBLE_LINK", &page_link(machine, run, self.question)),
        ]);
        command
    }

    /// Does not wait for it.
    fn send(&self, machine: &Machine, run: &RunId) -> io::Result<()> {
        let Some(line) = &machine.settings.notify else { return Ok(()) };
        let mut command = self.command(machine, run, line);
        // Its first word to a reader that has gone would end it.
        let stderr = io::stderr();
        let mut state = [PollFd::new(&stderr, PollFlags::OUT)];
        let _ = poll(&mut state, Some(&Timespec::default()));
        if state.iter().any(|state| state.revents().intersects(PollFlags::ERR | PollFlags::HUP)) {
            command.stderr(Stdio::null());
        }
        let mut child = command.spawn()?;
        *RUNNING.0.lock() += 1;
        let wait = move || {
            let _ = child.wait();
            *RUNNING.0.lock() -= 1;
            RUNNING.1.notify_all();
        };
        thread::Builder::new().spawn(wait).map(drop)
    }
}

impl Broker<'_> {
    /// For the run that follows the pull request of `task`.
    pub fn notify_of_pull_request(&self, task: &str, state: &str, text: &str) -> Result<(), BrokerError> {
        let message = self.masker().mask(&format!("{task}: {text}")).to_string();
        let tasks = vec![TaskNews { name: task.to_owned(), state: state.to_owned(), ..TaskNews::default() }];
        let notification = Notification { event: "pr", message, tasks, ..Notification::default() };
        self.notify(|_, machine, run| notification.send(machine, run))
    }
}

/// For a command that has failed after `run`, where no record says so.
pub fn notify_of_failure(machine: &Machine, run: &RunId, message: &str) -> io::Result<()> {
    let message = hobble_policy::Masker::new(machine.secret_values()).mask(message).to_string();
    Notification { event: "failed", message, ..Notification::default() }.send(machine, run)
}

/// Gives those on their way a moment before hobble exits, since a container or a CI job may end with it.
pub fn await_notifications() {
    RUNNING.1.wait_while_for(&mut RUNNING.0.lock(), |running| *running > 0, TIME_TO_GO_OUT);
}

impl Machine {
    /// A program that tells or shows the user something. It runs outside the sandbox, in their home.
    pub fn users_program(&self, program: &str) -> Command {
        let is_billing = |name: &str| BILLING.iter().any(|billing| name.eq_ignore_ascii_case(billing));
        let mut command = Command::new(program);
        hobble_sandbox::open_files::restore_limit(&mut command);
        command.env_clear().envs(self.environment.iter().filter(|(name, _)| !is_billing(name)));
        command.current_dir(&self.places.home).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }
}

/// Variables that switch a CLI to metered billing, which no child process inherits.
const BILLING: [&str; 4] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "CODEX_API_KEY"];
