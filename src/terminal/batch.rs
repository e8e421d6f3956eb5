//! The user of one task among several that share the terminal. Its lines and questions bear the task's name.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_broker::{Stop, User};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, Event, NoticeKind, Question, Record, RunId};
use hobble_policy::Places;

use super::{Terminal, detach, keep_drawing, progress};

/// The tasks that the screen shows.
#[derive(Default)]
pub(super) struct Shown {
    /// Each run with its task's name.
    pub(super) tasks: Vec<(String, Run)>,
    /// The notices about the project, which each task would repeat.
    said: BTreeSet<String>,
}

pub(crate) struct TaskUser<'a> {
    terminal: &'a Terminal,
    /// It is told of the run, so that it can show a link.
    host: &'a dyn User,
    name: String,
    /// Its index in [`Shown::tasks`].
    place: usize,
    has_begun: AtomicBool,
}

impl Terminal {
    pub(crate) fn for_task<'a>(&'a self, name: &str, host: &'a dyn User) -> TaskUser<'a> {
        let tasks = &mut self.screen().batch.tasks;
        tasks.push((name.to_owned(), Run::default()));
        TaskUser {
            terminal: self,
            host,
            name: name.to_owned(),
            place: tasks.len() - 1,
            has_begun: false.into(),
        }
    }
}

/// What a node is called. A task's only node goes by the task's name.
pub(super) fn label(task: Option<&str>, node: &str) -> String {
    match task {
        Some(task) if node == "work" || node.is_empty() => task.to_owned(),
        Some(task) => format!("{task}/{node}"),
        None => node.to_owned(),
    }
}

impl TaskUser<'_> {
    /// For what no record says: that it was killed, or could not begin.
    pub(crate) fn set_status(&self, status: Status) {
        if let Some((_, run)) = self.terminal.screen().batch.tasks.get_mut(self.place) {
            run.status = status;
        }
    }
}

impl Drop for TaskUser<'_> {
    fn drop(&mut self) {
        if !*self.has_begun.get_mut() {
            self.set_status(Status::Failed);
            detach::note_not_begun(&self.name);
        }
    }
}

impl User for TaskUser<'_> {
    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer {
        self.terminal.ask_for(Some(&self.name), node, question, stop)
    }

    fn can_be_waited_for(&self) -> bool {
        self.terminal.can_be_waited_for()
    }

    fn meet(&self, run: &RunId) {
        if self.place == 0 { self.host.meet(run) } else { self.terminal.meet(run) }
    }

    fn begun(&self, places: &Places, run: &RunId) {
        self.has_begun.store(true, Ordering::Relaxed);
        self.terminal.begun(places, run);
    }

    fn observe(&self, record: &Record) {
        detach::trim_log();
        let mut screen = self.terminal.screen();
        let screen = &mut *screen;
        let Shown { tasks, said } = &mut screen.batch;
        let Some((name, run)) = tasks.get_mut(self.place) else { return };
        let has_begun = run.nodes.iter().any(|node| node.started.is_some());
        let line = match &record.event {
            Event::Notice { node, text, kind, is_gap }
                if node.is_none() && (*is_gap || !has_begun)
                    || *kind == Some(NoticeKind::UncommittedLeftOut) =>
            {
                let is_new = said.insert(text.to_string()) && screen.left_out != **text;
                if is_new { progress::describe(run, None, record, self.terminal.progress) } else { None }
            }
            _ => progress::describe(run, Some(name), record, self.terminal.progress),
        };
        run.apply(record.clone());
        if !std::mem::replace(&mut screen.is_ticking, true) {
            keep_drawing(Arc::downgrade(&self.terminal.screen));
        }
        if let Some(line) = line {
            screen.show(line);
        }
    }
}
