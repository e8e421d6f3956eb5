//! What the user is asked before they leave, besides the level: the verify command, and the grants that the project's
//! packages will need. Each answer is remembered for the project, also a no.

use std::path::{Path, PathBuf};

use hobble_broker::{BrokerError, Foreseen, Machine};
use hobble_policy::{Grant, Masker, Remembered};
use hobble_workspace::Workspace;

use crate::auto::build_evidence;
use crate::{FlowError, VerifyCommand};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Command(String),
    /// The user has said that there is none.
    Declined,
    Unknown,
}

impl Check {
    /// From what the user has typed.
    pub fn parse(text: &str) -> Self {
        match text.trim() {
            text if text.is_empty() || text.eq_ignore_ascii_case("none") => Self::Declined,
            command => Self::Command(command.to_owned()),
        }
    }

    pub fn command(self) -> Option<String> {
        if let Self::Command(command) = self { Some(command) } else { None }
    }
}

/// The answers for work that is started in one folder of a project.
pub struct Answers<'a> {
    machine: &'a Machine,
    root: PathBuf,
    directory: &'a Path,
}

impl<'a> Answers<'a> {
    pub fn new(machine: &'a Machine, workspace: &Workspace, directory: &'a Path) -> Self {
        Self { machine, root: workspace.root().to_owned(), directory }
    }

    pub fn check(&self) -> Result<Check, FlowError> {
        Ok(self.load()?.verify_command(&self.root, self.directory).map_or(Check::Unknown, Check::parse))
    }

    /// What the project's files suggest, if its program is there.
    pub fn suggested_check(&self) -> Option<&'static str> {
        let (_, command) = build_evidence(self.directory)?;
        VerifyCommand::new(self.machine, self.directory, command.to_owned(), None).ok().map(|_| command)
    }

    /// Fails for a command that no run would take.
    pub fn remember_check(&self, check: &Check) -> Result<(), FlowError> {
        let mut text = "";
        if let Check::Command(command) = check {
            VerifyCommand::new(self.machine, self.directory, command.clone(), None)?;
            if Masker::new(self.machine.secret_values()).finds_secret(command) {
                return Err(FlowError::Secret);
            }
            text = command;
        }
        self.change(|remembered| remembered.choose_verify_command(&self.root, self.directory, text))
    }

    /// The grants to ask about.
    pub fn foreseen(&self) -> Result<Vec<Foreseen>, FlowError> {
        Ok(self.machine.foresee(&self.root, self.directory)?)
    }

    /// Each grant comes with whether the user has allowed it.
    pub fn remember_grants(&self, answers: Vec<(Grant, bool)>) -> Result<(), FlowError> {
        let given = self.change(|remembered| {
            answers.into_iter().try_for_each(|(grant, is_allowed)| {
                remembered.note_offered(&self.root, grant.clone());
                if is_allowed { remembered.allow(grant, Some(&self.root)) } else { Ok(()) }
            })
        })?;
        Ok(given.map_err(BrokerError::from)?)
    }

    /// The grants that were asked about, each with whether it is given now.
    pub fn grants(&self) -> Result<Vec<(Grant, bool)>, FlowError> {
        let terms = self.machine.terms(Some(&self.root))?;
        let with_answer = |grant: &Grant| (grant.clone(), terms.grants().any(|given| given == grant));
        Ok(self.load()?.offered(&self.root).iter().map(with_answer).collect())
    }

    /// The level and what is allowed stay.
    pub fn forget(&self) -> Result<(), FlowError> {
        self.change(|remembered| remembered.forget_answers(&self.root))
    }

    fn load(&self) -> Result<Remembered, FlowError> {
        Ok(Remembered::load(&self.machine.places).map_err(BrokerError::from)?)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Remembered) -> T) -> Result<T, FlowError> {
        Ok(Remembered::change(&self.machine.places, change).map_err(BrokerError::from)?)
    }
}
