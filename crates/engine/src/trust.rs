//! Trust in a graph file. The file may have come with the repository, so the hosts, grants, runtimes and
//! folders that it opens up wait for the user's word. Every run checks that, through `Prepared::new`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::{BrokerError, Machine};
use hobble_graph::Runtime;
use hobble_policy::{Grant, Places, Remembered, RuntimeName};

use crate::{EngineError, GraphFile, require_known_runtimes};

impl GraphFile {
    /// What it would allow beyond the settings.
    pub fn loosenings(&self) -> Vec<String> {
        let cwds = self.graph.nodes().iter().filter_map(|node| node.cwd.as_ref());
        let repos = self.graph.worktrees.values().filter_map(|worktree| worktree.repo.as_ref());
        let folders: BTreeSet<_> =
            cwds.chain(repos).filter_map(|named| self.graph.folder_named_by(named)).collect();
        let runtimes = self.defined_runtimes().into_iter().map(runtime_loosening);
        let folders = folders.iter().map(|path| folder_loosening(path));
        self.grants(&[]).into_iter().chain(runtimes).chain(folders).collect()
    }

    /// The hosts and grants that it asks for, less those that the command line gives too.
    fn grants(&self, given: &[Grant]) -> Vec<String> {
        let hosts = self.graph.nodes().iter().flat_map(|node| &node.hosts);
        let grants =
            self.graph.terms.iter().flat_map(|terms| &terms.allow).filter(|grant| !given.contains(grant));
        let all = hosts.map(|host| format!("host {host}")).chain(grants.map(|grant| grant.to_string()));
        Vec::from_iter(all.collect::<BTreeSet<_>>())
    }

    pub(crate) fn defined_runtimes(&self) -> BTreeSet<&str> {
        let named = self.graph.nodes().iter().filter_map(|node| match node.work.agent()? {
            (_, Runtime::Cli(Some(name @ RuntimeName::Defined(_)))) => Some(name.as_str()),
            _ => None,
        });
        named.collect()
    }

    /// Trusts the file, until it or one of its fragments changes.
    pub fn trust(&self, remembered: &mut Remembered) {
        remembered.trust_texts(self.real_path(), self.texts());
    }

    /// Fails if an untrusted file asks for a grant or a defined runtime that the user has not given or chosen.
    /// A folder is checked later, once it is known to lie outside the project.
    pub(crate) fn require_trust(&self, machine: &Machine, chosen: &[String]) -> Result<(), EngineError> {
        require_known_runtimes(machine, &self.graph)?;
        let mut runtimes = self.defined_runtimes();
        runtimes.retain(|name| !chosen.iter().any(|chosen| chosen == name));
        let mut loosenings = self.grants(&machine.options.allow);
        loosenings.extend(runtimes.into_iter().map(runtime_loosening));
        self.require_trust_for(&machine.places, loosenings)
    }

    pub(crate) fn require_trust_for(
        &self,
        places: &Places,
        loosenings: Vec<String>,
    ) -> Result<(), EngineError> {
        let remembered = || Remembered::load(places).map_err(BrokerError::from);
        if loosenings.is_empty() || remembered()?.trusts_texts(&self.real_path(), self.texts()) {
            return Ok(());
        }
        Err(EngineError::Untrusted { file: self.path.clone(), loosenings })
    }

    fn real_path(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.text].into_iter().chain(self.fragments.values()).map(String::as_str)
    }
}

fn runtime_loosening(name: &str) -> String {
    format!("the runtime {name}, which has its login beside its tools")
}

pub(crate) fn folder_loosening(path: &str) -> String {
    format!("working in {path}, even outside the workspace")
}
