//! An agent whose calls hobble cannot all judge. Its whole stay is one call, so that what it changes can be
//! taken back, and its sandbox holds it to what the guard would have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_guard::Action;
use hobble_journal::{Event, Origin};
use hobble_policy::{Grant, HostRule, Level, Masked, Terms};
use hobble_sandbox::{Content, Mount, Use};

use crate::plans::{self, openable_folder};
use crate::session::start_covered;
use crate::{AgentNeeds, AgentSandbox, BrokerError, Reach, Scope, Session};

pub struct Guest<'a> {
    pub name: &'a str,
    pub needs: AgentNeeds,
    /// Shown read-only, each at its own path.
    pub installed: Vec<PathBuf>,
    /// The same, without their secret files.
    pub read: Vec<PathBuf>,
    /// The same, though they hold credentials.
    pub login: Vec<PathBuf>,
    pub commands: Commands,
    pub writes: Writes,
}

/// Where what a guest starts runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Commands {
    /// Its only shell is the relay.
    Relayed,
    /// It has the machine's programs, and they have its login.
    BesideIt,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    Never,
    /// It has each change judged first.
    Asked,
    Unasked,
}

impl Session<'_> {
    /// Whether a change that nobody judges is within this node's terms.
    pub fn admits_unjudged_changes(&self) -> bool {
        !self.scope.read_only
            && self.policy.terms.level == Level::Balanced
            && self.scope.tools.permits_any_change()
    }

    /// The sandbox ends when `work` does.
    pub fn host<T, E: From<BrokerError>>(
        &self,
        guest: Guest,
        work: impl FnOnce(&AgentSandbox) -> Result<T, E>,
    ) -> Result<T, E> {
        let is_held_back = guest.writes == Writes::Unasked && !self.admits_unjudged_changes();
        if is_held_back && !self.scope.read_only {
            self.notice(&format!(
                "the workspace is read-only to {} itself, since hobble could not hold it to the level and `allowed_tools`",
                guest.name
            ))?;
        }
        let read_only = self.scope.read_only || is_held_back || guest.writes == Writes::Never;
        let sandbox = self.start_guest(&guest, read_only)?;
        let judged = self.judge(Origin::Runtime, &Action::Inert { tool: guest.name }, self.workspace())?;
        let begun =
            self.begin(self.admit(if read_only { judged } else { judged.watching_everything() })?)?;
        // Then a change between its calls may as well be the user's.
        if guest.writes == Writes::Asked {
            self.leave_running(&begun)?;
        }

        let working = self.site.triggers.begin(None, &self.has_company);
        let result = work(&sandbox);
        let traffic = std::mem::take(&mut *sandbox.traffic());
        drop(sandbox);
        working
            .finish(false)
            .map_err(BrokerError::from)?
            .iter()
            .try_for_each(|remark| self.notice(remark))?;
        self.save_after(&begun)?;
        let mask = |host: &String| self.masker().mask(host);
        self.broker.record(Event::CallFinished {
            call: begun.call(),
            exit: Some(result.is_err().into()),
            hosts: traffic.reached.iter().map(mask).collect(),
            refused_hosts: traffic.refused.iter().map(mask).collect(),
            output: Masked::default(),
        })?;
        result
    }

    fn start_guest(&self, guest: &Guest, read_only: bool) -> Result<AgentSandbox, BrokerError> {
        let (machine, mut needs) = (self.machine(), guest.needs.clone());
        machine.backend.fits_an_agent()?;
        needs.mounts.extend(self.own_files(guest)?);
        // Through the proxy, all of loopback would mean the machine's, and a guest may have a server of its own.
        let is_local = |host: &mut HostRule| ["127.0.0.1", "localhost"].contains(&host.name());
        let local = Vec::from_iter(needs.hosts.extract_if(.., is_local));
        let mut scope = Scope { read_only, ..self.scope.clone() };
        if read_only {
            let Reach { read, write, .. } = &mut scope.reach;
            read.append(write);
            scope.caches = plans::caches(machine, &self.site.project, true)?;
        }
        let (mut variables, program) = (BTreeMap::new(), needs.program.clone());
        let (sandbox, _) =
            start_covered(self.broker, &scope, self.policy.terms.limits, self.stop, |layout| {
                let (mut needs, mut plan) = (needs.clone(), plans::work(&layout, self.scratch.tmp()));
                if guest.commands == Commands::Relayed {
                    // At its real path, so that the guard knows a credential in it by its name.
                    let home = &machine.places.home;
                    needs.mounts.insert(0, Mount::new(home, Content::Memory(Use::DataOnly)));
                    needs.variables.insert("HOME".to_owned(), home.to_string_lossy().into_owned());
                    (plan, variables) = plans::agent(machine, Some(&layout), needs, self.scratch.tmp())?;
                } else {
                    plan.mounts.extend(needs.mounts);
                    plan.hosts = needs.hosts;
                    variables = plans::work_variables(machine, self.workspace(), &Terms::default());
                    self.keep_the_project_off_the_path(&mut variables);
                    variables.extend(needs.variables);
                }
                Ok(plan)
            })?;
        self.serve_names(&sandbox);
        for port in local.iter().flat_map(|host| host.ports_of(host.name())) {
            sandbox
                .proxy()
                .connect(port)
                .map_err(|cause| BrokerError::Port { grant: Grant::Connect(port), cause })?;
        }
        let sandbox = AgentSandbox::new(sandbox, variables);
        Ok(if guest.commands == Commands::Relayed { sandbox } else { sandbox.starting(&program) })
    }

    /// Otherwise a repository's file could run beside the login before any model has asked for it.
    fn keep_the_project_off_the_path(&self, variables: &mut BTreeMap<String, String>) {
        let is_safe = |folder: &&str| {
            let apart = |root: &Path| plans::outside_workspace(folder.as_ref(), Some(root)).is_some();
            folder.starts_with('/') && apart(self.workspace()) && apart(&self.site.project)
        };
        let path = variables.remove("PATH").unwrap_or_default();
        variables.insert("PATH".to_owned(), Vec::from_iter(path.split(':').filter(is_safe)).join(":"));
        variables.retain(|name, _| !["NODE_PATH", "PYTHONPATH"].contains(&name.as_str()));
        variables.insert("PYTHONSAFEPATH".to_owned(), "1".to_owned());
    }

    fn own_files(&self, guest: &Guest) -> Result<Vec<Mount>, BrokerError> {
        let (machine, workspace) = (self.machine(), self.workspace());
        let shown =
            |at: &Path, source, usage| Mount::new(at, Content::Host { source, writable: false, usage });
        let mut mounts = Vec::new();
        for path in &guest.installed {
            mounts.extend(
                openable_folder(machine, workspace, path)?.map(|real| shown(path, real, Use::Anything)),
            );
        }
        for path in &guest.read {
            let Some(real) = openable_folder(machine, workspace, path)? else { continue };
            if [&self.site.project, machine.places.worktrees()].iter().any(|work| work.starts_with(&real)) {
                let why =
                    "it holds the project or hobble's worktrees\nhint: name a narrower folder in `read`";
                return Err(BrokerError::Folder { path: path.clone(), why: why.to_owned() });
            }
            let covers = self.site.covers(&Reach { read: vec![real.clone()], ..Reach::default() })?;
            let secret =
                covers.secrets.keys().chain(&covers.sockets).filter_map(|file| file.strip_prefix(&real).ok());
            let secret = secret
                .map(|file| path.join(file))
                .filter(|file| !guest.login.iter().any(|own| file.starts_with(own)));
            mounts.push(shown(path, real.clone(), Use::Anything));
            mounts.extend(secret.map(|file| Mount::new(file, Content::HiddenIfPresent)));
        }
        mounts.extend(plans::cover_private(machine, &mounts));
        for path in &guest.login {
            let refuse = |why: String| BrokerError::Folder { path: path.clone(), why };
            path.metadata()
                .map_err(|error| refuse(format!("{error}\nhint: log in to {} first", guest.name)))?;
            let touches = |real: &Path, own: &Path| real.starts_with(own) || own.starts_with(real);
            let real = plans::outside_workspace(path, Some(workspace))
                .filter(|real| !machine.places.private().into_iter().any(|own| touches(real, own)))
                .filter(|real| !touches(real, &self.site.project));
            let why = "a login must lie apart from the project and from hobble's own files";
            mounts.push(shown(path, real.ok_or_else(|| refuse(why.to_owned()))?, Use::DataOnly));
        }
        Ok(mounts)
    }
}
