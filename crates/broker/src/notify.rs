//! The `notify` command of the user's own settings. It is no action of an agent's, so it runs outside the
//! sandbox, away from the workspace, and gets its text only in variables.

use std::io;
use std::process::{Command, Stdio};
use std::thread;

use hobble_journal::{Asked, Event, Fault, Next, Question, RunId};
use hobble_policy::printable_line;

use crate::Machine;

const MAX_MESSAGE_CHARS: usize = 500;

/// Does not wait for it. `is_graph` because nobody needs telling that a single command has ended.
pub(crate) fn notify(machine: &Machine, run: &RunId, is_graph: bool, event: &Event) -> io::Result<()> {
    let Some(command) = &machine.settings.notify else { return Ok(()) };
    let (kind, node, message) = match event {
        Event::QuestionAsked { node, asked: Asked::Gate { text, .. }, .. } => {
            ("gate", node.as_ref(), &**text)
        }
        Event::QuestionAsked { node, asked: Asked::Call(Question { what, .. }), .. } => {
            ("question", node.as_ref(), &**what)
        }
        Event::QuestionAsked { node, asked: Asked::Agent { text, .. }, .. } => {
            ("question", node.as_ref(), &**text)
        }
        Event::NodeFinished { node, detail, next: Next::Wait { .. }, fault, .. }
            if *fault != Some(Fault::BudgetExceeded) =>
        {
            ("waiting", Some(node), &**detail)
        }
        Event::RunPaused { why } => ("paused", None, &**why),
        Event::RunFinished { passed: true } if is_graph => ("passed", None, "the run has passed"),
        Event::RunFinished { passed: false } if is_graph => ("failed", None, "the run has failed"),
        _ => return Ok(()),
    };
    let message: String = printable_line(message).chars().take(MAX_MESSAGE_CHARS).collect();
    let mut child = machine
        .users_program("/bin/sh")
        .args(["-c", command])
        .envs([("HOBBLE_EVENT", kind), ("HOBBLE_RUN", run.as_str()), ("HOBBLE_MESSAGE", &message)])
        .env("HOBBLE_NODE", node.map_or("", String::as_str))
        .spawn()?;
    thread::Builder::new().spawn(move || child.wait()).map(drop)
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
