//! The policy in force for one project: the user's settings, their remembered answers, the project's file, a
//! graph and the command line, added up. A project's file that is not trusted can only tighten it.

use std::path::Path;

use serde::Serialize;

use super::{ProgramRules, ProjectFile, Remembered, Settings, SettingsError, WorktreeSettings};
use crate::{Extent, Grant, HostRule, Level, Limits, Places};

/// What the command line says for one run.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RunOptions {
    pub level: Option<Level>,
    pub offline: bool,
    pub allow: Vec<Grant>,
    pub limits: Limits,
    /// Nodes get the user's own instructions, and the MCP servers that the settings name.
    #[serde(default)]
    pub user_config: bool,
}

/// What a graph says for each of its runs. All but `allow` only tighten.
#[derive(Clone, Debug, Default)]
pub struct GraphTerms {
    pub level: Level,
    pub offline: bool,
    pub limits: Limits,
    pub allow: Vec<Grant>,
}

/// The terms on which work is done in one project.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub level: Level,
    /// Whether the user has chosen one, here or for all projects.
    pub level_is_chosen: bool,
    pub offline: bool,
    pub rules: ProgramRules,
    pub limits: Limits,
    pub given: Vec<Given>,
    pub worktree: WorktreeSettings,
    /// What the project's `hobble.toml` asks for and does not get, since it is not trusted.
    pub untrusted: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Given {
    pub grant: Grant,
    pub extent: Extent,
    pub by: &'static str,
}

impl Terms {
    /// Works out the terms for a workspace or, with none, only what holds everywhere.
    pub fn load(
        settings: &Settings,
        places: &Places,
        workspace: Option<&Path>,
        options: &RunOptions,
    ) -> Result<Self, SettingsError> {
        let remembered = Remembered::load(places)?;
        let here = workspace.map(|root| remembered.of(root)).unwrap_or_default();
        let chosen = options.level.or(here.iter().find_map(|project| project.level)).or(settings.level);
        let mut terms = Self {
            level: chosen.unwrap_or_default(),
            level_is_chosen: chosen.is_some(),
            offline: options.offline,
            rules: settings.rules.clone(),
            limits: options.limits.or(settings.limits),
            ..Self::default()
        };
        terms.give(settings.grants(), Extent::Everywhere, "config.toml");
        let everywhere = remembered.everywhere.iter().map(|grant| grant.0.clone());
        terms.give(everywhere, Extent::Everywhere, "hobble allow");
        terms.give(here.iter().flat_map(|project| project.allow.clone()), Extent::Project, "hobble allow");
        terms.give_for_the_run(&options.allow, "--allow");
        if let Some(file) = workspace.map(ProjectFile::load).transpose()? {
            terms.add_project_file(remembered.trusts(&file), file);
        }
        Ok(terms)
    }

    /// Adds a graph's terms. The user must have trusted the graph, if it allows anything.
    pub fn under(mut self, graph: &GraphTerms) -> Self {
        self.level = self.level.max(graph.level);
        self.offline |= graph.offline;
        self.limits = self.limits.tightened(graph.limits);
        self.give_for_the_run(&graph.allow, "the graph");
        self
    }

    fn give_for_the_run(&mut self, grants: &[Grant], by: &'static str) {
        let adding = grants.contains(&Grant::Install).then_some(Grant::AddPackages);
        self.give(grants.iter().cloned().chain(adding), Extent::Run, by);
    }

    fn add_project_file(&mut self, is_trusted: bool, file: ProjectFile) {
        if is_trusted {
            self.give(file.grants(), Extent::Project, "hobble.toml");
            self.rules.allow.extend(file.content.rules.allow);
        } else {
            self.untrusted = file.loosenings();
        }
        self.level = self.level.max(file.content.level);
        self.limits = self.limits.tightened(file.content.limits);
        self.worktree = file.content.worktree;
        self.offline |= file.content.offline;
        self.rules.ask.extend(file.content.rules.ask);
        self.rules.deny.extend(file.content.rules.deny);
    }

    pub fn give(&mut self, grants: impl IntoIterator<Item = Grant>, extent: Extent, by: &'static str) {
        self.given.extend(grants.into_iter().map(|grant| Given { grant, extent, by }));
    }

    /// The hosts that are allowed. Docker's ports never are.
    pub fn hosts(&self) -> impl Iterator<Item = &HostRule> {
        self.grants().filter_map(|grant| match grant {
            Grant::Host(rule) if !rule.is_dockers() => Some(rule),
            _ => None,
        })
    }

    /// The folders that are granted as further workspaces.
    pub fn added_folders(&self) -> impl Iterator<Item = &Path> {
        self.grants()
            .filter_map(|grant| if let Grant::Write(folder) = grant { Some(&**folder) } else { None })
    }

    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.given.iter().map(|given| &given.grant)
    }
}
