//! Where planned nodes work. Only the user names these places.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hobble_broker::Machine;
use hobble_history::Run;
use hobble_workspace::Workspace;
use serde_json::{Value, json};

use super::{Brief, FlowError, OWN_INPUT, with};

/// The name of the project's worktree.
pub(super) const PROJECT: &str = "work";

pub(super) struct Repositories {
    pub(super) project: Workspace,
    /// The further repositories, by the name that the planner knows, which is also that of its worktree.
    pub(super) others: BTreeMap<String, Workspace>,
    in_place: bool,
    /// The commit that earlier cycles have brought each worktree to.
    pub(super) reached: BTreeMap<String, String>,
}

impl Repositories {
    pub(super) fn find(machine: &Machine, directory: &Path, brief: &Brief) -> Result<Self, FlowError> {
        let find = |folder: &Path| {
            let real = folder.canonicalize().map_err(FlowError::at(folder))?;
            let workspace = Workspace::find_for_run(&real, &machine.places)?;
            if brief.in_place || workspace.root().join(".git").exists() {
                Ok(workspace)
            } else {
                Err(FlowError::NoRepository(workspace.root().to_owned()))
            }
        };
        let (project, mut others) = (find(directory)?, BTreeMap::new());
        for repo in &brief.repos {
            let workspace = find(&directory.join(repo))?;
            if workspace != project && !others.values().any(|other| *other == workspace) {
                let folder = workspace.root().file_name().unwrap_or_default().to_string_lossy();
                let mut name = folder.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                while name.starts_with('-') || name == PROJECT || others.contains_key(&name) {
                    name.insert_str(0, "repo-");
                }
                others.insert(name, workspace);
            }
        }
        Ok(Self { project, others, in_place: brief.in_place, reached: BTreeMap::new() })
    }

    pub(super) fn take_in(&mut self, run: &Run) {
        let changed = run.worktrees.values().filter(|worktree| worktree.reference.is_some());
        self.reached.extend(changed.map(|worktree| (worktree.name.clone(), worktree.commit.clone())));
    }

    /// A worktree that keeps no work. There is none in place.
    pub(super) fn copy_of_project(&self, kind: &str) -> Option<Value> {
        (!self.in_place).then(|| with(json!({kind: true}), json!({"from": self.reached.get(PROJECT)})))
    }

    /// The inputs that name the further repositories. They are inputs, since only the user's own word may
    /// lead a graph out of the project.
    pub(super) fn inputs(&self) -> impl Iterator<Item = (String, String)> {
        self.others.iter().map(|(name, repo)| (input(name), repo.root().to_string_lossy().into_owned()))
    }

    /// The keys that put a node there.
    pub(super) fn place(&self, name: &str) -> Value {
        if self.in_place { json!({"cwd": self.token(name)}) } else { json!({"worktree": name}) }
    }

    pub(super) fn worktrees(&self, nodes: &[Value]) -> Option<Value> {
        let used = nodes.iter().filter_map(|node| node.get("worktree")?.as_str());
        let declared =
            Vec::from_iter(used.filter_map(|name| Some((name, json!({"repo": self.token(name)?})))));
        (!declared.is_empty()).then(|| Value::from_iter(declared))
    }

    fn token(&self, name: &str) -> Option<String> {
        self.others.contains_key(name).then(|| format!("{{{{ inputs.{} }}}}", input(name)))
    }

    /// The git checkouts that `text` names by an absolute path, and that no node can change.
    pub(super) fn out_of_reach(&self, machine: &Machine, text: &str) -> BTreeSet<PathBuf> {
        let words = text.split(|c: char| c.is_whitespace() || "`'\"(),;=<>".contains(c));
        let paths = words.map(|word| machine.places.with_home(word.trim_end_matches(['.', ':']).as_ref()));
        let checkout =
            |path: PathBuf| path.ancestors().find(|at| at.join(".git").exists())?.canonicalize().ok();
        let is_worked_in = |root: &PathBuf| {
            self.others.values().chain([&self.project]).any(|own| root.starts_with(own.root()))
        };
        let checkouts = paths.filter(|path| path.is_absolute()).filter_map(checkout);
        checkouts.filter(|root| !is_worked_in(root)).collect()
    }
}

fn input(name: &str) -> String {
    format!("{OWN_INPUT}repo.{name}")
}
