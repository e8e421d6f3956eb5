//! The broker's side of `hobble_logins`: what a running command's logins may ask of it.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hobble_guard::{Action, Policy, Purpose, ToolLimit, Verdict};
use hobble_journal::Answer;
use hobble_logins::{Caller, Destination, HostPrograms, Place};
use hobble_mounts::{Additions, Role};
use hobble_policy::{Explain, HostRule, Masker, Terms};
use hobble_sandbox::{Command, Gap, Sandbox};
use hobble_workspace::Workspace;

use crate::call::Running;
use crate::network::Online;
use crate::output::Pump;
use crate::{Broker, BrokerError, Need, Session, Streams};

impl Broker<'_> {
    /// Where work that started from `branch` is pushed. `remote` is the user's choice.
    pub fn destination(
        &self,
        workspace: &Workspace,
        branch: &str,
        remote: Option<&str>,
    ) -> Result<Destination, BrokerError> {
        let (machine, open) = (self.machine(), self.open(workspace)?);
        let place = Place {
            git_configs: Box::new(Vec::new),
            programs: HostPrograms::new(machine.host(), machine.writable_from(workspace.root())),
            git_folders: open.protected().git_folders(),
            git_settings: &open.git().settings,
            offline: open.terms(machine).offline,
            has_own_root: !machine.has_gap(Gap::OwnRoot),
        };
        Ok(Destination::find(&place, workspace.root(), branch, remote)?)
    }
}

impl Session<'_> {
    /// The folders of the user's that commands can write.
    pub(crate) fn writable_folders(&self) -> Vec<PathBuf> {
        let mut writable = self.granted().reach.write;
        writable.extend(self.open_workspace().added().iter().map(|added| added.root().to_owned()));
        writable.extend([self.workspace(), self.scope().workspace.root()].map(Path::to_owned));
        writable
    }

    pub(crate) fn place_for_logins(&self) -> Place<'_> {
        // A private checkout has none of its project's logins.
        let git_configs = Box::new(|| {
            let project = self.broker().open(&Workspace::recorded(self.open_workspace().project()));
            let all = project.iter().map(Arc::as_ref).chain(self.open_workspaces().skip(1));
            all.flat_map(|open| open.protected_git_configs(self.machine())).collect()
        });
        Place {
            git_configs,
            programs: HostPrograms::new(self.machine().host(), self.writable_folders()),
            git_folders: self.open_workspace().protected().git_folders(),
            git_settings: &self.open_workspace().git().settings,
            offline: self.is_offline(),
            has_own_root: !self.machine().has_gap(Gap::OwnRoot),
        }
    }

    /// A command that pushes from a second workspace, and reaches out from nowhere else, goes by that one's remotes.
    /// Such a push is always a question.
    pub(crate) fn place_of(&self, verdict: &Verdict) -> Place<'_> {
        let reaching = || verdict.invocations().iter().filter(|call| call.purpose != Purpose::Other);
        let pushes = reaching().any(|call| call.name == "git push" && call.purpose >= Purpose::Change);
        let has_all =
            |root: &Path| reaching().all(|call| call.folder.as_ref().is_some_and(|it| it.starts_with(root)));
        match self.open_workspaces().skip(1).find(|added| pushes && has_all(added.workspace().root())) {
            Some(added) => Place { git_folders: added.protected().git_folders(), ..self.place_for_logins() },
            None => self.place_for_logins(),
        }
    }
}

impl hobble_logins::Broker for Running<'_> {
    fn terms(&self) -> Terms {
        self.session().granted().terms
    }

    fn hosts(&self) -> Vec<HostRule> {
        self.session().granted().reach.hosts
    }

    fn workspace(&self) -> &Path {
        self.session().workspace()
    }

    fn masker(&self) -> &Masker {
        self.session().masker()
    }

    fn judge(&self, text: &str, cwd: &Path) -> Verdict {
        let policy = Policy { tools: ToolLimit::default(), ..self.session().policy() };
        self.session().decide(&policy, &Action::Shell { text, cwd })
    }

    fn ask(&self, need: &hobble_logins::Need) -> io::Result<bool> {
        Running::ask(self, Need::Login(need)).map_err(|error| error.to_io())
    }

    fn record_granted(&self, need: &hobble_logins::Need) -> io::Result<()> {
        let gets = std::slice::from_ref(&need.gets);
        self.call()
            .record_answer(self.session(), Answer::Ahead, need.grant.as_slice(), gets)
            .map_err(|error| error.to_io())
    }

    fn start_sandbox(&self, additions: &Additions, runs_project_code: bool) -> io::Result<Sandbox> {
        let role = Role::Login { files: self.call().verdict.access(), additions, runs_project_code };
        Ok(self
            .session()
            .sandboxes()
            .start(role, &self.session().granted())
            .map_err(|error| error.to_io())?
            .0)
    }

    fn run(
        &self,
        sandbox: &Sandbox,
        command: Command,
        caller: Caller,
        secrets: &[String],
        may_go_online: bool,
    ) -> io::Result<u8> {
        let Caller { stdio: [stdin, mut stdout, mut stderr], socket } = caller;
        let online =
            may_go_online.then(|| Online::new(self, sandbox)).transpose().map_err(|error| error.to_io())?;
        let masker = Masker::new(secrets.to_vec());
        let (mut pump, [output, errors]) = Pump::new(&masker, &|| {}, true)?;
        let process = self.spawn(sandbox, command, &[stdin.as_fd(), output.as_fd(), errors.as_fd()])?;
        drop((output, errors));
        let mut streams =
            Streams { stderr: Some(&mut stderr), caller: Some(socket), ..Streams::merged(&mut stdout) };
        pump.until_exit(&process, &mut streams, &self.terms().limits, online.as_ref())
            .map_err(|error| error.to_io())?;
        Ok(process.wait()?.code as u8)
    }
}
