//! A run in a terminal prints a link to its page on the dashboard.

use std::io::{self, IsTerminal};
use std::sync::mpsc::Sender;

use hobble_broker::{Machine, PasteRequest, SandboxTerminal, Stop, User, served};
use hobble_journal::{Answer, Question, Record, RunId};
use hobble_policy::{Explain, Masker, Places};
use hobble_web::{Dashboard, Host, Link, WebError};
use parking_lot::Mutex;

use crate::output::{Colour, aside, warn};
use crate::terminal::{Terminal, detach};

#[derive(Default, clap::Args)]
pub(crate) struct PageArgs {
    /// Print no link, and serve no page
    #[arg(long)]
    no_web: bool,
    /// Print the link, but open no browser
    #[arg(long)]
    no_open: bool,
    /// For the run's page [default: that of `hobble serve`, or 8642, or any free one]
    #[arg(long)]
    port: Option<u16>,
}

impl PageArgs {
    pub(crate) const NONE: Self = Self { no_web: true, no_open: true, port: None };
}

pub(crate) struct Linked<'a> {
    terminal: &'a Terminal,
    machine: &'a Machine,
    args: &'a PageArgs,
    /// The link leads to the list of runs, and not to one of them.
    is_for_several: bool,
    /// The latest run's own dashboard, if no `hobble serve` is running.
    own: Mutex<Option<Dashboard>>,
}

impl<'a> Linked<'a> {
    /// For the work itself, as against the runs that prepare it. With `--detach`, hobble leaves at the next run.
    pub(crate) fn new(terminal: &'a Terminal, machine: &'a Machine, args: &'a PageArgs) -> Self {
        Self::for_tasks(1, terminal, machine, args)
    }

    /// For `count` runs side by side. With `--detach`, hobble leaves once all have begun.
    pub(crate) fn for_tasks(
        count: usize,
        terminal: &'a Terminal,
        machine: &'a Machine,
        args: &'a PageArgs,
    ) -> Self {
        detach::leave_after(count);
        Self { terminal, machine, args, is_for_several: count > 1, own: Mutex::default() }
    }

    fn show_link(&self, run: Option<&RunId>) -> Result<(), WebError> {
        let Self { machine, args, .. } = self;
        // An earlier run's may hold the port.
        *self.own.lock() = None;
        let served = served(&machine.places).filter(|served| args.port.is_none_or(|own| own == served.port));
        let origin = match &served {
            Some(served) => served.origin(),
            None => {
                let own = Dashboard::start((*machine).clone(), args.port, Host::Run, run)?;
                self.own.lock().insert(own).served().origin()
            }
        };
        let link = Link::new(&machine.places, &origin, run)?;
        aside(&format!("{} {link}", Colour::Dim.err("Follow it at")));
        if served.is_none() && !args.no_open {
            Link::new(&machine.places, &origin, run)?.open(machine)?;
        }
        Ok(())
    }
}

impl User for Linked<'_> {
    fn meet(&self, run: &RunId) {
        self.terminal.meet(run);
        if !self.args.no_web
            && io::stderr().is_terminal()
            && let Err(error) = self.show_link((!self.is_for_several).then_some(run))
        {
            warn(&error.explain());
        }
    }

    fn begun(&self, places: &Places, run: &RunId) {
        self.terminal.begun(places, run);
    }

    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer {
        self.terminal.ask(node, question, stop)
    }

    fn can_be_waited_for(&self) -> bool {
        self.terminal.can_be_waited_for()
    }

    fn observe(&self, record: &Record) {
        self.terminal.observe(record);
    }

    fn open_terminal(
        &self,
        mask: Option<&Masker>,
        pastes: Option<Sender<PasteRequest>>,
    ) -> io::Result<Option<Box<dyn SandboxTerminal + '_>>> {
        self.terminal.open_terminal(mask, pastes)
    }
}
